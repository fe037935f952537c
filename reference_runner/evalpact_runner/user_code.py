"""Calling a user's plain function so that a time limit can end the call."""

import asyncio
import ctypes
import inspect
import linecache
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from time import perf_counter, thread_time
from typing import Any

from evalpact.contract.inputs import CODE_MODULE
from evalpact.rig.time_limits import TimeLimitExceeded, counting_waits, innermost

QUICK_S = 0.05
MOST_THREADS = 4096
"""With the usual few, slow checks would queue up all else that needs one."""
_USES_PATTERNS = re.compile(r"\bre\.\w+\(|from re ")
_MAY_EXPLODE = re.compile(r"\)[+*{]|\b(?:eval\(|exec\(|sympy|literal_eval)")


class UserFunction:
    """A function runs in a thread, where it may wait as long as it likes.

    But a pattern or a huge power lets no other thread run, and can be stopped only on the main
    one. So a function whose code uses these runs there. If it proves to wait, and no pattern in
    it repeats a group, it moves to a thread after all.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        source = _source_of(function)
        self._stays = bool(_MAY_EXPLODE.search(source))
        uses_patterns = self._stays or bool(_USES_PATTERNS.search(source))
        # No signal reaches into a query, but other threads run beside one.
        self._in_place = uses_patterns and "sqlite3" not in source

    async def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if self._is_async:
            return await self._function(*arguments, **named)
        call = partial(self._function, *arguments, **named)
        if self._in_place and threading.current_thread() is threading.main_thread():
            result = self._call_in_place(partial(_without_exit, call))
        else:
            result = await in_thread(call)
        return await result if inspect.iscoroutine(result) else result

    def _call_in_place(self, call: Callable[[], Any]) -> Any:
        began, computed = perf_counter(), thread_time()
        try:
            with outside_loop():
                return call()
        finally:
            took = perf_counter() - began
            if took > QUICK_S and thread_time() - computed < took / 10:
                self._in_place = self._stays


def is_async(function: Callable[..., Any]) -> bool:
    """Whether calling it gives something to await, also behind a decorator or `__call__`."""
    forms = function, inspect.unwrap(function), type(function).__call__
    return any(map(inspect.iscoroutinefunction, forms))


async def in_thread(call: Callable[[], Any]) -> Any:
    """Make the call in a thread that cancelling stops."""
    return await asyncio.wrap_future(_DaemonCall(partial(copy_context().run, _without_exit, call)))


def _without_exit(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except (StopIteration, SystemExit) as error:  # An event loop cannot pass these on.
        raise RuntimeError(repr(error)) from error


@contextmanager
def outside_loop() -> Iterator[None]:
    """Set the running loop aside, if there is one, so that the block can run its own."""
    loop: Any = asyncio._get_running_loop()
    task = loop and asyncio.current_task(loop)
    if task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if task:
            asyncio._enter_task(loop, task)


def _source_of(function: Callable[..., Any]) -> str:
    """The function's file, and the files beside it that it imports, directly or not."""
    while isinstance(function, partial):
        function = function.func
    home = getattr(function, "__module__", None) or ""
    if home.startswith(CODE_MODULE):
        return "".join(linecache.getlines(f"<{home}>"))
    file = getattr(inspect.getmodule(function), "__file__", None)
    first = Path(file or getattr(getattr(function, "__code__", None), "co_filename", ""))
    texts: dict[Path, str] = {}
    waiting = [first]
    while waiting:
        if (path := waiting.pop()) not in texts and path.is_file():
            texts[path] = path.read_text(encoding="utf-8", errors="replace")
            imports = " ".join(re.findall(r"(?m)^[ \t]*(?:from|import) .*", texts[path]))
            for name in set(re.findall(r"\w+", imports)):
                for folder in {first.parent, path.parent}:
                    waiting += [folder / f"{name}.py", *(folder / name).rglob("*.py")]
    return "\n".join(texts.values())


class _DaemonCall(Future[Any]):
    """A call that never returns must hold up neither a pool nor the exit. Cancelling stops it."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self._thread = threading.Thread(target=self._work, args=(call,), daemon=True)
        self._thread.start()

    def _work(self, call: Callable[[], Any]) -> None:
        try:
            self.set_result(call())
        except TimeLimitExceeded:
            pass
        except BaseException as error:
            self.set_exception(error)

    def cancel(self) -> bool:
        if not self.done():  # Or an endless loop would slow every later trial.
            stop = ctypes.pythonapi.PyThreadState_SetAsyncExc
            stop(ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(TimeLimitExceeded))
        return False


class Threads(ThreadPoolExecutor):
    """The loop's default executor. What a user's code hands to it can be stopped too."""

    def __init__(self) -> None:
        super().__init__(MOST_THREADS)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        call = partial(fn, *args, **kwargs)
        return _DaemonCall(call) if innermost.get() in counting_waits else super().submit(call)
