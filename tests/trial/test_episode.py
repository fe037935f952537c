import asyncio
import json

import pytest
from aiohttp import web

from evalpact_runner.bundle.reader import StoredBundle
from tests.support.bundles import SHIP, SHIP_TASK, answering, asked, run, run_orders
from tests.support.commands import call, call_json, questions, toml
from tests.support.servers import script, scripted_route

LOOK = ("get_order", {"order_id": 17})
HOLD = ("set_status", {"order_id": 17, "status": "on_hold"})


def on_orders(tmp_path, moves, *overrides, **options):
    ran = run_orders(tmp_path, script({"order 17": moves}), *overrides, **options)
    assert call_json("replay", ran.bundle)["identical"]
    return ran


def test_bad_calls_go_back_to_the_model_and_are_recorded(tmp_path):
    bad = [("ship_it", {}), ("set_status", '{"order_id": 1'), ("set_status", {"order_id": "17"})]
    ran = on_orders(tmp_path, [bad, [SHIP], "Done."])
    assert (ran.trial["outcome"], ran.trial["steps"]) == ("passed", 3)
    assert [call["status"] for call in ran.events("call")] == ["invalid"] * 3 + ["ok"]
    told = [m["content"] for m in ran.sent("Mark order")[1]["messages"] if m["role"] == "tool"]
    assert "no tool named 'ship_it'" in told[0]
    assert "not a JSON object" in told[1]
    assert "bad arguments" in told[2]


@pytest.mark.parametrize(
    ("limit", "cause", "steps"),
    [
        ("max_steps=3", "budget.steps", 3),
        ("trial_tokens=10", "budget.tokens", 1),
        ("trial_cost=0.000001", "budget.cost", 1),
    ],
)
def test_a_trial_limit_fails_the_trial_by_name(tmp_path, limit, cause, steps):
    price = "route.price={input = 1, output = 1}"
    trial = on_orders(tmp_path, [[LOOK]], f"budget.{limit}", price).trial
    assert (trial["outcome"], trial["cause"], trial["steps"]) == ("failed", cause, steps)


def test_a_trial_that_runs_out_of_time_fails_and_replays(tmp_path):
    async def play(body):
        await asyncio.sleep(60 if asked(body) else 0)

    ran = run(tmp_path, play, tasks=questions(1), budget={"trial_timeout_s": 0.1})
    assert (ran.trial["cause"], ran.trial["usage"]["requests"]) == ("budget.time", 1)
    assert call_json("replay", ran.bundle)["identical"]


@pytest.mark.parametrize(
    ("written", "cause"), [(64, "budget.output-tokens"), (5, "route.output-cut")]
)
def test_a_cut_reply_is_never_graded(tmp_path, written, cause):
    choice = {"message": {"role": "assistant", "content": "42"}, "finish_reason": "length"}
    usage = {"prompt_tokens": 9, "completion_tokens": written}
    cut = {"model": "mock", "choices": [choice], "usage": usage}
    trial = run(
        tmp_path, lambda body: asked(body) and web.json_response(cut), tasks=questions(1)
    ).trial
    assert (trial["cause"], trial["truncated"], trial["checks"]) == (cause, True, [])


SUBMIT = ("submit", {})


@pytest.mark.parametrize(
    ("moves", "feedback", "counted", "scores", "score"),
    [
        ([[SUBMIT], [HOLD, SUBMIT], [SHIP, SUBMIT], "?"], "verdict", "last", [0, 0, 1], 1),
        ([[SHIP, SUBMIT], [HOLD, SUBMIT], "Done."], "none", "last", [1, 0], 0),
        ([[SHIP, SUBMIT], [HOLD, SUBMIT], "Done."], "none", "best", [1, 0], 1),
        ([[SHIP, SUBMIT], [LOOK]], "none", "best", [1], 1),
        ([[SUBMIT] * 5, [SHIP]], "detail", "best", [0, 0, 0], 0),
        ([[SHIP], "Done."], "none", "last", [1], 1),
    ],
)
def test_the_counted_submission_gives_the_outcome(
    tmp_path, moves, feedback, counted, scores, score
):
    budget = ("budget.submissions=3", f"budget.feedback={feedback}", f"budget.counted={counted}")
    ran = on_orders(tmp_path, moves, *budget)
    assert (ran.trial["submissions"], ran.trial["score"]) == (scores, score)
    told = " ".join(call["result"] for call in ran.events("call") if call["tool"] == "submit")
    assert ("score" in told, "state-diff: " in told) == (feedback != "none", feedback == "detail")
    assert "orders[17]" not in told
    assert call_json("verify", ran.bundle)["verified"]
    assert call_json("regrade", ran.bundle, "--out", tmp_path / "again")["score"] == score


def test_injected_faults_are_seeded_and_do_not_run_the_call(tmp_path):
    def play(body):
        if "Mark order" not in json.dumps(body):
            return None
        last = body["messages"][-1]
        return "Done." if last["role"] == "tool" and "Error" not in last["content"] else [SHIP]

    faults = ("environment.faults=[{rate = 0.5, seed = 3}]", "budget.trials=20")
    runs = [run_orders(tmp_path / name, play, *faults) for name in "ab"]
    steps = [{trial["trial"]: trial["steps"] for trial in ran.trials} for ran in runs]
    assert steps[0] == steps[1]
    assert len(set(steps[0].values())) > 1
    hit = [call for call in runs[0].events("call") if call["injected"]]
    assert hit
    assert not any(call["wrote"] for call in hit)
    assert sum(trial["diagnosis"]["calls"]["recovered"] for trial in runs[0].trials) > 0


