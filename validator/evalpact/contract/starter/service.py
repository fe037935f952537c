"""The tables of a new contract for an agent behind a URL."""

import re
from pathlib import Path
from urllib.parse import unquote_plus

from attrs import frozen

from evalpact.contract.secret_shapes import in_url
from evalpact.contract.secrets import is_secret_parameter
from evalpact.contract.templates import render
from evalpact.contract.toml_text import inline
from evalpact.errors import InputError
from evalpact.resources import Json

_TEMPLATE = Path(__file__).parent / "files" / "service.template"


@frozen
class Address:
    url: str
    """With no secret."""
    query_env: dict[str, str]
    """A variable for each parameter that was taken out."""
    secrets: list[str]


def is_url(agent: str) -> bool:
    return bool(re.match(r"\s*https?://", agent))


def address_of(url: str) -> Address:
    """Take the secrets out of a URL's query. One in any other place is refused."""
    base, _, query = url.partition("?")
    if re.match(r"\w+://[^/]*@", base) or any(in_url(base)):
        raise InputError(
            "the URL of --agent holds a secret, which a contract must not",
            "give a URL without it, and name the variable that holds a key with --agent-key-env",
        )
    kept, variables, secrets = [], {}, []
    for pair in filter(None, query.split("&")):
        name, _, value = (unquote_plus(each) for each in pair.partition("="))
        if value and "{{" not in value and (is_secret_parameter(name) or any(in_url(f"?{pair}"))):
            variables[name] = "AGENT_" + re.sub(r"[^A-Z0-9]", "_", name.upper())
            secrets += [value, pair.partition("=")[2]]
        else:
            kept.append(pair)
    return Address(f"{base}?{'&'.join(kept)}" if kept else base, variables, secrets)


def service_tables(keys: Json, guessed: list[str]) -> str:
    lines = [
        f"{key} = {inline(value)}" + ("  # guessed" if key in guessed else "")
        for key, value in keys.items()
    ]
    return render(_TEMPLATE.read_text(encoding="utf-8"), {"keys": "\n".join(lines)})
