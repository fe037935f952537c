"""Running a scaffold that is an ordinary function, in a thread of its own."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from evalpact.rig import Episode
from evalpact_runner.user_code import in_thread

Request = tuple[Callable[[], Any], Future[Any]]


class BlockingEpisode:
    """An Episode whose methods wait for their result. The trial's own task carries them out."""

    def __init__(self, episode: Episode, send: Callable[[Request], object]) -> None:
        self._episode, self._send = episode, send

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._episode, name)
        return partial(self._wait_for, member) if inspect.ismethod(member) else member

    def _wait_for(self, method: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        answer: Future[Any] = Future()
        self._send((partial(method, *arguments, **named), answer))
        # In short waits, since a thread that is blocked cannot be stopped when its trial ends.
        while not wait([answer], timeout=0.5).done:
            pass
        return answer.result()


async def solve_in_thread(function: Callable[[Any], object], episode: Episode) -> object:
    requests: asyncio.Queue[Request | None] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def send(request: Request) -> None:
        loop.call_soon_threadsafe(requests.put_nowait, request)

    solving = asyncio.ensure_future(in_thread(partial(function, BlockingEpisode(episode, send))))
    solving.add_done_callback(lambda _: requests.put_nowait(None))
    try:
        while request := await requests.get():
            call, answer = request
            try:
                result = call()
                answer.set_result(await result if inspect.isawaitable(result) else result)
            except Exception as error:
                answer.set_exception(error)
        return solving.result()
    finally:
        solving.cancel()
