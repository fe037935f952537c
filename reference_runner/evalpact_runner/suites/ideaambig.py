"""IdeaAMBIG: three stages, each a contract of its own, on the real rows and the synthetic ones."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from attrs import frozen

from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.suites import Domain, Import, Suite, endpoint

FILES = {"real": "real_benchmark_instance.jsonl", "synthetic": "syn_benchmark_instance.jsonl"}
DIFFERENCES = [
    "the model and the judge are prompted in evalpact's words, with the names of the categories "
    "and not their definitions, so scores are not comparable with the published ones",
    "the judge rules on each criterion apart, and sees the defect, its resolution and the "
    "expected question, but not the evidence behind them",
    "the defect that the question stage shows is chosen by evalpact from the row's descriptions, "
    "as the first that does not hold the resolution",
    "a reply that is not in the form asked for fails, and is not asked for again",
    "a trial that ends with no reply to grade, as at the output cap, fails the score, and is not "
    "in macro_f1 or macro_pass_rate",
    "intervals are over tasks, not over papers",
]
_JUDGE = "# The model that decides findings and questions. Edit it.\n" + endpoint(
    "grader.judge.", "your-judge-model", "temperature = 0\ntemperature_optional = true\n"
)
_ROLE = (
    "You review the written method of a research idea. It is ready if an engineer could build it "
    "faithfully without a guess about the core method. Routine choices, such as a batch size or a "
    "seed, may stay open. "
)
_ASKED = {
    "readiness": 'Say whether it is ready. Reply with JSON alone: {"ready": true or false}',
    "finding": "This one has a single defect that blocks the work. Find it, and do not mend it. "
    'Reply with JSON alone: {"missing": "what exactly is not settled", "type": "...", '
    '"category": "..."}\n\nThe types, each with its categories:\n',
    "question": "You are told its defect. Write one question to the author, or one thing to look "
    "up, that would settle the defect and that assumes nothing which the text does not say. "
    'Reply with JSON alone: {"question": "..."}',
}
_GOALS = {
    "readiness": "Tell whether a research method is ready to be built. Report macro_f1.",
    "finding": "Find and classify the defect in a research method. Report macro_pass_rate.",
    "question": "Ask what would settle a known defect. Report macro_pass_rate.",
}


@frozen
class Row:
    id: str
    flawed: str
    ready: str
    gap: Json
    effect: str
    """Why the defect blocks the work. It may give the resolution away."""


def _read(source: Path) -> Import:
    folder = source / "Data" if (source / "Data").is_dir() else source
    sets = {
        name: list(_rows(folder / file))
        for name, file in FILES.items()
        if (folder / file).is_file()
    }
    if not any(sets.values()):
        raise InputError(
            f"{folder} holds no rows in {' or '.join(FILES.values())}",
            "give a checkout of IdeaAMBIG, or its Data folder",
        )
    gaps = [row.gap for rows in sets.values() for row in rows]
    taxonomy = "\n".join(
        f"- {kind}: {', '.join(sorted({gap['category'] for gap in gaps if gap['type'] == kind}))}"
        for kind in sorted({gap["type"] for gap in gaps})
    )
    domains = [
        _domain(name, stage, rows, taxonomy) for name, rows in sets.items() for stage in _ASKED
    ]
    notes = [f"{folder} has no {FILES[name]}." for name in FILES if name not in sets]
    return Import(domains, DIFFERENCES, files={"judge.toml": _JUDGE}, notes=notes)


def _rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                yield _row(json.loads(line))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            why = f"it has no {error}" if isinstance(error, KeyError) else error
            message = f"line {number} of {path} is not a row of IdeaAMBIG: {why}"
            raise InputError(
                message, "use the published file, with one defect in each row"
            ) from None


def _row(row: Json) -> Row:
    [defect], [action] = row["defects"], row["expected_clarification_actions"]
    fact = defect["gold_detail_removed_or_corrupted"]
    gap = {
        "type": defect["level1"].lower(),
        "category": defect["level2"].strip(),
        "missing": _description(row, defect, fact),
        "question": action["question_or_action"],
        "fact": fact,
    }
    flawed, ready = row["input"]["underspecified_spec"], row["gold"]["codification_ready_reference"]
    effect = defect.get("why_this_blocks_or_affects_codification") or ""
    return Row(row["id"], flawed.strip(), ready.strip(), gap, effect)


def _description(row: Json, defect: Json, fact: str) -> str:
    """The question stage shows it, so it must not give the resolution away."""
    texts = [(row.get("evidence") or row.get("construction_metadata") or {}).get("gap_summary")]
    for item in (row.get("codification_readiness") or {}).get("blocking_missing_specs") or ():
        texts.append(item.get("slot") if isinstance(item, dict) else item)
    hidden = _words(fact)
    for text in filter(None, texts):
        shown = _words(text)
        if shown and hidden not in shown and not (shown in hidden and " " in shown):
            return str(text)
    return (
        f"A detail of this passage is not settled: {defect['surface_form_in_underspecified_spec']}"
    )


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _domain(subset: str, stage: str, rows: list[Row], taxonomy: str) -> Domain:
    judged = stage != "readiness"
    contract = {
        "extends": ["agent.toml", *(["judge.toml"] if judged else [])],
        "spec": {"goal": _GOALS[stage]},
        "scaffold": {
            "kind": "single-turn",
            "system": _ROLE + _ASKED[stage] + (taxonomy if stage == "finding" else ""),
        },
        "environment": {"kind": "none"},
        "budget": {"retries": 2},
        "grader": {
            "checks": [
                {"kind": "spec-gap", "name": stage, "stage": stage, "judge": judged}
                | {"from_reply": True}
            ]
        },
    }
    tasks = [_task(row, stage) for row in rows]
    return Domain(f"{subset}_{stage}", tasks if judged else [*tasks, *_ready(rows)], contract)


def _task(row: Row, stage: str) -> Json:
    gap = row.gap
    if stage == "finding":  # Only the judge reads it here.
        gap = gap | {"missing": f"{gap['missing']}\n{row.effect}".strip()}
    told = f"\n\nThe defect: {gap['missing']}" if stage == "question" else ""
    return {
        "id": row.id,
        "tags": [gap["type"], gap["category"]],
        "prompt": row.flawed + told,
        "gold": {"gap": gap} | ({"solution": '{"ready": false}'} if stage == "readiness" else {}),
    }


def _ready(rows: list[Row]) -> list[Json]:
    """Rows may share a ready text, which then counts once."""
    first: dict[str, Row] = {}
    for row in rows:
        first.setdefault(" ".join(unicodedata.normalize("NFC", row.ready).split()), row)
    gold = {"solution": '{"ready": true}'}
    return [
        {"id": f"{row.id}-ready", "tags": ["ready"], "prompt": row.ready, "gold": gold}
        for row in first.values()
    ]


SUITE = Suite("Write contracts for SOURCE, your checkout of IdeaAMBIG or its Data folder.", _read)
