from hostplane.operator.context import Pass, Step


class Backups(Step):
    pass


def backed_up_for_upgrade(current: Pass) -> bool:
    """Called in every pass while an upgrade waits to begin."""
    return True
