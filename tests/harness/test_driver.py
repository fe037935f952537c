"""Running, resuming and replaying a harness, and the ways in which its score could be wrong."""

import asyncio
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.commands import call, call_json, lines
from tests.support.servers import ScriptedRoute, scripted_route

ROWS = [[f"Double {n}.", str(2 * n)] for n in (1, 2, 4, 5, 6)]
INCOMPLETE, REFUSED = 4, 3


def asked(body):
    found = re.fullmatch(r"Double (\d)\.", str(body["messages"][-1]["content"]))
    return found and int(found[1])


def doubles(body):
    """Wrong on 2."""
    return (n := asked(body)) and ("5" if n == 2 else str(2 * n))


def changed(body, text, **fields):
    reply = ScriptedRoute(None).completion(body, text)
    reply["choices"][0]["finish_reason"] = fields.pop("finish_reason", "stop")
    return web.json_response(reply | fields)


def cuts(number):
    def play(body):
        is_cut = asked(body) == number
        return changed(body, "The", finish_reason="length") if is_cut else doubles(body)

    return play


def error(status):
    return web.json_response({"error": {"message": "no"}}, status=status)


def init(route, *ways, rows=ROWS, folder="evals", flags=()):
    Path("data").mkdir(exist_ok=True)
    Path("data/rows.json").write_text(json.dumps(rows))
    shutil.copy(Path(__file__).with_name("stand_in.py"), "harness.py")
    harness = " ".join([sys.executable, "harness.py", "{{out}}", "data", *ways])
    flags = (*flags, "--results", "csv" if "csv" in ways else "lm-eval", "--base-url", route.url)
    call("init", folder, "--harness", harness, "--model", "m", *flags)


def run(*more, status=0):
    return call("run", "evals", "--out", "../run", *more, status=status).output


def summary():
    return json.loads(Path("../run/summary.json").read_text())


def causes():
    return [each["cause"] for each in lines("../run/trials.jsonl")]


def paid(route):
    return [n for n in map(asked, route.bodies) if n]


def test_the_bundle_serves_every_command_that_reads_one():
    with scripted_route(cuts(4)) as route:
        init(route)
        assert "the harness's own" in run()
        assert paid(route) == [1, 2, 4, 5, 6]
        route.play = doubles
        call("run", "../run", "--out", "../again")
        for name in ("validate", "describe", "preflight"):
            call(name, "evals")
    assert (summary()["score"], summary()["metrics"]["score_without_route_failures"]) == (0.6, 0.75)
    assert causes() == [None, "check.failed", "route.output-cut", None, None]
    assert call_json("replay", "../run")["identical"]
    assert "Double 4." in call("show", "../run", "2").output
    assert "0.8" in json.dumps(call_json("compare", "../run", "../again"))
    assert "60" in call("table", "../run", "../again").output
    assert call_json("table", "../run")["systems"][0]["name"] == "m"
    for name in ("verify", "report", "resume"):
        call(name, "../run")
    assert "harness's own" in call("regrade", "../run", "evals", status=2).output
    call("export", "../run", "--csv", "--out", "../rows.csv")
    assert "route.output-cut" in Path("../rows.csv").read_text()
    call("audit", "evals", status=2)
    assert list(Path("../run/harness").glob("results_*.json"))


def test_the_digests_cover_the_files_and_the_tasks():
    with scripted_route(doubles) as route:
        init(route)
        run()
        Path("data/rows.json").write_text(json.dumps(ROWS[::-1]))
        call("run", "evals", "--out", "../other")
    one, other = (json.loads(Path(f"../{n}/run.json").read_text()) for n in ("run", "other"))
    differing = {name for name, each in one["digests"].items() if each != other["digests"][name]}
    assert differing == {"spec", "scaffold", "grader"}
    assert "on 1 task" in call("compare", "../run", "../other").output


def test_the_harness_never_gets_the_routes_key(monkeypatch):
    for name in ("ROUTE_KEY", "A_COPY"):
        monkeypatch.setenv(name, "a-secret-of-the-route")
    with scripted_route(doubles) as route:
        init(route, flags=("--api-key-env", "ROUTE_KEY"))
        run()
    [results] = Path("../run/harness").glob("results_*.json")
    assert not {"ROUTE_KEY", "A_COPY"} & json.loads(results.read_text())["variables"].keys()


