"""A service that streams its answer."""

import json

import pytest

from tests.support.commands import call, call_json, lines
from tests.support.service import adder, contract

SSE, LINES = {"Content-Type": "text/event-stream"}, {"Content-Type": "application/x-ndjson"}
TASK = [{"id": "a", "prompt": "10 and 1", "gold": {"answer": "It is 11"}}]
GRADER = {"checks": [{"kind": "exact", "whole_reply": True}]}


def sent(*events):
    return "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in events)


PIECES = ("It is", " 1", "1")
STREAMS = {
    "pieces": (
        ": ping\n\n" + sent(*({"d": [{"text": p}]} for p in PIECES), {}) + "data: [DONE]\n\n",
        SSE,
        {"stream": "join", "answer": "d[0].text"},
    ),
    "plain text": (
        "".join(f"event: token\ndata: {p}\n\n" for p in PIECES) + "event: end\ndata: bye\n\n",
        SSE,
        {"stream": "join", "answer": ".", "stream_event": "token"},
    ),
    "quoted text": (sent(*PIECES), SSE, {"stream": "join", "answer": "."}),
    "beside reasoning": (
        sent({"type": "thought", "delta": "12?"}, *({"type": "text", "delta": p} for p in PIECES)),
        SSE,
        {"stream": "join", "answer": "delta", "stream_event": "text"},
    ),
    "lines": (
        "".join(json.dumps({"response": p}) + "\n" for p in (*PIECES, "")),
        LINES,
        {"stream": "join", "answer": "response"},
    ),
    "so far": (
        '{"text": "It"}\n{"text": "It is 1"}\n{"text": "It is 11"}\n{"done": true}',
        {"Content-Type": "application/json"},
        {"stream": "last", "answer": "text"},
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_streamed_answer_is_graded_whole_and_replays(tmp_path, name):
    text, headers, keys = STREAMS[name]
    with adder() as service:
        service.fault = lambda message: (200, text, headers)
        path = contract(tmp_path, service.url, TASK, keys, grader=GRADER)
        assert call_json("run", path, "--out", tmp_path / "run")["score"] == 1
    assert call_json("replay", tmp_path / "run")["identical"]


def test_a_stream_is_not_guessed_at(tmp_path):
    with adder() as service:
        service.fault = lambda message: (200, STREAMS["pieces"][0], SSE)
        said = call("run", contract(tmp_path, service.url), "--out", tmp_path / "run", status=3)
    assert "scaffold.stream" in said.output


def test_an_error_in_mid_stream_is_not_graded_as_an_answer(tmp_path):
    def fault(message):
        last = {"error": {"message": "upstream died"}} if message[0].isdigit() else {}
        return 200, sent({"text": "It is"}, last), SSE

    with adder() as service:
        service.fault = fault
        path = contract(
            tmp_path, service.url, TASK, {"stream": "join", "answer": "text"}, grader=GRADER
        )
        summary = call_json("run", path, "--out", tmp_path / "run")
    assert summary["causes"] == {"route.error-in-reply": 1}


def test_a_key_that_is_spread_over_events_stays_out_of_the_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_KEY", "planted-agent-key-of-some-length")
    pieces = ("planted-agent-", "key-of-some-length")
    keys = {"stream": "join", "answer": "text", "api_key_env": "AGENT_KEY", "session_from": "id"}
    keys["body"] = {"message": "{{prompt}}", "session": "{{session}}"}
    with adder() as service:
        service.fault = lambda message: (200, sent(*({"text": p} for p in pieces), {"id": 7}), SSE)
        call(
            "run",
            contract(tmp_path, service.url, TASK, keys, grader=GRADER),
            "--out",
            tmp_path / "run",
        )
    [trace] = lines(tmp_path / "run/traces.jsonl")
    assert pieces[1] not in json.dumps(trace)
    assert [e["raw"]["session"] for e in trace["events"] if e["event"] == "reply"] == [7]
