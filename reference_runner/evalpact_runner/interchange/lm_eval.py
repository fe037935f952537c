"""Reading the samples that lm-evaluation-harness logs for one task."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from attrs import evolve

from evalpact.contract.digests import digest
from evalpact.contract.schema.nodes import member
from evalpact.diagnostics import quoted, suggestion
from evalpact.errors import InputError
from evalpact.phrases import listed
from evalpact.resources import Json
from evalpact.rig import Message
from evalpact_runner.interchange import imported
from evalpact_runner.interchange.imported import Imported, json_file, reading
from evalpact_runner.interchange.transcripts import LoggedTurn
from evalpact_runner.report.text import shortened
from evalpact_runner.results import Trial

T = TypeVar("T")

_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_FIX = "name a samples_*.jsonl file that lm_eval wrote with --log_samples"
_MODEL = ("model", "pretrained", "revision", "peft")
_LOAD = ("num_concurrent", "batch_size", "max_retries", "timeout")
_LIKELIEST = "acc"
"""The metric that takes the likeliest option. Others weigh the options, and may take another."""
_PROMPTING = ("doc_to_text", "doc_to_choice", "description", "num_fewshot", "fewshot_config")


def read_lm_eval(path: Path, scorer: str | None) -> Imported:
    """A document is a task. `scorer` is METRIC or METRIC,FILTER, as lm-eval's results name it."""
    path = _only_samples(path) if path.is_dir() else path
    named = _NAME.fullmatch(path.name)
    task, beside = (named[1], f"results_{named[2]}.json") if named else (path.stem, "")
    with reading(path, "a file of lm-eval's samples", _FIX):
        results = (
            json_file(path.with_name(beside)) if beside and path.with_name(beside).is_file() else {}
        )
        with path.open("rb") as file:
            offsets = [(start, _brief(row)) for start, row in _rows(file)]
        names = list(dict.fromkeys(f"{m},{r['filter']}" for _, r in offsets for m in r["metrics"]))
        metric, _, kept = _chosen(scorer, names, path).partition(",")
        rows = {str(row["doc_id"]): (start, row) for start, row in offsets if row["filter"] == kept}
        trials = [_trial(id, row, metric) for id, (_, row) in rows.items()]
        notes = list(_notes(results, task, f"{metric},{kept}", names))
        components = _components(results, task, f"{metric},{kept}", [r for _, r in rows.values()])

    def sample(trial: Trial, read: Callable[[Json], T]) -> T:
        with reading(path, "a file of lm-eval's samples", _FIX), path.open("rb") as file:
            file.seek(rows[trial.task][0])
            return read(json.loads(file.readline()))

    model = results.get("model_name")
    how = {"task": task, "model": model, "scorer": f"{metric},{kept}", "components": components}
    how["version"] = results.get("lm_eval_version")
    figure = member(results, "results", task, f"{metric},{kept}")
    source = imported.source_of([path], "lm-eval", notes, **how)
    name, plan = f"{task}, {model}" if model else task, imported.plan_of(trials)
    return Imported(
        name=name,
        plan=plan,
        trials=trials,
        source=source,
        turns=lambda trial: sample(trial, _turns),
        weighed=lambda trial: sample(trial, _weighed),
        digests={id: digest(row["doc_hash"]) for id, (_, row) in rows.items()},
        scorers=names,
        figures=[figure] if isinstance(figure, int | float) else [],
    )


def as_group(parts: Sequence[Imported], results: Path) -> Imported:
    """Join the tasks of one run. A sample's id becomes TASK/ID, and its tag is the task."""
    tasks, first = {part.source["task"]: part for part in parts}, parts[0].source
    own = {f"{task}/{t.task}": (part, t) for task, part in tasks.items() for t in part.trials}
    trials = [evolve(t, task=id, tags=(part.source["task"],)) for id, (part, t) in own.items()]
    with reading(results, "a file of lm-eval's results", _FIX):
        every = json_file(results)["results"].items()
        groups = {name: row.get(first["scorer"]) for name, row in every if name not in tasks}
    figures = {name: value for name, value in groups.items() if isinstance(value, int | float)}
    components = {
        name: {task: part.source["components"].get(name) for task, part in tasks.items()}
        for name in ("spec", "grader")
    }
    said = listed([f"{value:.6g} on {name}" for name, value in figures.items()])
    source = imported.source_of([results], "lm-eval", [f"lm-eval reported {said}."])

    def turns(trial: Trial) -> Sequence[LoggedTurn]:
        part, inner = own[trial.task]
        return part.turns(inner) if part.turns else ()

    def weighed(trial: Trial) -> Sequence[str]:
        part, inner = own[trial.task]
        return part.weighed(inner) if part.weighed else ()

    return Imported(
        name=listed(list(figures)),
        plan=imported.plan_of(trials),
        trials=trials,
        source=first | source | {"task": listed(list(figures)), "components": components},
        turns=turns,
        weighed=weighed,
        digests={id: part.digests[t.task] for id, (part, t) in own.items()},
        figures=list(figures.values()),
    )


def _only_samples(folder: Path) -> Path:
    found = sorted(folder.rglob("samples_*.jsonl"))
    if len(found) != 1:
        names = listed([str(each.relative_to(folder)) for each in found]) or "none"
        raise InputError(f"{folder} must hold one file of samples, and has {names}", _FIX)
    return found[0]