@pytest.mark.parametrize("is_link", [False, True])
def test_the_routes_key_is_not_in_its_copy_of_dot_env(monkeypatch, is_link):
    monkeypatch.setenv("ROUTE_KEY", "a-secret-of-the-route")
    text = "ROUTE_KEY=a-secret-of-the-route\nOTHER=kept\n"
    Path("../keys" if is_link else ".env").write_text(text)
    if is_link:
        Path(".env").symlink_to(Path("../keys").resolve())
    with scripted_route(doubles) as route:
        init(route, flags=("--api-key-env", "ROUTE_KEY"))
        check = "seen = open('.env').read()\nassert 'kept' in seen and 'a-secret' not in seen\n"
        Path("harness.py").write_text(check + Path("harness.py").read_text())
        run()
    assert Path(".env").read_text() == text
    assert call_json("replay", "../run")["identical"]


def test_a_route_that_rejects_the_first_requests_shape_gets_no_task():
    with scripted_route(lambda body: error(400) if body.get("max_tokens") == 40 else None) as route:
        init(route)
        assert "first request" in run(status=REFUSED)
    assert not paid(route)


@pytest.mark.parametrize(
    ("way", "said"),
    [
        ("breaks", "it broke at the end"),
        ("silent", "wrote none"),
        ("no-mean", "reports 0.123"),
        ("group macro", "reports 0.75"),
        ("two-scores", "scaffold.scorer"),
        ("files", "a request was refused"),
    ],
)
def test_there_is_no_score_where_it_could_be_wrong(way, said):
    with scripted_route(doubles) as route:
        init(route, way)
        assert said in run(status=INCOMPLETE)
    assert not call_json("verify", "../run", status=1)["verified"]


def test_a_group_of_tasks_has_the_groups_figure():
    with scripted_route(doubles) as route:
        init(route, "group")
        run()
    assert summary()["score"] == 0.8
    assert [each["task"] for each in lines("../run/trials.jsonl") if each["cause"]] == ["sums/1"]


def test_a_score_is_picked_afterwards_at_no_cost():
    with scripted_route(doubles) as route:
        init(route, "two-scores")
        run(status=INCOMPLETE)
        assert call_json("resume", "../run", "--set", "scaffold.scorer=match")["score"] == 0.8
    assert len(paid(route)) == 5
    assert call_json("replay", "../run")["identical"]


@pytest.mark.parametrize(
    "ways",
    [
        ["cache"],
        ["cache", "judges"],
        ["cache", "csv"],
        ["cache", "csv", "reply_ids"],
        ["cache", "judges", "csv", "prompt"],
    ],
)
def test_a_cached_sample_does_not_count(ways):
    with scripted_route(doubles) as route:
        init(route, *ways)
        run(status=INCOMPLETE)
    assert summary()["score"] is None
    assert causes()[-1] == "scaffold.model-not-reached"


def test_another_models_pass_does_not_count():
    def play(body):
        return changed(body, "10", model="larger") if asked(body) == 5 else doubles(body)

    with scripted_route(play) as route:
        init(route)
        assert "larger answered" in run(status=INCOMPLETE)


def test_samples_with_one_prompt_are_told_apart_by_their_replies():
    def play(body):
        is_second = asked(body) and len(paid(route)) == 2
        return changed(body, "The", finish_reason="length") if is_second else doubles(body)

    with scripted_route(play) as route:
        init(route, rows=[ROWS[0], ROWS[0], [ROWS[0][0], "3"]])
        run()
    assert causes() == [None, "route.output-cut", "check.failed"]
    assert call_json("replay", "../run")["identical"]


def test_untied_requests_are_counted_and_their_faults_named():
    with scripted_route(cuts(4)) as route:
        init(route, "csv")
        said = run()
    assert summary()["score"] == 0.6
    assert "5 requests could not be tied" in said
    assert "route.output-cut (1)" in said
    assert "No retry or route failure moved" not in Path("../run/report.html").read_text()


@pytest.mark.parametrize("column", ["prompt", "reply_ids"])
def test_a_column_ties_a_tables_rows(column):
    with scripted_route(cuts(4)) as route:
        init(route, "csv", column)
        run()
    assert causes() == [None, "check.failed", "route.output-cut", None, None]


