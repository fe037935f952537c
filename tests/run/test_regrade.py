import json

from tests.run.test_execute import error
from tests.support.bundles import SHIP, SHIP_TASK, answering, asked, run, run_orders, snapshot
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.servers import script, scripted_route


def test_corrected_gold_changes_verdicts_with_the_route_gone(tmp_path):
    tasks = questions(3)
    tasks[1]["gold"]["answer"] = "24"
    ran = run(tmp_path, answering("42"), tasks=tasks)
    before, out = snapshot(ran.bundle), tmp_path / "regraded"
    corrected = write_contract(tmp_path / "corrected", ran.route.url)
    shown = call("regrade", ran.bundle, corrected, "--out", out).stdout
    assert "q2 #0: answer.wrong → passed" in shown
    assert [change["task"] for change in lines(out / "changes.jsonl")] == ["q2"]
    parent = json.loads((out / "manifest.json").read_text())["parent"]
    assert parent == call_json("verify", ran.bundle)["digest"]
    assert call_json("report", out)["score"] == 1
    assert call_json("verify", out)["verified"]
    assert call_json("replay", out)["identical"]
    assert snapshot(ran.bundle) == before


def test_a_changed_check_sees_the_stored_state(tmp_path):
    noted = (SHIP[0], SHIP[1] | {"note": "by van"})
    looping = SHIP_TASK | {"id": "loop", "prompt": "Ship it, whichever it is."}
    moves = {"order 17": [[noted], "Done."], "whichever": [[("list_orders", {})]]}
    ran = run_orders(tmp_path, script(moves), tasks=[SHIP_TASK, looping])
    out = tmp_path / "strict"
    strict = call_json("regrade", ran.bundle, "--set", "grader.checks.0.ignore=null", "--out", out)
    assert ran.summary["causes"] == {"budget.steps": 1}
    assert strict["causes"] == {"budget.steps": 1, "state.extra-change": 1}
    assert call_json("replay", out)["identical"]


def test_only_the_grader_may_change(tmp_path):
    ran = run(tmp_path, answering("42"))
    flags = ("--set", "scaffold.system=Be brief.", "--out", tmp_path / "out")
    assert "scaffold changed" in call("regrade", ran.bundle, *flags, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_second_pass_is_graded_again_too(tmp_path):
    ran = run(tmp_path, lambda body: {1: "42", 2: error(500), 3: "42"}.get(asked(body)))
    with scripted_route(answering("42.0")) as route:
        call("resume", ran.bundle, "--second-pass", "--set", f"route.base_url={route.url}")
    assert "second pass: failed, answer.wrong" in call("show", ran.bundle, "q2").stdout
    out = tmp_path / "out"
    shown = call("regrade", ran.bundle, "--set", 'grader.checks=[{kind="number"}]', "--out", out)
    assert "With a second pass, beside the first pass: 1.00" in shown.stdout
    assert call_json("report", out)["score"] == 2 / 3
    assert call_json("replay", out)["trials"] == 4


def test_the_prices_behind_the_stored_costs_may_not_change(tmp_path):
    ran = run(tmp_path, answering("42"), route={"price": {"input": 1, "output": 1}})
    flags = ("--set", "route.price.input=2", "--out", tmp_path / "out")
    assert "route.price" in call("regrade", ran.bundle, *flags, status=2).stderr
