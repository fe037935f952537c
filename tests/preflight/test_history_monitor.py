"""A history that is cut in mid-run is the route's failure, and an honest route is not accused."""

from contextlib import nullcontext

import pytest

from evalpact.preflight.history_monitor import HistoryMonitor
from evalpact.preflight.report import Counts
from evalpact.rig import Failure, Message, Prompt, Reply, Usage
from tests.preflight.cases import COUNTS, PREFIXES, TOKENIZERS
from tests.preflight.fault_server import fault_server, model
from tests.preflight.fault_server.switches import ANSWER, ENVELOPE, GATE
from tests.support.commands import call, call_json, lines, write_contract
from tests.support.dialects import APIS

PAGE = "the red cat sat by the old map " * 25
TOOL = f'def read():\n    "Read the next page."\n    return {PAGE!r}\n'


def is_task(it):
    return "Question" in str(it.body)


def reads_on(it):
    """Two pages for each thing that the user says."""
    if is_task(it):
        turns = it.asked.turns
        if not (turns[-1].from_tool and turns[-3].from_tool):
            it.answer.text, it.answer.calls = "", [model.call_to("read", {}, it.rng)]
        else:
            it.answer.text, it.answer.calls = "42", []


def causes(folder, *switches, fault=None, api="openai-chat"):
    (folder / "book.py").write_text(TOOL)
    task = {"id": "a", "prompt": "Question 1", "gold": {"answer": "42"}}
    task["user"] = {"script": ["Go on.", "And more."]}
    tools = {"kind": "python", "tools": ["book.py:read"], "user": {"kind": "scripted"}}
    with fault_server(*switches) as server:
        server.switches.insert(0, (ANSWER, reads_on))
        server.switches += [fault] if fault else []
        tables = {"model": {"max_output_tokens": 512}, "scaffold": {"kind": "tool-loop"}}
        contract = write_contract(
            folder, server.url, [task], environment=tools, route={"api": api}, **tables
        )
        call("run", contract, "--out", folder / "out")
    assert call_json("replay", folder / "out")["identical"]
    return [(trial["cause"], trial["steps"]) for trial in lines(folder / "out/trials.jsonl")]


def drops_the_oldest_turns(it):
    while is_task(it) and it.input_tokens() > 700:
        del it.asked.turns[1:3]


def stops_counting(it):
    it.read = min(it.read, 700) if is_task(it) else it.read


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", [(GATE, drops_the_oldest_turns), (ENVELOPE, stops_counting)])
def test_a_cut_has_a_cause_of_its_own(tmp_path, api, fault):
    [(cause, _)] = causes(tmp_path, fault=fault, api=api)
    assert cause == "route.history-cut"


@pytest.mark.parametrize(
    "switches", ["thinks", "counts-in-sixteens", "noisy-counts", "prompt-cache"]
)
def test_a_cut_shows_through_odd_counts(tmp_path, switches):
    [(cause, _)] = causes(tmp_path, switches, fault=(GATE, drops_the_oldest_turns))
    assert cause == "route.history-cut"


@pytest.mark.parametrize(
    "switches",
    [
        *(*COUNTS, *TOKENIZERS, *PREFIXES, "shows-tools-only-after-the-user"),
        *("thinks drops-older-reasoning", "thinks-aloud drops-older-reasoning"),
    ],
)
def test_an_honest_route_is_not_accused(tmp_path, switches):
    assert causes(tmp_path, *switches.split()) == [(None, 9)]


def first_cut(counts, words=150, **usage):
    watch, messages = HistoryMonitor(Counts(slack=0)), [Message("user", "Begin.")]
    for turn, count in enumerate(counts, 1):
        reply = Reply(Message("assistant", "Yes."), usage=Usage(count, 2, **usage))
        try:
            watch.check(Prompt(tuple(messages)), reply)
        except Failure:
            return turn
        messages += [reply.message, Message("user", "tea " * words)]
    return None


def test_the_counts_of_ollama_with_and_without_room():
    assert first_cut([33, 244, 455, 438, 473]) == 4
    assert first_cut([33, 244, 455, 666, 701][:4]) is None


def test_a_count_that_stops_growing_is_a_cut_however_short_the_turns():
    assert first_cut([500, 512, 512], words=1) == 3


def test_hidden_reasoning_may_be_dropped_and_a_cache_left_out():
    assert first_cut([33, 1244, 455], reasoning_tokens=1000) is None
    assert first_cut([900, 211, 211], cached_tokens=900) is None


def test_a_small_cache_does_not_excuse_a_cut():
    assert first_cut([65, 1199, 1184], words=800, cached_tokens=32) == 3


def test_long_reasoning_does_not_hide_a_count_that_stands_still(tmp_path):
    def thinks_long(it):
        it.thought, it.written = 400, it.written + 400
        stops_counting(it)

    [(cause, steps)] = causes(tmp_path, fault=(ENVELOPE, thinks_long))
    assert (cause, steps < 8) == ("route.history-cut", True)


@pytest.mark.parametrize(
    ("text", "usage", "is_cut"),
    [
        ("the red cat sat " * 1000, Usage(1024), True),
        ("the red cat sat " * 1000, Usage(40, cached_tokens=4000), False),
        ("the red cat sat " * 1000, Usage(16000 // 6), False),
        ("猫坐在旧地图旁边。" * 1000, Usage(5), False),
        ("a" + " " * 50000 + "-" * 50000, Usage(900), False),
    ],
    ids=["cut", "cached", "coarse", "Chinese counted in words", "runs of one character"],
)
def test_a_first_request_has_a_floor_too(text, usage, is_cut):
    watch, prompt = HistoryMonitor(Counts(slack=0)), Prompt((Message("user", text),))
    with pytest.raises(Failure, match="1024 input tokens") if is_cut else nullcontext():
        watch.check(prompt, Reply(Message("assistant", "Yes."), usage=usage))
