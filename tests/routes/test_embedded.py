"""The embedded route, on real weights wherever a model is needed."""

import asyncio
import json
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from attrs import evolve
from huggingface_hub import snapshot_download

from evalpact.errors import InputError
from evalpact.rig import Failure, Message, Prompt, RouteFacts, ToolCall
from tests.support.llama import MODEL
from tests.support.routes import GET_ORDER, HELLO, PIXEL, Client, recording

SCHEMA = {
    "type": "object",
    "properties": {"a": {"const": "zq"}},
    "required": ["a"],
    "additionalProperties": False,
}


def real_model(test):
    return pytest.mark.real_model(pytest.mark.xdist_group("real_model")(test))


def client(model=None, **route):
    settings = {"id": MODEL, "max_output_tokens": 2} | (model or {})
    return Client(None, "embedded", model=settings, **{"precision": "Q8_0", "timeout": 200} | route)


def capped(request, tokens, **more):
    return evolve(request, model=evolve(request.model, max_output_tokens=tokens, **more))


def engines():
    children = psutil.Process().children()
    return [
        each for each in children if each.status() != "zombie" and "_engine" in str(each.cmdline())
    ]


@real_model
def test_a_named_model_answers_quietly_within_its_limits(capfd):
    async def use(route):
        assert await route.facts() == RouteFacts(8192, precision="Q8_0", models=(MODEL,))
        held = await route.send(capped(one.request(evolve(HELLO, schema=SCHEMA)), 80))
        assert (json.loads(held.message.text), held.stop) == ({"a": "zq"}, "stop")
        cut = await route.send(capped(one.request(), 3, extra={"ignore_eos": True}))
        assert (cut.stop, cut.usage.output_tokens, cut.model) == ("length", 3, MODEL)
        assert cut.usage.input_tokens == held.usage.input_tokens > 0
        assert len(cut.raw["system_fingerprint"]) == 40
        with pytest.raises(Failure, match=r"route\.context-overflow"):
            await route.send(one.request(Prompt((Message("user", "a b " * 9000),))))
        with pytest.raises(Failure, match=r"route\.rejected.*uniqueItems"):
            await route.send(
                one.request(evolve(HELLO, schema={"type": "array", "uniqueItems": True}))
            )
        # This model's own template leaves tools out, which the preflight must be able to see.
        offered = await route.send(one.request(evolve(HELLO, tools=(GET_ORDER,))))
        assert offered.usage.input_tokens == cut.usage.input_tokens

    one = client({"revision": "main", "temperature": 0})
    one.run(use)
    assert capfd.readouterr() == ("", "")
    assert engines() == []


@real_model
def test_a_local_folder_gives_the_template_but_no_sampling_and_outlives_a_stopped_reply(tmp_path):
    (folder := tmp_path / "weights").mkdir()
    files = ["config.json", "model.safetensors", "tokenizer*.json"]
    for file in Path(snapshot_download(MODEL, allow_patterns=files)).iterdir():
        (folder / file.name).symlink_to(file)
    (folder / "chat_template.jinja").symlink_to(Path(__file__).parents[1] / "support/tools.jinja")

    (folder / "generation_config.json").unlink(missing_ok=True)
    (folder / "generation_config.json").write_text('{"do_sample": false, "eos_token_id": 2}')

    async def use(route):
        plain = await route.send(one.request())
        hot = [await route.send(capped(one.request(), 3, temperature=50)) for _ in range(2)]
        assert hot[0].message.text != hot[1].message.text
        with pytest.raises(TimeoutError):
            endless = capped(one.request(), 8000, extra={"ignore_eos": True})
            await asyncio.wait_for(route.send(endless), 0.2)
        assert engines() == []
        offered = await route.send(one.request(evolve(HELLO, tools=(GET_ORDER,))))
        assert offered.usage.input_tokens > plain.usage.input_tokens + 50

    one = client({"id": "weights"}, folder=tmp_path)
    one.run(use)


@pytest.fixture
def slow_engine(monkeypatch, tmp_path):
    """A stand-in that takes 3 s to load, and a tenth of a second for each token of the cap."""
    (tmp_path / "config.json").touch()
    (script := tmp_path / "_engine.py").write_text("""
import json, sys, time
for order in map(json.loads, sys.stdin):
    time.sleep(order.get("max_tokens", 30) / 10)
    if order.get("top_p") == 0.5:
        sys.exit(9)
    choice = {"message": {"content": "42"}, "finish_reason": "stop"}
    print(json.dumps({"context_tokens": 1, "choices": [choice]}), flush=True)
""")
    monkeypatch.setattr("evalpact_runner.routes.embedded._ENGINE", script)
    return client({"id": str(tmp_path)}, timeout=2.5)


def test_only_the_engines_work_on_a_request_is_timed(slow_engine):
    async def use(route):
        replies = await asyncio.gather(*(route.send(slow_engine.request()) for _ in range(15)))
        assert [reply.message.text for reply in replies] == ["42"] * 15
        with pytest.raises(Failure, match=r"route\.timeout"):
            await route.send(capped(slow_engine.request(), 6000))

    slow_engine.run(use)


def test_an_engine_that_dies_is_a_server_error(slow_engine):
    with pytest.raises(Failure, match=r"route\.server-error: the engine ended with status 9"):
        slow_engine.run(lambda route: route.send(capped(slow_engine.request(), 1, top_p=0.5)))


def test_a_failed_download_is_one_message_and_is_not_tried_again(monkeypatch, tmp_path, capfd):
    async def use(route):
        for _ in range(2):
            with pytest.raises(Failure, match="not-started: cannot download some/model from"):
                await route.send(one.request())
            asked.append(len(seen))

    asked, one = [], client({"id": "some/model", "revision": "v7"})
    with recording(lambda _: web.Response(status=404)) as (url, seen):
        monkeypatch.setenv("HF_ENDPOINT", url.removesuffix("/v1"))
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        one.run(use)
    assert any("some/model" in each.path and "v7" in each.path for each in seen)
    assert asked[0] == asked[1]
    assert capfd.readouterr() == ("", "")


def test_a_folder_that_holds_no_model_is_not_started(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    failure = client({"id": str(tmp_path)}).failure()
    assert (failure.code, failure.detail[:11]) == ("route.not-started", "cannot load")


@pytest.mark.parametrize(
    ("model", "route", "named"),
    [
        ({"seed": 0}, {}, "model.seed"),
        ({"extra": {"enable_shell": True}}, {}, "model.extra.enable_shell"),
        ({}, {"stream": True}, "route.stream"),
        ({}, {"precision": "fp3"}, "no precision 'fp3'"),
        ({"id": "./not-there"}, {}, "not a folder with a config.json"),
        ({"id": "./", "revision": "main"}, {}, "model.revision"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(tmp_path, model, route, named):
    (tmp_path / "config.json").touch()
    with pytest.raises(InputError, match=named):
        client(model, folder=tmp_path, **route).build()


@pytest.mark.parametrize(
    ("message", "more", "named"),
    [
        (Message("user", "Look.", (PIXEL,)), {}, "images"),
        (Message("assistant", calls=(ToolCall("a", "f", "{}"),)), {}, "earlier tool calls"),
        (Message("user", "Hello."), {"force_tool": "f"}, "force a tool"),
    ],
)
def test_a_request_that_would_lose_a_part_is_rejected(message, more, named):
    failure = client().failure(Prompt((message,)), **more)
    assert (failure.code, named in failure.detail) == ("route.rejected", True)


def test_the_precision_is_always_in_the_resolved_contract():
    assert client(precision=None).contract.resolved["route"]["precision"] == "F32"
