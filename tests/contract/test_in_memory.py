import gc
import shutil

import pandas as pd
import pytest

import evalpact
from evalpact.contract.in_memory import load_dict, with_overrides
from evalpact.rig import Message, Prompt, ToolCall, Verdict
from evalpact_runner import open_bundle, run_contract
from tests.support.commands import call, call_json, write_contract
from tests.support.servers import mock_route

ROWS = [{"question": "Question 1", "answer": 42}, {"question": "Question 2", "answer": 7}]
NOTES = []


@pytest.fixture(scope="module")
def url():
    with mock_route() as route:
        yield route.url


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def document(url, **tables):
    return {
        "format": 1,
        "name": "rows",
        "spec": {"goal": "Answer.", "tasks": ROWS, "fields": {"prompt": "question"}},
        "model": {"id": "mock", "max_output_tokens": 64},
        "route": {"api": "openai-chat", "base_url": url},
        "scaffold": {"kind": "single-turn"},
        "environment": {"kind": "none"},
        "budget": {},
        "grader": {"checks": [same]},
    } | tables


def same(reply, gold):
    return reply == str(gold) or Verdict("other-number", f"it said {reply}")


def test_the_bundle_verifies_replays_resumes_and_regrades_elsewhere(url, tmp_path):
    result = run_contract(load_dict(document(url)), "out")
    assert result.summary["score"] == 0.5
    (failure,) = result.summary["failures"]
    assert (failure["cause"], failure["names"]) == ("check.failed", {"other-number": 1})
    with open_bundle("out") as bundle:
        assert {trial.failure for trial in bundle.trials()} == {None, "other-number"}
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    shutil.move("out", "moved")
    call("verify", "moved")
    assert "--trust" in call("replay", "moved", status=2).output
    call("replay", "moved", "--trust")
    call("resume", "moved", "--trust")
    call("regrade", "moved", "--trust", "--out", "again")
    assert call_json("report", "again")["score"] == 0.5
    call("export", "moved", "--public", "--out", "public")
    assert not any(b"other-number" in path.read_bytes() for path in tmp_path.glob("public/*.*"))


def test_numbers_are_averaged_into_the_score(url):
    checks = [lambda reply, gold: {"42": gold / 42, str(gold): 1}.get(reply, 0)]
    contract = load_dict(document(url, grader={"checks": checks}))
    assert run_contract(contract, "out").summary["score"] == pytest.approx((1 + 7 / 42) / 2)


def test_rows_give_the_digest_of_the_same_file(url, tmp_path):
    path = write_contract(tmp_path, url, ROWS, spec={"fields": {"prompt": "question"}})
    from_file = evalpact.load(path)
    assert with_overrides(from_file, {"spec.tasks": ROWS}).digest == from_file.digest
    assert load_dict({"extends": path}).digest == from_file.digest


def test_overrides_leave_the_first_contract_as_it_was(url):
    first = load_dict(document(url))
    second = with_overrides(first, {"budget.trials": 3, "grader.checks[0]": lambda reply: 1})
    assert (first.budget.trials, second.budget.trials) == (1, 3)
    assert len(second.resolved["code"]) == 1
    assert with_overrides(first, {"name": "other"}).digests == first.digests != second.digests


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({"budget.trails": 3}, "trials"),
        ({"budget trials": 3}, "not a dotted key"),
        ({"spec.tasks": pd.DataFrame(ROWS)}, "to_dict"),
        ({"spec.fields.prompt": "questoin"}, "question"),
        ({"spec.fields": None}, "spec.fields"),
        ({"spec.tasks": []}, "no tasks"),
        ({"spec.tasks": ["text"]}, r"spec.tasks\[0\]"),
    ],
)
def test_a_mistake_is_named(url, overrides, said):
    with pytest.raises(evalpact.InputError, match=said):
        load_dict(document(url), overrides)


def test_rows_may_hold_the_replies(url):
    given = document(url, scaffold={"kind": "replies", "column": "said"}, model=None, route=None)
    contract = load_dict(given, {"spec.tasks": [row | {"said": "7"} for row in ROWS]})
    contract = with_overrides(contract, {"name": "logged"})
    gc.collect()
    assert run_contract(contract, "out").summary["score"] == 0.5
    call("verify", "out")


def note(text: str) -> str:
    """Keep a note."""
    NOTES.append(text)
    return "kept"


def last_note() -> str:
    """Read the last note."""
    return NOTES[-1]


def solve(episode):
    reply = episode.ask(Prompt((Message("user", episode.task.prompt),)))
    episode.call(ToolCall("1", "note", '{"text": "%s"}' % reply.message.text))  # noqa: UP031
    return episode.call(ToolCall("2", "last_note", "{}")).text


def test_an_ordinary_function_is_a_scaffold_and_tools_share_their_values(url):
    environment = {"kind": "python", "tools": [note, last_note]}
    contract = load_dict(document(url, scaffold=solve, environment=environment))
    assert run_contract(contract, "out").summary["score"] == 0.5
    assert NOTES == []
    call("replay", "out")


def test_a_budget_ends_an_ordinary_function(url):
    def forever(episode):
        while True:
            episode.ask(Prompt((Message("user", "Again."),)))

    contract = load_dict(document(url, scaffold=forever, budget={"max_steps": 2}))
    (failure,) = run_contract(contract, "out").summary["failures"]
    assert (failure["cause"].partition(".")[0], failure["count"]) == ("budget", 2)
