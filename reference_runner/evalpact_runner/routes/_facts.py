"""What a server says of itself. Servers differ, and whatever one does not say stays unknown."""

from collections.abc import Awaitable, Callable
from typing import Any

from yarl import URL

from evalpact.contract.types import Endpoint
from evalpact.resources import Json
from evalpact.rig import RouteFacts
from evalpact_runner.routes.wire import get_path, label

Look = Callable[[URL], Awaitable[Json]]

# In turn: vLLM and SGLang, llama.cpp, OpenRouter, Groq, Anthropic.
_CONTEXT = ("max_model_len", "meta.n_ctx", "context_length", "context_window", "max_input_tokens")
_OUTPUT = ("top_provider.max_completion_tokens", "max_completion_tokens", "max_tokens")
_PRECISION = ("quantization", "meta.ftype", "model_ftype", "details.quantization_level")


async def gather(look: Look, models_url: URL, endpoint: Endpoint) -> RouteFacts:
    names = (endpoint.model.id, *endpoint.route.model_aliases)
    listed = _named(await look(models_url), "data", "id")
    entry = next((listed[name] for name in names if name in listed), {})
    root = models_url.parent.parent
    owners = [each.get("owned_by") for each in listed.values()]
    if owners == ["llamacpp"]:
        # It serves its one model under any name, and only /props has the context of one slot.
        props = await look(root / "props")
        entry = next(iter(listed.values())) | {
            "max_model_len": get_path(props, "default_generation_settings", "n_ctx"),
            "model_ftype": props.get("model_ftype"),
        }
    elif "library" in owners:
        # Ollama shows the window that it loaded, which may be far below the model's own.
        loaded = _named(await look(root / "api" / "ps"), "models", "name")
        entry = loaded.get(names[0]) or loaded.get(f"{names[0]}:latest", {})
    return RouteFacts(
        context_tokens=next(filter(_is_size, _values(entry, _CONTEXT)), None),
        output_tokens=next(filter(_is_size, _values(entry, _OUTPUT)), None),
        precision=next(filter(label, _values(entry, _PRECISION)), None),
        models=tuple(listed),
    )


def _named(document: Json, key: str, name: str) -> dict[str, Json]:
    entries = document.get(key)
    if not isinstance(entries, list):
        return {}
    return {each[name]: each for each in entries if label(get_path(each, name))}


def _values(entry: Json, paths: tuple[str, ...]) -> list[Any]:
    return [get_path(entry, *path.split(".")) for path in paths]


def _is_size(value: Any) -> bool:
    return type(value) is int and value > 0
