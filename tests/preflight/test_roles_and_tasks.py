"""What each route is sent, and which tasks a missing capability sets aside."""

import base64
import json

import pytest

from evalpact.preflight.pictures import picture
from tests.preflight.cases import check, finding
from tests.preflight.fault_server import fault_server
from tests.support.commands import call_json, lines, questions, write_contract

WORLD = (
    "CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT); INSERT INTO notes VALUES (1, '%s');"
)
SET_NOTE = {
    "name": "set_note",
    "description": "Change the note.",
    "sql": "UPDATE notes SET text = :text",
    "parameters": {"type": "object", "properties": {"text": {"type": "string", "enum": ["a"]}}},
}


def side(server):
    return {
        "model": {"id": "mock", "max_output_tokens": 256},
        "route": {"api": "openai-chat", "base_url": server.url},
    }


@pytest.mark.parametrize("kind", ["tool-loop", "json-actions"])
@pytest.mark.parametrize("switches", ["", "cuts-input-at-the-start", "no-usage", "drops-images"])
def test_no_task_text_and_no_gold_reaches_any_route(tmp_path, kind, switches):
    image = picture("red").data
    (tmp_path / "canary.png").write_bytes(image)
    (tmp_path / "world.sql").write_text(WORLD % "canary-state")
    tool = SET_NOTE | {"parameters": {"type": "object", "properties": {"text": {"type": "string"}}}}
    task = {
        "id": "canary-id",
        "prompt": "canary-prompt " * 1500,
        "tags": ["canary-tag"],
        "images": ["canary.png"],
        "user": {"context": "canary-brief"},
        "gold": {
            "answer": "canary-answer",
            "calls": [{"tool": "set_note", "arguments": {"text": "canary-call"}}],
        },
    }
    other = {"id": "b", "prompt": "canary", "gold": {"sql": "UPDATE notes SET text = 'canary'"}}
    with fault_server(*switches.split()) as server:
        contract = write_contract(
            tmp_path,
            server.url,
            [task, other | {"user": {"context": "canary"}}],
            scaffold={"kind": kind, "system": "Keep notes."},
            environment={
                "kind": "sqlite",
                "setup": "world.sql",
                "tools": [tool],
                "user": side(server),
            },
            grader={"checks": [{"kind": "state-diff"}]},
        )
        report = check(contract)
    sent = json.dumps(server.bodies)
    assert "canary" not in sent.lower() and base64.b64encode(image).decode() not in sent
    # The gold was used, and the probes were as large as the task and carried an image.
    assert finding(report, "reference", "supported")
    assert max(len(json.dumps(body)) for body in server.bodies) > 15_000 and "image_url" in sent
    assert set(report.routes) == {"model", "user"}


def mixed_tasks(folder):
    (folder / "a.png").write_bytes(picture("red").data)
    plain, *others = questions(6)
    needs = {
        "one-image": {"images": ["a.png"]},
        "three-images": {"images": ["a.png"] * 3},
        "long-prompt": {"prompt": "Question 9: " + "one two six ten " * 1200},
        "says-1500": {"requires": {"context_tokens": 1500}},
        "long-reply": {"requires": {"output_tokens": 200}},
    }
    named = (task | {"id": name} | needs[name] for task, name in zip(others, needs, strict=True))
    return [plain, *named]


@pytest.mark.parametrize(
    ("switches", "excluded"),
    [
        ("drops-images", {"one-image", "three-images"}),
        ("rejects-images", {"one-image", "three-images"}),
        ("drops-images-past-the-second", {"three-images"}),
        ("cuts-input-at-the-start", {"long-prompt"}),
        ("rejects-long-input drops-images-past-the-second", {"long-prompt", "three-images"}),
        ("hidden-output-limit", {"long-reply"}),
    ],
)
def test_only_the_tasks_that_need_what_is_missing_are_set_aside(tmp_path, switches, excluded):
    with fault_server(*switches.split()) as server:
        tasks = mixed_tasks(tmp_path)
        contract = write_contract(tmp_path, server.url, tasks, model={"max_output_tokens": 256})
        assert check(contract).verdict == "refused"
        report = check(contract, "route.on_unsupported=exclude")
    assert (report.verdict, set(report.set_aside)) == ("partial", excluded)
    assert {each.cause for each in report.set_aside.values()} == {"route.unsupported"}


def test_an_excluded_task_is_never_sent_and_stays_out_of_the_score(tmp_path):
    with fault_server("drops-images") as server:
        tasks = mixed_tasks(tmp_path)[:2]
        contract = write_contract(tmp_path, server.url, tasks, route={"on_unsupported": "exclude"})
        summary = call_json("run", contract, "--out", tmp_path / "out")
    outcomes = {each["task"]: each["outcome"] for each in lines(tmp_path / "out/trials.jsonl")}
    assert outcomes == {"q1": "passed", "one-image": "unsupported"}
    assert (summary["score"], summary["counts"]["unsupported"]) == (1.0, 1)
    assert "Question 2" not in json.dumps(server.bodies)


def test_exclusion_that_leaves_no_task_is_a_refusal(tmp_path):
    with fault_server("drops-images") as server:
        tasks = mixed_tasks(tmp_path)[1:3]
        contract = write_contract(tmp_path, server.url, tasks, route={"on_unsupported": "exclude"})
        assert check(contract).verdict == "refused"


@pytest.mark.parametrize(
    ("role", "switch", "named"),
    [
        ("judge", "ignores-the-schema", "structured-output"),
        ("judge", "another-model", "model"),
        ("judge", "empty-account", "answers"),
        ("user", "drops-system-prompt", "system-prompt"),
        ("user", "drops-history", "history"),
    ],
)
def test_a_fault_of_a_side_route_is_charged_to_that_role(tmp_path, role, switch, named):
    task = {"id": "a", "prompt": "Hi.", "gold": {"answer": "42"}}
    with fault_server() as sound, fault_server(switch) as faulty:
        if role == "judge":
            task["gold"] = {"rubric": ["It is polite."]}
            tables = {"grader": {"checks": [{"kind": "rubric"}], "judge": side(faulty)}}
        else:
            task["user"] = {"context": "You want a number."}
            tables = {"environment": {"user": side(faulty)}, "scaffold": {"kind": "tool-loop"}}
        report = check(write_contract(tmp_path, sound.url, [task], **tables))
    assert report.verdict == "refused"
    lacking = [f for f in report.findings if f.verdict == "unsupported" and f.required]
    assert [(f.role, f.capability) for f in lacking] == [(role, named)]
