"""Setting systems against benchmarks."""

from attrs import frozen

from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.api.arguments import BundleSource, FilePath, path_of
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.wording import public
from evalpact_runner.api.writing import Form, write_forms
from evalpact_runner.interchange.table_formats import table_csv, table_latex, table_markdown
from evalpact_runner.report.page.table_page import table_page
from evalpact_runner.report.table_text import Sheet, sheet_of, table_text
from evalpact_runner.run.table_entries import read_grid
from evalpact_runner.stats.table import table_of


@frozen(repr=False)
class Table(Printed):
    """Systems against benchmarks, and against the aggregates that their suites declare."""

    _document: Json
    _sheet: Sheet
    complete: bool
    """No bundle that was found is damaged or incomplete."""

    def rows(self) -> list[Json]:
        """Each cell with its `benchmark`, for a DataFrame."""
        columns = self._document["columns"]
        return [{"benchmark": each["name"], **cell} for each in columns for cell in each["cells"]]

    def to_json(self) -> Json:
        return self._document

    def text(self) -> str:
        return table_text(self._sheet)


@public
def table(
    *runs: BundleSource,
    cost: bool = False,
    tokens: bool = False,
    currency: str | None = None,
    markdown: FilePath | None = None,
    latex: FilePath | None = None,
    csv: FilePath | None = None,
    html: FilePath | None = None,
    force: bool = False,
) -> Table:
    """Set systems against benchmarks, from the bundles at or under some paths.

    `cost` and `tokens` add a column each, and `currency` names the unit of the routes' prices.
    `markdown`, `latex`, `csv` and `html` name files to write. `force` replaces one that exists.
    """
    if not runs:
        raise InputError("a table needs a folder of runs", "evalpact table RUNS")
    if not isinstance(currency, str | None):
        raise InputError(f"the currency is {currency!r}", "give its name, such as USD")
    grid, notes, entries = read_grid([path_of(each) for each in runs])
    if not grid:
        raise InputError(f"no bundle can go in a table. {notes[0]}", "name a folder of whole runs")
    document = table_of(grid, notes)
    sheet = sheet_of(document, cost=cost, tokens=tokens, currency=currency)
    forms: list[Form] = [
        (markdown, lambda: table_markdown(sheet)),
        (latex, lambda: table_latex(sheet)),
        (csv, lambda: table_csv(document)),
        (html, lambda: [table_page(document, sheet, currency)]),
    ]
    write_forms(forms, (entry.path for entry in entries), force=force)
    return Table(document, sheet, all(entry.fault in (None, "rerun") for entry in entries))
