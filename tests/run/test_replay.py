import shutil

from evalpact_runner.bundle.rules import GRADING_RULES
from tests.run.test_execute import error
from tests.support.bundles import (
    SHIP,
    answering,
    asked,
    reseal,
    rewrite,
    run,
    run_orders,
    snapshot,
)
from tests.support.commands import call, call_json
from tests.support.servers import script

LOOK = ("get_order", {"order_id": 17})


def test_a_moved_or_zipped_bundle_replays_and_is_not_changed(tmp_path):
    ran = run_orders(tmp_path, script({"order 17": [[LOOK], [SHIP], "Done."]}))
    moved = shutil.move(ran.bundle, tmp_path / "elsewhere")
    before = snapshot(moved)
    zipped = shutil.make_archive(tmp_path / "sent", "zip", tmp_path, "elsewhere")
    for place in (moved, zipped):
        found = call_json("replay", place)
        assert found == {
            "tasks_left_out": 0,
            "other_installs": [],
            "identical": True,
            "trials": 1,
            "grading_rules": GRADING_RULES,
            "differences": [],
            "corrections": [],
            "rewordings": [],
            "problems": [],
            "pending": 0,
        }
        assert call_json("verify", place)["verified"]
        assert "set_status" in call("show", place, "ship").stdout
    assert snapshot(moved) == before


def test_a_forged_outcome_passes_verify_and_fails_replay(tmp_path):
    ran = run(tmp_path, answering("41"))

    def forge(rows):
        rows[0] |= {"outcome": "passed", "score": 1.0, "cause": None, "component": None}
        rows[0]["checks"][0] |= {"passed": True, "cause": None}

    rewrite(ran.bundle / "trials.jsonl", forge)
    reseal(ran.bundle)
    assert call_json("verify", ran.bundle)["verified"]
    (found,) = call_json("replay", ran.bundle, status=1)["differences"]
    assert (found["what"], found["recorded"], found["replayed"]) == (
        "outcome",
        '"passed"',
        '"failed"',
    )


def test_a_failure_hidden_as_unscored_fails_replay(tmp_path):
    ran = run(tmp_path, answering("41"))
    hidden = {"outcome": "unscored", "score": None, "component": "grader"}
    rewrite(ran.bundle / "trials.jsonl", lambda r: r[0].update(hidden, cause="grader.unsound-task"))
    rewrite(ran.bundle / "traces.jsonl", lambda rows: rows[0].update(events=[]))
    reseal(ran.bundle)
    assert call_json("replay", ran.bundle, status=1)["differences"][0]["outcome_differs"]


def test_a_message_that_is_not_the_raw_reply_fails_replay(tmp_path):
    ran = run(tmp_path, answering("42"))

    def forge(rows):
        reply = next(event for event in rows[0]["events"] if event["event"] == "reply")
        reply["raw"]["choices"][0]["message"]["content"] = "41"

    rewrite(ran.bundle / "traces.jsonl", forge)
    reseal(ran.bundle)
    (found,) = call_json("replay", ran.bundle, status=1)["differences"]
    assert (found["what"], found["replayed"]) == ("message.text", '"41"')


def test_replay_names_the_first_step_that_differs(tmp_path):
    ran = run_orders(tmp_path, script({"order 17": [[("list_orders", {})], [LOOK], [SHIP], "."]}))

    def forge(rows):
        look = next(event for event in rows[0]["events"] if event.get("tool") == "get_order")
        look["result"] = look["result"].replace("c-311", "c-999")

    rewrite(ran.bundle / "traces.jsonl", forge)
    reseal(ran.bundle)
    (found,) = call_json("replay", ran.bundle, status=1)["differences"]
    assert (found["step"], found["what"], found["outcome_differs"]) == (2, "call.result", False)
    assert "ship #0, step 2: call.result" in call("replay", ran.bundle, status=1).stdout


def test_retries_and_route_failures_replay(tmp_path):
    replies = {1: [error(429, "rate_limit_exceeded"), "42"], 2: [error(500), error(500)], 3: ["4"]}
    ran = run(
        tmp_path, lambda body: asked(body) and replies[asked(body)].pop(0), budget={"retries": 1}
    )
    assert ran.summary["causes"] == {"route.server-error": 1, "answer.wrong": 1}
    assert call_json("replay", ran.bundle)["identical"]


def test_a_failure_taken_out_of_the_plan_fails_replay(tmp_path):
    ran = run(tmp_path, lambda body: asked(body) and ("42" if asked(body) < 3 else "41"))
    for name in ("planned", "trials", "traces"):
        path = ran.bundle / f"{name}.jsonl"
        rewrite(path, lambda rows: rows.remove(next(r for r in rows if r["task"] == "q3")))
    reseal(ran.bundle)
    found = call_json("replay", ran.bundle, status=1)
    assert (found["differences"], found["identical"]) == ([], False)
    assert "planned.jsonl does not list the contract's tasks" in found["problems"]


def test_a_reply_without_its_message_gives_a_refusal(tmp_path):
    ran = run(tmp_path, answering("42"))
    rewrite(ran.bundle / "traces.jsonl", lambda rows: rows[0]["events"].pop(2))
    reseal(ran.bundle)
    assert "unknown message" in call("replay", ran.bundle, status=2).stderr


def test_a_trace_without_its_blob_fails_verify(tmp_path):
    ran = run_orders(tmp_path, script({"order 17": [[SHIP], "Done."]}))
    (blob,) = (ran.bundle / "blobs").iterdir()
    blob.unlink()
    reseal(ran.bundle)
    assert call_json("verify", ran.bundle, status=1)["problems"] == [
        f"blobs/{blob.name} is missing"
    ]


def test_trials_that_were_taken_out_keep_a_replay_from_passing(tmp_path):
    ran = run(tmp_path, answering("42"))
    for name in ("trials", "traces"):
        rewrite(ran.bundle / f"{name}.jsonl", list.pop)
    reseal(ran.bundle)
    assert "no record of 1 planned trial" in call("replay", ran.bundle, status=4).stdout
    (ran.bundle / "manifest.json").unlink()
    assert "manifest.json is missing" in call("replay", ran.bundle, status=1).stdout
