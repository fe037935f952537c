import asyncio
import csv
import gc
import io
import shutil

import pandas as pd
import polars as pl
import pytest

import evalpact_runner as ep
from evalpact_runner.api.wording import in_python
from tests.support.commands import call, call_json, questions, write_contract
from tests.support.servers import mock_route

ODD = {"id": "<b>odd</b>", "prompt": "Say it.", "tags": ["a", "b"], "gold": {"answer": "<script>"}}


@pytest.fixture(scope="module")
def url():
    with mock_route() as route:
        yield route.url


@pytest.fixture(scope="module")
def contract(url, tmp_path_factory):
    return write_contract(tmp_path_factory.mktemp("contract"), url, [*questions(120), ODD])


@pytest.fixture(scope="module")
def run(contract, tmp_path_factory):
    return ep.run_contract(contract, tmp_path_factory.mktemp("runs") / "first")


def test_each_name_completes_and_is_what_it_says():
    assert dir(ep) == sorted(ep.__all__)
    assert [getattr(ep, name).__name__ for name in dir(ep)] == dir(ep)
    assert all(getattr(ep, name).__doc__ for name in dir(ep) if name.islower())


def test_rows_go_into_either_frame_however_late_the_first_failure(run):
    rows = run.rows()
    assert all(len({type(row[key]) for row in rows} - {type(None)}) <= 1 for key in rows[0])
    [failed] = pl.DataFrame(rows).filter(pl.col("outcome") == "failed").to_dicts()
    shown = [failed[key] for key in ("prompt", "reply", "gold", "tags", "check.exact", "reward")]
    assert shown == ["Say it.", "42", "<script>", "a, b", False, 0.0]
    assert pd.DataFrame(rows)["check.exact"].sum() == 120


def test_the_csv_has_the_same_columns_after_the_released_ones(run):
    header = next(csv.reader(io.StringIO(call("export", run.folder, "--csv").stdout)))
    assert header == list(run.rows()[0])
    assert ",".join(header).startswith(
        "task_id,trial,reward,outcome,component,cause,detail,tags,steps,requests,retries,"
        "input_tokens,output_tokens,cost,seconds,partial_share,partial_reward,"
    )


def test_a_public_export_has_rows_without_text(run, tmp_path):
    ep.export(run, "public", tmp_path / "public")
    rows = ep.open_bundle(tmp_path / "public").rows()
    assert {(row["prompt"], row["reply"], row["gold"]) for row in rows} == {(None, None, None)}


def test_a_zip_is_read_without_a_with_block(run, tmp_path):
    packed = shutil.make_archive(tmp_path / "run", "zip", run.folder)
    trials = ep.open_bundle(packed).trials()
    gc.collect()
    assert len(list(trials)) == 121
    with ep.open_bundle(packed) as bundle:
        pass
    with pytest.raises(ep.InputError, match="was closed"):
        bundle.rows()


def test_results_print_as_the_commands_do_and_as_text_in_html(run, contract):
    assert ep.verify(run).text() == call("verify", run.folder).stdout.strip()
    assert ep.compare(run, run).to_json() == call_json("compare", run.folder, run.folder)
    assert "preflight ready" in repr(ep.preflight_contract(contract))
    assert ep.audit_contract(contract, limit=2).to_json()["tasks"] == 2
    for result in (run, ep.open_bundle(run)):
        assert "<b>odd</b>" in repr(result)
        assert "&lt;b&gt;odd" in result._repr_html_()
        assert "<b>" not in result._repr_html_()


def test_a_run_is_regraded_replayed_rerun_and_repeated(run, tmp_path):
    assert ep.replay(run)
    looser = {"grader.checks": [{"kind": "regex", "pattern": "42"}]}
    again = ep.regrade(run, out=tmp_path / "regraded", set=looser)
    assert (again.score, [change["task"] for change in again.changes]) == (1, [ODD["id"]])
    rerun = ep.rerun(run, out=tmp_path / "rerun")
    assert (rerun.now_pass, rerun.still_fail) == ([], [ODD["id"]])
    with pytest.raises(ep.InputError, match="is a rerun"):
        ep.compare(run, rerun.run)
    assert ep.run_contract(run, tmp_path / "repeated", tasks="q7").summary["counts"]["passed"] == 1


def test_runs_overlap_on_one_event_loop(contract, tmp_path):
    async def both():
        runs = (ep.run_contract_async(contract, tmp_path / str(n), limit=n) for n in (1, 2))
        return await asyncio.gather(*runs)

    assert [len(result.rows()) for result in asyncio.run(both())] == [1, 2]


