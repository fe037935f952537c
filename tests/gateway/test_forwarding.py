"""What reaches a strict route through the gateway, and what the trial records and replays."""

import asyncio
import json
import random
import socket
import sys

import aiohttp
import pytest
from aiohttp import web
from attrs import evolve

from evalpact import load
from evalpact.preflight import PreflightReport
from evalpact.rig import Failure, Message, Prompt, Received, Reply
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle.layout import validated
from evalpact_runner.gateway.gateway import Gateway
from evalpact_runner.gateway.server import serve
from evalpact_runner.run.any_order import RecordedByRequest, in_any_order
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.runner import TrialRunner
from evalpact_runner.trial.trace import exchanges
from tests.support import dialects
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.dialects import Said
from tests.support.routes import Client, both_ways, every_api, reply_to
from tests.support.strict import PATHS, strict_route

HI = [{"role": "user", "content": "Hi."}]
CHAT, MESSAGES = "openai-chat", "anthropic-messages"
OWN = {"own_settings": True}
UNSTATED = {"id": None, "max_output_tokens": None, "temperature": None}


def asking(api=CHAT, **fields):
    turns = {"input": HI} if api == "openai-responses" else {"messages": HI}
    cap = {"max_tokens": 500} if api == MESSAGES else {}
    return {"model": "main"} | turns | cap | fields


class InProcess:
    """Stands in for the agent's program: an async function that is given a way to send."""

    def __init__(self, agent, contract):
        self.agent, self.contract = agent, contract

    async def solve(self, episode):
        gateway = Gateway(episode, self.contract.endpoints["model"], self.contract.scaffold.options)

        async def send(path, body=None, method="POST", headers=None):
            data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
            keyed = {"x-api-key": gateway.key, "Content-Type": "application/json"}
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
            headers = keyed if headers is None else headers and keyed | headers
            async with aiohttp.request(method, url, data=data, headers=headers) as response:
                await response.read()
                return response

        with socket.create_server(("127.0.0.1", 0)) as listener:
            await serve(listener, gateway.handle, lambda: self.agent(send))
        if gateway.standing_error:
            raise gateway.standing_error
        return "42"


@pytest.fixture
def trial(tmp_path):
    """Run one trial, and check that its trace is sound and replays."""

    def run(agent, api=CHAT, say=lambda _: Said("42"), scaffold=OWN, model=UNSTATED, **tables):
        async def play(contract):
            async with assemble(contract) as rig:
                rig = evolve(rig, scaffold=InProcess(agent, contract))
                report = PreflightReport.from_json({"verdict": "ready", "findings": []})
                runner = TrialRunner(rig, report, RunBudget(contract.budget))
                job = Job(contract.tasks[0], 0)
                result = await runner.run(job)
                count, blob = len(got), result.blobs.__getitem__
                recorded = RecordedByRequest(api, exchanges(result.events, "model", blob), False)
                again = await runner.run(job, {"model": recorded})
                blobs = blob, again.blobs.__getitem__
                assert not in_any_order(result.events, again.events, blobs, older_rules=False)
                assert (len(got), again.record.models) == (count, result.record.models)
                return result

        with strict_route(say) as (url, got):
            tables["route"] = {"api": api} | tables.get("route", {})
            tables["budget"] = {"max_steps": 200, "trial_timeout_s": 60} | tables.get("budget", {})
            scaffold = {"kind": "command", "command": ["true"]} | scaffold
            path = write_contract(
                tmp_path, url, questions(1), model=model, scaffold=scaffold, **tables
            )
            result = asyncio.run(play(load(path)))
        trace = {"task": "q1", "trial": 0, "attempt": 1, "events": result.events}
        validated(json.loads(json.dumps(trace)), "trace", "the trace")
        validated(json.loads(json.dumps(result.record.to_json())), "trial", "the record")
        return result, got

    return run


def sending(*requests):
    """An agent that sends these, and keeps what it got the first time that it ran."""

    async def agent(send):
        responses = [await send(*request) for request in requests]
        agent.runs.append([(each.status, await each.text()) for each in responses])

    agent.runs = []
    return agent


def anything(rng, depth=0):
    plain = [None, True, 0, rng.random(), rng.randrange(2**70), 'é\n"' * rng.randrange(3)]
    if depth > 2 or rng.random() < 0.5:
        return rng.choice(plain)
    items = [anything(rng, depth + 1) for _ in range(rng.randrange(4))]
    return items if rng.random() < 0.5 else {f"k{n}": item for n, item in enumerate(items)}


def with_extras(rng, table):
    fields = [*table.items(), *((f"x{rng.randrange(99)}", anything(rng)) for _ in range(3))]
    rng.shuffle(fields)
    return dict(fields)


