"""An agent behind a URL, evaluated from the command line."""

import csv
import json
from urllib.parse import unquote

import pytest

from tests.support.commands import call, call_json, lines
from tests.support.servers import mock_route
from tests.support.service import ONE, adder, contract

TALKS = [
    {"id": f"t{n}", "prompt": f"{n}", "user": {"script": ["10", "20"]}, "gold": {"answer": n + 30}}
    for n in (1, 2, 3)
]
SLOW = '{"out": [{"text": "late"}]}'
SCRIPTED = {"user": {"kind": "scripted"}}


@pytest.fixture
def service():
    with adder() as server:
        yield server


def test_a_service_is_run_reported_and_replayed_with_no_model(tmp_path, service, monkeypatch):
    monkeypatch.setenv("ADDER_KEY", "swordfish-123")
    path = contract(tmp_path, service.url, scaffold={"api_key_env": "ADDER_KEY"})
    out = tmp_path / "run"
    assert {"model", "route"} <= call_json("describe", path)["not_recorded"].keys()
    assert call_json("describe", path, "--request", "a") == {"message": "2 and 3"}
    assert call_json("preflight", path, "--plan")["input_tokens"] is None
    summary = call_json("run", path, "--out", out)
    assert (summary["score"], summary["metrics"]["truncation_rate"]) == (1, None)
    assert summary["usage"]["model"]["input_tokens"] is summary["usage"]["model"]["cost"] is None
    assert service.seen[-1][1]["Authorization"] == "Bearer swordfish-123"
    assert not any(b"swordfish" in each.read_bytes() for each in out.rglob("*") if each.is_file())
    events = call_json("show", out, "a")["events"]
    [raw] = [each["raw"] for each in events if each["event"] == "reply"]
    assert (raw["request"], raw["reply"]["out"]) == ({"message": "2 and 3"}, [{"text": "Total: 5"}])

    monkeypatch.delenv("ADDER_KEY")
    service.seen.clear()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    call("replay", out)
    call("verify", out)
    call("regrade", out, path, "--out", tmp_path / "again")
    call("export", out, "--public", "--out", tmp_path / "public")
    assert "not observed" in call("report", tmp_path / "public").stdout
    assert not service.seen


def test_task_text_stays_text_in_the_body_and_the_url(tmp_path, service):
    text = '5 "}, \\ {{session}} ../?a=b&c#\r\nX: é'
    scaffold = {"body": {"message": "Q: {{prompt}}", "parameters": {"type": 3}}}
    url = service.url + "/ask/{{prompt}}?q={{prompt}}"
    tasks = [ONE[0] | {"prompt": text}]
    call("run", contract(tmp_path, url, tasks, scaffold), "--out", tmp_path / "run")
    path, _, body = service.seen[-1]
    assert body == {"message": f"Q: {text}", "parameters": {"type": 3}}
    assert [unquote(each) for each in path.removeprefix("/ask/").split("?q=")] == [text, text]


WITH_SESSION = {"message": "{{prompt}}", "session": "{{session}}"}


@pytest.mark.parametrize(
    ("path", "scaffold"),
    [
        ("/", {"body": WITH_SESSION}),
        ("/", {"headers": {"X-Session": "{{session}}"}}),
        ("/", {"body": WITH_SESSION, "session_from": "thread"}),
        ("/cookie", {"cookies": True}),
        ("/", {"body": {"chat": "{{messages}}"}}),
        ("/", {"body": {"chat": "{{history}}", "message": "{{prompt}}"}}),
    ],
)
def test_each_trial_has_a_conversation_of_its_own(tmp_path, service, path, scaffold):
    file = contract(
        tmp_path, service.url + path, TALKS, scaffold, environment=SCRIPTED, budget={"trials": 2}
    )
    assert call_json("run", file, "--out", tmp_path / "run")["counts"]["passed"] == 6
    call("replay", tmp_path / "run")


def test_a_simulated_user_has_its_own_route_and_usage(tmp_path, service):
    tasks = [ONE[0] | {"user": {"context": "You want a sum."}}]
    with mock_route() as route:
        user = {
            "kind": "model",
            "max_turns": 1,
            "model": {"id": "mock", "max_output_tokens": 64},
            "route": {"api": "openai-chat", "base_url": route.url},
        }
        scaffold = {"body": WITH_SESSION}
        file = contract(tmp_path, service.url, tasks, scaffold, environment={"user": user})
        usage = call_json("run", file, "--out", tmp_path / "run")["usage"]
    assert (usage["model"]["requests"], usage["model"]["output_tokens"]) == (2, None)
    assert usage["user"]["output_tokens"] > 0
    call("replay", tmp_path / "run")


def test_a_tasks_history_is_sent(tmp_path, service):
    history = [{"role": "user", "content": "7"}, {"role": "assistant", "content": "Total: 7"}]
    tasks = [{"id": "a", "history": history, "prompt": "1", "gold": {"answer": 8}}]
    file = contract(tmp_path, service.url, tasks, {"body": {"chat": "{{messages}}"}})
    assert call_json("run", file, "--out", tmp_path / "run")["score"] == 1
    assert "history" in call("validate", contract(tmp_path, service.url, tasks), status=2).output


