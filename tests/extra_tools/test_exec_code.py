import pytest

from tests.support.commands import ROOT, toml
from tests.support.programs import program
from tests.support.sandboxes import events_of, nothing_left, run_trials
from tests.support.servers import script, scripted_route


def run(out, code, *overrides, **keys):
    program("bwrap")
    play = script({"Cancel orders": [[("exec_code", {"code": code})], "Done."]})
    with scripted_route(play) as route, nothing_left():
        settings = [
            f"route.base_url={route.url}",
            "budget.trials=1",
            f"environment.extra_tools={toml([{'kind': 'exec-code', **keys}])}",
            *overrides,
        ]
        arguments = [word for each in settings for word in ("--set", each)]
        _, trials = run_trials(
            ROOT / "tests/examples/orders", out, "--task", "cancel-both", *arguments
        )
    calls = [event for event in events_of(out, "cancel-both") if event["event"] == "call"]
    return trials["cancel-both"], calls


@pytest.mark.parametrize("engine", ["bubblewrap", "none"])
def test_tools_are_functions_and_each_inner_call_is_traced(tmp_path, engine):
    code = """
for order in list_orders():
    if order["id"] != 17:
        set_status(order_id=order["id"], status="cancelled")
print("done")"""
    trial, calls = run(tmp_path / "run", code, sandbox={"engine": engine})
    assert (trial["outcome"], trial["steps"]) == ("passed", 2)
    assert [(call["tool"], call.get("inside")) for call in calls] == [
        ("list_orders", "exec_code"),
        ("set_status", "exec_code"),
        ("set_status", "exec_code"),
        ("exec_code", None),
    ]
    assert calls[-1]["result"] == "done\n"


def test_errors_reach_the_code_and_then_the_model(tmp_path):
    code = f"""import os
print(os.path.exists({str(ROOT / "tests/examples/orders/world.sql")!r}), os.listdir())
try:
    get_order(order_id="x")
except ToolError as error:
    print(str(error)[:13])
set_status(order_id=16, status="cancelled")"""
    _, calls = run(tmp_path / "run", code, 'scaffold.tools=["get_order"]')
    assert [call["status"] for call in calls] == ["invalid", "error"]
    assert calls[-1]["result"] == (
        "False []\nbad arguments\nline 7\nNameError: name 'set_status' is not defined\n"
    )


def test_a_flood_of_calls_ends_the_trial(tmp_path):
    trial, calls = run(tmp_path / "run", "for _ in range(99): list_orders()", max_calls=5)
    assert (trial["cause"], len(calls)) == ("limit.output", 6)


def test_code_that_waits_too_long_ends_the_trial(tmp_path):
    trial, _ = run(tmp_path / "run", "import time; time.sleep(30)", sandbox={"timeout_s": 2})
    assert trial["cause"] == "limit.time"