@every_api
@pytest.mark.parametrize("stated", [False, True])
def test_random_extra_fields_reach_the_route_unchanged(trial, api, stated):
    rng, bodies = random.Random(27), []
    for _ in range(30):
        parts = [with_extras(rng, {"type": rng.choice(["text", "new"]), "text": "Hi."})]
        turns = [with_extras(rng, {"role": "user", "content": parts})]
        tools = [with_extras(rng, {"type": "newer", "name": "a.b"})]
        key = "input" if api == "openai-responses" else "messages"
        bodies.append(with_extras(rng, asking(api, tools=tools, top_k=3, **{key: turns})))
    agent = sending(*((f"v1/{PATHS[api]}", body) for body in bodies))
    result, got = trial(agent, api, model=UNSTATED | {"id": "new" if stated else None})
    expected = [body | {"model": "new"} if stated else body for body in bodies]
    assert [json.dumps(each.body) for each in got] == list(map(json.dumps, expected))
    assert result.record.outcome == "passed"


@every_api
@both_ways
def test_the_agent_gets_the_routes_own_reply_and_the_route_its_headers(
    trial, api, stream, monkeypatch
):
    monkeypatch.setenv("ROUTE_KEY", "the-routes-own-key")
    said = Said("42", reasoning="Hm.")
    headers = {"anthropic-beta": "tool-search", "x-team-token": "private-value"}
    agent = sending((f"{PATHS[api]}?beta=true", asking(api, stream=stream), "POST", headers))
    result, (got,) = trial(agent, api, lambda _: said, route={"api_key_env": "ROUTE_KEY"})
    assert got.path == f"/v1/{PATHS[api]}?beta=true"
    assert {name: got.headers[name] for name in headers} == headers
    assert got.headers["Authorization"] == "Bearer the-routes-own-key"
    assert got.headers.get("x-api-key") == ("the-routes-own-key" if api == MESSAGES else None)
    assert "private-value" not in json.dumps(result.events)
    for ((_, text),) in agent.runs:
        assert "reply-1" in text
        assert "Hm." in text
    if stream and api == CHAT:
        document = dialects.whole(api, evolve(said, usage=False)) | {"model": "main"}
        assert agent.runs[0][0][1].encode() == dialects.sse(api, dialects.events(api, document))
    assert result.record.usage.output_tokens == 20


@pytest.mark.parametrize("model", [None, "new"])
def test_half_a_surrogate_pair_goes_on(trial, model):
    body = asking(messages=[{"role": "user", "content": "cut \ud83d"}])
    _, (got,) = trial(sending(("v1/chat/completions", body)), model=UNSTATED | {"id": model})
    assert got.body == body | {"model": model or "main"}


def test_without_own_settings_the_contract_decides_them_all(trial):
    body = asking(temperature=2, top_k=3, max_completion_tokens=9, guided_regex="a")
    result, (got,) = trial(sending(("v1/chat/completions", body)), scaffold={}, model={"seed": 5})
    stated = {"model": "mock", "temperature": 0.7, "max_tokens": 64, "seed": 5}
    assert got.body == asking(guided_regex="a") | stated
    assert "top_k = 3" in result.record.overridden


def test_only_the_model_under_test_is_replaced_and_each_is_costed(trial):
    agent = sending(
        ("embeddings", {"model": "embedder", "input": "Hi."}),
        ("v1/chat/completions", asking(model="router", max_tokens=20)),
        ("v1/chat/completions", asking(temperature=0.2)),
        ("v1/models", None, "GET"),
    )
    flat = [{"input": n, "cached_input": n, "cache_write": n, "output": 0} for n in (1, 2, 10)]
    prices = {"router": flat[0], "embedder": flat[1]}
    result, got = trial(
        agent,
        say=lambda body: Said("42", stop="length" if body["model"] == "router" else "stop"),
        scaffold=OWN | {"under_test": "main"},
        model=UNSTATED | {"id": "new", "max_output_tokens": 64},
        route={"price": flat[2], "prices": prices},
    )
    assert got[1].body == asking(model="router", max_tokens=20)
    assert got[2].body == asking(model="new", temperature=0.2, max_tokens=64)
    live, replayed = ([json.loads(text) for _, text in run] for run in agent.runs)
    assert live == replayed
    record = result.record
    costs = {name: each.cost for name, each in record.models.items()}
    assert costs == pytest.approx({"embedder": 0.002, "router": 0.0001, "new": 0.001})
    assert record.models["new"].settings == [{"max_tokens": 64, "temperature": 0.2}]
    assert (record.outcome, record.steps, record.usage.requests) == ("passed", 2, 3)
    assert record.usage.cost == pytest.approx(0.0031)


