"""What a reader must know beside a score, in words that the page and the exports share."""

from collections.abc import Iterator

from attrs import frozen

from evalpact.causes import causes
from evalpact.contract.describe.questions import QUESTIONS, six_questions
from evalpact.contract.schema.nodes import ENDPOINTS, member
from evalpact.contract.types import UNOBSERVED_MODEL
from evalpact.diagnostics import quoted
from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.review import correction
from evalpact_runner.report.score_caveats import Caveat as Caveat
from evalpact_runner.report.score_caveats import Level, score_caveats
from evalpact_runner.report.text import (
    RERUN,
    correction_text,
    gate_rule,
    share,
    tasks_counted,
)
from evalpact_runner.shapes import Decision, FailureCount, FailureExample, JudgedGate, Summary
from evalpact_runner.stats.summary import gates_missed
from evalpact_runner.stats.system import UNOBSERVED_DIGEST

_FINDINGS = 3
_SPOILING_REPLIES = ("chat-template", "reasoning-budget", "schema-keywords")
_TOOLS = {"inspect": "Inspect AI", "harbor": "Harbor", "lm-eval": "lm-eval"}
_ENDPOINT_OF = {key[-1]: key for key in ENDPOINTS if key}
_NARROWING = {"limit": "limit", "tasks": "task"}


# By a finding's verdict, and whether the contract requires it.
_WORTH_SAYING: dict[tuple[str, bool], tuple[Level, str]] = {
    ("unsupported", True): ("bad", "The preflight found no support for"),
    ("unsupported", False): ("doubt", "The preflight warned of"),
    ("inconclusive", True): ("doubt", "The preflight could not confirm"),
}


@frozen
class ComponentShare:
    """A component with trials to answer for, and its commonest cause."""

    component: str
    count: int
    among: str
    cause: str
    meaning: str
    fix: str
    example: FailureExample


def withheld_because(summary: Summary) -> str:
    """Why there is no score. Empty if there is one."""
    counts = summary["counts"]
    if "rerun" in summary:
        pending = f" {plural(counts['pending'], 'trial')} pending." if counts["pending"] else ""
        return f"This is {RERUN}.{pending}"
    if counts["pending"]:
        planned = plural(counts["planned"], "trial")
        return f"The run is incomplete, with {counts['pending']:,} of {planned} pending."
    if not counts["passed"] + counts["failed"]:
        return "No trial was scored."
    if summary["score"] is None:
        has, needs = share(summary["coverage"] or 0), share(summary["min_coverage"])
        return f"The run is incomplete: the share of trials scored is {has}, and must be {needs}."
    return ""


def beside_verdict(verdict: Decision, summary: Summary) -> str:
    """What the verdict alone would leave a reader to get wrong."""
    if verdict["reason"] == "stopped":
        return "The run stopped there, so it has no score."
    if verdict["verdict"] == "pass" and gates_missed(summary):
        return "But a gate was missed."
    return ""


def component_shares(summary: Summary) -> ComponentShare | None:
    """The component with the most trials to answer for. None if nothing went wrong."""
    return next(iter(blamed(summary)), None)


def blamed(summary: Summary) -> list[ComponentShare]:
    """Each component that withholds the score, or else that lowers it, the most trials first."""
    order = ["failed", "unscored", "unsupported"]
    if summary["score"] is None and not (summary["counts"]["pending"] or "rerun" in summary):
        order = ["unscored", "unsupported", "failed"]
    for outcome in order:
        if failures := [each for each in summary["failures"] if each["outcome"] == outcome]:
            among = plural(sum(each["count"] for each in failures), f"{outcome} trial")
            return [
                ComponentShare(
                    component, count, among, top["cause"], *explained(top["cause"]), top["example"]
                )
                for component, count, [top, *_] in by_component(failures)
            ]
    return []


