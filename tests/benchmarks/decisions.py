"""Seeded simulations of verdicts, early stopping, clusters, a grader's errors and `describe`.

    python -m tests.benchmarks.decisions [--draws 2000] [PART...]

Scores are drawn here, and judged by the functions that the commands use. It exits 1 if a rate is
past its limit by more than two standard errors of the simulation.
"""

import argparse
import math
from functools import cache, lru_cache
from itertools import repeat

import numpy as np
from attrs import evolve, frozen

from evalpact_runner.stats.baseline import baseline_of
from evalpact_runner.stats.betting import FINAL_LEVEL, Against, Bettor, shuffled
from evalpact_runner.stats.clusters import sample_of
from evalpact_runner.stats.correction import Judged, corrected
from evalpact_runner.stats.fixed_point import units
from evalpact_runner.stats.intervals import difference_interval, score_interval
from evalpact_runner.stats.power import smallest_gap
from evalpact_runner.stats.system import System
from evalpact_runner.stats.tasks import TaskTally
from evalpact_runner.stats.verdict import verdict, verdicts
from tests.benchmarks.simulations import chances

SIZES = (20, 100, 500)


@frozen
class Design:
    score: float = 0.8
    trials: tuple[int, int] = (1, 1)
    """In the baseline, and in the candidate."""
    correlation: float = 0.5
    """Of two trials of a task."""
    clusters: tuple[int, ...] = ()
    """Their sizes, repeated. Four in five of a cluster's trials copy one draw."""
    rewards: bool = False
    tags: int = 0
    """Each task has one of so many, and every other task has one more."""

    def names(self, tasks):
        sizes = np.resize(self.clusters or 1, tasks)
        return np.repeat(np.arange(tasks), sizes)[:tasks]

    def draw(self, random, tasks, fall=0.0):
        """The task means of a baseline, and of a candidate whose true score is `fall` lower."""
        names = self.names(tasks)
        chance = chances(random, self.score, self.correlation, tasks)[names]
        for trials, kept in zip(self.trials, (1, 1 - fall / self.score), strict=True):
            luck = random.random((2, trials, tasks))
            copied = random.random((trials, tasks)) < (0.8 if self.clusters else 0)
            passed = np.where(copied, luck[0][:, names], luck[1]) < chance * kept
            if self.rewards:  # Half is the pass, and half is continuous with the same mean.
                part = random.beta(1e-3 + 2 * chance * kept, 1e-3 + 2 - 2 * chance * kept)
                passed = (passed + part) / 2
            yield passed.mean(axis=0).tolist()

    def systems(self, random, tasks, fall=0.0):
        clusters = self.named(tasks)
        for means, trials in zip(self.draw(random, tasks, fall), self.trials, strict=True):
            tallies = map(tally, means, repeat(trials), clusters.values(), self.tagged(tasks))
            yield System(
                "run", dict(zip(clusters, tallies, strict=True)), {"score": np.mean(means)}
            )

    @cache  # noqa: B019
    def tagged(self, tasks):
        if not self.tags:
            return [()] * tasks
        return [(f"g{n * self.tags // tasks}", "odd")[: 1 + n % 2] for n in range(tasks)]

    @cache  # noqa: B019
    def named(self, tasks):
        return {
            f"t{n}": f"c{c}" if self.clusters else None for n, c in enumerate(self.names(tasks))
        }


@lru_cache(4096)
def tally(mean, trials, cluster, tags):
    return TaskTally(scored=trials, total=units(mean * trials), cluster=cluster, tags=tags)


DESIGNS = {
    "1 trial": Design(),
    "4 trials": Design(trials=(4, 4)),
    "1 trial against 8": Design(score=0.9, trials=(1, 8), correlation=0),
    "8 trials against 1": Design(score=0.9, trials=(8, 1), correlation=0),
    "fractional rewards": Design(rewards=True),
    "clusters of 5": Design(clusters=(5,)),
    "clusters of 1 to 20": Design(clusters=(1, 1, 2, 3, 5, 20)),
}


def share_of(outcome, design, tasks, draws, fall=0.0, margin=None):
    random = np.random.default_rng([1, tasks])
    found = (verdicts([*design.systems(random, tasks, fall)], margin)[0] for _ in range(draws))
    return sum(each["verdict"] == outcome for each in found) / draws


