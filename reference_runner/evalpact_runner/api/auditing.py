"""Finding where a contract's grader is wrong."""

from collections.abc import Iterable
from pathlib import Path

from attrs import frozen

from evalpact.resources import Json
from evalpact_runner.api.arguments import FilePath, require_counts, task_ids
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.loading import Overrides, Source, load_and_warn
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.wording import public
from evalpact_runner.audit.auditing import AuditOptions, audit
from evalpact_runner.interchange.destination import require_new, write_file
from evalpact_runner.report.audit_text import audit_text
from evalpact_runner.report.page import audit_page


@frozen(repr=False)
class Audit(Printed):
    """What an audit found."""

    _document: Json

    @property
    def findings(self) -> list[Json]:
        """Those that are not waived, each with its `code`, an `example` and a `fix`."""
        return list(self._document["findings"])

    def to_json(self) -> Json:
        return self._document

    def text(self) -> str:
        return audit_text(self._document)


@public
def audit_contract(
    contract: Source,
    *,
    set: Overrides = (),
    judge: bool = False,
    seed: int = 0,
    limit: int | None = None,
    tasks: Iterable[str] = (),
    concurrency: int = 4,
    html: FilePath | None = None,
    force: bool = False,
    progress: bool | Console = True,
) -> Audit:
    """Grade work whose verdict is known, and report where the contract's grader is wrong.

    Nothing is sent to the model under test. `judge` also tries to fool the judge, which costs its
    tokens. `seed` chooses the samples. `html` names a page to write, which `force` replaces.
    """
    require_counts(concurrency=concurrency, limit=limit)
    options = AuditOptions(
        seed=seed, judge=judge, limit=limit, tasks=task_ids(tasks), concurrency=concurrency
    )
    with console_for(progress) as console:
        loaded = load_and_warn(contract, set, console)
        if html:
            require_new(Path(html), force=force)
        found = console.wait_for("audit", lambda shown: audit(loaded, options, shown.advance))
    if html:
        write_file(Path(html), [audit_page(found)], bundle=None, force=force)
    return Audit(found)
