"""What `evalpact init --agent` finds out by trying the agent."""

import asyncio
import json
import os
import re
from pathlib import Path

from evalpact import ContractError, load
from evalpact.contract.starter.agent import agent_tables
from evalpact.contract.starter.contract_text import SAMPLE_GUESS, SAMPLE_TASKS, contract_text
from evalpact.contract.starter.served import agent_route_tables
from evalpact.contract.starter.service import address_of, service_tables
from evalpact.diagnostics import quoted
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.routes.served_apis import serves
from evalpact_runner.routes.service_shape import Greeter, Unreachable
from evalpact_runner.scaffolds.command.listening import Heard, first_request_of

_ASSIGNMENT = re.compile(r"""^\s*(?:export\s+)?(\w+) *= *["']?([^\s"']+)""", re.MULTILINE)
_MAKERS = {
    "OPENAI": "https://api.openai.com/v1",
    "ANTHROPIC": "https://api.anthropic.com/v1",
}


def own_route(
    command: str, model: str | None, given: Json, scratch: Path, notes: list[str]
) -> tuple[Json, Heard | None]:
    """The route on which the agent runs as it does today, and what it first asks for."""
    heard, route = _heard(command, scratch), given
    if "api" not in given:
        api, why = _api(heard, given.get("base_url"), is_other_model=bool(model))
        route = {"api": api} | given
        notes.append(f"guessed route.api = {quoted(api)}, {why}")
    if "base_url" not in given:
        maker = "ANTHROPIC" if route["api"] == "anthropic-messages" else "OPENAI"
        route = _usual_address(maker) | route
        notes.append("guessed route.base_url, to which the tasks will go; --base-url names another")
        if "api_key_env" not in route:
            notes.append(f"{maker}_API_KEY is not set; if a key is needed, set route.api_key_env")
    return route, heard


def _api(heard: Heard | None, base_url: str | None, *, is_other_model: bool) -> tuple[str, str]:
    """The API to write, and why. Nearly every server has Chat Completions."""
    if heard is None:
        return "openai-chat", "as the agent sent no request when greeted"
    if base_url and heard.api != "openai-chat":
        is_served = asyncio.run(serves(base_url, heard.api))
        # The server of the agent's own models is taken to speak as the agent does.
        if is_served is False or (is_served is None and is_other_model):
            why = f"as the server showed no {heard.api}, from which requests will be translated"
            return "openai-chat", why
    return heard.api, "which the agent speaks"


def _heard(command: str, scratch: Path) -> Heard | None:
    unused = agent_route_tables("unused", {"base_url": "http://127.0.0.1/v1"})
    agent = agent_tables(command, scratch)
    text = contract_text("tried", SAMPLE_TASKS.as_posix(), SAMPLE_GUESS, unused, agent, None)
    (scratch / "heard.toml").write_text(text, encoding="utf-8")
    try:
        contract = load(scratch / "heard.toml")
    except ContractError:
        return None  # The contract that is written has the same mistake, and `init` shows it.
    return asyncio.run(first_request_of(contract))


def _usual_address(maker: str) -> Json:
    """Where the maker's SDK would send a request from here."""
    file = Path(".env")
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    variables = dict(_ASSIGNMENT.findall(text)) | dict(os.environ)
    url = variables.get(f"{maker}_BASE_URL") or variables.get(f"{maker}_API_BASE")
    if url and maker == "ANTHROPIC":  # Its SDK adds the version.
        url = url.rstrip("/").removesuffix("/v1") + "/v1"
    key = f"{maker}_API_KEY"
    return {"base_url": url or _MAKERS[maker]} | (
        {"api_key_env": key} if variables.get(key) else {}
    )


def service(url: str, options: Json, notes: list[str]) -> str:
    """The tables for a service, from the `--agent-` options and from its reply to a greeting."""
    address, variable = address_of(url.strip()), options["agent_key_env"]
    given = {"body": _body(options["agent_body"]), "answer": options["agent_answer"]}
    if variable and not os.environ.get(variable):
        message = "--agent-key-env must name an environment variable that is set"
        raise InputError(message, "export the key, and give the variable's name")
    greeter = Greeter(url.strip(), variable and os.environ[variable], address.secrets)
    try:
        shape = asyncio.run(greeter.shape(given["body"], given["answer"]))
    except Unreachable as error:
        if None in given.values():
            raise
        shape = given
        notes.append(f"{error.message}, so the request was not tried")
    guessed = [key for key in shape if given.get(key) is None]
    notes += [f"guessed scaffold.{key} = {json.dumps(shape[key])}" for key in guessed]
    notes += greeter.notes
    for name, holder in address.query_env.items():
        notes.append(f"the URL's {quoted(name)} is not written down: export it as {holder}")
    secret = {"api_key_env": variable, "query_env": address.query_env}
    keys = {"url": address.url} | shape | {key: value for key, value in secret.items() if value}
    return service_tables(keys, guessed)


def _body(text: str | None) -> Json | None:
    if text is None:
        return None
    fix = """write it like '{"question": "{{prompt}}"}'"""
    try:
        body = json.loads(text)
    except ValueError as error:
        raise InputError(f"--agent-body is not JSON: {error}", fix) from None
    if not isinstance(body, dict):
        raise InputError("--agent-body is not a JSON object", fix)
    return body
