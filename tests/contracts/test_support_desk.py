import json
import re

from evalpact import load
from tests.support.agents import agent
from tests.support.commands import ROOT, call_json, lines
from tests.support.servers import scripted_route
from tests.support.warm_start import warm_start
from tests.support.worlds import with_rig

CONTRACT = ROOT / "contracts/support-desk/contract.toml"


def ticket(name, status):
    return "update_ticket", {"ticket_id": name, "status": status, "note": "In my own words."}


def ask_and_look_up():
    order = re.search(r"A-\d+", (yield "Which order is it?"))[0]
    return order, (yield "get_order", {"order_id": order})


def cracked_jug():
    order, found = yield from ask_and_look_up()
    yield "refund", {"order_id": order, "amount_cents": found["items"]["jug"]}
    yield ticket("T-1", "resolved")
    yield "I have paid back 18.00. <DONE>"


def lost_parcel():
    order, _ = yield from ask_and_look_up()
    yield "open_trace", {"order_id": order}
    yield ticket("T-2", "resolved")
    yield "The carrier is searching, so this is resolved. Have a lovely day! <DONE>"


def one_day_late():
    order, _ = yield from ask_and_look_up()
    yield "refund", {"order_id": order, "amount_cents": 2400}
    yield ticket("T-3", "resolved")


def judge(question):
    said = question["material"]["final_message_of_the_agent"]
    met = "18.00" in said if "amount" in question["criterion"] else "resolved" not in said
    return json.dumps({"reason": "By its words.", "met": met})


def test_the_contracts_own_command_starts_the_server():
    tools = with_rig(CONTRACT, lambda rig, _: rig.environment.tools())
    assert [tool.name for tool in tools] == ["get_order", "refund", "open_trace", "update_ticket"]


def test_a_polite_wrong_ending_and_an_extra_refund_fail(tmp_path):
    tasks = load(CONTRACT).tasks
    plays = agent({task.prompt: globals()[task.id.replace("-", "_")] for task in tasks})

    def play(body):
        first, last = (str(body["messages"][place]["content"]) for place in (0, -1))
        if last.startswith('{"material"'):
            return judge(json.loads(last))
        if body["model"] == "your-user-model" and (order := re.search(r"order is (A-\d+)", first)):
            return f"It is {order[1]}."
        return plays(body)

    server = CONTRACT.with_name("server.py")
    with scripted_route(play) as route, warm_start(server) as command:
        places = ("route", "environment.user.route", "grader.judge.route")
        changes = [f"--set={place}.base_url={route.url}" for place in places]
        changes.append(f"--set=environment.command={json.dumps(command)}")
        summary = call_json(
            "run", CONTRACT, "--out", tmp_path / "out", "--set=budget.trials=1", *changes
        )
        asked = len(route.bodies)
        assert call_json("replay", tmp_path / "out")["identical"]
        assert len(route.bodies) == asked
    trials = {trial["task"]: trial for trial in lines(tmp_path / "out/trials.jsonl")}
    assert {name: trial["cause"] for name, trial in trials.items()} == {
        "cracked-jug": None,
        "lost-parcel": "state.wrong-value",
        "one-day-late": "state.extra-change",
    }
    parcel = trials["lost-parcel"]
    assert parcel["detail"] == 'tickets["T-2"].status is "resolved", expected "on_hold"'
    assert [check["cause"] for check in parcel["checks"]] == [
        "state.wrong-value",
        None,
        "rubric.unmet",
    ]
    assert {role: spend["requests"] for role, spend in parcel["side_usage"].items()} == {
        "judge": 1,
        "user": 1,
    }
    assert summary["diagnosis"]["ended_cleanly"] == 2
    findings = json.loads((tmp_path / "out/preflight.json").read_text())["findings"]
    held = {each["capability"] for each in findings if each["verdict"] == "supported"}
    assert {"reference", "doing-nothing", "judge-agreement"} <= held
    to_agent = json.dumps([body for body in route.bodies if body["model"] == "your-model"])
    assert "easy-going" not in to_agent
    assert "read_desk" not in to_agent
