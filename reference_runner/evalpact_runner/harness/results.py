"""Reading what a harness wrote, and making sure that the score is its own figure."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from evalpact.errors import InputError
from evalpact.phrases import listed
from evalpact_runner.interchange.csv_import import ColumnChoice, read_csv
from evalpact_runner.interchange.imported import Imported
from evalpact_runner.interchange.lm_eval import as_group, read_lm_eval
from evalpact_runner.results import Trial

_PICK = "name one with: evalpact resume BUNDLE --set scaffold.scorer=NAME"


def read_results(out: Path, kind: str, scorer: str | None) -> Imported:
    """Raises InputError unless the folder holds one whole result, with one score."""
    if kind == "csv":
        return read_csv(_only(out, "*.csv"), ColumnChoice(empty="unscored"))
    if kind == "inspect":
        from evalpact_runner.interchange.inspect_log import read_inspect

        found = read_inspect(_only(out, "*.eval", "*T*_*.json"), scorer, ())
    else:
        results = _only(out, "results_*.json")
        parts = [read_lm_eval(path, scorer) for path in sorted(out.rglob("samples_*.jsonl"))]
        names = dict.fromkeys(name for part in parts for name in part.scorers)
        alike = [name for name in names if scorer in (None, name, name.partition(",")[0])]
        if not parts:
            raise InputError("lm-eval logged no samples", "add --log_samples, and start a new run")
        if len(alike) > 1:
            raise InputError(f"the harness gives the scores {' and '.join(alike)}", _PICK)
        found = parts[0] if len(parts) == 1 else as_group(parts, results)
    name, mean = found.source["scorer"], _mean(found.trials)
    if not found.figures:
        raise InputError(
            f"the harness reports no one figure for {name}",
            "it must finish, and run one task or one group of tasks",
        )
    if not any(math.isclose(mean, each, abs_tol=1e-6) for each in found.figures):
        message = f"the harness reports {found.figures[0]:.6g} for {name}, and its samples' mean "
        raise InputError(f"{message}is {mean:.6g}", f"only a mean can be the score; {_PICK}")
    return found


def _only(out: Path, *patterns: str) -> Path:
    found = sorted(path for pattern in patterns for path in out.rglob(pattern))
    if len(found) != 1:
        names = listed([path.name for path in found]) or "none"
        raise InputError(
            f"the harness must write one {patterns[0]} into {{{{out}}}}, and wrote {names}",
            "have it write there, for one task or one group of tasks",
        )
    return found[0]


def _mean(trials: Sequence[Trial]) -> float:
    scores: defaultdict[str, list[float]] = defaultdict(list)
    for trial in trials:
        if trial.score is not None:
            scores[trial.task].append(trial.score)
    means = [math.fsum(each) / len(each) for each in scores.values()]
    return math.fsum(means) / len(means) if means else math.nan
