"""Reading a table of results, with one row for each trial."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain, pairwise
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from attrs import evolve, frozen

from evalpact.contract.tasks.sheets import Sheet, plain_name
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted, suggestion
from evalpact.errors import InputError
from evalpact.phrases import listed, plural
from evalpact_runner.interchange import imported
from evalpact_runner.results import Trial

FIELDS = ("task_id", "trial", "reward", "tags", "cost", "cluster")
ROWS = 2_000_000

_JOINED = ("task_id", "tags")
_PASSES = dict.fromkeys(("true", "yes", "pass", "passed"), 1.0)
_FAILS = dict.fromkeys(("false", "no", "fail", "failed"), 0.0)
_EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_TOTALS = ("total", "totals", "grand total", "overall", "average", "mean")
_NUMBER = re.compile(r"([-+]?(?:\d{1,20}[.,]?\d{0,60}|[.,]\d{1,60})(?:e[-+]?\d{1,2})?)\s?(%?)")
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")

Row = Mapping[str, str]
Pairs = Sequence[tuple[str, str]]


@frozen
class ColumnChoice:
    """How to read a table."""

    columns: Pairs = ()
    """Each field with a column that holds it."""
    where: Pairs = ()
    """Each column with a value that a row may have there."""
    empty: Literal["failed", "unscored"] | None = None
    """What an empty reward means. With None, it is a mistake."""


class _BadCell(Exception):
    """Its arguments are what is wrong, and the fix."""


def read_csv(path: Path, reading: ColumnChoice) -> imported.Imported:
    try:
        table = _Table(path, reading)
        given = table.trials()
    except Unreadable as error:
        raise _unreadable(path, error) from None
    trials = _renumbered(given)
    notes = [] if trials == given else ["The trials of each task were renumbered from 0, in order."]
    if table.blank:
        count, lines = plural(len(table.blank), "empty reward"), listed(table.blank)
        notes.append(f"{count} counted as {reading.empty}, on line {lines} of the table.")
    if partial := sum(0 < (trial.score or 0) < 1 for trial in trials):
        count = plural(partial, "trial")
        notes.append(f"{count} had a reward between 0 and 1. It is in the score, and is no pass.")
    notes += _lookalikes("task ids", (trial.task for trial in trials))
    notes += _lookalikes("clusters", (trial.cluster for trial in trials if trial.cluster))
    notes += _lookalikes("tags", (tag for trial in trials for tag in trial.tags))
    if all(re.fullmatch(r"\d+[.,]0+", trial.task) for trial in trials):
        notes.append(f"Ids such as {quoted(trials[0].task)} are text, and pair only as written.")
    if reading.where:
        filters = ", ".join(map("=".join, reading.where))
        notes.append(f"Only the {len(trials):,} of {table.rows:,} rows with {filters} were read.")
    name = ", ".join([path.stem, *(value for _, value in reading.where)])
    source = imported.source_of([path], "csv", notes, columns=table.fields, where=table.where)
    keys = [(trial.task, trial.trial) for trial in trials]
    prompts, ids = (dict(zip(keys, cells, strict=False)) for cells in table.ties.values())
    plan = imported.plan_of(trials)
    return imported.Imported(
        name=name, plan=plan, trials=trials, source=source, prompts=prompts, reply_ids=ids
    )


def _lookalikes(what: str, names: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for name in dict.fromkeys(names):
        other = first.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name:
            return [f"Some {what} look alike and are kept apart: {quoted(other)}, {quoted(name)}."]
    return []


def _renumbered(trials: list[Trial]) -> list[Trial]:
    """Numbers that tasks share, such as 1 to 4 or a few seeds, stay shared."""
    own: defaultdict[str, list[int]] = defaultdict(list)
    for trial in trials:
        own[trial.task].append(trial.trial)
    shared = sorted({trial.trial for trial in trials})
    is_shared = len(shared) == max(map(len, own.values()))
    for numbers in own.values():
        numbers.sort()
    places = (bisect_left(shared if is_shared else own[t.task], t.trial) for t in trials)
    return [t if t.trial == n else evolve(t, trial=n) for t, n in zip(trials, places, strict=True)]


def _unreadable(path: Path, error: Unreadable) -> InputError:
    fixes = {
        "missing-column": f"name the right column with --column FIELD=COLUMN; {error.fix}",
        "no-tasks": "write the header task_id,trial,reward and a row for each trial",
        "encoding": 'save it as "CSV UTF-8"',
    }
    where = f"{path}, line {error.place.line}: " if error.place and error.place.line else ""
    return InputError(where + error.message, fixes.get(error.code, error.fix))


def _mapping(columns: Pairs) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {}
    for field, column in columns:
        if field not in FIELDS:
            raise InputError(f"--column has no field {quoted(field)}", suggestion(field, FIELDS))
        if field in fields and field not in _JOINED:
            raise InputError(f"--column names {field} twice", "name one column for it")
        fields.setdefault(field, []).append(column)
    return {"task_id": ["task_id"], "reward": ["reward"]} | fields


class _Table:
    def __init__(self, path: Path, reading: ColumnChoice) -> None:
        self._path, self._empty = path, reading.empty
        fields = _mapping(reading.columns)
        wanted = [name for names in fields.values() for name in names]
        self._sheet = Sheet(path, wanted)
        for field in ("trial", "tags", "cluster"):
            if field in map(plain_name, self._sheet.columns):
                fields.setdefault(field, [field])
        self.fields = {field: list(map(self._column, names)) for field, names in fields.items()}
        self.where: dict[str, list[str]] = {}
        for column, value in reading.where:
            self.where.setdefault(self._column(column), []).append(value.strip())
        self.rows = 0
        self.blank: list[str] = []
        self.ties: dict[str, list[str]] = {"prompt": [], "reply_ids": []}
        """The cells of the columns by which a harness's requests are tied to its rows."""
        plain = {plain_name(column): column for column in self._sheet.columns}
        self._tying = {k: plain[plain_name(k)] for k in self.ties if plain_name(k) in plain}
        self._problems: list[str] = []
        self._fixes: dict[str, None] = {}

    def _column(self, name: str) -> str:
        found = [each for each in self._sheet.columns if plain_name(each) == plain_name(name)]
        if len(found) > 1:
            raise InputError(f"two columns are named {quoted(name)}", "rename one of them")
        if not found:
            fix = suggestion(name, self._sheet.columns)
            raise InputError(f"{self._path} has no column {quoted(name)}", fix)
        return found[0]

    def trials(self) -> list[Trial]:
        seen: dict[tuple[str, int], tuple[int, Trial]] = {}
        clusters: dict[str, tuple[int, str | None]] = {}
        for (line, row), (following, _) in pairwise(chain(self._kept(), [(0, {})])):
            try:
                if not following:
                    self._require_no_total(row, {task for task, _ in seen})
                trial = self._trial(line, row)
            except _BadCell as error:
                self._refuse(line, *error.args)
                continue
            for field, column in self._tying.items():
                self.ties[field].append(row[column])
            first, _ = seen.setdefault((trial.task, trial.trial), (line, trial))
            if first != line:
                again = f"task {quoted(trial.task)}, trial {trial.trial} is also on line {first}"
                self._refuse(line, again, self._duplicate_fix())
            first, cluster = clusters.setdefault(trial.task, (line, trial.cluster))
            if cluster != trial.cluster:
                other = f"task {quoted(trial.task)} has another cluster on line {first}"
                self._refuse(line, other, "give all the rows of a task one cluster")
        if self._problems:
            count = plural(len(self._problems), "row")
            message = f"{self._path} has {count} that cannot be imported:\n  "
            raise InputError(
                message + listed(self._problems, separator="\n  "), "; ".join(self._fixes)
            )
        if not seen:
            fix = "check --where" if self.rows else "add a row for each trial under the header"
            raise InputError(f"{self._path} has no row to import", fix)
        return [trial for _, trial in seen.values()]

    def _require_no_total(self, last: Row, tasks: set[str]) -> None:
        name = last[self.fields["task_id"][0]].strip()
        if tasks and name not in tasks and name.casefold().rstrip(":") in _TOTALS:
            fix = "delete a row of totals, or move a task of that name above the last row"
            raise _BadCell(f"{quoted(name)} looks like a row of totals", fix)

    def _refuse(self, line: int, problem: str, fix: str) -> None:
        self._problems.append(f"line {line}: {problem}")
        self._fixes[fix] = None

    def _kept(self) -> Iterator[tuple[int, Row]]:
        values: dict[str, dict[str, None]] = {column: {} for column in self.where}
        for line, row in self._sheet:
            self.rows += 1
            if self.rows > ROWS:
                raise InputError(f"{self._path} has more than {ROWS:,} rows", "split it")
            if isinstance(row, Unreadable):
                self._refuse(line, row.message, row.fix)
                continue
            if "".join(row.values()).strip() == "```":
                continue
            for column, found in values.items():
                found[row[column].strip()] = None
            if all(row[column].strip() in allowed for column, allowed in self.where.items()):
                yield line, row
        for column, found in values.items():
            for value in self.where[column]:
                if found and value not in found:
                    message = f"no row of {self._path} has {column} = {quoted(value)}"
                    raise InputError(message, suggestion(value, found))

    def _duplicate_fix(self) -> str:
        used = {name for names in self.fields.values() for name in names}
        spare = listed([name for name in self._sheet.columns if name and name not in used])
        fix = "give each trial of a task its own number"
        if "trial" not in self.fields:
            fix += ", in a column named by --column trial=COLUMN"
        return f"{fix}, or pick one set of rows with --where (on {spare})" if spare else fix

    def _trial(self, line: int, row: Row) -> Trial:
        cells = {
            field: [normalize("NFC", row[name].strip()) for name in names]
            for field, names in self.fields.items()
        }
        if not all(cells["task_id"]):
            raise _BadCell("the task's id is empty", "give every row a task")
        [reward], [cost] = cells["reward"], cells.get("cost", [""])
        reward, cost = ("" if cell.lower() in _EMPTY else cell for cell in (reward, cost))
        if not reward:
            if self._empty is None:
                fix = "fill in each reward, or pass --empty failed or --empty unscored"
                raise _BadCell("the reward is empty", fix)
            self.blank.append(str(line))
        tags = (tag.strip() for cell in cells.get("tags", ()) for tag in cell.split(","))
        return imported.imported_trial(
            "/".join(cells["task_id"]),
            _trial_number(*cells.get("trial", ["0"])),
            _reward(reward) if reward else 0.0 if self._empty == "failed" else None,
            detail="" if reward else "the reward is empty",
            tags=tuple(dict.fromkeys(filter(None, tags))),
            cluster=cells.get("cluster", [""])[0] or None,
            usage=imported.unknown_spend(_cost(cost)) if cost else None,
        )


