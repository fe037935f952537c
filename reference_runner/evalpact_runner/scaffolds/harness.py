"""A benchmark's own harness: starting it behind a gateway, and trying its first request."""

import os
import secrets
import socket
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Self, cast

import cattrs
from aiohttp import web

from evalpact.contract.describe.permissions import permissions
from evalpact.contract.secret_shapes import SHORTEST_SECRET
from evalpact.contract.templates import render
from evalpact.contract.types import Contract, ScaffoldSettings, Task
from evalpact.errors import InputError
from evalpact.preflight.rehearsal import CAPABILITY, AgentRequests, Rehearsal
from evalpact.preflight.sending import Rejected, RouteDown, Unanswered
from evalpact.preflight.synthetic import GREETING, first_message
from evalpact.rig import Call, Episode, Failure, Finding, Message, Prompt, Reply, Tool
from evalpact_runner.gateway import completions, forwarding
from evalpact_runner.gateway.asked import openai_error
from evalpact_runner.gateway.gateway import Gateway
from evalpact_runner.gateway.server import json_response, serve
from evalpact_runner.sandbox.jobs import ending
from evalpact_runner.scaffolds.command.conversation import Options
from evalpact_runner.scaffolds.command.dry_run import DryRun, Started
from evalpact_runner.scaffolds.command.on_host import OnHost
from evalpact_runner.scaffolds.command.trial_folders import TrialFolder

FAILED = "run.harness-failed"
Answering = Callable[[web.BaseRequest, Prompt], Awaitable[Reply]]

_MEND = (
    "mend scaffold.command. The harness must take the model's address from {{base_url}} or "
    "$OPENAI_BASE_URL, and its key from $OPENAI_API_KEY or {{api_key}}, with its cache off"
)


class _OneRequest:
    """The episode of one request, since only the results will say which sample it is for."""

    tools = ()

    def __init__(self, request: web.BaseRequest, answer: Answering) -> None:
        self._request, self._answer = request, answer
        self.was_asked = False

    async def ask(self, prompt: Prompt) -> Reply:
        self.was_asked = True
        return await self._answer(self._request, prompt)

    def record(self, call: Call) -> None:
        return None

    def note(self, kind: str, **details: Any) -> None:
        return None


