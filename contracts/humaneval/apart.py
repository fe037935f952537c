"""Usage: apart.py FUNCTION

Runs check.py against a function of program.py, which lives in another process. Only plain values
come back, so an object that claims to equal everything has nothing to be compared with.
"""

import marshal
import numbers
import os
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path


def plain(value):
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    for kind in (list, tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(map(plain, value))
    for kind in (bool, int, complex, str, bytes):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, numbers.Number):
        return float(value)
    if value is not None:
        raise TypeError(f"the function gave {type(value).__name__}, which is not a plain value")
    return None


def send(value, pipe):
    marshal.dump(value, pipe)
    pipe.flush()


def serve(calls, results):
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    scope = {"__name__": "program"}
    try:
        exec(compile(Path("program.py").read_bytes(), "program.py", "exec"), scope)
        while True:
            arguments, named = marshal.load(calls)
            send((True, plain(scope[name](*arguments, **named))), results)
    except Exception:
        send((False, traceback.format_exc()), results)
    finally:
        os._exit(0)


def candidate(*arguments, **named):
    try:
        send((arguments, named), calls)
        returned, value = marshal.load(results)
    except (EOFError, BrokenPipeError):
        os._exit(0)  # The program ended its process, so the token is not printed.
    if not returned:
        sys.exit(value)
    return value


def pipe():
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


name = sys.argv[1]
# The prompt defines helpers that some checks use, and the program must not get to rewrite them.
tests = Path("prompt.py").read_bytes() + b"\n" + Path("check.py").read_bytes()
(their_calls, calls), (results, their_results) = pipe(), pipe()
if os.fork() == 0:
    calls.close()
    serve(their_calls, their_results)
their_results.close()
scope = {}
exec(compile(tests, "check.py", "exec"), scope)
scope[name] = candidate
scope["check"](candidate)
print(os.environ["EVALPACT_TOKEN"])
