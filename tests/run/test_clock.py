"""With no `environment.clock`, a run keeps one moment for its work and its references."""

import json

import pytest

from evalpact_runner.environments.sqlite.connection import calls_that_may_ask_the_time
from tests.support.commands import call, call_json, lines, write_contract
from tests.support.servers import script, scripted_route

LEND = """from datetime import timedelta
def lend(state: dict, now, days: int):
    "Lend the book."
    state["due"] = (now + timedelta(days)).isoformat()
"""
SQL = "INSERT INTO loans VALUES (strftime('%Y-%m-%d %H:%M:%f', 'now', :days || ' days'))"
DAYS = {"type": "object", "properties": {"days": {"type": "integer"}}}
ENVIRONMENTS = {
    "python": {"tools": ["books.py:lend"]},
    "sqlite": {
        "setup": "books.sql",
        "tools": [{"name": "lend", "description": "Lend.", "sql": SQL, "parameters": DAYS}],
    },
}


@pytest.mark.parametrize("kind", ENVIRONMENTS)
def test_work_that_uses_the_time_is_graded_the_same_at_any_time(tmp_path, kind):
    (tmp_path / "books.py").write_text(LEND)
    (tmp_path / "books.sql").write_text("CREATE TABLE loans (due)")
    gold = {"calls": [{"tool": "lend", "arguments": {"days": 3}}]}
    tasks = [{"id": name, "prompt": f"Lend {name}.", "gold": gold} for name in "abc"]
    days = {"a": 3, "b": 4, "c": 3}
    play = script({f"Lend {n}.": [[("lend", {"days": days[n]})], "Done."] for n in days})
    out = tmp_path / "out"
    with scripted_route(play) as route:
        tables = {
            "scaffold": {"kind": "tool-loop"},
            "environment": {"kind": kind, **ENVIRONMENTS[kind]},
            "grader": {"checks": [{"kind": "state-diff"}]},
            "budget": {"run_tokens": 200},
        }
        contract = write_contract(tmp_path, route.url, tasks, **tables)
        call("run", contract, "--out", out, "--concurrency", 1, status=4)
        assert lines(out / "trials.jsonl")
        call("resume", out, "--set", "budget.run_tokens=100000")
    outcomes = {trial["task"]: trial["outcome"] for trial in lines(out / "trials.jsonl")}
    assert outcomes == {"a": "passed", "b": "failed", "c": "passed"}
    assert "clock" not in json.loads((out / "contract.json").read_text())["environment"]
    assert call_json("replay", out)["identical"]
    call("regrade", out, contract, "--out", tmp_path / "again")
    assert lines(tmp_path / "again/changes.jsonl") == []
    assert call_json("replay", tmp_path / "again")["identical"]


@pytest.mark.parametrize(
    ("sql", "calls"),
    [
        ("CHECK (date(at) = at), month AS (strftime('%Y, (%m', o.at))", set()),
        ("WHERE date(at) > DATE ('now', max(:days, 1) || ' days')", {("date", 2)}),
        ("SELECT time(), strftime('%s'), date(:day)", {("time", 0), ("strftime", 1), ("date", 1)}),
        ("SELECT date(at, time(coalesce(a, 'now')))", {("time", 1)}),
    ],
)
def test_only_a_call_that_may_ask_the_time_is_slowed_by_the_clock(sql, calls):
    assert calls_that_may_ask_the_time([sql]) == calls
