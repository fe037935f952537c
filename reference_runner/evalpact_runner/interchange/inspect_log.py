"""Reading a log of Inspect AI, as .eval or .json, without Inspect itself."""

import json
import math
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cattrs
from attrs import evolve, field, frozen

from evalpact.contract.digests import digest
from evalpact.diagnostics import quoted, suggestion
from evalpact.errors import InputError
from evalpact.phrases import listed
from evalpact.resources import Json
from evalpact_runner.interchange.imported import (
    Imported,
    Marked,
    both_figures,
    imported_trial,
    plan_of,
    reading,
    source_of,
)
from evalpact_runner.interchange.inspect_samples import components_in, turns_in, with_attachments
from evalpact_runner.interchange.transcripts import LoggedTurn
from evalpact_runner.report.text import shortened
from evalpact_runner.results import RoleUsage, Trial

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

LIMIT_MIB = 512
"""Of one JSON document: a .json log, or one member of a .eval log."""

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_DETAIL = 500
_SPREADS = ("stderr", "bootstrap_stderr", "std", "var")
_DAMAGED = (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError)
_MISSHAPEN = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)


@frozen
class _Score:
    value: Any
    answer: str | None = None


@frozen
class _Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    reasoning_tokens: int | None = None
    total_cost: float | None = None


@frozen
class _Sample:
    """The fields that a sample and its summary share."""

    id: str
    epoch: int
    input: Any = None
    target: Any = None
    scores: dict[str, _Score] | None = None
    metadata: Json | None = None
    model_usage: dict[str, _Usage] = field(factory=dict)
    error: Any = None
    limit: Any = None
    turn_count: int | None = None


def read_inspect(path: Path, scorer: str | None, tag_keys: Sequence[str]) -> Imported:
    """A sample is a task, and an epoch is a trial."""
    try:
        header, rows = _eval_log(path) if zipfile.is_zipfile(path) else _json_log(path)
        converter = cattrs.Converter(detailed_validation=False)
        # A sample that Inspect ran again is logged again, and the later record stands.
        samples = {(s.id, s.epoch): s for s in (converter.structure(r, _Sample) for r in rows)}
        found = _imported(path, header, list(samples.values()), scorer, tag_keys)
        return evolve(found, turns=_transcripts(path, rows))
    except (*_MISSHAPEN, *_DAMAGED) as error:
        why = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} is not a whole log of Inspect AI: {shortened(why, 200)}",
            "name a .eval or .json file from Inspect's log folder",
        ) from None


def _transcripts(path: Path, rows: list[Json]) -> Callable[[Trial], list[LoggedTurn]]:
    """A .eval log has each sample in a member of its own."""
    whole = {_member(row["id"], row["epoch"]): row for row in rows}
    archive = zipfile.ZipFile(path) if zipfile.is_zipfile(path) else None

    def turns(trial: Trial) -> list[LoggedTurn]:
        name = _member(trial.task, trial.trial + 1)
        with reading(path / name, "a sample of Inspect AI", "name a whole log"):
            sample = whole.get(name, {})
            if archive and name in archive.NameToInfo:
                _check_size(f"{name} in {path}", archive.getinfo(name).file_size)
                try:
                    sample = json.loads(archive.read(name))
                except _DAMAGED as error:
                    raise ValueError(error) from None
            return list(turns_in(sample))

    return turns


def _json_log(path: Path) -> tuple[Json, list[Json]]:
    _check_size(str(path), path.stat().st_size)
    data = path.read_bytes()
    if data.startswith(b"PK"):
        raise EOFError("the archive is cut short")
    # Inspect writes NaN for a sample with no score, which orjson would refuse.
    log = json.loads(data)
    return log, log.get("samples") or []


