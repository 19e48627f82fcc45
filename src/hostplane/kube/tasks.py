"""Running things side by side, with failures raised as themselves rather than in groups."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")


async def settle(work: Iterable[Awaitable[T]]) -> list[T]:
    """Let all of it finish, then raise the first failure if there was one."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


@asynccontextmanager
async def alongside(*loops: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run `loops` for as long as the block does. If one fails, so does the block."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(loop) for loop in loops]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__


async def run_all(*loops: Coroutine[Any, Any, object]) -> None:
    """Until cancelled, or until one of them fails."""
    async with alongside(*loops):
        await asyncio.Event().wait()
