"""What a run of a contract could detect, and what doubling it would buy."""

import math
from pathlib import Path

from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.stats.fixed_point import tidy
from evalpact_runner.stats.power import COIN_TOSS, effective_units, smallest_gap, trial_noise


def sizing(contract: Contract, earlier: Path | None) -> Json:
    """Each gap is a range, whose ends are equal once an earlier run has shown the noise."""
    tasks, trials = len(contract.tasks), contract.budget.trials
    units = effective_units(contract.tasks)
    seen: Json = _seen(earlier, contract) if earlier else dict.fromkeys(("noise", "cost", "tokens"))
    noises = (0.0, COIN_TOSS) if seen["noise"] is None else (seen["noise"],) * 2

    def design(wider: int, deeper: int) -> Json:
        count, each = tasks * wider, trials * deeper
        return {
            "tasks": count,
            "trials": each,
            "gap": [smallest_gap(units * wider, each, noise) for noise in noises],
            **{
                key: None if seen[key] is None else tidy(seen[key] * count * each)
                for key in ("cost", "tokens")
            },
        }

    found = {"effective_tasks": tidy(units), "noise": seen["noise"], "planned": design(1, 1)}
    return found | {"more_tasks": design(2, 1), "more_trials": design(1, 2)} if earlier else found


def _seen(path: Path, contract: Contract) -> Json:
    """The noise of the shared tasks, and what a trial spent in all roles."""
    with open_bundle(path) as bundle:
        bundle.require_intact(allow_unsealed=True)
        if bundle.plan.rerun:
            raise InputError(f"{path} is a rerun of failed tasks alone", "name a whole run")
        shared = [t for t in bundle.trials() if t.task in contract.gold and t.score is not None]
    if not shared:
        raise InputError(f"{path} scored none of these tasks", "name a run of the same tasks")
    used = [each for t in shared for each in (t.usage, *t.side_usage.values())]
    # A role that sent nothing has no price to be unknown.
    used = [each for each in used if each is None or each.input_tokens != 0 or each.requests]

    def per_trial(*names: str) -> float | None:
        amounts = [getattr(each, name, None) for each in used for name in names]
        return None if None in amounts else math.fsum(filter(None, amounts)) / len(shared)

    tokens = per_trial("input_tokens", "output_tokens")
    return {"noise": trial_noise(shared), "cost": per_trial("cost"), "tokens": tokens}
