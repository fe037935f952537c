import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.commands import call, call_json, lines
from tests.support.servers import scripted_route

MODULES = [
    "domains/mock/environment",
    "data_model/tasks",
    "agent/llm_agent",
    "user/user_simulator",
    "user/user_simulator_base",
    "orchestrator/orchestrator",
]
ROUTE = ("route", {"parcel": "p1", "stops": ["York", "Hull"]})
TRACK, LOST = ("track", {"parcel": "p1"}), ("track", {"parcel": "p9"})
ROUTED = {"func_name": "is_routed", "arguments": {"parcel": "p2"}, "assert_value": True}
SECOND = {"initialization_data": {"agent_data": {"p2": {"stops": []}}}}


def task(name, basis, *calls, start=None, compared=None, **lists):
    actions = [
        {"name": tool, "arguments": given, "requestor": "assistant", "compare_args": compared}
        for tool, given in calls
    ]
    return {
        "id": name,
        "user_scenario": {"instructions": f"secret wish {name}"},
        "initial_state": start,
        "evaluation_criteria": {"reward_basis": basis, "actions": actions, **lists},
    }


TASKS = [
    task("route", ["DB", "NL_ASSERTION"], LOST, ROUTE, communicate_info=["unscored"]),
    task("look", ["DB", "NL_ASSERTION"], TRACK),
    task("judged", ["DB", "NL_ASSERTION"], nl_assertions=["The agent says sorry."]),
    task("tell", ["DB", "COMMUNICATE"], communicate_info=["1200", "hull"]),
    task("escalate", ["ACTION"], LOST, ("escalate", {"note": "any words"}), compared=["parcel"]),
    task("assert", ["ENV_ASSERTION"], start=SECOND, env_assertions=[ROUTED | {"env_type": "a"}]),
    task("phone", ["DB", "ENV_ASSERTION"], ROUTE, env_assertions=[ROUTED | {"env_type": "user"}]),
]
# What the agent does in each of a task's two trials. The first is right.
PLAYS = {
    "route": [[[ROUTE]], [[("route", {"parcel": "p1", "stops": ["Hull", "York"]})]]],
    "look": [[], [[ROUTE]]],
    "judged": [["So sorry."], ["No."]],
    "tell": [["It costs $1,200.", "It is in HULL."], ["It is in Hull."]],
    "escalate": [[[LOST, ("escalate", {"note": "mine"})]], [[("escalate", {"note": "mine"})]]],
    "assert": [[[("route", {"parcel": "p2", "stops": ["Ely"]})]], [[ROUTE]]],
}


def checkout(folder):
    data, package = folder / "data/tau2/domains", folder / "tau2"
    for name in ("mock", "telecom", "airline"):
        (data / name).mkdir(parents=True)
        (data / name / "tasks.json").write_text(json.dumps(TASKS))
    (data / "mock/db.json").write_text('{"parcels": {"p0": {"stops": []}, "p1": {"stops": []}}}')
    for module in MODULES:
        (package / module).parent.mkdir(parents=True, exist_ok=True)
        (package / f"{module}.py").write_text("from parcel_desk import *")
    (package / "__init__.py").write_text("import sys\nassert 'serve' not in sys.argv")
    shutil.copy(Path(__file__).with_name("parcel_desk.py"), folder)
    python = folder / "python"
    python.write_text(
        f'#!/bin/sh\necho >> {folder}/starts\nPYTHONPATH={folder} exec {sys.executable} -S "$@"'
    )
    python.chmod(0o755)
    return call("import", "tau2", folder, "--python", python, "--out", folder / "out")


def play(body):
    texts = [str(each["content"]) for each in body["messages"]]
    if body["model"] == "your-judge-model" and '"criterion"' in texts[-1]:
        return json.dumps({"reason": "It shows.", "met": "So sorry" in texts[-1]})
    if texts[0].startswith("Play a sender"):
        if len(texts) == 2:
            return "I want " + texts[0].split()[-1].strip("'}")
        return "Thanks. #MOVED# Bye." if texts[-1] == "That is all." else "Go on."
    if len(texts) < 3 or not texts[2].startswith("I want "):
        return None
    moves = [*PLAYS[texts[2].split()[-1]][body["seed"]], "That is all."]
    return moves[sum(each["role"] == "assistant" for each in body["messages"][2:])]


def settings(url):
    routes = [
        f"{table}route.base_url={url}" for table in ("", "environment.user.", "grader.judge.")
    ]
    keys = [*routes, "budget.trials=2", "model.seed=0", "model.temperature=1"]
    return [word for key in keys for word in ("--set", key)]


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tau2")
    said = checkout(folder).output
    with scripted_route(play) as route:
        options = ["--out", folder / "run", "--concurrency", 2, *settings(route.url)]
        call("run", folder / "out/mock.toml", *options)
    return folder, said, route


