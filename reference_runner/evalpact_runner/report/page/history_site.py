"""The pages of a history: its runs, its tasks, and through to any run or any two."""

import json
import re
from collections.abc import Sequence
from functools import cache
from http import HTTPStatus
from typing import Any

import jinja2

from evalpact.errors import InputError
from evalpact.phrases import plural
from evalpact_runner.bundle.activity import is_being_written
from evalpact_runner.report.page.answers import NOT_FOUND, Answer, as_json, as_page
from evalpact_runner.report.page.figures import amount
from evalpact_runner.report.page.history import Listed, Step, by_contract
from evalpact_runner.report.page.run_site import Compare, RunSite
from evalpact_runner.report.page.score_plot import Point, score_plot
from evalpact_runner.report.page.shelf import Listing, Shelf
from evalpact_runner.report.page.task_history import RUNS_AT_ONCE, Fared, task_rows
from evalpact_runner.report.page.templating import asset, new_environment, source_hash
from evalpact_runner.report.printable import printable
from evalpact_runner.report.text import share, shortened

_CHOSEN = re.compile(r"runs/([0-9a-f]{16}(?:-[0-9a-f]{16})?)/(.*)")
_OPEN_SITES = 8
_LATEST_RUNS = 15
_TASKS_AT_ONCE = 200


class HistorySite:
    def __init__(self, shelf: Shelf, compare: Compare) -> None:
        self._shelf, self._compare = shelf, compare
        self._sites: dict[str, RunSite] = {}

    def answer(self, base: str, path: str, query: dict[str, str]) -> Answer:
        if chosen := _CHOSEN.fullmatch(path):
            return self._of_runs(base, chosen[1], chosen[2], query)
        if path not in ("", "version", "tasks", "task"):
            return NOT_FOUND
        listing = self._shelf.listing()
        if path == "version":
            return as_json(json.dumps(_version(listing)))
        contracts = by_contract(listing.runs)
        if not path:
            plots = {name: _plot(name, steps, base) for name, steps in contracts.items()}
            shown: dict[str, Any] = {"contracts": contracts, "plots": plots}
            shown["tops"] = self._shelf.tops
            shown["latest"] = len(listing.runs) if "all" in query else _LATEST_RUNS
            return _page("history.html", base, listing=listing, version=_version(listing), **shown)
        if (name := query.get("contract", "")) not in contracts:
            return NOT_FOUND
        steps = [step for step in contracts[name] if not step.copy_of]
        if path == "task":
            return self._task(base, name, steps, query.get("task", ""))
        return self._tasks(base, name, [step.run for step in steps], query)

    def _of_runs(self, base: str, keys: str, path: str, query: dict[str, str]) -> Answer:
        """Each opening of a page verifies its runs again."""
        is_page = not path or path.endswith("/")
        site = self._sites.get(keys)
        if is_page or not site:
            try:
                site = self._open(base, keys.split("-"))
            except InputError as error:
                if not is_page:
                    raise
                refusal = _page("history_refusal.html", base, error=error)
                return refusal._replace(status=HTTPStatus.CONFLICT)
            self._sites = dict([*self._sites.items()][-_OPEN_SITES:]) | {keys: site}
        return site.answer(f"{base}runs/{keys}/", path, query)

    def _open(self, base: str, keys: Sequence[str]) -> RunSite:
        bundles = list(map(self._shelf.open, keys))
        if len(bundles) > 1 and any(bundle.plan.rerun for bundle in bundles):
            raise InputError("a rerun is no estimate of the score", "compare two whole runs")
        compare = self._compare if len(bundles) > 1 else None
        return RunSite(bundles, [bundle.name for bundle in bundles], compare, history=base)

    def _tasks(self, base: str, name: str, runs: list[Listed], query: dict[str, str]) -> Answer:
        latest = runs[-RUNS_AT_ONCE:]
        read = [(run, self._shelf.tasks(run)) for run in latest]
        sound = [run for run, fared in read if fared is not None]
        rows = task_rows(sound, [fared for _, fared in read if fared is not None])
        words = query.get("q", "").lower().split()
        matching = [row for row in rows if all(word in row.task.lower() for word in words)]
        return _page(
            "history_tasks.html",
            base,
            contract=name,
            runs=sound,
            earlier=len(runs) - len(latest),
            left_out=[run.name for run, fared in read if fared is None],
            flaky=sum(row.is_flaky for row in rows),
            tasks=len(rows),
            matching=len(matching),
            rows=matching[:_TASKS_AT_ONCE],
            search=query.get("q", ""),
        )

    def _task(self, base: str, name: str, steps: list[Step], task: str) -> Answer:
        sound, left_out = [], []
        fared: list[dict[str, Fared]] = []
        for step in steps:
            if (tasks := self._shelf.tasks(step.run)) is None:
                left_out.append(step.run.name)
            else:
                sound.append(step)
                fared.append({task: tasks[task]} if task in tasks else {})
        if not (rows := task_rows([step.run for step in sound], fared)):
            return NOT_FOUND
        shown = {"contract": name, "row": rows[0], "steps": sound, "left_out": left_out}
        return _page("history_task.html", base, **shown)


def _version(listing: Listing) -> list[str]:
    """The first changes with any run, and the second when one is found damaged."""
    stamps = tuple((run.path, run.stamp) for run in listing.runs)
    return [str(hash(stamps)), str(hash(tuple(each.key for each in listing.damaged)))]


def _plot(name: str, steps: list[Step], base: str) -> str:
    points = []
    for run in (step.run for step in steps if not step.copy_of):
        recorded, summary = run.recorded, run.recorded.summary
        if summary and summary["score"] is not None and summary["interval"]:
            tick, link = f"{recorded.started:%d %b %H:%M}", f"{base}runs/{run.key}/"
            score, interval = summary["score"], summary["interval"]
            points.append(Point(run.name, tick, score, interval, link, recorded.is_subset))
    return score_plot(points, f"The scores of {name}", joined=True) if points else ""


def _kinds(run: Listed) -> list[str]:
    """How it differs from a whole run of its contract, ended and sealed."""
    recorded, header = run.recorded, run.recorded.header
    unsealed = recorded.summary is None
    running = unsealed and is_being_written(run.path)
    kinds = {
        "under way": running,
        "stopped, not sealed": unsealed and not running,
        "imported": header["kind"] == "imported",
        "public export": header["kind"] == "public",
        "regraded": header["kind"] == "run" and header["parent"],
        "rerun": recorded.is_rerun,
        "subset": recorded.is_subset,
    }
    return [kind for kind, holds in kinds.items() if holds]


def _page(template: str, base: str, **values: Any) -> Answer:
    style = "".join(map(asset, ("page.css", "list.css", "history.css")))
    script = asset("history.js")
    policy = "default-src 'none'; base-uri 'none'; form-action 'self'; connect-src 'self'; "
    policy += f"img-src data:; style-src {source_hash(style)}; script-src {source_hash(script)}"
    values |= {"style": style, "script": script, "policy": policy, "base": base}
    return as_page(_environment().get_template(template).render(values), base)


@cache
def _environment() -> jinja2.Environment:
    environment = new_environment()
    environment.filters |= {
        "share": share,
        "amount": amount,
        "plural": plural,
        "short": lambda words, length: printable(shortened(words, length)),
        "printable": printable,
        "kinds": _kinds,
    }
    return environment
