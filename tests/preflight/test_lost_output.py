"""A route that drops a call it cannot read must not pass for a model that said nothing."""

import pytest

from evalpact.preflight.reply_faults import output_lost
from evalpact.rig import Message, Model, Prompt, Reply, Request, Tool, Usage
from tests.support.bundles import answering, run
from tests.support.commands import call_json
from tests.support.servers import ScriptedRoute

TOOL = {"name": "area", "description": "An area.", "parameters": {"type": "object"}}
ASKED = (Message("user", "How warm is it?"),)


@pytest.mark.parametrize(("tokens", "cause"), [(37, "route.output-lost"), (2, None)])
def test_a_dropped_call_does_not_pass_where_no_call_is_right(tmp_path, monkeypatch, tokens, cause):
    usual = ScriptedRoute.completion

    def completion(route, body, move):
        reply = usual(route, body, move)
        if move == "dropped":
            reply["choices"][0]["message"]["content"] = ""
            usage = reply["usage"]
            reply["usage"] = {"prompt_tokens": usage["prompt_tokens"], "completion_tokens": tokens}
        return reply

    monkeypatch.setattr(ScriptedRoute, "completion", completion)
    task = {"id": "a", "prompt": "Question 1: why?", "tools": [TOOL], "gold": {"no_change": True}}
    checks = [{"kind": "tool-calls", "forbidden": ["area"]}]
    ran = run(tmp_path, answering("dropped"), tasks=[task], grader={"checks": checks})
    assert (ran.trial["cause"], ran.summary["score"]) == (cause, 0 if cause else 1)
    assert call_json("replay", ran.bundle)["identical"]


@pytest.mark.parametrize(
    ("messages", "said", "usage", "is_lost"),
    [
        (ASKED, {}, Usage(9, 40), True),
        (ASKED, {"text": "\n"}, Usage(9, 40), True),
        (ASKED, {"wire": [{"type": "message", "content": []}]}, Usage(9, 40), True),
        (ASKED, {}, Usage(9, None), False),
        (ASKED, {}, Usage(9, 40, reasoning_tokens=38), False),
        (ASKED, {"reasoning": "No tool fits."}, Usage(9, 40), False),
        (ASKED, {"wire": [{"type": "redacted_thinking"}]}, Usage(9, 40), False),
        ((*ASKED, Message("tool", "done", call_id="c")), {}, Usage(9, 40), False),
    ],
)
def test_only_tokens_that_nothing_explains_are_lost(messages, said, usage, is_lost):
    request = Request(Model("m"), Prompt(messages, (Tool(**TOOL),)))
    reply = Reply(Message("assistant", **said), usage=usage)
    assert bool(output_lost(request, reply, 0)) == is_lost
    assert not output_lost(request, reply, 63)