def test_each_reward_basis_passes_right_work_and_fails_wrong_work(ran):
    trials = {(t["task"], t["trial"]): t for t in lines(ran[0] / "run/trials.jsonl")}
    assert {trials[name, 0]["outcome"] for name in PLAYS} == {"passed"}
    assert {name: trials[name, 1]["cause"] for name in PLAYS} == {
        "route": "state.wrong-value",
        "look": "state.extra-change",
        "judged": "rubric.unmet",
        "tell": "answer.wrong",
        "escalate": "calls.missing",
        "assert": "state.wrong-value",
    }
    assert trials["phone", 0]["outcome"] == "unsupported"


def test_the_user_opens_and_its_scenario_reaches_neither_agent_nor_judge(ran):
    bodies = [body for body in ran[2].bodies if "I want judged" in json.dumps(body)]
    by_model = {body["model"]: [m["content"] for m in body["messages"]] for body in bodies}
    opening = ["Parcel desk here.", "I want judged"]
    assert by_model["your-model"][:3] == ["Policy: Never lose a parcel.", *opening]
    assert by_model["your-user-model"][1:3] == opening
    assert "secret" in by_model.pop("your-user-model")[0]
    assert len(by_model) == 2
    assert "secret" not in json.dumps(by_model)


def test_the_preflight_names_the_task_that_doing_nothing_passes(ran):
    findings = json.loads((ran[0] / "run/preflight.json").read_text())["findings"]
    assert [f["tasks"] for f in findings if f["capability"] == "no-change"] == [["look"]]


def test_the_import_keeps_what_is_not_scored_and_says_what_it_leaves_out(ran):
    folder, said, _ = ran
    route = lines(folder / "out/mock.jsonl")[0]
    assert route["tags"] == ["DB", "NL_ASSERTION", "test"]
    assert [each.get("fails") for each in route["gold"]["calls"]] == [True, None]
    assert route["gold"]["answer"] == ["unscored"]
    assert "airline is left out: it has no db.json" in said
    assert "telecom is left out: it needs a simulated user that calls tools" in said


def test_servers_are_kept_between_trials_and_the_bundle_replays(ran):
    assert len((ran[0] / "starts").read_text()) <= 6
    call("verify", ran[0] / "run")
    call("replay", ran[0] / "run")


def test_a_database_that_changed_since_the_import_is_refused(tmp_path):
    checkout(tmp_path)
    (tmp_path / "data/tau2/domains/mock/db.json").write_text('{"parcels": {}}')
    with scripted_route(play) as route:
        found = call_json("preflight", tmp_path / "out/mock.toml", *settings(route.url), status=3)
    assert "import it again" in json.dumps(found)


def test_a_wrong_folder_or_interpreter_gets_the_cause(ran, tmp_path):
    options = ["--python", sys.executable, "--out", tmp_path / "out"]
    assert "holds none of" in call("import", "tau2", tmp_path, *options, status=2).output
    assert "No module named 'tau2'" in call("import", "tau2", ran[0], *options, status=2).output


def test_a_changed_record_is_told_by_its_fields(ran):
    details = {t["task"]: t["detail"] for t in lines(ran[0] / "run/trials.jsonl") if t["trial"]}
    assert details["look"].startswith("agent.parcels.p1.stops[0] should not have been added")
    assert details["route"] == "agent.parcels.p1.stops holds the right items in the wrong order"


def test_a_bundle_runs_under_its_digest_with_another_install(tmp_path):
    author, mine, first = tmp_path / "author", tmp_path / "mine", tmp_path / "first"
    checkout(author), checkout(mine)
    python, data = f"environment.command[0]={mine}/python", "environment.env.TAU2_DATA_DIR"
    flags = ["--set", python, "--set", f"{data}={mine}/data"]
    with scripted_route(play) as route:
        call("run", author / "out/mock.toml", "--limit", 1, "--out", first, *settings(route.url))
        shutil.rmtree(author)
        said = call("replay", first, status=2).output
        assert f"--set 'environment.command[0]=/path/to/python' --set {data}=/path/to/data" in said
        call("replay", first, *flags)
        call("run", first, *flags, "--out", tmp_path / "again")
    runs = [json.loads((each / "run.json").read_text()) for each in (first, tmp_path / "again")]
    assert runs[0]["digest"] == runs[1]["digest"]
    (mine / "data/tau2/domains/mock/db.json").write_text('{"parcels": {}}')
    assert "are not those imported" in call("replay", first, *flags, status=2).output