@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [
        ((500, "context length exceeded"), "route.server-error", 2),
        ((200, "{}", None, 0.4), "route.timeout", 2),
        ((200, "<html>"), "route.malformed-reply", 2),
        ((200, "[" * 900 + "]" * 900), "route.malformed-reply", 2),
        ((200, '{"out": []}'), "route.malformed-reply", 2),
        ((200, "{", {"Content-Length": 9}), "route.unreachable", 2),
        ((200, " " * 2**23 + "{}"), "route.oversized-reply", 1),
        ((307, "", {"Location": "/elsewhere"}), "route.redirect", 1),
        ((422, "no"), "route.rejected", 1),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_fault_has_its_cause_and_no_tokens(
    tmp_path, service, monkeypatch, fault, cause, requests
):
    monkeypatch.setattr("evalpact.rig.retry.FIRST_WAIT_S", 0)
    service.fault = lambda message: message != "Hello." and fault
    budget = {"retries": 1, "request_timeout_s": 0.3 if cause == "route.timeout" else 30}
    call("run", contract(tmp_path, service.url, budget=budget), "--out", tmp_path / "run")
    [row] = csv.DictReader(call("export", tmp_path / "run", "--csv").stdout.splitlines())
    assert (row["cause"], row["requests"], row["input_tokens"]) == (cause, str(requests), "")
    assert [path for path, _, body in service.seen if body["message"] != "Hello."] == [
        "/"
    ] * requests
    call("replay", tmp_path / "run")


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_slow_turn_is_not_sent_to_its_session_twice(tmp_path, service, concurrency):
    service.fault = lambda message: message == "10" and (200, SLOW, None, 0.7)
    budget, scaffold = {"retries": 1, "request_timeout_s": 0.5}, {"body": WITH_SESSION}
    file = contract(tmp_path, service.url, TALKS[:2], scaffold, environment=SCRIPTED, budget=budget)
    summary = call_json("run", file, "--out", tmp_path / "run", "--concurrency", concurrency)
    assert summary["causes"] == {"route.timeout": 2}
    slow = [json.dumps(body) for *_, body in service.seen if body["message"] == "10"]
    assert 2 <= len(slow) == len(set(slow))
    call("replay", tmp_path / "run")


def test_a_rate_limit_is_waited_out_and_traced(tmp_path, service):
    faults = iter([None, (429, "slow down", {"Retry-After": "0"})])
    service.fault = lambda _: next(faults, None)
    summary = call_json("run", contract(tmp_path, service.url), "--out", tmp_path / "run")
    assert (summary["score"], summary["metrics"]["throttled_requests"]) == (1, 1)


@pytest.mark.parametrize("status", [503, 404, 401])
def test_a_service_that_goes_down_halts_the_run_until_it_is_resumed(tmp_path, service, status):
    service.fault = lambda _: len(service.seen) > 1 and (status, "gone")
    out = tmp_path / "run"
    assert (
        call_json("run", contract(tmp_path, service.url), "--out", out, status=4)["score"] is None
    )
    assert not lines(out / "trials.jsonl")
    service.fault = lambda _: None
    assert call_json("resume", out)["score"] == 1


def test_the_preflight_refuses_a_service_that_is_down_or_misread(tmp_path, monkeypatch):
    monkeypatch.setattr("evalpact.rig.retry.FIRST_WAIT_S", 0)
    with adder() as service:
        said = call(
            "run", contract(tmp_path, service.url, ONE, {"answer": "text"}), status=3
        ).output
        assert "nothing at scaffold.answer" in said
        assert "Total: 0" in said
    assert "connection refused" in call("run", contract(tmp_path, service.url), status=3).output


def test_a_comparison_attributes_nothing_to_what_was_not_observed(tmp_path, service):
    path, out = contract(tmp_path, service.url), tmp_path / "sweep"
    call("sweep", path, "--vary", "scaffold.body.mode=a,b", "--out", out)
    found = call_json("compare", *sorted(each for each in out.iterdir() if each.is_dir()))
    assert found["differing_components"] == ["scaffold"]
    assert found["unknown_components"] == ["model", "route"]
    assert 'attributable_to": "' not in json.dumps(found)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"environment": SCRIPTED, "tasks": TALKS}, "for a new conversation"),
        ({"scaffold": {"body": {"q": "{{promt}}"}}}, "has no variable"),
        ({"scaffold": {"body": {"q": "hi"}}}, "no task would be sent"),
        ({"scaffold": {"body": {"q": "so {{messages}}"}}}, "is a list"),
        ({"scaffold": {"url": "http://{{prompt}}.test/"}}, "scaffold.url"),
        ({"scaffold": {"headers": {"X-Q": "{{prompt}}"}}}, "has no variable"),
        ({"scaffold": {"session_from": "thread"}}, "never be sent back"),
        ({"scaffold": {"body": {"q": "{{prompt}}", "api_key": "abc"}}}, "holds a secret"),
        ({"budget": {"run_cost": 1}}, "usage is not observed"),
    ],
)
def test_a_contract_that_a_service_cannot_carry_out_is_invalid(tmp_path, keys, words):
    assert (
        words in call("validate", contract(tmp_path, "http://127.0.0.1:9", **keys), status=2).output
    )