def stopping(design, tasks, draws, fall=0.0, margin=None):
    """For each run against a baseline: whether it failed, and how many tasks it took."""
    random, rows, order = np.random.default_rng([2, tasks]), [], None
    for _ in range(draws):
        first, second = design.systems(random, tasks, fall)
        baseline = baseline_of(first)
        order = order or shuffled(baseline, design.named(tasks), 0)
        plan = Against(baseline=baseline, margin=margin, order=order)
        bettor = Bettor(plan, design.trials[1], second.tasks)
        failed = (
            bettor.proven or verdict(baseline, second, margin, FINAL_LEVEL)["verdict"] == "fail"
        )
        rows.append((failed, bettor.tasks))
    return np.array(rows).T


def cluster_coverage(design, tasks, draws, *, counted=True):
    """Of a score, and of a difference of 0.1."""
    random, held = np.random.default_rng([3, tasks]), []
    names = dict(enumerate(map(str, design.names(tasks)))) if counted else {}
    for _ in range(draws):
        before, after = map(np.array, design.draw(random, tasks, 0.1))
        score = score_interval(sample_of(dict(enumerate(before.tolist())), names))
        gap = difference_interval(sample_of(dict(enumerate((after - before).tolist())), names))
        held.append((score[0] <= design.score <= score[1], gap[0] <= -0.1 <= gap[1]))
    return np.mean(held, axis=0)


def judge_coverage(design, labels, draws, errors=(0.1, 0.1), tasks=200):
    """Coverage and width of the corrected interval, and coverage of the judge's own.

    `errors` are the chances that it passes a failure, and fails a pass. Its luck is drawn once
    for a task or a cluster, so it repeats its mistakes.
    """
    random, rows, names = np.random.default_rng([4, labels]), [], design.names(tasks)
    trials = design.trials[0]
    clusters = dict(enumerate(map(str, names))) if design.clusters else {}
    for _ in range(draws):
        chance = chances(random, design.score, design.correlation, tasks)[names]
        truth = random.random((trials, tasks)) < chance
        said = truth ^ (random.random(tasks)[names] < np.where(truth, errors[1], errors[0]))
        sampled = random.permutation(truth.size) < labels
        columns = (each.ravel().tolist() for each in (said * 1.0, truth * 1.0, sampled))
        judged = [
            Judged(n % tasks, f, y if chosen else None, True, clusters.get(n % tasks))
            for n, (f, y, chosen) in enumerate(zip(*columns, strict=True))
        ]
        low, high = corrected(judged)["interval"]
        own = score_interval(sample_of(dict(enumerate(said.mean(axis=0).tolist())), clusters))
        rows.append((low <= design.score <= high, high - low, own[0] <= design.score <= own[1]))
    return np.mean(rows, axis=0)


def power(design, tasks, draws):
    """The fall that `describe` names for a design's true noise, and how often it is proven."""
    noise = design.score * (1 - design.score) * (1 - design.correlation)
    sizes = np.bincount(design.names(tasks))
    gap = smallest_gap(tasks**2 / (sizes**2).sum(), design.trials[0], noise)
    return gap, share_of("fail", design, tasks, draws, fall=gap)


def table(head, rows):
    print("", f"| {' | '.join(head)} |", "|---" * len(head) + "|", sep="\n")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def false_verdicts(draws):
    rules = {
        "Fail, with no fall": lambda d, n: share_of("fail", d, n, draws),
        "The same with `--against`": lambda d, n: stopping(d, n, draws)[0].mean(),
        "Pass, with a fall of the margin": lambda d, n: share_of("pass", d, n, draws, 0.1, 0.1),
        "Fail, with that fall and `--against`": lambda d, n: stopping(d, n, draws, 0.1, 0.1)[
            0
        ].mean(),
    }
    rates = {
        name: [[rule(design, tasks) for tasks in (20, 150)] for rule in rules.values()]
        for name, design in DESIGNS.items()
    }
    rows = (
        [name, *(", ".join(f"{100 * r:.1f}" for r in cell) for cell in cells)]
        for name, cells in rates.items()
    )
    table(["% at 20 and at 150 tasks", *rules], rows)
    return np.max([*rates.values()]) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / draws)


