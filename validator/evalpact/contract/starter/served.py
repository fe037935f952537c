"""The models and routes of a new contract: those under test, and the judge's."""

from pathlib import Path

from evalpact.contract.templates import render
from evalpact.contract.toml_text import toml
from evalpact.resources import Json

UNNAMED_MODEL = "your-model"
_FILES = Path(__file__).parent / "files"
_KEY_HINT = '# api_key_env = "OPENAI_API_KEY"  # the variable\'s name, if the server needs a key'


def embedded_tables() -> str:
    return (_FILES / "embedded.template").read_text(encoding="utf-8")


def served_tables(model: str, route: Json) -> str:
    return _filled("served.template", toml(model), route)


def agent_route_tables(model: str | None, route: Json) -> str:
    """For an agent that keeps its own settings, and without `model` its own models."""
    table = f"[model]\nid = {toml(model)}" if model else '# [model]\n# id = "another-model"'
    return _filled("agent_route.template", table, route)


def judge_tables(model: str, route: Json) -> str:
    return _filled("judge.template", toml(model), route)


def _filled(template: str, model: str, route: Json) -> str:
    key = route.get("api_key_env")
    values = {
        "model": model,
        "api": toml(route.get("api", "openai-chat")),
        "base_url": toml(route["base_url"]),
        "key": f"api_key_env = {toml(key)}" if key else _KEY_HINT,
    }
    return render((_FILES / template).read_text(encoding="utf-8"), values)
