"""Loopback servers that run in a thread for the length of a `with` block."""

import asyncio
import contextlib
import json
import re
import threading

from aiohttp import web

from tests.support.mock_route import Config, MockRoute


@contextlib.contextmanager
def background_loop():
    """Yield a function that runs a coroutine on another thread's loop and returns its result."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    async def cancel_the_rest():
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    try:
        yield run
    finally:
        run(cancel_the_rest())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextlib.contextmanager
def serve(handler, tls=None):
    """Send every request to one aiohttp handler. Yields the base URL, which ends in /v1."""

    async def start():
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", handler)
        runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        return runner

    with background_loop() as run:
        runner = run(start())
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            run(runner.cleanup())


@contextlib.contextmanager
def mock_route(**config):
    """Yield the fast mock route, with its `url` and `stats`."""

    async def close(server):
        server.close()

    route = MockRoute(Config(**config))
    with background_loop() as run:
        server = run(route.start())
        route.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        try:
            yield route
        finally:
            run(close(server))


class ScriptedRoute:
    """An honest Chat Completions route whose model is a function.

    `play(body)` returns text, a list of `(tool, arguments)` calls, or an aiohttp response.
    It returns None for a request that it does not know, such as a probe, which then gets the
    reply of a capable model: a verdict, a value that meets the requested schema, or a greeting.
    """

    def __init__(self, play):
        self.play = play
        self.bodies = []
        self.url = None

    async def handle(self, request):
        if request.method != "POST":
            return web.json_response({"error": {"message": "not found"}}, status=404)
        body = await request.json()
        self.bodies.append(body)
        move = self.play(body)
        if asyncio.iscoroutine(move):
            move = await move
        if isinstance(move, web.StreamResponse):
            return move
        if move is None and (move := comparing_judge(body)) is None:
            schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
            move = "Hello." if schema is None else json.dumps(instance_of(schema))
        return web.json_response(self.completion(body, move))

    def completion(self, body, move):
        number = len(self.bodies)
        message = {"role": "assistant", "content": move}
        if not isinstance(move, str):
            message["content"] = None
            message["tool_calls"] = [
                {
                    "id": f"call_{number}_{index}",
                    "type": "function",
                    "function": {
                        "name": name,
                        "arguments": given if isinstance(given, str) else json.dumps(given),
                    },
                }
                for index, (name, given) in enumerate(move)
            ]
        read = len(json.dumps([body["messages"], body.get("tools")])) // 4
        finish = "stop" if isinstance(move, str) else "tool_calls"
        return {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": read, "completion_tokens": 3, "total_tokens": read + 3},
        }


@contextlib.contextmanager
def scripted_route(play):
    route = ScriptedRoute(play)
    with serve(route.handle) as route.url:
        yield route


def script(moves):
    """A `play` function from {text of a task's prompt: [the reply at each step]}."""

    def play(body):
        messages = body["messages"]
        for start, message in reversed(list(enumerate(messages))):
            for prompt, replies in moves.items():
                if message["role"] == "user" and prompt in str(message["content"]):
                    step = sum(later["role"] == "assistant" for later in messages[start:])
                    return replies[min(step, len(replies) - 1)]
        return None

    return play


def put_to_judge(body):
    """The question, the reply and the golds, if this asks the judge of text answers."""
    shown, asks, rest = str(body["messages"][-1]["content"]).rpartition(
        "\n\nDoes the reply say that the answer is "
    )
    if not asks:
        return None
    texts = dict(line.split(": ", 1) for line in shown.split("\n"))
    golds = re.findall(r'"(?:[^"\\]|\\.)*"', rest)
    return {
        "question": json.loads(texts["Question"]),
        "reply": json.loads(texts["Reply"]),
        "golds": list(map(json.loads, golds)),
    }


def comparing_judge(body):
    """Plays that judge, by a substring test. None for any other request."""
    if not (asked := put_to_judge(body)):
        return None
    return "Yes" if any(g.lower() in asked["reply"].lower() for g in asked["golds"]) else "No"


def instance_of(schema):
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        return instance_of(schema["anyOf"][0])
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        return {name: instance_of(properties[name]) for name in schema.get("required", [])}
    return {"array": [], "integer": 1, "number": 1, "boolean": True}.get(
        str(schema.get("type")), "x"
    )