def _rows(lines: Iterator[bytes]) -> Iterator[tuple[int, Json]]:
    start = 0
    for line in lines:
        if line.strip(b" \t\r\n\xef\xbb\xbf"):
            yield start, json.loads(line)  # It writes NaN, which orjson would refuse.
        start += len(line)


def _brief(row: Json) -> Json:
    """All but the text, which may be large and is read again for the transcript."""
    kept = ("doc_id", "doc_hash", "prompt_hash", "target_hash", "metrics", *row["metrics"])
    texts = {key: shortened(quoted(row[key]), 200) for key in ("filtered_resps", "target")}
    rest = {"filter": row.get("filter", "none"), "marked": _marked(row)}
    return {key: row[key] for key in kept} | texts | rest


def _marked(row: Json) -> imported.Marked:
    """Where options were scored by their likelihood, the answer is the likeliest."""
    options = [request.get("arg_1") for request in row["arguments"].values()]
    if not all(isinstance(each, str) for each in options):
        return imported.Marked("", row["filtered_resps"], row["target"])
    if len(options) < 2:
        return imported.Marked("", None, row["target"])
    # Some tasks vary the context and share one continuation, which then names no option.
    names = [each.strip() for each in options] if len(set(options)) > 1 else range(len(options))
    odds = [float(each[0]) for each in row["filtered_resps"]]
    gold = {str(n): name for n, name in enumerate(names)}.get(str(row["target"]), row["target"])
    return imported.Marked(_LIKELIEST, dict(enumerate(names)).get(odds.index(max(odds))), gold)


def _chosen(scorer: str | None, names: Sequence[str], path: Path) -> str:
    if not names:
        raise InputError(f"{path} holds no scored sample", _FIX)
    found = [name for name in names if scorer in (None, name, name.partition(",")[0])]
    if not found:
        raise InputError(
            f"the samples have no score {quoted(scorer)}", suggestion(str(scorer), names)
        )
    return found[0]


def _trial(id: str, row: Json, metric: str) -> Trial:
    value = row[metric]
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        message = f"{metric} is {shortened(quoted(value), 80)} in document {id}, not from 0 to 1"
        raise InputError(message, "pick a metric that scores each sample, with --scorer")
    detail = f"{metric} is {value:g}; answer {row['filtered_resps']}, target {row['target']}"
    marked = evolve(row["marked"], scorer=metric)
    if row["marked"].scorer not in ("", metric):
        marked = evolve(marked, answer=None)
    return imported.imported_trial(id, 0, float(value), detail=detail, marked=marked)


def _weighed(row: Json) -> list[str]:
    requests = row["arguments"].values()
    return [f"{r['arg_0']}{r['arg_1']}" for r in requests if isinstance(r.get("arg_1"), str)]


def _turns(row: Json) -> list[LoggedTurn]:
    requests = list(row["arguments"].values())
    asked = [Message("user", str(requests[0]["arg_0"]))]
    with suppress(ValueError, TypeError, KeyError):  # A chat API's prompt is its messages as JSON.
        written = requests[0]["arg_0"]
        given = json.loads(written[0] if isinstance(written, list) else written)
        roles = ("system", "user", "assistant")
        asked = [
            Message(m["role"], str(m["content"])) for m in given if m["role"] in roles
        ] or asked
    if isinstance(requests[0].get("arg_1"), str):
        pairs = zip(requests, row["resps"], strict=True)
        lines = [f"{quoted(r['arg_1'])} has the log-likelihood {got[0][0]}" for r, got in pairs]
    else:
        lines = [str(each) for each in row["resps"][0]]
    return [
        *map(LoggedTurn, asked),
        LoggedTurn(Message("assistant", "\n".join(lines)), is_reply=True),
    ]


def _notes(results: Json, task: str, scorer: str, names: Sequence[str]) -> Iterator[str]:
    if isinstance(figure := results.get("results", {}).get(task, {}).get(scorer), int | float):
        yield f"lm-eval reported {figure:.6g} for {scorer}."
    if not results:
        yield "No results file lies beside the samples, so the model and its settings are unknown."
    if others := [name for name in names if name != scorer]:
        yield f"The scorer is {scorer}. The samples also have {' and '.join(others)}."


def _components(results: Json, task: str, scorer: str, rows: Sequence[Json]) -> Json:
    documents, targets = (
        {str(r["doc_id"]): r[key] for r in rows} for key in ("doc_hash", "target_hash")
    )
    if not results:
        return imported.components_of(
            documents, targets, spec={"task": task}, grader={"score": scorer}
        )
    run, own = results["config"], results.get("configs", {}).get(task, {})
    given = run.get("model_args") or {}
    if isinstance(given, str):
        given = dict(pair.partition("=")[::2] for pair in given.split(",") if pair)
    chat = {
        k: results.get(k)
        for k in ("chat_template_sha", "system_instruction", "fewshot_as_multiturn")
    }
    return imported.components_of(
        documents,
        targets,
        spec={"task": task, "version": results.get("versions", {}).get(task)},
        model={key: given.get(key) for key in _MODEL} | (own.get("generation_kwargs") or {}),
        route={"api": run["model"]}
        | {k: v for k, v in given.items() if k not in (*_MODEL, *_LOAD)},
        scaffold={key: own.get(key) for key in _PROMPTING}
        | chat
        | {"seed": run.get("fewshot_seed")},
        environment={},
        budget={"repeats": own.get("repeats"), "retries": given.get("max_retries")},
        grader={
            "score": scorer,
            "filters": own.get("filter_list"),
            "metrics": own.get("metric_list"),
        },
    )
