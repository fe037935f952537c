"""What an executor yields as it runs jobs, and a way to run many at once."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import TypeVar

from attrs import frozen

from evalpact.resources import Json
from evalpact_runner.trial.outcome import TrialResult

Item = TypeVar("Item")
Out = TypeVar("Out")


@frozen
class LogEntry:
    event: str
    details: Json


@frozen
class Notice:
    """For the person at the terminal."""

    text: str


Result = TrialResult | LogEntry | Notice
Results = AsyncGenerator[list[Result], None]
"""Each list holds what was ready at one moment, so that it can be written at once."""


async def in_parallel(
    items: Iterator[Item], concurrency: int, work: Callable[[Item], Awaitable[Iterable[Out]]]
) -> AsyncGenerator[Out, None]:
    """Like `in_batches`, but yield the results one by one."""
    async with aclosing(in_batches(items, concurrency, work)) as batches:
        async for batch in batches:
            for result in batch:
                yield result


async def in_batches(
    items: Iterator[Item], concurrency: int, work: Callable[[Item], Awaitable[Iterable[Out]]]
) -> AsyncGenerator[list[Out], None]:
    """Yield what `work` has returned since the last time. A fixed pool keeps memory flat.

    Whatever has ended is still yielded when the caller is cancelled, or another item raises.
    """
    ready, changed = list[Out](), asyncio.Event()

    async def worker() -> None:
        for item in items:
            ready.extend(await work(item))
            changed.set()
            await asyncio.sleep(0)  # The caller takes the result before the next item starts.

    async def workers() -> None:
        async with asyncio.TaskGroup() as group:
            for number in range(1, concurrency + 1):
                group.create_task(worker())
                # In small waves: trials that start together queue behind each other ever after.
                if number % 8 == 0 and number < concurrency:
                    await asyncio.sleep(0.005)

    running, error = asyncio.create_task(workers()), None
    running.add_done_callback(lambda _: changed.set())
    try:
        while ready or not running.done():
            try:
                await changed.wait()
            except asyncio.CancelledError as cancelled:
                error = cancelled
                running.cancel()
            changed.clear()
            while ready:
                batch = ready.copy()
                ready.clear()
                yield batch
    finally:
        running.cancel()
        (outcome,) = await asyncio.gather(running, return_exceptions=True)
    if isinstance(outcome, BaseExceptionGroup):
        raise outcome.exceptions[0] from outcome.exceptions[0].__cause__
    if error:
        raise error
