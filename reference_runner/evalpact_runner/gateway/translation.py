"""A request in another API than the route's. What the route's API cannot say is refused by name."""

from attrs import evolve

from evalpact.contract.types import Model
from evalpact.resources import Json
from evalpact.rig import Chosen, Prompt
from evalpact_runner.gateway.asked import OWN_API, Dialect, Lost, NotCarried
from evalpact_runner.gateway.settings import (
    BOOKKEEPING,
    CAPS,
    EFFORTS,
    SETTINGS,
    Policy,
    settings_in,
)
from evalpact_runner.routes.wire import get_path, given

_NAMES = {
    "calls": "tool_choice",
    "tool": "tool_choice",
    "one_call": "parallel_tool_calls",
    "json_object": "the response format json_object",
    "stop": "stop sequences",
}
_CANNOT = {
    "openai-chat": (),
    "openai-responses": ("stop",),
    "anthropic-messages": ("json_object",),
    "embedded": tuple(_NAMES),
}
# A third party's route gets `Request.force_tool`, and need not know of the rest.
_THIRD_PARTY = ("calls", "one_call", "json_object", "stop")
_DEFAULTS = {"n": 1, "modalities": ["text"], "truncation": "disabled"}
_IN_EVERY_API = (*CAPS, *EFFORTS.values(), "temperature", "top_p")


def translated(body: Json, dialect: Dialect, policy: Policy) -> tuple[Prompt, Json]:
    """Return the prompt to send, and the request with the contract's settings in it.

    Raises ValueError, which is NotCarried if the request is sound.
    """
    api, lost = policy.endpoint.route.api, Lost()
    prompt = dialect.read(body, lost)
    known = {"model", *dialect.fields, *SETTINGS, *BOOKKEEPING}
    for name, value in body.items():
        if name not in known and value and value != _DEFAULTS.get(name):
            fix = f"{OWN_API}. A setting can go in model.extra"
            lost.append(NotCarried(f"the field {name} to an {api} route", fix))
    steered = prompt.controls.given() if prompt.controls else {}
    for name in _CANNOT.get(api, _THIRD_PARTY):
        if name in steered:
            lost.append(NotCarried(f"{_NAMES[name]} to an {api} route", OWN_API))
    if lost:
        raise lost[0]
    sent = given(**body | policy.changes(body, dialect.api))
    return evolve(prompt, chosen=_chosen(body, sent, dialect, policy)), sent


def _chosen(body: Json, sent: Json, dialect: Dialect, policy: Policy) -> Chosen:
    """With the agent's own settings, those that the contract leaves to it are translated too."""
    chosen, api = policy.chosen(body, sent), policy.endpoint.route.api
    if not policy.own_settings:
        return chosen
    own, model = settings_in(sent), chosen.model
    if isinstance(own.get("reasoning"), dict) and "reasoning" not in model.extra:
        own |= {f"reasoning.{name}": value for name, value in given(**own.pop("reasoning")).items()}
    extra = given(seed=own.pop("seed", None)) if api == "openai-chat" else {}
    for name, value in own.items():
        is_stated = name.partition(".")[0] in model.extra
        if not (name in _IN_EVERY_API or is_stated) and value and value != _DEFAULTS.get(name):
            raise NotCarried(f"the setting {name} to an {api} route", OWN_API)
    if not model.max_output_tokens and api not in ("openai-chat", "openai-responses"):
        fix = "set model.max_output_tokens"
        raise NotCarried(f"a request with no output cap to an {api} route", fix)
    return evolve(chosen, model=_with_own(model, sent, dialect, extra))


def _with_own(model: Model, sent: Json, dialect: Dialect, extra: Json) -> Model:
    return evolve(
        model,
        temperature=sent.get("temperature"),
        top_p=sent.get("top_p"),
        reasoning_effort=get_path(sent, *EFFORTS[dialect.api].split(".")),
        extra=model.extra | extra,
    )
