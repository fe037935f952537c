"""A judge that read only part of its request gives no verdict."""

import json

import pytest
from aiohttp import web

from tests.support.bundles import answering
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.servers import scripted_route

SENTENCE = "The agent explained the policy on refunds. "
WRITTEN = {"completion_tokens": 9}


def judged(folder, answer, count, *, refuses_past=None, status=0):
    """The cause of one trial, and its requests to a judge whose input count is `count(true)`."""

    def judge(body):
        text = str(body["messages"][-1]["content"])
        if '"criterion"' not in text:
            return None
        if refuses_past and len(text) > refuses_past:
            error = {"code": "context_length_exceeded", "message": "maximum context length"}
            return web.json_response({"error": error}, status=400)
        verdict = json.dumps({"reason": "So.", "met": answer[:9] in text})
        completion = other.completion(body, verdict)
        read = count(len(json.dumps(body["messages"], ensure_ascii=False)) // 3)
        return web.json_response(completion | {"usage": {"prompt_tokens": read, **WRITTEN}})

    with scripted_route(answering(answer)) as route, scripted_route(judge) as other:
        endpoint = {
            "model": {"id": "judge", "max_output_tokens": 64},
            "route": {"api": "openai-chat", "base_url": other.url},
        }
        grader = {"checks": [{"kind": "rubric", "criteria": ["Is right."]}], "judge": endpoint}
        call(
            "run",
            write_contract(folder, route.url, questions(1), grader=grader),
            "--out",
            folder / "out",
            status=status,
        )
    assert call_json("replay", folder / "out")["identical"]
    [trial] = lines(folder / "out/trials.jsonl")
    return trial["cause"], trial["side_usage"]["judge"]["requests"]


@pytest.mark.parametrize(
    ("answer", "context", "requests"),
    [(SENTENCE * 500, 1300, 1), (SENTENCE * 150, 2048, 2), ("客服解释了退款政策。" * 700, 2000, 2)],
    ids=["far past it", "just past it", "Chinese"],
)
def test_a_cut_request_leaves_the_trial_unscored(tmp_path, answer, context, requests):
    found = judged(tmp_path, answer, lambda true: min(true, context), status=4)
    assert found == ("grader.judge-input-cut", requests)


def test_a_whole_request_is_sent_once(tmp_path):
    assert judged(tmp_path, SENTENCE * 150, lambda true: true) == (None, 1)


@pytest.mark.parametrize("refuses_past", [None, 7000])
def test_a_count_that_is_round_by_chance_accuses_nobody(tmp_path, refuses_past):
    def count(true):
        return 2560 if 2000 < true < 2560 else true

    assert judged(tmp_path, SENTENCE * 150, count, refuses_past=refuses_past) == (None, 2)
