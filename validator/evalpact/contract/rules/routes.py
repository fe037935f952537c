"""Rules on models, their routes and the budget."""

import re

from evalpact.contract import templates
from evalpact.contract.plain_http import exposed_keys
from evalpact.contract.rules.draft import Draft, reads
from evalpact.diagnostics import dotted, quoted
from evalpact.resources import Json

_HOSTED = re.compile(
    r"(?:.*/)?(gpt-\d|o\d\b|chatgpt-|claude-|gemini-|grok-|deepseek-(chat|reasoner))"
)
_DATED = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{3,4})(?![\w.])")


@reads()
def floating_models(draft: Draft) -> None:
    for key, model, route in draft.endpoints():
        if "revision" not in model and _floats(model.get("id", ""), route):
            message = f"{quoted(model['id'])} may stand for other weights tomorrow"
            draft.report("floating-model", (*key, "model", "id"), message)


def _floats(name: str, route: Json) -> bool:
    if route["api"] == "embedded":
        return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name))
    return bool(re.search(r"\blatest$", name) or (_HOSTED.match(name) and not _DATED.search(name)))


@reads()
def keys_in_the_clear(draft: Draft) -> None:
    for key, message in exposed_keys(draft.document):
        draft.report("insecure-key", key, message)


@reads("model.id", "grader.judge", "grader.checks")
def own_judge(draft: Draft) -> None:
    """To set an answer beside its gold leaves a judge little room to favour its own."""
    own = draft.get("model.id")
    kinds = {check["kind"] for _, check in draft.items("grader.checks")}
    has_room = any(kind in ("rubric", "spec-gap", "python") or ":" in kind for kind in kinds)
    if own and has_room and draft.get("grader.judge.model.id", "").casefold() == own.casefold():
        message = f"{quoted(draft.get('model.id'))} would judge its own work"
        draft.report("self-judge", ("grader", "judge", "model", "id"), message)


@reads("budget.trials", "model.temperature", "environment.user", "environment.faults")
def trials_can_differ(draft: Draft) -> None:
    user = draft.get("environment.user.model")
    varied = draft.get("environment.faults") or (user and user.get("temperature") != 0)
    if draft.get("budget.trials") > 1 and draft.get("model.temperature") == 0 and not varied:
        message = f"{draft.get('budget.trials')} trials at temperature 0 would repeat one another"
        draft.report("identical-trials", ("budget", "trials"), message)


@reads()
def costs_have_prices(draft: Draft) -> None:
    unpriced = [
        key
        for key, model, route in draft.endpoints()
        if "price" not in route and ("id" in model or not route.get("prices"))
    ]
    for limit, counted in (
        ("trial_cost", [key for key in unpriced if not key]),
        ("run_cost", unpriced),
    ):
        if counted and draft.get(f"budget.{limit}"):
            message = (
                f"budget.{limit} cannot be kept without {dotted((*counted[0], 'route', 'price'))}"
            )
            draft.report("no-price", ("budget", limit), message)


@reads("scaffold.own_settings", "scaffold.under_test", "model")
def model_under_test(draft: Draft) -> None:
    place = ("scaffold", "under_test")
    if draft.get("scaffold.under_test") and not draft.get("scaffold.own_settings"):
        message = "without scaffold.own_settings, model.id replaces every model of the agent's"
        draft.report("conflicting-keys", place, message, "set scaffold.own_settings = true")
    elif draft.get("scaffold.under_test") and not draft.get("model.id"):
        message = "scaffold.under_test names the model to replace, and nothing replaces it"
        draft.report("conflicting-keys", place, message, "add model.id, or remove it")


@reads("scaffold.own_settings", "model", "route")
def keys_of_a_named_model(draft: Draft) -> None:
    """Refuse what describes one model, where the agent chooses its own."""
    if not draft.get("scaffold.own_settings") or draft.get("model.id"):
        return
    if draft.get("route.api") == "embedded":
        message = "the embedded route loads one model, so it needs model.id"
        draft.report("missing-key", ("model", "id"), message, "add model.id")
    for place, word in draft.items("scaffold.command"):
        if "model" in templates.variables(word):
            message = "the command has {{model}}, and the contract names no model"
            draft.report("undefined-variable", place, message, "add model.id, or write the name")
    for key, help in (
        ("model.revision", "add model.id, or remove it"),
        ("route.model_aliases", "add model.id, or remove it"),
        ("route.price", 'give each model its own, as route.prices."NAME"'),
    ):
        if draft.get(key):
            message = f"{key} is about model.id, and the agent's own models are used"
            draft.report("conflicting-keys", tuple(key.split(".")), message, help)


@reads()
def other_prices_are_used(draft: Draft) -> None:
    for key, model, route in draft.endpoints():
        place, prices = (*key, "route", "prices"), route.get("prices") or {}
        if prices and (key or draft.get("scaffold.kind") not in ("command", "harness")):
            message = f"{dotted(place)} is for an outside agent, which may ask for several models"
            draft.report("conflicting-keys", place, message, "use route.price")
        elif model.get("id") in prices:
            message = f"{quoted(model['id'])} is model.id, whose price is route.price"
            draft.report("conflicting-keys", (*place, model["id"]), message, "move it there")
