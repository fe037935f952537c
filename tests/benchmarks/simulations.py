"""Seeded simulations of the interval's coverage and of the comparison's false alarms.

    python -m tests.benchmarks.simulations [--draws 10000]

Task means are drawn here. The intervals and tests are the ones that a summary and `compare` use.
It exits 1 if a limit is missed.
"""

import argparse
from collections import Counter
from itertools import combinations

import numpy as np

from evalpact_runner.stats.intervals import difference_interval, score_interval
from evalpact_runner.stats.paired import tested

TASKS = (10, 50, 500)
TRUE_SCORES = [step / 100 for step in range(5, 96, 5)]
LEAST_MEAN_COVERAGE, LEAST_COVERAGE, MOST_SPLITS = 0.93, 0.90, 0.06


def chances(random, score, correlation, shape):
    """Each task's chance of passing, such that two of its trials have this correlation."""
    if correlation == 0:
        return np.full(shape, score)
    weight = 1 / correlation - 1
    return random.beta(score * weight, (1 - score) * weight, shape)


def binary(trials, correlation):
    def draw(random, score, shape):
        return random.binomial(trials, chances(random, score, correlation, shape)) / trials

    return draw


def continuous(random, score, shape):
    return chances(random, score, 1 / 3, shape)


DESIGNS = {
    "1 trial": binary(1, 0),
    "4 independent trials": binary(4, 0),
    "4 trials, correlation 0.5": binary(4, 0.5),
    "20 trials, correlation 0.9": binary(20, 0.9),
    "continuous scores": continuous,
}


def counted(rows):
    """For each row, how often each value occurs in it."""
    values = np.unique(rows[:200])
    if len(values) < 50:
        counts = np.stack([(rows == value).sum(axis=1) for value in values], axis=1)
        if counts.sum() == rows.size:
            values = values.tolist()
            return (dict(zip(values, row, strict=True)) for row in counts.tolist())
    return (Counter(row.tolist()) for row in rows)


def coverage(draw, tasks, score, draws, seed):
    rows = draw(np.random.default_rng(seed), score, (draws, tasks))
    return sum(low <= score <= high for low, high in map(score_interval, counted(rows))) / draws


def equal_systems(random, systems, shape, trials, correlation):
    """Task means of systems that find each task equally hard. No `trials` means rewards."""
    chance = chances(random, 0.5, correlation, shape)
    if trials is None:
        return random.beta(0.1 + 2 * chance, 0.1 + 2 * (1 - chance), (systems, *shape))
    return random.binomial(trials, chance, (systems, *shape)) / trials


def split_rate(systems, tasks, trials, correlation, draws, seed):
    random = np.random.default_rng(seed)
    means = equal_systems(random, systems, (draws, tasks), trials, correlation)
    families = zip(*(counted(b - a) for a, b in combinations(means, 2)), strict=True)
    results = (tested([+Counter(pair) for pair in family]) for family in families)
    return sum(any(pair["significant"] for pair in result) for result in results) / draws


def paired_coverage(tasks, trials, gap, draws, seed):
    random, shape = np.random.default_rng(seed), (draws, tasks)
    chance = chances(random, 0.5, 0.5, shape) * (1 - gap)
    rows = (random.binomial(trials, chance + gap) - random.binomial(trials, chance)) / trials
    intervals = map(difference_interval, counted(rows))
    return sum(low <= gap <= high for low, high in intervals) / draws


def print_table(title, rows):
    print(f"\n| {title} | " + " | ".join(f"{tasks} tasks" for tasks in TASKS) + " |")
    print("|---" * (len(TASKS) + 1) + "|")
    for name, cells in rows.items():
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def score_coverage(draws):
    rows, held = {}, True
    for design, (name, draw) in enumerate(DESIGNS.items()):
        rows[name] = []
        for tasks in TASKS:
            cells = [
                coverage(draw, tasks, score, draws, [1, design, tasks, n])
                for n, score in enumerate(TRUE_SCORES)
            ]
            held &= np.mean(cells) >= LEAST_MEAN_COVERAGE and min(cells) >= LEAST_COVERAGE
            rows[name].append(f"{np.mean(cells):.1%} ({min(cells):.1%})")
    print_table("Coverage: mean (lowest)", rows)
    return held


def false_splits(draws):
    designs = {
        "1 trial": (1, 0),
        "4 independent trials": (4, 0),
        "4 trials, correlation 0.5": (4, 0.5),
        "continuous scores": (None, 0.5),
    }
    rows, held = {}, True
    for design, (name, settings) in enumerate(designs.items()):
        for systems in (2, 5) if settings[0] else (2,):
            seeds = [[2, design, systems, tasks] for tasks in TASKS]
            cells = [split_rate(systems, seed[-1], *settings, draws, seed) for seed in seeds]
            held &= max(cells) <= MOST_SPLITS
            rows[f"{systems} systems, {name}"] = [f"{cell:.1%}" for cell in cells]
    print_table("Equal systems split", rows)
    return held


def difference_coverage(draws):
    rows, held = {}, True
    for name, trials in {"1 trial": 1, "4 trials": 4}.items():
        rows[name] = []
        for tasks in TASKS:
            cells = [
                paired_coverage(tasks, trials, gap / 100, draws, [3, trials, tasks, gap])
                for gap in (0, 5, 20, 50)
            ]
            held &= np.mean(cells) >= LEAST_MEAN_COVERAGE and min(cells) >= LEAST_COVERAGE
            rows[name].append(f"{np.mean(cells):.1%} ({min(cells):.1%})")
    print_table("Coverage of a difference: mean (lowest)", rows)
    return held


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10_000, help="for each cell")
    draws = parser.parse_args().draws
    results = [part(draws) for part in (score_coverage, false_splits, difference_coverage)]
    raise SystemExit(0 if all(results) else "a limit was missed")
