import json
import zlib

import jsonschema
import pytest
from aiohttp import web

from evalpact.rig import Tool
from evalpact_runner.scaffolds.json_actions import _schema
from tests.preflight.fault_server import fault_server
from tests.preflight.fault_server.switches import WIRE, Refusal
from tests.support.bundles import ORDERS, SHIP, SHIP_TASK, answering, run, run_orders
from tests.support.commands import call_json, questions
from tests.support.dialects import Said, whole
from tests.support.servers import script

LOOK = ("get_order", {"order_id": 17})


def spoken(kind, moves):
    """The same moves, as each scaffold's model would make them."""
    if kind == "tool-loop":
        return [move if isinstance(move, str) else [move] for move in moves]
    actions = [("finish", {"answer": m}) if isinstance(m, str) else m for m in moves]
    return [json.dumps({"tool": tool, "arguments": arguments}) for tool, arguments in actions]


@pytest.fixture(params=["tool-loop", "json-actions"])
def act(request, tmp_path):
    def act(moves, *overrides, gate=lambda body: None):
        play = script({"order 17": spoken(request.param, moves)})
        kind = f"scaffold.kind={request.param}"
        ran = run_orders(tmp_path, lambda body: gate(body) or play(body), kind, *overrides)
        assert call_json("replay", ran.bundle)["identical"]
        return ran

    return act


def test_results_reach_the_model_and_its_last_word_is_the_answer(act):
    ran = act([LOOK, SHIP, "Shipped."])
    assert (ran.trial["outcome"], ran.events("work")[0]["answer"]) == ("passed", "Shipped.")
    assert "c-311" in ran.sent("Mark order")[1]["messages"][-1]["content"]


def test_a_stop_tool_ends_the_trial_only_when_it_works(act):
    ran = act([("set_status", {}), SHIP, LOOK], "scaffold.stop_on_tools=['set_status']")
    assert (ran.trial["outcome"], ran.trial["steps"]) == ("passed", 2)


def test_a_tool_that_is_not_offered_cannot_be_called(act):
    ran = act([LOOK, SHIP, "Done."], "scaffold.tools=['set_status']")
    assert [call["status"] for call in ran.events("call")] == ["invalid", "ok"]
    assert "get_order" not in json.dumps(ran.sent("Mark order")[0])


def test_examples_come_before_the_task(act):
    shown = "{tool = 'get_order', arguments = {order_id = 3}, result = 'none'}"
    example = f"scaffold.examples=[{{prompt = 'Find 3.', calls = [{shown}], answer = 'Gone.'}}]"
    messages = act([SHIP, "Done."], example).sent("Mark order")[0]["messages"]
    assert [m["role"] for m in messages[:3] + messages[4:]] == [
        *("system", "user", "assistant"),
        *("assistant", "user"),
    ]
    assert "get_order" in json.dumps(messages[2])
    assert "none" in messages[3]["content"]


@pytest.mark.parametrize(
    ("handling", "cause", "notes"),
    [("fail", "route.context-overflow", 0), ("drop-tool-results", None, 1)],
)
def test_context_handling_is_declared_and_recorded(act, handling, cause, notes):
    def small_context(body):
        if json.dumps(body).count("c-311") > 2:
            error = {"message": "too long", "code": "context_length_exceeded"}
            return web.json_response({"error": error}, status=400)
        return None

    moves = [LOOK, LOOK, LOOK, SHIP, "Done."]
    ran = act(moves, f"scaffold.on_overflow={handling}", gate=small_context)
    context = [note for note in ran.events("note") if note["kind"] == "context"]
    assert (ran.trial["cause"], len(context)) == (cause, notes)


def test_an_unreadable_action_goes_back_as_an_error(tmp_path):
    moves = ["I will ship it.", *spoken("json-actions", [SHIP, "Done."])]
    ran = run_orders(tmp_path, script({"order 17": moves}), "scaffold.kind=json-actions")
    assert [call["status"] for call in ran.events("call")] == ["invalid", "ok"]


def test_references_in_a_tools_schema_hold_inside_the_action_schema():
    parameters = {"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    validator = jsonschema.Draft202012Validator(
        _schema((Tool("a", "", {}), Tool("b", "", parameters)))
    )
    assert validator.is_valid({"tool": "b", "arguments": {"n": 1}})
    assert not validator.is_valid({"tool": "b", "arguments": {"n": "1"}})


def test_records_reach_the_model_only_through_templates(tmp_path):
    spec = {"goal": "Do sums.", "given": ["a pencil"], "constraints": ["no phone"]}
    tasks = [questions(1)[0] | {"prompt": "Question 1: keep {{ this"}]
    scaffold = {"system": "{{goal}}\n{{given}}", "prompt": "{{prompt}} Be brief."}
    ran = run(tmp_path, answering("42"), tasks=tasks, spec=spec, scaffold=scaffold)
    assert ran.sent("Question 1")[0]["messages"] == [
        {"role": "system", "content": "Do sums.\n- a pencil"},
        {"role": "user", "content": "Question 1: keep {{ this Be brief."},
    ]


AGENTS = """
from evalpact.rig import Failure, Message, Prompt

async def plain(episode):
    reply = await episode.ask(Prompt((Message("user", episode.task.prompt),)))
    return reply.message.text

async def crashing(episode):
    return 1 / 0

async def greedy(episode):
    try:
        while True:
            await plain(episode)
    except Failure:
        return "42"
"""


@pytest.mark.parametrize(
    ("name", "cause"),
    [("plain", None), ("crashing", "scaffold.crashed"), ("greedy", "budget.steps")],
)
def test_a_python_scaffold_cannot_escape_its_budget_or_the_score(tmp_path, name, cause):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "agents.py").write_text(AGENTS)
    scaffold = {"kind": "python", "function": f"agents:{name}"}
    trial = run(tmp_path, answering("42"), tasks=questions(1), scaffold=scaffold).trial
    assert (trial["cause"], trial["score"]) == (cause, 0 if cause else 1)


def test_thinking_that_is_bound_to_dropped_results_is_dropped_with_them(tmp_path):
    def signature(messages):
        return str(zlib.crc32(json.dumps(messages).encode()))

    def binds(it):
        messages = it.body["messages"]
        if "order 17" not in str(messages):
            return
        for place, message in enumerate(messages):
            for block in message["content"] if message["role"] == "assistant" else ():
                if block.get("signature") not in (None, signature(messages[:place])):
                    raise Refusal(400, "Invalid `signature` in `thinking` block.")
        if str(messages).count("c-311") > 2:
            raise Refusal(400, "prompt is too long")
        moves = [LOOK, LOOK, LOOK, SHIP][len(messages) // 2 :]
        calls = tuple((f"c{it.number}", name, json.dumps(given)) for name, given in moves[:1])
        it.document = whole(it.api, Said("Well.", calls, "Hm.", usage=False)) | {"model": "mock"}
        it.document["content"][0]["signature"] = signature(messages)

    (tmp_path / "tasks.jsonl").write_text(json.dumps(SHIP_TASK))
    with fault_server() as server:
        server.switches.append((WIRE, binds))
        sets = (f"route.base_url={server.url}", "route.api=anthropic-messages", "budget.trials=1")
        sets += (f"spec.tasks={tmp_path / 'tasks.jsonl'}", "scaffold.on_overflow=drop-tool-results")
        flags = [word for each in sets for word in ("--set", each)]
        assert call_json("run", ORDERS, "--out", tmp_path / "out", *flags)["score"] == 1
    assert '"dropped_thinking":2' in (tmp_path / "out" / "traces.jsonl").read_text()
