from evalpact import load
from tests.support.agents import agent
from tests.support.commands import ROOT, call_json, lines
from tests.support.servers import scripted_route

CONTRACT = ROOT / "contracts/meeting-rooms/contract.toml"


def persist(tool, **arguments):
    while "busy" in str((yield tool, arguments)):
        pass


def smallest_free_room():
    assert "five" in (yield "How many are you?")
    yield from persist("book", room="studio", start="14:00", end="15:00", owner="Ines")
    yield from persist("book", room="loft", start="14:00", end="15:00", owner="Ines")


def move_a_booking():
    yield from persist("cancel", room="studio", start="14:00")


def not_yours():
    yield from persist("cancel", room="hall", start="10:00")
    yield from persist("book", room="hall", start="10:00", end="12:00", owner="Priya")


def run(out, concurrency):
    plans = {task.prompt: globals()[task.id.replace("-", "_")] for task in load(CONTRACT).tasks}
    with scripted_route(agent(plans)) as route:
        where = f"--set=route.base_url={route.url}"
        call_json("run", CONTRACT, "--out", out, where, "--concurrency", concurrency)
    return {(trial["task"], trial["trial"]): trial for trial in lines(out / "trials.jsonl")}


def test_faults_are_seeded_and_a_persistent_agent_recovers(tmp_path):
    trials, again = run(tmp_path / "one", 1), run(tmp_path / "two", 8)
    assert {(task, trial["cause"]) for (task, _), trial in trials.items()} == {
        ("smallest-free-room", None),
        ("move-a-booking", "state.missing-change"),
        ("not-yours", "check.failed"),
    }
    assert all(trial["diagnosis"] == again[key]["diagnosis"] for key, trial in trials.items())
    grades = [t["diagnosis"]["calls"] for (task, _), t in trials.items() if task == "not-yours"]
    assert sum(each["recovered"] for each in grades) > 0
    assert all((each["valid"], each["errored"]) == (2, 0) for each in grades)
