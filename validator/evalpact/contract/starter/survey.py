"""A file's rows, and what has been guessed of them so far."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from attrs import define, field, frozen

from evalpact.contract.tasks.cells import ABSENT, Cells, is_blank
from evalpact.contract.tasks.fields import Fields
from evalpact.contract.tasks.sheets import Sheet
from evalpact.contract.text import Unreadable
from evalpact.resources import Json


@frozen
class Means:
    """What the new contract has, beside its tasks."""

    has_judge: bool = False
    declines_judge: bool = False
    has_tools: bool = False
    """The system under test can call tools that the tasks do not define."""


@frozen
class Guess:
    fields: Json
    checks: tuple[Json, ...]
    unused: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What the user should know, a line each."""
    has_instructions: bool = False
    """The tasks have a history or tools, and are sent as they are."""
    uses_judge: bool = False
    names_files: bool = False
    """The tasks hold paths, of images for one."""
    replies: str | None = None
    """The column of replies that exist already."""
    examples: Sequence[Json] = ()


@define
class Survey:
    rows: list[Json]
    sheet: Sheet | None
    fields: Json
    notes: list[str]
    rest: dict[str, str]
    """The columns that have no use yet, by their plain names."""
    passage: str | None = None
    question: list[str] = field(factory=list)
    """The columns to show the model, if the user named them."""
    is_math: bool = False
    means: Means = field(factory=Means, kw_only=True)
    is_answer_given: bool = field(default=False, init=False)
    unused: list[str] = field(factory=list, init=False)
    """The columns that must get no use."""
    ungraded: list[str] = field(factory=list, init=False)
    """The columns of tools, where there are none to call."""
    _cells: Cells = field(factory=Cells, init=False)

    @property
    def has_options(self) -> bool:
        return not self.fields.keys().isdisjoint(("choices", "choices_in_prompt", "classes"))

    def take(self, names: Iterable[str]) -> str | None:
        """The first of these columns that is still free."""
        return next((self.rest.pop(name) for name in names if name in self.rest), None)

    def column(self, name: str | None) -> list[Any]:
        return [self._cells.get(row, name) if name else ABSENT for row in self.rows]

    def values(self, name: str | None) -> list[Any]:
        return [value for value in self.column(name) if not is_blank(value)]

    def records(self) -> list[Json]:
        """The tasks by the fields so far. A row that makes none is reported when they load."""
        fields, found = Fields(self.fields), []
        for row in self.rows:
            with suppress(Unreadable):
                found.append(fields.record(row))
        return found


def most(tests: Iterable[object]) -> bool:
    """More than half, so that a few faulty rows get an error and do not change the guess."""
    results = list(map(bool, tests))
    return 2 * sum(results) > len(results)
