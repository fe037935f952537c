"""Which files had to change, and which had to be left alone."""

import asyncio

from attrs import frozen

from evalpact.contract.templates import render
from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner.graders._per_task import check_variables, values_of
from evalpact_runner.sandbox.changes import matches, within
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
                detail = f"{path} was {what}"
                return Verdict("files.forbidden-change", detail, feedback=detail)
        links = set((case.work.observed.state or {}).get("link", ()))
        written = {path: data for path, data in changed.items() if data and path not in links}
        for pattern in required:
            found = {path: data for path, data in written.items() if matches(path, [pattern])}
            if not found:
                return Verdict("files.missing-change", f"{pattern} was not written, or is empty")
            try:
                for path in filter(is_document, found):
                    await asyncio.to_thread(text_of, path, found[path])
            except Failure as failure:
                return Verdict(failure.code, failure.detail, feedback=failure.detail)
        return Verdict()


def build(settings: CheckSettings, contract: Contract) -> Files:
    check = settings.options_as(Files)
    check_variables([*check.required, *check.forbidden, *(check.allowed or ())], settings, contract)
    for pattern in (*check.required, *check.forbidden):
        if fault := _why_it_cannot_match(within(pattern), contract):
            message, fix = fault
            raise InputError(f"in check {settings.name}, the pattern {pattern} {message}", fix)
    return check


def _why_it_cannot_match(pattern: str, contract: Contract) -> tuple[str, str] | None:
    """A forbidden pattern that nothing can match would pass every trial without a word."""
    keys, top = contract.environment.options, pattern.split("/")[0]
    if "\\" in pattern or top in ("", ".", ".."):
        return "names no path in the workspace", "write it from the top, with / between folders"
    if matches(pattern, keys["ignore"]):
        return "is ignored, so no change to it is seen", "take it out of environment.ignore"
    setup = contract.root / keys.get("setup", "")
    if "setup" in keys and pattern.startswith(f"{setup.name}/") and not (setup / top).exists():
        return (
            "starts with the folder that is the workspace",
            f"leave out {top}/, or write **/{top}/",
        )
    return None
