"""The six questions that a reader must ask of a score, answered from its contract."""

from collections.abc import Iterable
from typing import Any

from evalpact.contract.agent_files import is_harness
from evalpact.contract.observed import observed
from evalpact.contract.schema.nodes import has_trait, member, node_at
from evalpact.diagnostics import quoted
from evalpact.phrases import plural
from evalpact.resources import Json

QUESTIONS = (
    "What was given at the start?",
    "What could be used?",
    "Which system ran it?",
    "How many tries were allowed?",
    "What counted as a failure?",
    "What did the grader observe, and what not?",
)

_SAMPLING = ("temperature", "top_p", "seed", "reasoning_effort")
_LIMITS = {
    "request_timeout_s": "{:g} s a request",
    "trial_timeout_s": "{:g} s a trial",
    "trial_tokens": "{:,} tokens a trial",
    "trial_cost": "a cost of {:g} a trial",
}
_FEEDBACK = {
    "none": "no feedback",
    "verdict": "the verdict as feedback",
    "detail": "each check's detail as feedback",
}


def six_questions(resolved: Json) -> list[tuple[str, str]]:
    answers = (_given, _usable, _system, _tries, _failure, _observed)
    if is_harness(resolved):
        return list(zip(QUESTIONS, _of_harness(resolved), strict=True))
    return [(q, _sentences(answer(resolved))) for q, answer in zip(QUESTIONS, answers, strict=True)]


def _of_harness(resolved: Json) -> list[str]:
    retries = plural(resolved["budget"]["retries"], "retry", "retries")
    answers: list[Iterable[str]] = [
        [f"The harness's own tasks and prompts: {' '.join(resolved['scaffold']['command'])}"],
        ["The harness's own tools, if it has any"],
        _system(resolved),
        [f"The harness's own trials, and {retries} of a request after a transient route error"],
        ["What the harness scored as one", "A sample that sent no request was left unscored"],
        ["The harness's own grader", *_observed(resolved)],
    ]
    return list(map(_sentences, answers))


def not_recorded(resolved: Json) -> list[tuple[str, str]]:
    """Each key that a reader would want and the contract leaves out, with what follows."""
    gaps = {
        "spec.given": "what the agent starts with, beyond its prompt, is not stated",
        "model.revision": "the name may stand for other weights later",
        "model.temperature": "none is sent, so the route's own default applies",
        "route.precision": "the weights may be served quantised",
        "route.price": "costs cannot be worked out",
        "grader.not_checked": "what the checks cannot see is not stated",
    }
    seen = observed(resolved)
    if not seen.model:
        gaps = {k: why for k, why in gaps.items() if not k.startswith(("model.", "route."))}
    if resolved["scaffold"].get("own_settings"):
        del gaps["model.temperature"]
        if "id" not in resolved["model"]:
            del gaps["model.revision"]
            gaps["route.prices"] = gaps.pop("route.price")
    if not seen.live:
        gaps["model"] = "what made the replies, and how they were chosen, is not known"
    if seen.is_remote:
        gaps["model"] = "it is not observed, so the service may change it between runs"
        gaps["route"] = "it is not observed, so the service's tokens and costs are unknown"
    return [
        (k, why) for k, why in gaps.items() if member(resolved, *k.split(".")) in (None, [], {})
    ]


def _sentences(parts: Iterable[str]) -> str:
    return " ".join(part if part.endswith((".", "?", "!")) else f"{part}." for part in parts)


def _given(resolved: Json) -> Iterable[str]:
    spec, scaffold = resolved["spec"], resolved["scaffold"]
    yield f"The goal: {spec['goal']}"
    parts = ["the task's prompt", *spec.get("given", ())]
    if scaffold.get("system"):
        parts.append("a system message")
    if examples := scaffold.get("examples"):
        parts.append(plural(len(examples), "worked example"))
    yield f"The agent had {'; '.join(parts)}"
    if not observed(resolved).live:
        yield "What else it was given is not known"
    if constraints := spec.get("constraints"):
        yield f"Constraints: {'; '.join(constraints)}"
    subset = spec.get("subset", {})
    if "tags" in subset:
        yield f"Only tasks tagged {' or '.join(subset['tags'])} were used"
    if "size" in subset:
        yield f"A sample of {plural(subset['size'], 'task')} was drawn with seed {subset['seed']}"