def tags(draws):
    """False alarms over the whole and every tag together."""
    designs = {
        "3 tags": Design(score=0.5, correlation=0, tags=2),
        "11 tags": Design(score=0.5, correlation=0, tags=10),
        "11 tags, 4 trials": Design(trials=(4, 4), tags=10),
        "11 tags, 1 trial against 8": evolve(DESIGNS["1 trial against 8"], tags=10),
        "6 tags, clusters of 5": Design(clusters=(5,), tags=5),
    }
    rates = {
        name: (share_of("fail", design, 300, draws), stopping(design, 300, draws)[0].mean())
        for name, design in designs.items()
    }
    rows = ([name, *(f"{100 * rate:.1f}" for rate in cells)] for name, cells in rates.items())
    table(["% at 300 tasks", "Fail, with no fall", "The same with `--against`"], rows)
    return np.max([*rates.values()]) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / draws)


def savings(draws):
    cases = [("1 trial", fall) for fall in (0, 0.1, 0.2, 0.25)]
    cases += [(name, 0.25) for name in ("4 trials", "fractional rewards", "clusters of 5")]
    runs = {case: stopping(DESIGNS[case[0]], 500, draws, case[1]) for case in cases}
    rows = (
        [
            f"{fall}, {name}",
            f"{failed.mean():.0%}",
            f"{used.mean():.0f}",
            f"{np.mean(used <= 150):.0%}",
        ]
        for (name, fall), (failed, used) in runs.items()
    )
    table(
        ["True fall on 500 tasks", "Proven", "Tasks used, on average", "Stopped within 150"], rows
    )
    return np.mean(runs["1 trial", 0.25][1] <= 150) >= 0.95


def clusters(draws):
    designs = {
        f"{name}, score {score}": evolve(DESIGNS[name], score=score)
        for name in ("clusters of 5", "clusters of 1 to 20")
        for score in (0.5, 0.9)
    }
    found = {n: [cluster_coverage(d, tasks, draws) for tasks in SIZES] for n, d in designs.items()}
    for name, design in designs.items():
        found[name].append(cluster_coverage(design, 500, draws, counted=False))
    rows = ([name, *(f"{a:.1%}, {b:.1%}" for a, b in cells)] for name, cells in found.items())
    head = ["Coverage of a score, of a difference", *(f"{n} tasks" for n in SIZES)]
    table([*head, "500, clusters not named"], rows)
    return np.min([cells[:-1] for cells in found.values()]) >= 0.93


def judges(draws):
    cases = {
        "score 0.5": (Design(score=0.5), (0.1, 0.1)),
        "score 0.8": (Design(), (0.1, 0.1)),
        "score 0.95": (Design(score=0.95), (0.1, 0.1)),
        "score 0.5, all errors lenient": (Design(score=0.5), (0.2, 0.0)),
        "score 0.8, 3 trials": (Design(trials=(3, 3)), (0.1, 0.1)),
        "score 0.8, clusters of 5": (Design(clusters=(5,)), (0.1, 0.1)),
    }
    counts = (20, 50, 100)
    found = {k: [judge_coverage(d, n, draws, e) for n in counts] for k, (d, e) in cases.items()}
    rows = (
        [name, *(f"{held:.1%} ({width:.2f})" for held, width, _ in cells), f"{cells[0][2]:.1%}"]
        for name, cells in found.items()
    )
    table(["Coverage (width)", *(f"{n} rulings" for n in counts), "Uncorrected"], rows)
    return min(cell[0] for cells in found.values() for cell in cells) >= 0.93


def detectable(draws):
    names = ("1 trial", "4 trials", "clusters of 5")
    found = {name: [power(DESIGNS[name], tasks, draws) for tasks in SIZES[1:]] for name in names}
    rows = ([name, *(f"{gap:.2f}: {p:.0%}" for gap, p in cells)] for name, cells in found.items())
    table(
        ["The fall that `describe` names: how often it is proven", "100 tasks", "500 tasks"], rows
    )
    return min(p for cells in found.values() for _, p in cells) >= 0.78


if __name__ == "__main__":
    parts = {f.__name__: f for f in (false_verdicts, tags, savings, clusters, judges, detectable)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000, help="for each cell")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}")
    asked = parser.parse_args()
    results = [parts[name](asked.draws) for name in asked.parts or parts]
    raise SystemExit(0 if all(results) else "a limit was missed")
