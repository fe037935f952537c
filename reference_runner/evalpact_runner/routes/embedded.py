"""A Hugging Face model, or a local folder, run by mistral.rs with no server."""

import asyncio
import contextlib
import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from evalpact.contract.types import Contract, Endpoint
from evalpact.errors import InputError, missing_extra
from evalpact.resources import Json
from evalpact.rig import Failure, Reply, Request, RouteFacts
from evalpact_runner.routes import wire
from evalpact_runner.routes._chat import reply, tool

PRECISIONS = (
    *("F32", "F16", "BF16"),
    *("Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "Q6K", "Q5K", "Q4K", "Q3K", "Q2K"),
)
# The engine's other request fields would have it search the web or run code.
EXTRAS = (
    *("top_k", "min_p", "stop_seqs", "enable_thinking", "ignore_eos"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)
# The engine fills these from the model's generation_config.json, where `do_sample = false` would
# void the contract's temperature. These values leave the model's distribution as it is.
_NEUTRAL = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
_ENGINE = Path(__file__).with_name("_engine.py")
_LONGEST_LINE = 2**26


def build(endpoint: Endpoint, contract: Contract) -> "EmbeddedRoute":
    if not (find_spec("mistralrs") and find_spec("huggingface_hub")):
        raise missing_extra("the embedded route", "local")
    model, precision = endpoint.model, (endpoint.route.precision or "").upper()
    if precision not in PRECISIONS:
        raise InputError(
            f"the embedded route has no precision {endpoint.route.precision!r}",
            f"set route.precision to one of {', '.join(PRECISIONS)}",
        )
    folder = _local_folder(model.id, contract.source.parent)
    unmet = {
        "model.seed": model.seed is not None,
        "route.stream": endpoint.route.stream,
        "model.revision for a local folder": bool(folder and model.revision),
    } | {f"model.extra.{key}": key not in EXTRAS for key in model.extra}
    if names := [name for name, is_unmet in unmet.items() if is_unmet]:
        raise InputError(
            f"the embedded route cannot honour {', '.join(names)}",
            "remove it, or serve the model with llama.cpp or vLLM. "
            f"model.extra may hold {', '.join(EXTRAS)}",
        )
    return EmbeddedRoute(endpoint, folder, precision, contract.budget.request_timeout_s)


def _local_folder(name: str, beside: Path) -> Path | None:
    if not name.startswith(("./", "../", "/", "~/")) and not (beside / name).is_dir():
        return None
    folder = (beside / Path(name).expanduser()).resolve()
    if not (folder / "config.json").is_file():
        raise InputError(
            f"model.id names {folder}, which is not a folder with a config.json",
            "name a folder of safetensors weights, or a Hugging Face model as OWNER/NAME. "
            "Serve a GGUF file with llama.cpp",
        )
    return folder


def body(request: Request, endpoint: Endpoint) -> Json:
    """The arguments of the engine's request."""
    model, prompt = request.model, request.prompt
    messages = [{"role": each.role, "content": each.text} for each in prompt.messages]
    written = {"model": model.id, "messages": messages, **_NEUTRAL} | wire.given(
        max_tokens=model.max_output_tokens,
        temperature=model.temperature,
        top_p=model.top_p,
        reasoning_effort=model.reasoning_effort,
    )
    if prompt.tools:
        written["tool_schemas"] = [json.dumps(tool(each)) for each in prompt.tools]
    if prompt.schema is not None:
        written |= {"grammar_type": "json_schema", "grammar": json.dumps(prompt.schema)}
    return written | model.extra


class EmbeddedRoute:
    exclusive = True

    def __init__(
        self, endpoint: Endpoint, folder: Path | None, precision: str, timeout_s: float
    ) -> None:
        self._endpoint = endpoint
        self._folder = folder
        self._precision = precision
        self._timeout_s = timeout_s
        self._commit: str | None = None
        self._context_tokens: int | None = None
        self._problem: str | None = None
        self._engine: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    def body(self, request: Request) -> Json:
        return body(request, self._endpoint)

    async def facts(self) -> RouteFacts:
        async with self._turn:
            await self._ready()
        return RouteFacts(
            context_tokens=self._context_tokens,
            precision=self._endpoint.route.precision,
            models=(self._endpoint.model.id,),
        )

    async def send(self, request: Request) -> Reply:
        _check_request(request, self._endpoint)
        # One request at a time, so that the clock runs only while the engine works on this one.
        async with self._turn:
            await self._ready()
            try:
                async with asyncio.timeout(self._timeout_s):
                    answer = await self._ask(self.body(request))
            except TimeoutError:
                detail = f"no whole reply from the embedded model in {self._timeout_s:g} s"
                raise Failure("route.timeout", detail) from None
        if error := answer.get("error"):
            if "sequence length is greater" in error:
                detail = f"the prompt is longer than the model's {self._context_tokens} tokens"
                raise Failure("route.context-overflow", detail)
            # The library raises ValueError for its own crash too, and then starts itself again.
            refused = answer.get("refused") and "channel closed" not in error
            code = "route.rejected" if refused else "route.server-error"
            raise Failure(code, _brief(error))
        return reply(answer | {"system_fingerprint": self._commit}, request)

    async def _ready(self) -> None:
        if not self._engine and not self._problem:
            self._problem = await self._start()
        if self._problem:
            await self._stop()
            raise Failure("route.not-started", self._problem)

    async def _start(self) -> str | None:
        """Return what went wrong, if anything did."""
        model = self._endpoint.model
        self._engine = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", str(_ENGINE)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=_LONGEST_LINE,
            start_new_session=True,
        )
        if not self._folder:
            answer = await self._ask({"download": model.id, "revision": model.revision})
            if "error" in answer:
                reason = _brief(answer["error"].strip().partition("\n")[0])
                return (
                    f"cannot download {model.id} from Hugging Face. Check model.id, its revision, "
                    f"the network and HF_TOKEN, or name a local folder ({reason})"
                )
            self._folder = Path(answer["folder"])
            self._commit = self._folder.name
        answer = await self._ask({"load": str(self._folder), "precision": self._precision})
        if "error" in answer:
            return f"cannot load {model.id}: {_brief(answer['error'])}"
        self._context_tokens = answer["context_tokens"]
        return None

    async def _ask(self, order: Json) -> Json:
        engine = self._engine
        assert engine and engine.stdin and engine.stdout
        line = b""
        try:
            engine.stdin.write(json.dumps(order).encode() + b"\n")
            if not (line := await engine.stdout.readline()):
                await engine.wait()  # A kill now could take its status away.
        finally:
            # Only ending the engine stops a reply. The next request loads it again.
            if not line:
                await self._stop()
        if not line:
            return {"error": f"the engine ended with status {engine.returncode}; check the memory"}
        answer: Json = json.loads(line)
        return answer

    async def _stop(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            with contextlib.suppress(ProcessLookupError):
                engine.kill()
            await engine.communicate(b"")


def _check_request(request: Request, endpoint: Endpoint) -> None:
    unmet = {
        "take images": any(message.images for message in request.prompt.messages),
        # The engine passes on only the text of a message, whatever the model's template.
        "send earlier tool calls back": any(message.calls for message in request.prompt.messages),
        "stream": request.stream,
        "force a tool": request.force_tool,
        "take a seed": request.model.seed is not None,
        "take those extra fields": request.model.extra.keys() - EXTRAS,
        f"answer as {request.model.id}": request.model.id != endpoint.model.id,
    }
    if names := [name for name, is_unmet in unmet.items() if is_unmet]:
        raise Failure("route.rejected", f"the embedded route cannot {' or '.join(names)}")


def _brief(error: str) -> str:
    return " ".join(error.split())[:300]
