"""What commands have in common."""

import asyncio
import functools
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import click

from hostplane import durations
from hostplane.api.cluster import HCP
from hostplane.cli import target_options
from hostplane.cli.progress import Progress
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError, InputError

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_TIMEOUT = 600
_TARGET_OPTIONS = ("kubeconfig", "context", "namespace")


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        """A bare number is seconds."""
        try:
            seconds = durations.parse(f"{value}s" if str(value).replace(".", "").isdigit() else value)
        except InputError as error:
            self.fail(str(error), param, ctx)
        if seconds <= 0:
            self.fail("must be more than zero", param, ctx)
        return seconds


def targeted(body: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Run an async command with the Target that its options, or those before it, name as its first argument."""

    @target_options
    @functools.wraps(body)
    def run(**arguments: Any) -> None:
        target = _target(click.get_current_context())
        try:
            asyncio.run(body(target, **{key: value for key, value in arguments.items() if key not in _TARGET_OPTIONS}))
        finally:
            target.progress.clear()

    return run


def waits(body: F) -> F:
    """Gives the command `timeout`: seconds, or None for --no-wait."""

    @click.option("--no-wait", is_flag=True, help="Return without waiting for the result.")
    @click.option(
        "--timeout", type=Duration(), default=f"{DEFAULT_TIMEOUT}s", show_default=True, help="How long to wait."
    )
    @functools.wraps(body)
    def run(*, no_wait: bool, timeout: float, **arguments: Any) -> Any:
        return body(timeout=None if no_wait else timeout, **arguments)

    return run  # type: ignore[return-value]


def cluster_name(name: str = "name", **settings: Any) -> Callable[[F], F]:
    """An argument that the shell completes with the clusters that exist."""
    return click.argument(name, shell_complete=_complete_names, **settings)


yes = click.option("-y", "--yes", is_flag=True, help="Do not ask. Needed where there is no terminal.")
output = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print the resources themselves.")


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"{question} There is no terminal to ask on: add --yes")
    click.confirm(question, abort=True, err=True)


def _target(ctx: click.Context) -> Target:
    before = ctx.find_root().params
    kubeconfig, context, namespace = (
        before.get(key) if ctx.params.get(key) is None else ctx.params[key] for key in _TARGET_OPTIONS
    )
    return Target.of(kubeconfig, context, namespace, Progress())


def _complete_names(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    async def names(target: Target) -> list[str]:
        async with asyncio.timeout(2), target.connect() as client:
            return [each["metadata"]["name"] for each in await client.list_all(HCP, target.namespace)]

    with suppress(HostplaneError, TimeoutError):
        return [name for name in asyncio.run(names(_target(ctx))) if name.startswith(incomplete)]
    return []