class Harness:
    def __init__(self, options: Options, contract: Contract) -> None:
        self._options, self._contract = options, contract
        self._host = OnHost(options, contract)
        self._key = secrets.token_hex(16)
        self._first = Prompt(())
        self.last_error = ""
        """The last error that the harness was given."""

    async def __aenter__(self) -> Self:
        self._host.prepare()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._host.close()

    def opening(self, task: Task, tools: tuple[Tool, ...]) -> Prompt:
        """Its first request, of which the probes learn only the shape and the size."""
        later = Message("assistant"), Message("user")  # Nothing says that it will not go on.
        return Prompt((*self._first.messages, *later), self._first.tools, self._first.schema)

    async def solve(self, episode: Episode) -> str:
        raise InputError("a harness does its own tasks, all in one go", "use evalpact run")

    async def run(self, out: Path, answer: Answering) -> None:
        """Run it to its end. Raises Failure if it fails, or if `answer` halts the run."""
        async with self._host.fresh_folder() as folder:
            self._withhold_keys(folder)
            with socket.create_server(("127.0.0.1", 0)) as listener:
                words, variables = self._filled(
                    f"http://127.0.0.1:{listener.getsockname()[1]}", out
                )

                async def program() -> tuple[int, str]:
                    async with self._host.start(folder, words, variables) as process:
                        process.send("", last=True)
                        await process.ended()
                    return process.status, folder.as_original(process.output)

                status, log = await serve(listener, lambda r: self._handle(r, answer), program)
        if status:
            log = self._host.secrets.masked_log(log).replace(self._key, "<key>")
            raise self.failure(f"the harness failed: {ending(status, log)}")

    def _withhold_keys(self, folder: TrialFolder) -> None:
        """Put the gateway's key in place of the route's, in the copies of the .env files."""
        names = permissions(self._contract.resolved).key_variables
        keys = [os.fsencode(os.environ.get(name, "").strip()) for name in names]
        top = folder.place(Path("/"))
        copies = [p for p in (folder.cwd, *folder.cwd.parents) if p.resolve().is_relative_to(top)]
        for file in (path for each in copies for path in each.glob(".env*") if path.is_file()):
            before, data = file.lstat(), file.read_bytes()
            for key in (each for each in keys if len(each) >= SHORTEST_SECRET and each in data):
                data = data.replace(key, self._key.encode())
                file.unlink()  # It may be a link to the user's own file.
                file.write_bytes(data)
            # The time of access shows whether the harness has read it.
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns), follow_symlinks=False)

    def failure(self, detail: str) -> Failure:
        cause = f"\n  its last failed request: {self.last_error}" if self.last_error else ""
        return Failure(FAILED, detail + cause)

    def _gateway(self, episode: object) -> Gateway:
        endpoint, options = self._contract.endpoints["model"], self._contract.scaffold.options
        gateway = Gateway(cast(Episode, episode), endpoint, options)
        gateway.key = self._key
        return gateway

    def _filled(self, origin: str, out: Path) -> tuple[list[str], dict[str, str]]:
        """Return the command's words and its variables."""
        ours = self._gateway(_OneRequest).variables(origin)
        values = {"out": str(out), "base_url": ours["OPENAI_BASE_URL"], "api_key": self._key}
        values["model"] = self._contract.model.id
        own = {name: render(value, values) for name, value in self._options.env.items()}
        words = [render(word, values) for word in self._options.command]
        return words, {"NO_COLOR": "1"} | own | ours

    async def _handle(self, request: web.BaseRequest, answer: Answering) -> web.Response:
        gateway = self._gateway(episode := _OneRequest(request, answer))
        try:
            response = await gateway.handle(request)
        except Failure as failure:
            if failure.cause.outcome == "pending":
                raise
            self.last_error = str(failure)
            own = forwarding.error_passed_back(failure) if (failure.status or 0) >= 400 else None
            ours = json_response(openai_error(failure.code, failure.detail), 502)
            return ours if own is None else own
        self.last_error = gateway.refusal or self.last_error
        if gateway.refusal and gateway.admits(request) and not episode.was_asked:
            # A harness may swallow the error, and score it as the model's wrong answer.
            raise Failure(FAILED, f"a request was refused: {gateway.refusal}")
        return response

    async def try_out(
        self, task: Task, tools: tuple[Tool, ...], route: AgentRequests | None
    ) -> Rehearsal:
        """Start it as far as its first request for a reply, and try that with made-up words."""
        if lacks := [each for each in await self._host.findings() if each.verdict == "unsupported"]:
            return Rehearsal(lacks, converses=False)
        try:
            self._first = first = await self._first_request(route)
        except Failure as failure:
            finding = Finding("scaffold", "harness", "unsupported", failure.detail, _MEND)
            return Rehearsal([finding], converses=False)
        found = [Finding("scaffold", "harness", "supported", "it starts, and asks the gateway")]
        if route and first.is_side:
            found.append(await _tried_completion(first, route))
        elif route:
            found += await DryRun(task, (), None, route, is_made_up=False).tried(first)
        model = first.chosen.model if first.chosen else None
        return Rehearsal(found, model, converses=not first.is_side)

    async def _first_request(self, route: AgentRequests | None) -> Prompt:
        async def answer(request: web.BaseRequest, prompt: Prompt) -> Reply:
            if prompt.asks_for_reply or route is None:
                raise Started(prompt)
            try:
                return await route.send(prompt)  # Such as for the route's tokenizer.
            except Rejected as rejected:
                raise rejected.failure from None
            except (Unanswered, RouteDown) as error:
                raise Failure(FAILED, f"the route gave the harness no reply: {error}") from None

        with tempfile.TemporaryDirectory(prefix="evalpact-") as out:
            try:
                await self.run(Path(out), answer)
            except Started as started:
                return cast(Prompt, started.args[0])
        raise self.failure("the harness ended, and had asked the gateway for no reply")


async def _tried_completion(first: Prompt, route: AgentRequests) -> Finding:
    assert first.forwarded
    made_up = first.forwarded.changed(prompt=first_message(GREETING).text, suffix=None)
    prompt = Prompt((), forwarded=made_up, chosen=first.chosen)
    try:
        fault = completions.lacks_odds(made_up, await route.send(prompt))
    except (Rejected, Unanswered, RouteDown) as error:
        fault = f"the route does not answer the harness's plain completion: {error}"
    if fault:
        fix = "use a server that has /completions, with echo and logprobs for a likelihood task"
        return Finding("route", CAPABILITY, "unsupported", fault, fix, role="model")
    evidence = "the route answers the harness's plain completion"
    return Finding("route", CAPABILITY, "supported", evidence, role="model")


def build(settings: ScaffoldSettings, contract: Contract) -> Harness:
    return Harness(cattrs.structure(settings.options | {"needs": ()}, Options), contract)