def test_several_models_halt_the_run_with_the_line_to_add(trial):
    agent = sending(*(("v1/chat/completions", asking(model=name)) for name in ("a", "b")))
    with pytest.raises(Failure, match=r'several-models.*under_test = "a" or under_test = "b"'):
        trial(agent, model=UNSTATED | {"id": "new"})


def test_a_limit_on_cost_needs_a_price_for_each_model(trial):
    agent = sending(("v1/embeddings", {"model": "embedder", "input": "Hi."}))
    tables = {"route": {"price": {"input": 1, "output": 1}}, "budget": {"trial_cost": 1}}
    with pytest.raises(Failure, match=r"unmetered.*embedder"):
        trial(agent, scaffold={}, model={}, **tables)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (("v1/embeddings", {"model": "e", "input": "Hi."}), "scaffold.model-not-reached"),
        (("v1/messages/count_tokens", asking()), "scaffold.model-not-reached"),
        (("responses/compact", asking()), "scaffold.model-not-reached"),
        (("v1/completions", {"model": "m", "prompt": "Hi", "echo": True, "n": 2}), None),
        (("v1/rerank", {"model": "r"}), "run.request-refused"),
    ],
)
def test_a_stateless_call_goes_through(trial, request_, cause):
    result, (got,) = trial(sending(request_))
    assert (got.body, result.record.cause) == (request_[1], cause)


def test_a_call_that_keeps_state_never_gets_the_routes_key(trial):
    result, got = trial(sending(("v1/files", None, "GET"), ("v1/batches", {})))
    assert (got, result.record.cause) == ([], "run.request-refused")


def test_a_ping_with_no_key_is_no_refusal(trial):
    pings = [("", None, method, {}) for method in ("HEAD", "GET")]
    assert trial(sending(*pings, ("v1/chat/completions", asking())))[0].record.outcome == "passed"


@pytest.mark.parametrize("mends", [False, True])
def test_a_rejection_goes_to_the_agent_and_stands_unless_it_mends_it(trial, mends):
    tries = [asking(model="o3", temperature=0), asking(model="o3")][: 1 + mends]
    agent = sending(*(("v1/chat/completions", each) for each in tries))
    result, _ = trial(agent)
    status, text = agent.runs[0][0]
    assert (status, json.loads(text)["error"]["type"]) == (400, "invalid_request_error")
    assert result.record.cause == (None if mends else "route.rejected")


def test_a_request_that_was_already_under_way_does_not_mend_a_rejection(tmp_path):
    class Episode:
        tools = ()

        def note(self, kind, **details):
            pass

        async def ask(self, prompt):
            if prompt.forwarded.body.get("bad"):
                raise Failure("route.rejected", "no", status=400)
            arrived.set()
            await rejected.wait()
            return Reply(Message("assistant", "42"), received=Received(b"{}", "application/json"))

    async def agent():
        async def send(path, **fields):
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
            async with aiohttp.request("POST", url, json=asking(**fields), headers=keyed):
                return gateway.standing_error is not None

        slow = asyncio.create_task(send("chat/completions"))
        await arrived.wait()
        await send("chat/completions", bad=True)
        rejected.set()
        stands = [await slow, await send("embeddings"), await send("chat/completions")]
        return [*stands, await send("embeddings", bad=True), await send("embeddings")]

    arrived, rejected = asyncio.Event(), asyncio.Event()
    contract = load(write_contract(tmp_path, tasks=questions(1)))
    gateway = Gateway(Episode(), contract.endpoints["model"])
    keyed = {"x-api-key": gateway.key}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        stands = asyncio.run(serve(listener, gateway.handle, agent))
    assert stands == [True, True, False, True, False]


def test_each_model_is_watched_by_itself(trial):
    served = iter(["a-1", "b-1", "a-1", "b-2"])

    def say(body):
        document = dialects.whole(CHAT, Said("42")) | {"model": next(served, "a-1")}
        return web.json_response(document)

    agent = sending(*(("v1/chat/completions", asking(model=name)) for name in "abab"))
    result, got = trial(agent, say=say)
    assert (result.record.cause, result.record.steps) == ("route.model-changed", 3)
    assert got[-1].body["model"] == "a"  # The control.


def test_the_trace_grows_in_step_with_the_conversation(trial):
    def size(steps):
        turns = [{"role": "user", "content": f"{n} " + "word " * 100} for n in range(steps)]
        bodies = (asking(MESSAGES, messages=turns[: n + 1]) for n in range(steps))
        paths = ("v1/messages/count_tokens", "v1/messages")
        result, _ = trial(sending(*((p, body) for body in bodies for p in paths)), MESSAGES)
        return len(json.dumps(result.events)) + sum(map(len, result.blobs.values()))

    assert size(40) < 4.2 * size(10)


