"""The gateway as the makers' own clients see it, in front of a route of each API."""

import asyncio
import os
import socket

import anthropic
import openai
import pytest
from mcp import Client

from evalpact import load
from evalpact.contract.types import Task
from evalpact.rig import Controls, Image, Message, Reply, Request, Tool, ToolCall, ToolResult, Usage
from evalpact_runner.gateway.gateway import Gateway
from evalpact_runner.gateway.server import serve
from evalpact_runner.routes import anthropic_messages, openai_chat, openai_responses
from tests.support.commands import write_contract

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
LOOK = Tool("look", "Look.", SCHEMA)
CALL = ToolCall("c1", "look", '{"city": "Paris"}')
SAID = Message("assistant", "Let me look.", calls=(CALL,), wire={"signature": "s"})
PIXEL = "data:image/png;base64,QQ=="
FUNCTION = {"name": "look", "description": "Look.", "parameters": SCHEMA, "strict": True}


class Episode:
    task, tools = Task("t", "p"), (LOOK,)

    def __init__(self):
        self.prompts, self.calls, self.notes = [], [], []

    async def ask(self, prompt):
        self.prompts.append(prompt)
        said = SAID if len(self.prompts) == 1 else Message("assistant", "Warm.")
        return Reply(said, usage=Usage(9, 2, 4))

    async def call(self, call, inside=None):
        return ToolResult(f"{call.name} {call.arguments}", images=(Image("image/png", b"A"),))

    def record(self, call):
        self.calls.append(call)

    def note(self, kind, **details):
        self.notes.append((kind, details))


@pytest.fixture
def talk(tmp_path, monkeypatch):
    def run(agent, api="openai-chat"):
        async def play():
            with socket.create_server(("127.0.0.1", 0)) as listener:
                origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
                for name, value in gateway.variables(origin).items():
                    monkeypatch.setenv(name, value)
                return await serve(listener, gateway.handle, lambda: asyncio.to_thread(agent))

        episode = Episode()
        episode.endpoint = load(write_contract(tmp_path, route={"api": api})).endpoints["model"]
        gateway = Gateway(episode, episode.endpoint)
        episode.result = asyncio.run(play())
        return episode

    return run


def on_chat(stream):
    def ask(**fields):
        api = openai.OpenAI(_strict_response_validation=True).chat.completions
        if not stream:
            return api.create(model="m", **fields)
        with api.stream(model="m", stream_options={"include_usage": True}, **fields) as events:
            return events.get_final_completion()

    shown = [{"type": "text", "text": "p"}, {"type": "image_url", "image_url": {"url": PIXEL}}]
    said = [{"role": "developer", "content": "s"}, {"role": "user", "content": shown}]
    tools = [{"type": "function", "function": FUNCTION}]
    first = ask(messages=said, tools=tools, tool_choice="required", parallel_tool_calls=False)
    said += [first.choices[0].message, {"role": "tool", "tool_call_id": "c1", "content": "18"}]
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}
    last = ask(messages=said, response_format=form)
    return last.choices[0].message.content, last.usage.prompt_tokens


def on_responses(stream):
    def ask(**fields):
        api = openai.OpenAI(_strict_response_validation=True).responses
        if not stream:
            return api.create(model="m", instructions="s", **fields)
        with api.stream(model="m", instructions="s", **fields) as events:
            return events.get_final_response()

    shown = [{"type": "input_text", "text": "p"}, {"type": "input_image", "image_url": PIXEL}]
    said, tools = [{"role": "user", "content": shown}], [{"type": "function", **FUNCTION}]
    first = ask(input=said, tools=tools, tool_choice="required", parallel_tool_calls=False)
    result = [{"type": "function_call_output", "call_id": "c1", "output": "18"}]
    rest = {"input": result, "previous_response_id": first.id}
    text = {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}}
    last = ask(text=text, **(rest if stream else {"input": said + first.output + result}))
    return last.output_text, last.usage.input_tokens


def on_messages(stream):
    def ask(**fields):
        api = anthropic.Anthropic(_strict_response_validation=not stream).messages
        if not stream:
            return api.create(model="m", max_tokens=64, system="s", **fields)
        with api.stream(model="m", max_tokens=64, system="s", **fields) as events:
            return events.get_final_message()

    source = {"type": "base64", "media_type": "image/png", "data": "QQ=="}
    shown = [{"type": "text", "text": "p"}, {"type": "image", "source": source}]
    said = [{"role": "user", "content": shown}]
    tools = [{"name": "look", "description": "Look.", "input_schema": SCHEMA, "strict": True}]
    choice = {"type": "any", "disable_parallel_tool_use": True}
    first = ask(messages=said, tools=tools, tool_choice=choice)
    result = [{"type": "tool_result", "tool_use_id": "c1", "content": "18"}]
    said += [{"role": "assistant", "content": first.content}, {"role": "user", "content": result}]
    last = ask(messages=said, output_config={"format": {"type": "json_schema", "schema": SCHEMA}})
    return last.content[0].text, last.usage.input_tokens + last.usage.cache_read_input_tokens


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", [on_chat, on_responses, on_messages])
def test_each_api_comes_to_the_same_steps(talk, agent, stream):
    episode = talk(lambda: agent(stream))
    first, second = episode.prompts
    opening = (Message("system", "s"), Message("user", "p", (Image("image/png", b"A"),)))
    assert (first.messages, first.tools) == (opening, (LOOK,))
    assert first.controls == Controls(calls="required", one_call=True, strict_tools=("look",))
    assert second.messages == (*opening, SAID, Message("tool", "18", call_id="c1"))
    assert (second.schema, episode.result) == (SCHEMA, ("Warm.", 9))
    assert [(c.tool, c.arguments, c.result, c.status) for c in episode.calls] == [
        ("look", {"city": "Paris"}, "18", "ok")
    ]
    assert episode.notes == [("overridden", {"asked": {"model": "m"}})]


