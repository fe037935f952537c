"""Which files had to change, and which had to be left alone."""

import asyncio

from attrs import frozen

from evalpact.contract.templates import render
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner.graders._per_task import check_variables, values_of
from evalpact_runner.sandbox.changes import matches
from evalpact_runner.sandbox.documents import is_document, text_of


@frozen
class Files:
    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    allowed: tuple[str, ...] | None = None

    async def grade(self, case: Case) -> Verdict:
        values, changed = values_of(case.task, case.gold), case.work.observed.files
        required, forbidden, allowed = (
            [render(pattern, values) for pattern in patterns]
            for patterns in (self.required, self.forbidden, self.allowed or ())
        )
        for path, data in changed.items():
            unlisted = self.allowed is not None and not matches(path, allowed + required)
            if unlisted or matches(path, forbidden):
                what = "removed" if data is None else "written"
                return Verdict("files.forbidden-change", f"{path} was {what}")
        for pattern in required:
            found = {
                path: data for path, data in changed.items() if data and matches(path, [pattern])
            }
            if not found:
                return Verdict("files.missing-change", f"{pattern} was not written, or is empty")
            try:
                for path in filter(is_document, found):
                    await asyncio.to_thread(text_of, path, found[path])
            except Failure as failure:
                return Verdict(failure.code, failure.detail)
        return Verdict()


def build(settings: CheckSettings, contract: Contract) -> Files:
    check = settings.options_as(Files)
    check_variables([*check.required, *check.forbidden, *(check.allowed or ())], settings, contract)
    return check
