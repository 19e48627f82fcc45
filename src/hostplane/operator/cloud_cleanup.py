from hostplane.operator.context import Pass, Running


def is_needed(current: Pass) -> bool:
    """Whether a cluster that is being deleted must still run, so that its cloud resources can be removed."""
    return False


async def advance(current: Pass, running: Running) -> None:
    """Called in each such pass, until `is_needed` is false."""