def _eval_log(path: Path) -> tuple[Json, list[Json]]:
    with zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())

        def read(members: list[str]) -> list[Any]:
            size = sum(archive.getinfo(name).file_size for name in members)
            _check_size(f"{listed(members)} in {path}", size)
            return [json.loads(archive.read(name)) for name in members]

        # A run that was killed leaves only its journal.
        [header] = read(["header.json" if "header.json" in names else "_journal/start.json"])
        journal = [name for name in names if name.startswith("_journal/summaries/")]
        journal.sort(key=lambda name: (len(name), name))
        parts = read(["summaries.json"] if "summaries.json" in names else journal)
        rows = [row for part in parts for row in part]
        # A summary's input and target are cut short, so different tasks could look alike.
        for row in rows:
            if (name := _member(row["id"], row["epoch"])) in names:
                [whole] = read([name])
                row |= {key: with_attachments(whole.get(key), whole) for key in ("input", "target")}
        return header, rows


def _member(task: object, epoch: int) -> str:
    return f"samples/{task}_epoch_{epoch}.json"


def _check_size(what: str, size: int) -> None:
    if size > LIMIT_MIB * 2**20:
        raise InputError(
            f"{what} is larger than the limit of {LIMIT_MIB} MiB",
            "a .eval log keeps its scores apart from its transcripts: see inspect log convert",
        )


def _imported(
    path: Path, header: Json, samples: list[_Sample], scorer: str | None, tag_keys: Sequence[str]
) -> Imported:
    run, status = header["eval"], header.get("status", "started")
    if not samples:
        raise InputError(f"{path} holds no samples", "run Inspect without --no-log-samples")
    names = list(dict.fromkeys(name for sample in samples for name in _values(sample)))
    scorer = _chosen(scorer, names, header)
    keys = {key for sample in samples for key in sample.metadata or ()}
    for key in set(tag_keys) - keys:
        raise InputError(f"no sample has the metadata key {quoted(key)}", suggestion(key, keys))
    if status != "success":
        samples = [each for each in samples if not _error(each).startswith("CancelledError")]
    trials = _trials(samples, scorer, run["model"], tag_keys)
    if not trials:
        raise InputError(f"every sample in {path} was cancelled", "finish it: inspect eval-retry")
    epochs = int(run["config"].get("epochs") or 1)
    plan = plan_of(trials, _planned(header, epochs), epochs)
    notes = [*_notes(header, scorer), *both_figures("Inspect", trials)]
    if others := [name for name in names if name != scorer]:
        notes.append(f"The scorer is {scorer}. The log also has {', '.join(others)}.")
    if status != "success":
        notes.append(f"The log's status is {quoted(status)}: Inspect did not finish the run.")
    source = source_of(
        [path],
        "inspect",
        notes,
        version=run.get("packages", {}).get("inspect_ai"),
        task=run["task"],
        model=run["model"],
        scorer=scorer,
        components=components_in(header, _inputs(samples), {s.id: s.target for s in samples}),
    )
    metrics = (m for each in _reported(header, scorer) for m in each["metrics"].items())
    return Imported(
        name=f"{run['task']}, {run['model']}",
        plan=plan,
        trials=trials,
        source=source,
        digests={id: digest(ascii(given)) for id, given in _inputs(samples).items()},
        figures=[m["value"] for name, m in metrics if status == "success" and name not in _SPREADS],
    )


def _inputs(samples: Sequence[_Sample]) -> Json:
    """Without the ids that Inspect gives each message anew in every run."""
    return {
        each.id: [[m.get("role"), m.get("content")] for m in each.input]
        if isinstance(each.input, list)
        else each.input
        for each in samples
    }


def _planned(header: Json, epochs: int) -> int:
    if results := header.get("results"):
        # Samples that an early-stopping rule skipped were never meant to run.
        skipped = (results.get("early_stopping") or {}).get("early_stops", ())
        return int(results["total_samples"]) - len(skipped)
    dataset = header["eval"]["dataset"]
    return epochs * (len(dataset.get("sample_ids") or ()) or int(dataset["samples"]))


def _values(sample: _Sample) -> dict[str, _Score]:
    """A sample's scores by name. A scorer that gives a dict gives one SCORER.KEY for each key."""
    values: dict[str, _Score] = {}
    for name, score in (sample.scores or {}).items():
        if isinstance(score.value, dict):
            values |= {f"{name}.{k}": _Score(v, score.answer) for k, v in score.value.items()}
        elif not _is_unscored(score.value):
            values[name] = score
    return values


