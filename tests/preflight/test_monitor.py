"""A fault that starts after the preflight is charged to the route, not to the model."""

import json

import pytest

from tests.preflight.cases import ORDERS
from tests.preflight.fault_server import SWITCHES, fault_server
from tests.preflight.fault_server.switches import GATE
from tests.support.commands import call, lines

CALLS = 'Call the tool get_order for "One" and "Two".'
LONG = "Count from 1 to 70."


def causes_of_a_run(folder, prompt, late, *overrides, always=(), status=0):
    """The `late` switches come on when the first task arrives."""
    task = {"id": "a", "prompt": prompt, "gold": {"sql": "DELETE FROM orders"}}
    (folder / "tasks.jsonl").write_text(json.dumps(task))
    (folder / "world.sql").write_text((ORDERS.parent / "world.sql").read_text())
    (folder / "contract.toml").write_text(ORDERS.read_text())
    waiting = [SWITCHES[name] for name in late.split()]

    def turn_on(it):
        if any(turn.text == prompt for turn in it.asked.turns):
            it.server.switches += waiting
            waiting.clear()

    with fault_server(*always) as server:
        server.switches.append((GATE, turn_on))
        settings = (f"route.base_url={server.url}", "budget.trials=1", "budget.retries=0")
        flags = [word for each in (*settings, *overrides) for word in ("--set", each)]
        call("run", folder / "contract.toml", "--out", folder / "out", *flags, status=status)
    return [(each["component"], each["cause"]) for each in lines(folder / "out/trials.jsonl")]


@pytest.mark.parametrize(
    ("switch", "prompt", "cause"),
    [
        ("hidden-output-limit", LONG, "route.output-cut"),
        ("calls-left-as-json-markup", CALLS, "route.unparsed-call"),
        ("calls-left-as-xml-markup", CALLS, "route.unparsed-call"),
        ("one-id-for-all-calls", CALLS, "route.malformed-call"),
        ("swallows-calls", CALLS, "route.malformed-call"),
        ("errors-on-tasks", LONG, "route.error-in-reply"),
    ],
)
def test_a_late_fault_is_charged_to_the_route(tmp_path, monkeypatch, switch, prompt, cause):
    stage, error = SWITCHES["error-after-partial-text"]
    on_tasks = (stage, lambda it: it.asked.turns[-1].text == prompt and error(it))
    monkeypatch.setitem(SWITCHES, "errors-on-tasks", on_tasks)
    assert causes_of_a_run(tmp_path, prompt, switch) == [("route", cause)]


@pytest.mark.parametrize(
    ("switch", "cause"),
    [
        ("another-model", "route.model-changed"),
        ("dated-name", "route.model-changed"),
        ("content-filter", "route.content-filter"),
    ],
)
def test_a_late_fault_that_a_control_has_too_halts_the_run(tmp_path, switch, cause):
    assert causes_of_a_run(tmp_path, LONG, switch, status=4) == []
    assert cause in (tmp_path / "out/log.jsonl").read_text()


def test_a_call_cut_by_the_cap_is_charged_to_the_budget_whatever_its_label(tmp_path):
    prompt = f"Call the tool get_order with this: {'tea ' * 300}"
    causes = causes_of_a_run(tmp_path, prompt, "cut-call-labelled-finished")
    assert causes == [("budget", "budget.output-tokens")]


@pytest.mark.parametrize("switch", ["garbles-its-calls", "dated-name", "no-usage", "thinks"])
def test_an_oddity_is_not_charged_to_the_route(tmp_path, switch):
    [(component, _)] = causes_of_a_run(tmp_path, CALLS, "", always=[switch])
    assert component != "route"
