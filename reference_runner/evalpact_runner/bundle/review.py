"""Which of a bundle's rulings are a random sample, and the score that they correct."""

import hashlib
import json
from itertools import takewhile
from typing import cast

from evalpact.resources import Json
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.results import Trial
from evalpact_runner.shapes import CorrectedScore
from evalpact_runner.stats.correction import FEWEST_LABELS, Judged, corrected


def item_name(bundle: StoredBundle, trial: Trial) -> str:
    """It gives nothing away, and sorting by it shuffles. The letter keeps it text in a sheet."""
    named = json.dumps([bundle.run["id"], trial.task, trial.trial, trial.attempt])
    return f"t{hashlib.sha256(named.encode()).hexdigest()[:12]}"


def correction(bundle: StoredBundle) -> CorrectedScore | None:
    """None with no ruling or no score. Its own `score` is None if the sample is too small.

    The sample is the trials, in shuffled order, up to the first with no ruling. That is what
    `--sample` exports. Trials that somebody chose, or chose to skip, would bias the estimate.
    """
    if not (rulings := bundle.latest_rulings()) or bundle.summary()["score"] is None:
        return None
    judged, labels = {}, {}
    for trial in bundle.trials():
        if trial.score is not None:
            name = item_name(bundle, trial)
            judged[name] = Judged(trial.task, trial.score, None, bool(trial.steps), trial.cluster)
            if ruling := rulings.get((trial.task, trial.trial, trial.attempt)):
                agrees = ruling["outcome"] == trial.outcome
                labels[name] = trial.score if agrees else float(ruling["outcome"] == "passed")
    shuffled = sorted(name for name, each in judged.items() if each.reviewable)
    sample = list(takewhile(labels.__contains__, shuffled))
    for name in sample:
        judged[name] = judged[name]._replace(label=labels[name])
    found: Json = {
        **dict.fromkeys(("score", "interval", "disagreements", "weight")),
        "labels": len(sample),
        "unused_rulings": len(labels) - len(sample),
        "next_item": shuffled[len(sample)] if len(sample) < len(shuffled) else None,
    }
    if len(sample) >= FEWEST_LABELS:
        found |= corrected([*judged.values()])
    return cast(CorrectedScore, found)
