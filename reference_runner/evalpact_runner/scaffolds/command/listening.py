"""Starting an agent on a greeting, to hear which API it speaks and which model it asks for."""

import asyncio
from contextlib import suppress
from typing import cast

import orjson
from aiohttp import web
from attrs import frozen

from evalpact.contract.schema.nodes import member
from evalpact.contract.types import Contract, Task
from evalpact.preflight.synthetic import GREETING, first_message
from evalpact.rig import Episode, Failure
from evalpact_runner.gateway.gateway import Gateway
from evalpact_runner.gateway.server import Ended
from evalpact_runner.scaffolds.command.conversation import Conversation, Options
from evalpact_runner.scaffolds.command.dry_run import DryRun, Started
from evalpact_runner.scaffolds.command.on_host import OnHost

PATIENCE_S = 60.0
_APIS = {
    "/chat/completions": "openai-chat",
    "/completions": "openai-chat",
    "/embeddings": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic-messages",
    "/messages/count_tokens": "anthropic-messages",
}


@frozen
class Heard:
    api: str
    model: str | None
    """None if it named none."""
    is_turn: bool
    """False for embeddings, whose model holds no conversation."""


class _Listener(Gateway):
    heard: Heard | None = None

    async def handle(self, request: web.BaseRequest) -> web.Response:
        path = request.path.rstrip("/")
        api = next((api for end, api in _APIS.items() if path.endswith(end)), None)
        if api is None or request.method != "POST":
            return await super().handle(request)
        model = None
        with suppress(orjson.JSONDecodeError):
            model = member(orjson.loads(await request.read()), "model")
        name = model if isinstance(model, str) else None
        self.heard = self.heard or Heard(api, name, is_turn=not path.endswith("/embeddings"))
        raise Started


async def first_request_of(contract: Contract) -> Heard | None:
    """None if the agent made no request. Nothing is sent to the route."""
    options = contract.scaffold.options_as(Options)
    task = Task("greeting", first_message(GREETING).text)
    episode = cast(Episode, DryRun(task, (), None, None, is_made_up=True))
    listener = _Listener(episode, contract.endpoints["model"], contract.scaffold.options)
    launcher = OnHost(options, contract)
    launcher.prepare()
    try:
        if all(each.verdict != "unsupported" for each in await launcher.findings()):
            with suppress(Started, Ended, Failure, TimeoutError):
                async with asyncio.timeout(PATIENCE_S):
                    await launcher.play(Conversation(episode, listener, options, contract))
    finally:
        launcher.close()
    return listener.heard