def test_a_sweep_takes_its_values_as_lists(contract, tmp_path):
    found = ep.sweep(contract, {"spec.goal": ["Be brief, please.", "No."]}, tmp_path / "s", limit=2)
    goals = [ep.open_bundle(arm["bundle"]).contract["spec"]["goal"] for arm in found.arms]
    assert goals == ["Be brief, please.", "No."]


def test_a_guard_speaks_python_to_python_and_shell_to_the_shell(url, tmp_path):
    (tmp_path / "checks.py").write_text("def ok(case):\n    return case.work.answer == '42'\n")
    checks = [{"kind": "python", "function": "checks.py:ok"}]
    ep.run_contract(write_contract(tmp_path, url, grader={"checks": checks}), tmp_path / "here")
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    for function in (ep.replay, ep.regrade, ep.resume, ep.run_contract):
        with pytest.raises(ep.InputError, match=r"then add trust=True$"):
            function(moved)
    assert "then add --trust" in call("replay", moved, status=2).stderr
    assert ep.replay(moved, trust=True)


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"margin": 0.05}, "add against=BASELINE"),
        ({"margin": 5, "against": "x"}, "write 0.05"),
        ({"limit": 0}, "limit= is 0"),
        ({"concurrency": "8"}, "whole number"),
        ({"tasks": [ODD]}, "under spec.tasks"),
        ({"set": {"model.temprature": 1}}, "temperature"),
    ],
)
def test_a_bad_argument_is_named(contract, tmp_path, keywords, said):
    with pytest.raises(ep.InputError, match=said):
        ep.run_contract(contract, tmp_path / "out", **keywords)


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ("finish it with: evalpact resume 'my runs/a'", "finish it with: resume('my runs/a')"),
        ("use the bundle that evalpact run wrote", "use the bundle that run_contract() wrote"),
        ("resume without --second-pass first", "resume without second_pass=True first"),
        (
            "it would use:\n  programs: agent --limit 3",
            "it would use:\n  programs: agent --limit 3",
        ),
        ("write one: evalpact init DIR --tasks FILE", "write one: evalpact init DIR --tasks FILE"),
    ],
)
def test_commands_and_options_are_reworded_and_quoted_text_is_not(shell, python):
    assert in_python(shell) == python


def test_a_function_in_set_reaches_the_digest_the_rows_and_a_regrade(run, contract, tmp_path):
    def right(reply, gold):
        return True if reply == gold else ep.Verdict("other-words")

    def never(reply):
        return reply == "Paris"

    first, other = (ep.load(contract, {"grader.checks": [each]}) for each in (right, never))
    assert first.digest != other.digest
    regraded = ep.regrade(run, out=tmp_path / "regraded", set={"grader.checks": [right]})
    [row] = [row for row in regraded.rows() if row["outcome"] != "passed"]
    assert (row["cause"], row["failure"], row["check.right"]) == (
        "check.failed",
        "other-words",
        False,
    )
    assert ep.replay(regraded)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda contract, run: ep.run_contract(contract, 5), "not a path"),
        (lambda contract, run: ep.run_contract(contract, tasks=[]), "names no task"),
        (lambda contract, run: ep.run_contract(contract, tasks=pd.Series([])), "names no task"),
        (lambda contract, run: ep.run_contract(contract, tasks=5), "ids of tasks"),
        (lambda contract, run: ep.run_contract(contract, concurrency=None), "whole number"),
        (lambda contract, run: ep.run_suite({"format": 1}), "a dict is not a path"),
        (lambda contract, run: ep.run_suite([ep.load(contract)]), "a Contract is not a path"),
        (lambda contract, run: ep.sweep({}, {"model.seed": [1, 2]}), "a dict is not a path"),
        (lambda contract, run: ep.compare(run, run, html=True), "a bool is not a path"),
        (lambda contract, run: ep.compare(run, run, html="a", junit="a", force=True), "one file"),
        (lambda contract, run: ep.compare(run, run, html="a", junit=contract), "already exists"),
        (lambda contract, run: ep.table(run, csv=True), "a bool is not a path"),
        (lambda contract, run: ep.table(run, cost=True, currency=5), "the currency is 5"),
    ],
)
def test_a_slip_is_named_and_writes_nothing(contract, run, tmp_path, monkeypatch, mistake, said):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ep.InputError, match=said):
        mistake(contract, run)
    assert not list(tmp_path.iterdir())
