"""Finds an input on which each mutant and the reference differ. It runs in a sandbox, alone.

The inputs are the tests' own, and small variations of them that keep each value's kind and sign.
Lists stay distinct, sorted, permutations or of even length, if all of the tests' are.
"""

import copy
import inspect
import json
import math
import os
import random
import signal
import sys
from ast import literal_eval
from pathlib import Path
from typing import Any

VARIATIONS = 60
SECONDS = 0.2
GUESSES = ([3, 7], [2, 5], [[3, 1, 2], [4, 4, 9]], ["ab c", "Cab"])
_FAILED = object()


class TooSlow(BaseException):
    pass


def too_slow(*_: object) -> None:
    raise TooSlow


def attempt(function: Any, *arguments: Any) -> Any:
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
    try:
        return function(*copy.deepcopy(arguments))
    except (Exception, SystemExit):
        return _FAILED
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def loaded(source: str, path: str) -> dict[str, Any]:
    package = ".".join(Path(path).parent.parts)
    scope: dict[str, Any] = {"__name__": "audited", "__package__": package, "__file__": path}
    exec(compile(source, path, "exec"), scope)
    return scope


def varied(value: Any, draw: random.Random, others: list[Any]) -> Any:
    if draw.random() < 0.25:
        return value
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        step = draw.choice((-2, -1, 1, 2, 3)) * (1 if isinstance(value, int) else 0.5)
        return value + step if (value + step) * value > 0 or (not value and step > 0) else value
    if isinstance(value, str):
        words = value.split(" ")
        return " ".join(draw.sample(words, len(words))) if len(words) > 1 else draw.choice(others)
    if isinstance(value, list | tuple) and value:
        return type(value)(varied(each, draw, [each]) for each in value)
    return value


def further(value: Any, draw: random.Random) -> Any:
    """One or two inputs show too little of the domain for small steps to cover it."""
    if isinstance(value, str | list) and value:
        return draw.choice((value[1:] or value, value[:-1] or value, value * 2, value[::-1]))
    return value * draw.choice((1, 5, 20)) if type(value) in (int, float) else value


def traits(arguments: list[Any]) -> set[tuple[int, str]]:
    """What a task may promise of its lists. One that all of the tests' inputs have is kept."""
    found = set()
    for place, value in enumerate(arguments):
        if isinstance(value, list):
            items = [x for each in value for x in (each if isinstance(each, list) else [each])]
            numbers = [each for each in items if isinstance(each, int | float)]
            holds = {
                "distinct": len(set(map(repr, items))) == len(items),
                "sorted": numbers == sorted(numbers),
                "a permutation": sorted(numbers) == list(range(1, len(items) + 1)),
                "of even length": len(value) % 2 == 0,
            }
            found |= {(place, name) for name in holds if holds[name]}
    return found


def inputs_for(function: Any, seeds: list[Any], draw: random.Random) -> list[Any]:
    count = len(inspect.signature(function).parameters)
    are_few = 0 < len(seeds) <= 2
    if not seeds:
        seeds = [[values[(n + k) % 2] for k in range(count)] for values in GUESSES for n in (0, 1)]
        seeds = [each for each in seeds if attempt(function, *each) is not _FAILED][:2]
    more = []
    for _ in range(VARIATIONS if seeds else 0):
        seed = draw.choice(seeds)
        alike = [each for each in seeds if len(each) == len(seed)]
        more.append([varied(v, draw, [each[n] for each in alike]) for n, v in enumerate(seed)])
        if are_few and draw.random() < 0.5:
            more[-1] = [further(each, draw) for each in more[-1]]
    if len(seeds) > 1:
        kept = set.intersection(*map(traits, seeds))
        more = [each for each in more if traits(each) >= kept]
    return [*seeds, *sorted(more, key=lambda each: len(repr(each)))]


def is_same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-3, abs_tol=1e-6) or one != one
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(is_same, one, other))
    return bool(one == other)


def is_plain(value: Any) -> bool:
    try:
        literal_eval(repr(value))
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return False
    return True


def cases_for(job: dict[str, Any]) -> list[tuple[str, Any, Any, bool]]:
    """Each has a function, its arguments, the reference's result, and whether the tests have it."""
    scope, cases = loaded(job["source"], job["path"]), []
    for name, written in job["seeds"].items():
        seeds = [literal_eval(each) for each in written]
        for place, arguments in enumerate(inputs_for(scope[name], seeds, random.Random(0))):
            try:
                result, again = (attempt(scope[name], *arguments) for _ in range(2))
            except TooSlow:
                continue
            if result is not _FAILED and is_plain(result) and is_same(result, again):
                cases.append((name, arguments, result, place < len(seeds)))
    return sorted(cases, key=lambda case: not case[3])


def witness(source: str, path: str, cases: list[tuple[str, Any, Any, bool]]) -> Any:
    try:
        scope = attempt(loaded, source, path)
        for name, arguments, expected, is_tested in cases if scope is not _FAILED else ():
            given = attempt(scope[name], *arguments)
            if given is _FAILED or not is_same(expected, given):
                got = "raises" if given is _FAILED else f"gives {given!r:.100}"
                call = f"{name}({repr(list(arguments))[1:-1]:.200})"
                return {"text": f"{call} {got}, not {expected!r:.100}", "tested": is_tested}
    except TooSlow:
        pass
    return None


def main() -> None:
    job = json.loads(Path(__file__).with_name("job.json").read_bytes())
    report = os.fdopen(os.dup(1), "w")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.path[:0] = [".", str(Path(job["path"]).parent)]
    signal.signal(signal.SIGVTALRM, too_slow)
    cases = cases_for(job)
    constant = None
    for name, _, result, _ in [case for case in cases if case[0] in job["changed"]][:1]:
        fixed = f"{job['source']}\n{name} = lambda *given: {result!r}"
        found = witness(fixed, job["path"], cases)
        constant = found and found | {"function": name, "value": repr(result)}
    found = [witness(each, job["path"], cases) for each in job["mutants"]]
    with report:
        json.dump({"cases": len(cases), "constant": constant, "witnesses": found}, report)


if __name__ == "__main__":
    main()
