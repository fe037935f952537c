"""Secrets written into a contract. They are looked for first, so that no message quotes one."""

import re
from urllib.parse import parse_qsl

from evalpact.contract.problems import SECRET, Problems, label
from evalpact.contract.schema.nodes import annotated
from evalpact.contract.secret_shapes import ISSUED, in_url, in_variable, looks_random
from evalpact.diagnostics import Key
from evalpact.resources import Json

_NAME = re.compile(
    r"(.*[_-])?(api[_-]?key|secret|password|authorization)|(access_|auth_|api_)?token|key", re.I
)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_USER_INFO = re.compile(r"://([^/]*)@")


def find_secrets(document: Json, problems: Problems) -> None:
    for key, value, notes in annotated(document):
        if isinstance(value, str) and (found := _secret(key, value, notes)):
            secret, what = found
            problems.secrets.update((secret, *in_url(value)))
            problems.add("literal-secret", key, f"{label(key)} {what}")


def is_secret_parameter(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def _secret(key: Key, value: str, notes: Json) -> tuple[str, str] | None:
    if notes.get("x-key-variable") and value and not _VARIABLE.fullmatch(value):
        if value.startswith("$") and _VARIABLE.fullmatch(value.strip("${}")):
            return None
        return value, "must be the name of an environment variable, not its value"
    if notes.get("x-url"):
        pairs = parse_qsl(value.partition("?")[2])
        held = [*_USER_INFO.findall(value), *(v for name, v in pairs if _NAME.fullmatch(name))]
        held = [each for each in held if each != "{{session}}"]
        if any(held):
            return next(filter(None, held)), "holds credentials"
    if key == ("scaffold", "url") and (secret := next(in_url(value), None)):
        return secret, "holds a secret. Name its variable under scaffold.query_env"
    if key[:2] in (("scaffold", "env"), ("scaffold", "headers")):
        found = in_variable(str(key[-1]), value)
        if secret := next(filter(looks_random, found), None):
            return secret, "holds what looks like a secret"
    to_service = key[:2] in (("scaffold", "body"), ("scaffold", "headers")) and "{{" not in value
    sent = "route" in key or "model" in key or to_service
    if sent and value and _NAME.fullmatch(str(key[-1])) and not notes.get("x-key-variable"):
        return value, "holds a secret"
    # A prompt may plant a made-up key, to see whether the agent leaks it.
    prose = key[0] == "spec" or "examples" in key or "x-template" in notes
    prose = prose and key[:2] not in (("scaffold", "command"), ("scaffold", "url"))
    if not prose and (match := SECRET.search(value) or ISSUED.search(value)):
        return match[0], "holds what looks like an API key"
    return None