def suspect(bundle: StoredBundle) -> Json | None:
    """A fault that did not stop the run. Its failures would look like the model's."""
    for each in bundle.preflight["findings"] if bundle.preflight else ():
        warned = (each["role"], each["verdict"], each["required"]) == (
            "model",
            "unsupported",
            False,
        )
        if warned and each["capability"] in _SPOILING_REPLIES:
            return dict(each)
    return None


def by_component(failures: list[FailureCount]) -> list[tuple[str, int, list[FailureCount]]]:
    """Each component with its number of trials and its causes, the most trials first."""
    own: dict[str, list[FailureCount]] = {}
    for each in failures:
        own.setdefault(each["component"], []).append(each)
    counted = [(name, sum(each["count"] for each in rows), rows) for name, rows in own.items()]
    return sorted(counted, key=lambda row: -row[1])


def explained(code: str) -> tuple[str, str]:
    """A cause's meaning and fix. A bundle from a later version may hold one that we lack."""
    cause = causes().get(code)
    return (cause.meaning, cause.fix) if cause else ("This version does not know the cause.", "")


def gate_words(gate: JudgedGate) -> tuple[str, str]:
    """The rule, and how it came out."""
    rule, value = " ".join(gate_rule(gate)), gate["value"]
    if gate["met"] is None:
        return rule, "not judged, as the run has no score"
    return rule, "it is unknown" if value is None else f"it is {value:.6g}"


def layers(bundle: StoredBundle) -> list[tuple[str, Summary]]:
    """Later summaries of the same run. They stand beside the first pass, never in its place."""
    found = {"Adjudicated": bundle.adjudicated(), "With a second pass": bundle.second_pass()}
    return [(label, summary) for label, summary in found.items() if summary]


def caveats(bundle: StoredBundle, summary: Summary) -> list[Caveat]:
    """The gravest first."""
    found = [
        *provenance(bundle),
        *_of_decisions(bundle, summary),
        *score_caveats(summary),
        *of_cost(bundle, summary),
        *conditions(bundle),
    ]
    levels = ("bad", "doubt", "note", "fine")
    return sorted(found, key=lambda caveat: levels.index(caveat.level))


