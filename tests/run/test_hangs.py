"""No check or tool holds a run against its time limits, Ctrl-C or SIGTERM."""

import signal

import pytest

from tests.run.test_resume import wait_until
from tests.support.bundles import asked, start
from tests.support.commands import call_json, lines, questions, write_contract
from tests.support.servers import scripted_route

BACKTRACKS = r"^(\w+\s?)+$"
LONG_REPLY = "so the answer is forty two as I said " * 3 + "!"
HANGS = {
    "a loop": ("def", "while True: pass"),
    "a sleep": ("def", "time.sleep(1e6)"),
    "a lock": ("def", "threading.Event().wait()"),
    "a pattern": ("def", f"re.match({BACKTRACKS!r}, {LONG_REPLY!r})"),
    "a pattern in another file, after a wait": ("def", "import helper; helper.match()"),
    "a loop in a thread": ("async def", "await asyncio.to_thread(exec, 'while True: pass')"),
    "a thread of its own": (
        "def",
        "import concurrent.futures as f; f.ThreadPoolExecutor().submit(time.sleep, 1e6).result()",
    ),
    "a query beside a pattern": (
        "def",
        "import sqlite3; re.match('a', 'a'); sqlite3.connect(':memory:').execute("
        "'with recursive n(i) as (select 1 union all select i from n) select count(*) from n')",
    ),
    "an await": ("async def", "await asyncio.Event().wait()"),
    "a loop in a coroutine": ("async def", "while True: pass"),
    "a sleep in a coroutine": ("async def", "time.sleep(1e6)"),
    "a loop that catches all": (
        "async def",
        "while True:\n            try: time.sleep(5)\n            except: pass",
    ),
}
UNSTOPPABLE = ("def", "sum(itertools.repeat(0))")


def module(folder, hang):
    """A check and a tool that hang on the word `hang`, once they have left a file."""
    keyword, statement = hang
    text = "import asyncio, itertools, pathlib, re, threading, time\n"
    for head, word in (("check(case)", "case.work.answer"), ("tool(word: str)", "word")):
        text += (
            f"{keyword} {head}:\n    'Looks.'\n    if {word} == 'hang':\n"
            f"        pathlib.Path({str(folder / 'hung')!r}).touch()\n        {statement}\n"
            f"    return {word} == '42'\n"
        )
    (folder / "mine.py").write_text(text + "import helper\n" * ("helper" in statement))
    match = f"time.sleep(0.1); {HANGS['a pattern'][1]}"
    (folder / "helper.py").write_text(f"import re, time\ndef match(): {match}\n")


def check(**more):
    return {"checks": [{"kind": "python", "function": "mine.py:check", **more}]}


def second_says(text):
    return lambda body: asked(body) and (text if asked(body) == 2 else "42")


def finish(process, seconds=60):
    try:
        return process.communicate(timeout=seconds)[1]
    finally:
        process.kill()


def causes(bundle):
    return {trial["task"]: trial["cause"] for trial in lines(bundle / "trials.jsonl")}


@pytest.mark.parametrize("hang", HANGS.values(), ids=HANGS)
def test_a_check_that_hangs_leaves_its_trial_unscored_and_the_run_goes_on(tmp_path, hang):
    module(tmp_path, hang)
    with scripted_route(second_says("hang")) as route:
        tables = {"grader": check(timeout_s=1), "budget": {"request_timeout_s": 0.9}}
        contract = write_contract(tmp_path, route.url, questions(4), **tables)
        errors = finish(start("run", contract, "--out", tmp_path / "out"))
    assert "Traceback" not in errors
    assert causes(tmp_path / "out") == {"q1": None, "q2": "grader.timeout", "q3": None, "q4": None}
    assert call_json("verify", tmp_path / "out")["verified"]


@pytest.mark.parametrize("hang", ["a loop", "a pattern", "a sleep in a coroutine"])
def test_so_does_a_tool(tmp_path, hang):
    module(tmp_path, HANGS[hang])

    def play(body):
        if asked(body) and body["messages"][-1]["role"] != "tool":
            return [("tool", {"word": "hang" if asked(body) == 2 else "go"})]
        return asked(body) and "42"

    tools = {"kind": "python", "tools": ["mine.py:tool"], "call_timeout_s": 1}
    with scripted_route(play) as route:
        tables = {"environment": tools, "scaffold": {"kind": "tool-loop"}}
        contract = write_contract(tmp_path, route.url, **tables)
        errors = finish(start("run", contract, "--out", tmp_path / "out"))
    assert causes(tmp_path / "out") == {"q1": None, "q2": "environment.crashed", "q3": None}, errors


def test_checks_that_compute_side_by_side_are_not_charged_each_others_time(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from time import thread_time\n"
        "def check(case):\n"
        "    end = thread_time() + 0.4 * (case.work.answer == 'so, 42')\n"
        "    while thread_time() < end: pass\n"
        "    return case.work.answer.endswith('42')\n"
    )
    with scripted_route(lambda body: asked(body) and "so, 42") as route:
        contract = write_contract(tmp_path, route.url, questions(8), grader=check(timeout_s=2.5))
        assert call_json("run", contract, "--out", tmp_path / "out")["score"] == 1


def test_a_contracts_pattern_that_backtracks_has_a_limit_with_no_setting(tmp_path):
    grader = {"checks": [{"kind": "regex", "pattern": BACKTRACKS}]}
    with scripted_route(second_says(LONG_REPLY)) as route:
        contract = write_contract(tmp_path, route.url, grader=grader)
        errors = finish(start("run", contract, "--out", tmp_path / "out"))
    assert causes(tmp_path / "out") == {"q1": None, "q2": "grader.timeout", "q3": None}, errors


@pytest.mark.parametrize(
    ("hang", "number"),
    [
        (HANGS["a loop"], signal.SIGINT),
        (HANGS["a pattern"], signal.SIGTERM),
        (HANGS["a sleep in a coroutine"], signal.SIGINT),
        (HANGS["a loop that catches all"], signal.SIGTERM),
        (UNSTOPPABLE, signal.SIGTERM),
    ],
)
def test_a_signal_ends_a_run_that_hangs_and_it_resumes(tmp_path, hang, number):
    module(tmp_path, hang)
    bundle = tmp_path / "out"
    with scripted_route(second_says("hang")) as route:
        contract = write_contract(tmp_path, route.url, grader=check(timeout_s=1000))
        process = start("run", contract, "--out", bundle, "--concurrency", 1)
        wait_until((tmp_path / "hung").exists, process)
        process.send_signal(number)
        assert "Traceback" not in finish(process, 20)
        assert causes(bundle) == {"q1": None}
        route.play = second_says("42")
        assert call_json("resume", bundle)["score"] == 1
