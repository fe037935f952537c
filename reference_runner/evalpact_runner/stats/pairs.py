"""Two runs, side by side on the tasks that they share."""

from collections import Counter
from typing import cast

from evalpact.resources import Json
from evalpact_runner.shapes import FlippedTask, Pair, TagDifference
from evalpact_runner.stats.attribution import RouteFailures, between
from evalpact_runner.stats.baseline import aligned, baseline_of, changed_tasks, flip
from evalpact_runner.stats.edits import edits
from evalpact_runner.stats.falls import Change, Changes
from evalpact_runner.stats.matching import Matching, matched
from evalpact_runner.stats.paired import Differences, tested
from evalpact_runner.stats.system import System
from evalpact_runner.stats.tasks import score_without_route_failures


class Couple:
    def __init__(self, first: System, second: System) -> None:
        self._first, self._second = first, second
        matching = matched(first.conditions, second.conditions)
        if not any(matching.later_id(task) in second.tasks for task in first.tasks):
            matching = Matching()  # Every task was reworded, and that is what is being compared.
        self._baseline = aligned(baseline_of(first), matching)
        self._shared = {
            task: (first.tasks[self._first_id(task)], second.tasks[task])
            for task in self._baseline.scores
            if task in second.tasks
        }
        moves = {
            task: Change(x.mean, y.mean, (x.scored, y.scored), tuple({*x.tags, *y.tags}))
            for task, (x, y) in self._shared.items()
        }
        clusters = self._baseline.clusters, second.clusters
        self._changes = Changes(moves, clusters) if moves else None

    def _first_id(self, task: str) -> str:
        return self._baseline.renamed.get(task, task)

    def differences(self) -> Differences:
        return self._changes.sample if self._changes else Counter()

    def are_alike(self) -> bool:
        return self._changes is None or self._changes.are_alike()

    def described(self, result: Json) -> Pair:
        """`result` is that of its test, among those of the other pairs."""
        first, second, route = self._first, self._second, self._route_failures()
        gap, without = result["difference"], route.gap_without
        gained, lost = self._flips()
        pair = {
            "first": first.name,
            "second": second.name,
            **result,
            **between(first, second, gap, route),
            "route_failures": list(route.trials),
            "difference_without_route_failures": without,
            "order_flips": without is not None and without * gap < 0,
            "gained": gained,
            "lost": lost,
            "tags": self._tags(),
            "changed_tasks": changed_tasks(self._baseline, second),
            "renamed": dict(self._baseline.renamed),
            "edits": edits(first.conditions, second.conditions),
        }
        return cast(Pair, pair)

    def _route_failures(self) -> RouteFailures:
        both = self._shared.values()
        trials = sum(x.route_failed for x, _ in both), sum(y.route_failed for _, y in both)
        rates = [s.summary["metrics"]["route_failure_rate"] for s in (self._first, self._second)]
        left = [two for two in both if all(each.scored > each.route_failed for each in two)]
        if None in rates or not left:
            return RouteFailures(trials, None, are_known=None not in rates)
        before, after = (
            score_without_route_failures(Counter(side)) or 0.0 for side in zip(*left, strict=True)
        )
        return RouteFailures(trials, round(after - before, 12) + 0.0)

    def _flips(self) -> tuple[list[FlippedTask], list[FlippedTask]]:
        gained, lost = [], []
        for task, (x, y) in sorted(self._shared.items()):
            was, now = 2 * x.passed - x.scored, 2 * y.passed - y.scored
            if was < 0 < now:
                causes = self._first.causes.get(self._first_id(task), [])
                gained.append(flip(task, x.mean, y.mean, causes))
            elif now < 0 < was:
                lost.append(flip(task, x.mean, y.mean, self._second.causes.get(task, [])))
        for each in (*gained, *lost):
            if each["task"] in self._baseline.renamed:
                each["first_task"] = self._first_id(each["task"])
        return gained, lost

    def _tags(self) -> list[TagDifference]:
        parts = self._changes.by_tag() if self._changes else {}
        unlike = [n for n, part in enumerate(parts.values()) if not part.are_alike()]
        results = tested([part.sample for part in parts.values()], unlike)
        rows: list[TagDifference] = [
            {
                "tag": tag,
                "tasks": result["tasks"],
                "first": part.scores()[0],
                "second": part.scores()[1],
                "difference": result["difference"],
                "interval": result["interval"],
                "p_value": result["p_value"],
                "significant": result["significant"],
            }
            for (tag, part), result in zip(parts.items(), results, strict=True)
        ]
        return sorted(rows, key=lambda row: row["difference"])