def _number(cell: str) -> float | None:
    """With a decimal point or a decimal comma, and perhaps a per cent sign."""
    if not (match := _NUMBER.fullmatch(cell.lower())):
        return None
    return float(Decimal(match[1].replace(",", ".")).scaleb(-2 if match[2] else 0)) + 0.0


def _reward(cell: str) -> float:
    reward = _PASSES.get(cell.lower(), _FAILS.get(cell.lower(), _number(cell)))
    if reward is None or not 0 <= reward <= 1:
        fix = "write each reward as a number from 0 to 1, or as true or false"
        raise _BadCell(f"the reward {quoted(cell)} is not from 0 to 1", fix)
    return reward


def _trial_number(cell: str) -> int:
    number = None if re.search(r"%|[.,]\d{3}$", cell) else _number(cell)
    if number is None or not (number.is_integer() and 0 <= number < 2**53):
        fix = "number the trials of each task 0, 1, 2 and so on"
        raise _BadCell(f"the trial {quoted(cell)} is not a whole number from 0", fix)
    return int(number)


def _cost(cell: str) -> float:
    cost = _number(cell)
    if cost is None or cost < 0 or "%" in cell or _GROUPED.fullmatch(cell):
        fix = "write each cost with a decimal point, and with no currency or thousands separator"
        raise _BadCell(f"the cost {quoted(cell)} is not a plain number from 0", fix)
    return cost