@pytest.mark.parametrize(
    ("route", "sent"),
    [
        (openai_chat, {"tool_choice": "required", "parallel_tool_calls": False}),
        (openai_responses, {"tool_choice": "required", "parallel_tool_calls": False}),
        (anthropic_messages, {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}),
    ],
)
def test_each_route_passes_on_how_the_agent_steers(talk, route, sent):
    episode = talk(lambda: on_chat(False))
    body = route.body(Request(episode.endpoint.model, episode.prompts[0]), episode.endpoint)
    assert body.items() >= sent.items()
    assert body["tools"][0].get("function", body["tools"][0])["strict"] is True


HI = [{"role": "user", "content": "Hi."}]


def chat(**fields):
    return openai.OpenAI().chat.completions.create(model="m", **{"messages": HI} | fields)


def respond(**fields):
    return openai.OpenAI().responses.create(model="m", input="Hi.", **fields)


def message(**fields):
    return anthropic.Anthropic().messages.create(
        model="m", max_tokens=9, **{"messages": HI} | fields
    )


FAR = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "http://x/y"}}]}]


@pytest.mark.parametrize(
    ("ask", "api", "words"),
    [
        (lambda: chat(n=3), "openai-responses", "the field n"),
        (
            lambda: chat(extra_body={"guided_regex": "a"}),
            "openai-responses",
            "the field guided_regex",
        ),
        (lambda: chat(logprobs=True), "openai-responses", "the field logprobs"),
        (lambda: chat(messages=FAR), "openai-responses", "an image's address"),
        (lambda: chat(stop="END"), "openai-responses", "stop sequences"),
        (
            lambda: chat(response_format={"type": "json_object"}),
            "anthropic-messages",
            "json_object",
        ),
        (lambda: respond(tools=[{"type": "web_search"}]), "openai-chat", "web_search"),
        (lambda: respond(previous_response_id="resp_9"), "openai-chat", "resp_9"),
        (
            lambda: message(tools=[{"type": "bash_20250124", "name": "bash"}]),
            "openai-chat",
            "bash_",
        ),
        (
            lambda: message(messages=[*HI, {"role": "assistant", "content": "{"}]),
            "openai-chat",
            "start",
        ),
    ],
)
def test_what_cannot_be_carried_is_refused_by_name(talk, ask, api, words):
    def agent():
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match=words):
            ask()

    assert talk(agent, api).prompts == []


def test_stop_sequences_and_a_named_tool_reach_the_route(talk):
    named = {"type": "function", "function": {"name": "look"}}
    tools = [{"type": "function", "function": FUNCTION}]
    episode = talk(lambda: chat(stop="END", tools=tools, tool_choice=named))
    (prompt,) = episode.prompts
    request = Request(episode.endpoint.model, prompt, force_tool=prompt.controls.tool)
    assert openai_chat.body(request, episode.endpoint)["stop"] == ["END"]
    body = anthropic_messages.body(request, episode.endpoint)
    assert (body["stop_sequences"], body["tool_choice"]["name"]) == (["END"], "look")


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("Error: no such city", "error"),
        ("An error occurred while running the tool. Please try again.", "error"),
        ("No such city.\n\nFix the errors and try again.", "error"),
        ("ValueError('no such city')", "error"),
        ('{"error": "no such city"}', "error"),
        ('{"error": null, "degrees": 18}', "ok"),
        ("Error rates fell to 2%.", "ok"),
    ],
)
def test_an_own_call_counts_once_and_its_result_says_whether_it_failed(talk, result, status):
    def agent():
        first = chat(tools=[{"type": "function", "function": FUNCTION}]).choices[0].message
        for _ in range(2):
            chat(messages=[*HI, first, {"role": "tool", "tool_call_id": "c1", "content": result}])

    assert [call.status for call in talk(agent).calls] == [status]


def test_a_call_that_the_agent_made_up_does_not_count(talk):
    call = {"id": "x", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    said = [{"role": "assistant", "tool_calls": [call]}]
    said += [{"role": "tool", "tool_call_id": "x", "content": "18"}]
    assert talk(lambda: chat(messages=HI + said)).calls == []


def test_an_edited_reply_loses_its_signature(talk):
    def agent():
        first = chat().choices[0].message
        first.tool_calls[0].function.arguments = '{"city": "Rome"}'
        chat(messages=[*HI, first])

    assert talk(agent).prompts[1].messages[1].wire is None


def test_the_mcp_sdk_lists_and_calls_the_tools(talk):
    async def agent():
        async with Client(os.environ["EVALPACT_MCP_URL"]) as client:
            return await client.list_tools(), await client.call_tool("look", {"city": "Paris"})

    listed, result = talk(lambda: asyncio.run(agent())).result
    assert [(tool.name, tool.input_schema) for tool in listed.tools] == [("look", SCHEMA)]
    assert (result.content[0].text, result.content[1].data) == ('look {"city":"Paris"}', "QQ==")