def _is_unscored(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _chosen(scorer: str | None, names: Sequence[str], header: Json) -> str:
    """The score that was asked for, or else Inspect's own headline, or else the first."""
    if not names:
        raise InputError("no sample in the log has a score", "score it with inspect score")
    if scorer is None:
        headline = (header.get("results") or {}).get("headline") or {}
        owner, key = headline.get("scorer"), headline.get("score")
        return next((name for name in (f"{owner}.{key}", str(owner)) if name in names), names[0])
    if scorer not in names:
        raise InputError(f"the log has no score {quoted(scorer)}", suggestion(scorer, names))
    return scorer


def _trials(
    samples: Sequence[_Sample], scorer: str, model: str, tag_keys: Sequence[str]
) -> list[Trial]:
    trials, refused = [], []
    for sample in samples:
        score = _values(sample).get(scorer, _Score(None))
        reward = None if _is_unscored(score.value) else _number(score.value)
        if reward is not None and not 0 <= reward <= 1:
            refused.append(f"sample {sample.id}, epoch {sample.epoch}: {quoted(score.value)}")
        if sample.epoch < 1:
            raise ValueError(f"sample {sample.id} has epoch {sample.epoch}")
        usage = sample.model_usage.get(model)
        trial = imported_trial(
            sample.id,
            sample.epoch - 1,
            reward,
            detail=_detail(sample, scorer, score),
            tags=_tags(sample.metadata or {}, tag_keys),
            steps=sample.turn_count,
            usage=_spend(usage) if usage else None,
            marked=Marked(scorer, score.answer, sample.target),
        )
        trials.append(trial)
    if refused:
        raise InputError(
            f"{scorer} gave values that are not from 0 to 1:\n  "
            + listed(refused, separator="\n  "),
            "pick another score with --scorer; it must give C, P, I, N, a boolean or 0 to 1",
        )
    return trials


def _number(value: object) -> float:
    """As Inspect's default mapping reads it, but NaN where that would warn and count 0."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    try:
        return float(value) if isinstance(value, str | int | float) else math.nan
    except ValueError:
        return math.nan


def _error(sample: _Sample) -> str:
    return str(sample.error["message"] if isinstance(sample.error, dict) else sample.error or "")


def _detail(sample: _Sample, scorer: str, score: _Score) -> str:
    given = "no score" if _is_unscored(score.value) else quoted(score.value)
    limit = sample.limit["type"] if isinstance(sample.limit, dict) else sample.limit
    parts = (
        _error(sample) or f"{scorer} gave {given}",
        score.answer and f"answer {quoted(score.answer)}, target {quoted(sample.target)}",
        limit and f"stopped at its {limit} limit",
    )
    return shortened("; ".join(filter(None, parts)), _DETAIL)


def _tags(metadata: Json, keys: Sequence[str]) -> tuple[str, ...]:
    found = (metadata[key] for key in keys if metadata.get(key) is not None)
    return tuple(str(tag) for each in found for tag in (each if isinstance(each, list) else [each]))


def _spend(usage: _Usage) -> RoleUsage:
    # Inspect's input count leaves the cache out, and ours includes it.
    cache = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    if usage.total_cost is not None and not 0 <= usage.total_cost < math.inf:
        raise ValueError(f"a sample cost {usage.total_cost}")
    return RoleUsage(
        input_tokens=usage.input_tokens + cache,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.input_tokens_cache_read,
        cache_write_tokens=usage.input_tokens_cache_write,
        reasoning_tokens=usage.reasoning_tokens,
        cost=usage.total_cost,
    )


def _reported(header: Json, scorer: str) -> list[Json]:
    entries = (header.get("results") or {}).get("scores", ())
    return [e for e in entries if scorer in (e["name"], f"{e['scorer']}.{e['name']}")]


def _notes(header: Json, scorer: str) -> Iterator[str]:
    """What Inspect itself reported, so that a reader can hold the two side by side."""
    for entry in _reported(header, scorer):
        figures = [f"{name} {m['value']:.6g}" for name, m in entry["metrics"].items()]
        note = f"Inspect reported {listed(figures)} for {scorer}"
        if (reducer := entry.get("reducer")) in (None, "mean"):
            yield f"{note}."
        else:
            yield f"{note}, reducing epochs by {reducer}. The score here is their mean."