def test_an_error_marked_unrecoverable_ends_the_trial(tmp_path):
    sql = "environment.tools.0.sql=UPDATE orders SET customer = NULL"
    rules = "environment.tool_errors=[{pattern = 'NOT NULL', recoverable = false}]"
    moves = [[("list_orders", {})], [SHIP], "Done."]
    assert on_orders(tmp_path / "a", moves, sql).trial["outcome"] == "passed"
    assert on_orders(tmp_path / "b", moves, sql, rules).trial["cause"] == "tool.unrecoverable"


def test_a_scripted_user_answers_until_the_script_ends(tmp_path):
    task = SHIP_TASK | {"user": {"script": ["Yes, that one."]}}
    moves = ["Order 17, you mean?", [SHIP], "Done."]
    ran = on_orders(tmp_path, moves, "environment.user={kind = 'scripted'}", tasks=[task])
    assert ran.trial["outcome"] == "passed"
    assert [said["text"] for said in ran.events("said")] == [moves[0], "Yes, that one.", "Done."]


@pytest.mark.parametrize(
    ("user", "status", "cause", "turns"),
    [
        (["Go ahead.", "<DONE>"], 0, None, 2),
        (["Go ahead."], 0, None, 3),
        ([" "], 4, "environment.user-failed", 1),
    ],
)
def test_a_model_user_keeps_its_context_private(tmp_path, user, status, cause, turns):
    def play(body):
        said = sum(message["role"] == "assistant" for message in body["messages"]) - 1
        return user[min(said, len(user) - 1)] if "a private matter" in json.dumps(body) else None

    task = SHIP_TASK | {"user": {"context": "It is a private matter."}}
    with scripted_route(play) as other:
        table = {
            "max_turns": 3,
            "model": {"id": "customer", "max_output_tokens": 50},
            "route": {"api": "openai-chat", "base_url": other.url},
        }
        moves = ["May I?", [SHIP], "Done."]
        ran = on_orders(
            tmp_path, moves, f"environment.user={toml(table)}", tasks=[task], status=status
        )
    assert (ran.trial["cause"], ran.trial["side_usage"]["user"]["requests"]) == (cause, turns)
    assert not ran.sent("private matter")


def test_a_trace_rebuilds_every_request_and_grows_in_line_with_its_steps(tmp_path):
    runs = {
        steps: on_orders(tmp_path / str(steps), [[LOOK]], f"budget.max_steps={steps}")
        for steps in (25, 250)
    }
    sizes = {steps: (ran.bundle / "traces.jsonl").stat().st_size for steps, ran in runs.items()}
    assert sizes[250] < 10.5 * sizes[25]
    texts, conversation, rebuilt = {}, [], []
    ((_, events),) = StoredBundle(runs[25].bundle).records.traced()
    for event in events:
        if event["event"] == "message":
            texts[event["number"]] = (event["role"], event["text"])
        elif event["event"] == "request":
            conversation = conversation[: event["keep"]] + [texts[n] for n in event["add"]]
            rebuilt.append(conversation)
        elif event["event"] == "reply":
            conversation = [*conversation, texts[event["message"]]]
    sent = [body["messages"] for body in runs[25].sent("Mark order")]
    assert rebuilt == [[(m["role"], m["content"] or "") for m in messages] for messages in sent]


def test_show_tells_the_story_and_keeps_model_text_as_text(tmp_path):
    ran = on_orders(tmp_path, [[HOLD], "Done.\x1b[2J"])
    shown = call("show", ran.bundle, "ship").stdout
    for part in ("ship #0: failed", "✗ grading", "Mark order 17", '"on_hold", expected "shipped"'):
        assert part in shown
    assert "Done.\\x1b[2J" in shown
    assert "try: ship" in call("show", ran.bundle, "shop", status=2).stderr


def test_cost_is_unknown_without_a_price_and_counted_with_one(tmp_path):
    unpriced = run(tmp_path / "a", answering("42"), tasks=questions(1)).trial["usage"]
    price = {"price": {"input": 2, "output": 10}}
    usage = run(tmp_path / "b", answering("42"), tasks=questions(1), route=price).trial["usage"]
    assert unpriced["cost"] is None
    assert usage["cost"] == pytest.approx((2 * usage["input_tokens"] + 10 * 3) / 1e6)


def test_a_check_that_raises_a_failure_counts_the_same_live_and_in_a_regrade(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from evalpact.rig import Failure\n"
        "def check(case):\n"
        "    if case.work.answer == 'bad': raise Failure('answer.format', 'no')\n"
        "    return case.work.answer == 'good'\n"
    )
    checks = f"grader.checks=[{{kind = 'python', function = '{tmp_path}/mine.py:check'}}]"
    task = SHIP_TASK | {"gold": {"answer": "good"}}
    moves = script({"order 17": [[("submit", {"answer": each}) for each in ("good", "bad")]]})
    budget = ("budget.submissions=2", "budget.feedback=none", "budget.counted=best")
    ran = run_orders(tmp_path / "a", moves, checks, *budget, tasks=[task])
    again = call_json("regrade", ran.bundle, "--out", tmp_path / "again")
    assert ran.summary["score"] == again["score"] == 1
    bad = run_orders(tmp_path / "b", script({"order 17": ["bad"]}), checks, tasks=[task]).trial
    assert (bad["cause"], bad["diagnosis"]["ended_cleanly"]) == ("answer.format", False)