def provenance(bundle: StoredBundle) -> Iterator[Caveat]:
    """How this bundle falls short of a whole run of its contract."""
    run = bundle.run
    if bundle.plan.rerun:
        claim = "A rerun: only tasks that had failed were run. Some pass by chance, and a fix may "
        yield Caveat("doubt", claim + "have broken others. For a score, run the whole contract.")
    elif run["options"].get("limit") or run["options"].get("tasks"):
        tasks = plural(bundle.plan.planned // bundle.plan.trials, "task")
        flags = " and ".join(
            f"--{flag}" for key, flag in _NARROWING.items() if run["options"].get(key)
        )
        yield Caveat("doubt", f"A subset: only {tasks} of the contract ran, chosen with {flags}.")
    if run["digests"] and run["digests"]["model"] == UNOBSERVED_DIGEST:
        claim = "A service: its model and route were not observed. Here the component model is "
        yield Caveat("note", claim + "the service's answer, and route is the call to it.")
    if subset := (bundle.contract or {}).get("spec", {}).get("subset"):
        rule = ", ".join(f"{key} {quoted(value)}" for key, value in subset.items())
        yield Caveat("doubt", "A subset: the contract picks part of its task file, by", rule)
    if (source := run["imported"]) is not None:
        claim = "Imported: no contract or preflight stands behind it. From"
        if bundle.is_harness:
            yield Caveat("note", "The tasks, the scaffold and the grader are the harness's own.")
        else:
            yield Caveat("doubt", claim, str(source.get("file", "another tool")))
        yield from (Caveat("note", "", str(note)) for note in source.get("notes", ()))
    if run["kind"] == "public":
        yield Caveat("doubt", "A public export. It withholds:", ", ".join(run["withheld"]))
    elif run["parent"]:
        yield Caveat("note", "Regraded: the trials are those of the bundle", run["parent"][:12])


def of_cost(bundle: StoredBundle, summary: Summary) -> Iterator[Caveat]:
    """Why a role that has a price has no cost."""
    for role, used in summary["usage"].items():
        table = member(bundle.contract, *_ENDPOINT_OF.get(role, ()), "route") or {}
        has_cache = used["cached_tokens"] or used["cache_write_tokens"]
        if used["cost"] is None and has_cache and (table.get("price") or table.get("prices")):
            claim = f"The {role}'s cost is unknown, since its route used a cache. "
            yield Caveat("doubt", claim + "Give its price cached_input and cache_write.")


def of_audit(bundle: StoredBundle) -> Iterator[Caveat]:
    if audit := bundle.audit:
        claim = f"The floor is {share(audit['floor'])}: that much needs no understanding."
        strategy = f"({audit['floor_strategy']})" if audit["floor"] else ""
        yield Caveat("note", claim, strategy, beside_score=True)
        codes = ", ".join(dict.fromkeys(each["code"] for each in audit["findings"]))
        faults = audit["faults" if "faults" in audit else "findings"]
        if void := max((each.get("meaningless", 0) for each in faults), default=0):
            claim = f"The score means nothing on {plural(void, 'task')}, where the audit found "
            yield Caveat("bad", claim + "that work which has nothing to do with the task passes.")
        found = f"The audit found {plural(len(faults), 'fault')}:"
        yield (
            Caveat("doubt", found, codes) if codes else Caveat("fine", "The audit has no finding.")
        )


def conditions(bundle: StoredBundle) -> Iterator[Caveat]:
    """What the preflight could not confirm, and what the grader cannot see."""
    yield from of_audit(bundle)
    yield from _preflight(bundle.preflight)
    if bundle.contract:
        unseen = bundle.contract["grader"].get("not_checked", ())
        yield from (Caveat("note", "Not checked:", each) for each in unseen)
        if not unseen:
            yield Caveat("note", "The contract does not say what its grader cannot see.")


def questions(bundle: StoredBundle) -> list[tuple[str, str]]:
    """The six questions. With no contract, each has only what the bundle itself records."""
    if bundle.contract:
        return six_questions(bundle.contract)
    source = bundle.run["imported"] or {}
    rest = "withheld" if bundle.run["kind"] == "public" else "unknown"
    model, scorer = bundle.run["model"] or source.get("model"), source.get("scorer")
    known = (
        "",
        "",
        "A system whose model was not observed"
        if model == UNOBSERVED_MODEL.id
        else model and f"The model {model}",
        f"Up to {plural(bundle.plan.trials, 'trial')} of each task",
        source and "A reward below 1",
        scorer and f"The score {scorer}, as {_TOOLS.get(source['tool'], 'the other tool')} gave it",
    )
    answers = (
        f"{each}. The rest is {rest}." if each else f"{rest.capitalize()}." for each in known
    )
    return list(zip(QUESTIONS, answers, strict=True))


def _preflight(preflight: Json | None) -> Iterator[Caveat]:
    findings = preflight["findings"] if preflight else []
    for kind, (level, claim) in _WORTH_SAYING.items():
        found = [each for each in findings if (each["verdict"], each["required"]) == kind]
        for each in found[:_FINDINGS]:
            yield Caveat(level, claim, f"{each['capability']} ({each['evidence']})")
        if rest := found[_FINDINGS:]:
            names = ", ".join(each["capability"] for each in rest)
            yield Caveat(level, f"And {len(rest):,} more:", names)
    if supported := sum(each["verdict"] == "supported" for each in findings):
        checked = plural(len(findings), "condition")
        yield Caveat("fine", f"The preflight confirmed {supported:,} of {checked}.")


def _of_decisions(bundle: StoredBundle, summary: Summary) -> Iterator[Caveat]:
    if "clusters" in summary:
        yield Caveat("note", f"The interval counts {tasks_counted(summary)}.")
    if (corrected := correction(bundle)) and corrected["score"] is not None:
        level: Level = "doubt" if corrected["disagreements"] else "note"
        yield Caveat(level, correction_text(corrected), beside_score=True)
