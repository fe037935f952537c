"""Calling a user's plain function so that a time limit can end the call."""

import asyncio
import ctypes
import inspect
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from time import perf_counter, thread_time
from typing import Any

from evalpact.rig.time_limits import Overdue

QUICK_S = 0.05
_HOLDS_INTERPRETER = re.compile(r"\b(?:re\.\w+\(|from re |eval\(|exec\(|sympy|literal_eval)")


class UserFunction:
    """A function runs in a thread, where it may wait as long as it likes.

    But a pattern or a huge power lets no other thread run, and can be stopped only on the main
    one. So a function whose file uses these runs there, for as long as its calls are quick.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        try:
            source = inspect.getsource(inspect.getmodule(function) or function)
        except (OSError, TypeError):
            source = ""
        self._in_place = bool(_HOLDS_INTERPRETER.search(source))

    async def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if self._is_async:
            return await self._function(*arguments, **named)

        def call() -> Any:
            try:
                return self._function(*arguments, **named)
            except (StopIteration, SystemExit) as error:  # An event loop cannot pass these on.
                raise RuntimeError(repr(error)) from error

        if self._in_place and threading.current_thread() is threading.main_thread():
            return self._call_in_place(call)
        return await _in_thread(call)

    def _call_in_place(self, call: Callable[[], Any]) -> Any:
        began, computed = perf_counter(), thread_time()
        try:
            with outside_loop():
                return call()
        finally:
            took = perf_counter() - began
            if took > QUICK_S and thread_time() - computed < took / 10:
                self._in_place = False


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


async def _in_thread(call: Callable[[], Any]) -> Any:
    """A daemon thread, as a call that never returns must hold up neither a pool nor the exit."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except Overdue:
            pass
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=(work,), daemon=True)
    thread.start()
    try:
        return await asyncio.wrap_future(future)
    finally:
        if not future.done():  # Or an endless loop would slow every later trial.
            stop = ctypes.pythonapi.PyThreadState_SetAsyncExc
            stop(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Overdue))