def _usable(resolved: Json) -> Iterable[str]:
    environment = resolved["environment"]
    tools: Any = resolved["scaffold"].get("tools", environment.get("tools"))
    if not observed(resolved).live:
        yield "Whatever the system had when it replied. Only the calls in its log are known"
    elif environment["kind"] == "none":
        yield "No environment"
    elif has_trait(resolved, "one-reply", "scaffold") or tools == []:
        yield f"The {environment['kind']} environment, with none of its tools offered"
    elif isinstance(tools, list):
        names = ", ".join(
            tool["name"] if isinstance(tool, dict) else tool.rpartition(":")[2] for tool in tools
        )
        yield f"The {environment['kind']} environment, fresh for each trial, with the tools {names}"
    else:
        yield f"The {environment['kind']} environment, fresh for each trial, with all its tools"
    if extra := environment.get("extra_tools"):
        yield f"Extra tools: {', '.join(tool['kind'] for tool in extra)}"
    for table in (environment, *environment.get("extra_tools", ())):
        if sandbox := table.get("sandbox"):
            confined = sandbox["engine"] != "none"
            yield (
                f"Code ran under {sandbox['engine']}, with no network"
                if confined
                else "Code ran with no sandbox"
            )
            break
    if user := environment.get("user"):
        who = (
            "A scripted user"
            if user["kind"] == "scripted"
            else f"A user played by {user['model']['id']}"
        )
        yield f"{who} gave up to {plural(user['max_turns'], 'reply', 'replies')}"
    if faults := environment.get("faults"):
        rates = " and ".join(str(fault["rate"]) for fault in faults)
        yield f"Tool errors were injected at a rate of {rates}"
    if clock := environment.get("clock"):
        yield f"The clock stood at {clock}"


def _system(resolved: Json) -> Iterable[str]:
    seen = observed(resolved)
    if not seen.live:
        yield f"None was run: the replies are the column {quoted(resolved['scaffold']['column'])}"
        yield "The model, prompts and tools that made them were not observed"
        return
    if seen.is_remote:
        yield f"The service at {resolved['scaffold']['url']}"
        yield "Its model, route, sampling and own tools were not observed"
        return
    model, route = resolved["model"], resolved["route"]
    revision = f"revision {model['revision']}" if "revision" in model else "no revision recorded"
    precision = route.get("precision", "no precision recorded")
    where = f" at {route['base_url']}" if "base_url" in route else ""
    scaffold = resolved["scaffold"]
    named = (
        f"{model['id']} ({revision}, {precision})" if "id" in model else "The agent's own models"
    )
    yield f"{named}, through {route['api']}{where}"
    if "under_test" in scaffold:
        yield f"It took the place of {scaffold['under_test']}, and the agent kept its other models"
    yield f"The scaffold was {resolved['scaffold']['kind']}"
    sent = {key: model[key] for key in _SAMPLING if key in model} | model.get("extra", {})
    settings = ", ".join(f"{key} {quoted(value)}" for key, value in sent.items())
    if scaffold.get("own_settings"):
        yield (
            f"Sampling: the agent's own, but for {settings}"
            if sent
            else "Sampling: the agent's own"
        )
    else:
        yield f"Sampling: {settings}" if sent else "No sampling setting was sent"


def _tries(resolved: Json) -> Iterable[str]:
    if not observed(resolved).live:
        yield "One recorded reply to each task. How many tries lay behind it is not known"
        return
    budget, single = resolved["budget"], has_trait(resolved, "one-reply", "scaffold")
    trials, steps = plural(budget["trials"], "trial"), plural(budget["max_steps"], "step")
    yield f"{trials} of each task, of {'one reply' if single else 'at most ' + steps}"
    retries = plural(budget["retries"], "retry", "retries")
    yield f"{retries} of a request after a transient route error"
    if budget["submissions"] > 1:
        yield f"Up to {budget['submissions']} submissions, with {_FEEDBACK[budget['feedback']]}"
        yield f"The {budget['counted']} submission counted"


def _failure(resolved: Json) -> Iterable[str]:
    cap = member(resolved, "model", "max_output_tokens")
    limits = [f"{cap:,} output tokens a reply"] if cap else []
    limits += [
        text.format(resolved["budget"][key])
        for key, text in _LIMITS.items()
        if key in resolved["budget"]
    ]
    if observed(resolved).live:
        yield (
            "A failed check, a refusal, a route error that outlasted its retries, or a spent budget"
        )
        yield f"Limits: {', '.join(limits)}"
    else:
        yield "A failed check, or a blank reply"
    if member(resolved, "route", "on_unsupported") == "exclude":
        yield "Tasks that the route cannot carry were left out, and counted apart"
    coverage = resolved["grader"]["min_coverage"]
    yield "A fault on the evaluator's side left a trial unscored"
    yield f"A score needs {coverage * 100:g}% of trials to be scored"


def _observed(resolved: Json) -> Iterable[str]:
    grader = resolved["grader"]
    for number, check in enumerate(grader["checks"]):
        about = node_at(resolved, ("grader", "checks", number)).notes["description"]
        what = check["kind"] if ":" in check["kind"] else about[0].lower() + about[1:]
        scope = f", on tasks tagged {' or '.join(check['tags'])}" if check.get("tags") else ""
        ignored = f", ignoring {', '.join(check['ignore'])}" if check.get("ignore") else ""
        yield f"Check {check['name']}{scope}{ignored}: {what}"
    if judge := grader.get("judge"):
        yield f"The judge was {judge['model']['id']}"
    unseen = "; ".join(grader.get("not_checked", ()))
    yield f"Not checked: {unseen}" if unseen else "What it cannot see is not recorded"