def test_a_history_that_was_dropped_is_named():
    def play(body):
        first = {"messages": body["messages"][:1]}
        if asked(first) == 4 and not asked(body):
            return changed(body, "Of what?", usage={"prompt_tokens": 9, "completion_tokens": 3})
        return doubles(first)

    with scripted_route(play) as route:
        init(route, "talks", "csv", "prompt")
        run()
    assert causes() == [None, "check.failed", "route.history-cut", None, None]


def test_an_error_that_the_harness_swallows_is_the_routes():
    with scripted_route(lambda body: error(400) if asked(body) == 4 else doubles(body)) as route:
        init(route)
        run()
    assert causes() == [None, "check.failed", "route.rejected", None, None]
    assert call_json("replay", "../run")["identical"]


def test_the_harnesss_own_retries_are_counted():
    def play(body):
        is_early = asked(body) == 4 and paid(route).count(4) < 6
        return error(500) if is_early else doubles(body)

    with scripted_route(play) as route:
        init(route, "insists")
        run("--set", "budget.retries=1")
    assert (summary()["score"], summary()["metrics"]["score_without_retries"]) == (0.8, 0.6)
    assert call_json("replay", "../run")["identical"]


def test_a_harness_that_retries_without_end_is_stopped():
    with scripted_route(lambda body: error(400) if asked(body) == 4 else doubles(body)) as route:
        init(route, "insists")
        assert "keeps sending" in run(status=INCOMPLETE)


def test_the_concurrency_is_the_runs():
    under_way = []

    async def slowly(body):
        under_way.append(under_way[-1] + 1 if under_way else 1)
        await asyncio.sleep(0.2)
        under_way.append(under_way[-1] - 1)
        return doubles(body)

    with scripted_route(lambda body: slowly(body) if asked(body) else None) as route:
        init(route, "at-once")
        run("--concurrency", 2)
    assert max(under_way) == 2


def test_a_cost_limit_halts_it_and_a_resume_pays_for_the_rest():
    price = "route.price={input = 0, output = 1000000}"
    with scripted_route(doubles) as route:
        init(route)
        said = run("--set", price, "--set", "budget.run_cost=5", status=INCOMPLETE)
        assert "budget.run-cost" in said
        assert "sent 2 requests" in said
        call("resume", "../run", status=INCOMPLETE)
        assert paid(route) == [1, 2]
        assert call_json("resume", "../run", "--set", "budget.run_cost=50")["score"] == 0.8
    assert paid(route) == [1, 2, 4, 5, 6]
    call("verify", "../run")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_was_stopped_resumes(stop):
    with scripted_route(lambda b: asyncio.sleep(60) if asked(b) == 5 else doubles(b)) as route:
        init(route)
        words = [sys.executable, "-m", "evalpact_runner", "run", "evals", "--out", "../run"]
        with subprocess.Popen(words) as process:
            while 5 not in paid(route) and process.poll() is None:
                time.sleep(0.02)
            process.send_signal(stop)
        route.play = doubles
        resumed = call_json("resume", "../run")
    assert resumed["score"] == resumed["metrics"]["score_without_retries"] == 0.8
    assert paid(route) == [1, 2, 4, 5, 5, 6]


def test_a_replay_shows_a_harness_that_asks_something_else():
    with scripted_route(doubles) as route:
        init(route)
        contract = Path("evals/contract.toml")
        contract.write_text(contract.read_text().replace(', "data"', ""))
        Path("harness.py").write_text(
            Path("harness.py").read_text().replace('"data/rows.json"', '"data/" + "rows.js" + "on"')
        )
        run()
    Path("data/rows.json").write_text(json.dumps([["Double 9.", "18"]]))
    assert "holds no reply" in call("replay", "../run", status=1).output


@pytest.mark.parametrize(
    "flags",
    [
        ("--limit", 1),
        ("--audit",),
        ("--set", "budget.trials=2"),
        ("--set", 'grader.checks=[{kind = "exact"}]'),
        ("--set", 'scaffold.command=["true"]'),
    ],
)
def test_what_would_have_no_effect_is_refused(flags):
    with scripted_route(doubles) as route:
        init(route)
        assert "harness" in run(*flags, status=2)
    assert not route.bodies


def test_init_writes_nothing_for_a_harness_that_is_not_told_where_to_write():
    flags = "--results", "csv", "--model", "m", "--base-url", "http://127.0.0.1:9/v1"
    said = call("init", "evals", "--harness", "python harness.py", *flags, status=2).stderr
    assert "put {{out}} in its command" in said
    assert not Path("evals").exists()