@pytest.mark.parametrize("api", ["openai-responses", MESSAGES])
def test_a_translation_keeps_the_order_of_parts_and_the_agents_settings(trial, api):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}}
    parts = [image, {"type": "text", "text": "a"}, image, {"type": "text", "text": "b"}]
    body = asking(messages=[{"role": "user", "content": parts}], temperature=0.2, max_tokens=99)
    _, (got,) = trial(sending(("v1/chat/completions", body)), api)
    (turn,) = got.body.get("input") or got.body["messages"]
    assert [part.get("text") for part in turn["content"]] == [None, "a", None, "b"]
    cap = got.body.get("max_tokens") or got.body["max_output_tokens"]
    assert (got.body["model"], got.body["temperature"], cap) == ("main", 0.2, 99)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"top_k": 3}, "top_k"),
        ({"tools": [{"name": "t", "input_examples": [{}]}]}, "input_examples"),
        ({"tools": [{"name": "t", "defer_loading": True}]}, "defer_loading"),
    ],
)
def test_a_translation_refuses_by_name(trial, fields, words):
    result, got = trial(sending(("v1/messages", asking(MESSAGES, **fields))))
    assert (got, words in result.record.detail) == ([], True)


def test_thinking_goes_back_only_under_the_conversation_that_it_came_in(trial):
    more = [{"role": "assistant", "content": "42"}, {"role": "user", "content": "Sure?"}]
    histories = (HI, HI + more, [{"role": "user", "content": "(trimmed)"}, *more])
    agent = sending(*(("chat/completions", asking(messages=m, max_tokens=99)) for m in histories))
    result, got = trial(agent, MESSAGES, lambda _: Said("42", reasoning="Hm."))
    assert ["thinking" in json.dumps(each.body) for each in got] == [False, True, False]
    assert result.record.outcome == "passed"


@pytest.mark.parametrize(("model", "field"), [("o3", "max_completion_tokens"), ("m", "max_tokens")])
def test_the_contracts_cap_goes_in_the_field_that_the_model_takes(trial, model, field):
    stated = {"id": model, "temperature": None}
    agent = sending(*[("v1/chat/completions", asking())] * 2)
    _, got = trial(agent, scaffold={}, model=stated)
    assert [each.body for each in got[-2:]] == [asking(model=model) | {field: 64}] * 2
    with strict_route() as (url, got):
        assert Client(url, model=stated).send().message.text == "42"
    assert got[-1].body[field] == 64


def test_our_own_conversations_are_cached_from_their_second_step():
    with strict_route() as (url, _):
        client = Client(url, MESSAGES)
        first = client.send()
        turns = (Message("user", "Hello."), first.message, Message("user", "Sure?"))
        assert (first.usage.cached_tokens, client.send(Prompt(turns)).usage.cached_tokens) == (
            0,
            60,
        )
        assert "cache_control" not in Client(url, MESSAGES, prompt_cache=False).body(Prompt(turns))


def test_cache_writes_are_read_as_litellm_reports_them():
    """BerriAI/litellm #11364."""
    usage = {"prompt_tokens": 100, "completion_tokens": 1, "cache_creation_input_tokens": 30}
    usage["prompt_tokens_details"] = {"cached_tokens": 60}
    got = reply_to(CHAT, False, dialects.whole(CHAT, Said("42")) | {"usage": usage}).usage
    assert (got.input_tokens, got.cached_tokens, got.cache_write_tokens) == (100, 60, 30)


RETRIEVER = """import openai, sys
client = openai.OpenAI()
found = client.embeddings.create(model="embedder", input=sys.argv[1], encoding_format="float")
said = [{"role": "user", "content": f"{sys.argv[1]} {found.data[0].embedding}"}]
for chunk in client.chat.completions.create(model="main", messages=said, stream=True):
    print(chunk.choices[0].delta.content or "", end="")
"""


def test_a_program_that_embeds_and_streams_is_graded_and_replays(tmp_path):
    (tmp_path / "agent.py").write_text(RETRIEVER)
    command = [sys.executable, "agent.py", "{{prompt}}"]
    scaffold = {"kind": "command", "command": command, "needs": []} | OWN
    with strict_route(lambda _: Said("42", usage=False)) as (url, _):
        tables = {"model": UNSTATED, "scaffold": scaffold, "budget": {"trial_timeout_s": 60}}
        path = write_contract(tmp_path, url, questions(1), **tables)
        assert call_json("run", path, "--out", tmp_path / "run")["score"] == 1
    assert list(lines(tmp_path / "run/trials.jsonl")[0]["models"]) == ["embedder", "main"]
    assert call_json("replay", tmp_path / "run")["identical"]
    call("report", tmp_path / "run")
