"""Running many contracts, each into a bundle of its own, and going on where that stopped."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from evalpact.contract.agent_files import is_harness
from evalpact.contract.types import Contract
from evalpact.diagnostics import ContractError
from evalpact.errors import InputError
from evalpact_runner.api.arguments import FilePath, as_path, optional_path
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.loading import Overrides, load
from evalpact_runner.api.run_result import RunResult, result_of
from evalpact_runner.api.running import checked_note, run_contract, run_options
from evalpact_runner.api.suite_result import Status, SuiteResult, SuiteRun
from evalpact_runner.api.wording import public, typed
from evalpact_runner.bundle.plan import chosen_tasks
from evalpact_runner.bundle.reader import StoredBundle, is_bundle, open_bundle
from evalpact_runner.harness.driver import as_digested_in, resume_harness
from evalpact_runner.run.execute import free_folder
from evalpact_runner.run.options import RunOptions
from evalpact_runner.run.resume import ResumeOptions, differences, resume
from evalpact_runner.run.suite import Member, members_of


@public
def run_suite(
    contracts: FilePath | Iterable[FilePath],
    out: FilePath | None = None,
    *,
    set: Overrides = (),
    concurrency: int = 8,
    limit: int | None = None,
    audit: bool = False,
    fresh: bool = False,
    note: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool | Console = True,
) -> SuiteResult:
    """Run every contract in some files and folders, each into its own bundle under `out`.

    Called again, it keeps the bundles that are finished, resumes the others, and leaves alone any
    whose contract has changed. One contract's trouble does not stop the rest: see the `status` of
    each of the result's `runs`. The other arguments are those of `run_contract`, for each contract.
    """
    paths = _paths(contracts)
    members = members_of(paths)
    options = run_options(concurrency, limit, (), workers, cluster, fresh=fresh)
    folder = optional_path(out) or free_folder(paths[0].resolve().stem)
    if is_bundle(folder) or folder.is_file():
        raise InputError(f"{folder} is not a folder for bundles", "name another with --out")
    with console_for(progress) as console:
        runner = _SuiteRunner(folder, set, options, audit, checked_note(note), console, {})
        bases = [each for each in members if each.is_base and runner.lacks_keys(each)]
        members = [each for each in members if each not in bases] or members
        runs = []
        for number, member in enumerate(members, 1):
            console.status.part = f"{member.name} ({number} of {len(members)})"
            runs.append(runner.run(member))
        console.status.part = ""
    return SuiteResult(
        folder, tuple(runs), tuple(each.path for each in bases if each not in members)
    )


def _paths(contracts: Any) -> list[Path]:
    is_many = isinstance(contracts, Iterable) and not isinstance(contracts, str | Mapping)
    if paths := list(map(as_path, contracts if is_many else [contracts])):
        return paths
    raise InputError("no contract is named", "name contracts, or folders that hold them")


@frozen
class _SuiteRunner:
    folder: Path
    overrides: Overrides
    options: RunOptions
    audit: bool
    note: str | None
    console: Console
    warned: dict[str, None]

    def lacks_keys(self, member: Member) -> bool:
        """Whether it is no whole contract. One that only has a mistake is still to be reported."""
        try:
            load(member.path, self.overrides)
        except ContractError as error:
            return any(each.code == "missing-key" for each in error.diagnostics)
        return False

    def run(self, member: Member) -> SuiteRun:
        if self.console.interrupted:
            return SuiteRun(member.name, member.path, "not-run")
        try:
            return self._run(member, self.folder / member.name)
        except KeyboardInterrupt:
            self.console.interrupted = True
            return SuiteRun(member.name, member.path, "not-run")
        except InputError as error:
            message, fix = error.as_raised
            reason = f"{message}\n  fix: {fix}" if fix else message
            return SuiteRun(member.name, member.path, "error", reason=reason)

    def _run(self, member: Member, out: Path) -> SuiteRun:
        contract, options = self._loaded(member), self.options
        if not is_bundle(out):
            result = run_contract(
                contract,
                out,
                concurrency=options.concurrency,
                limit=options.limit,
                audit=self.audit,
                fresh=options.fresh,
                note=self.note,
                workers=options.workers,
                cluster=options.cluster,
                progress=self.console,
            )
            return _ended(member, result, "ran")
        with open_bundle(out) as bundle:
            bundle.require_intact(allow_unsealed=True)
            self._require_same(bundle, contract)
            if bundle.run.get("aggregates", {}) != contract.resolved.get("aggregates", {}):
                self.console.notice(
                    f"warning: {out} declares other aggregates than {member.path}, and a table "
                    "takes the bundle's. For the contract's, regrade it into a new folder."
                )
            summary = bundle.summary() if bundle.digest else None
        if summary and summary["score"] is not None and not summary["counts"]["pending"]:
            return SuiteRun(member.name, member.path, "kept", out, summary)
        asked = ResumeOptions(
            concurrency=options.concurrency,
            workers=options.workers,
            cluster=options.cluster,
            fresh=options.fresh,
            contract=contract,
        )
        go_on = resume_harness if is_harness(contract.resolved) else resume
        ended = self.console.wait_for("preflight", lambda shown: go_on(out, asked, shown))
        return _ended(member, result_of(ended), "resumed")

    def _loaded(self, member: Member) -> Contract:
        """The contract without its warnings. Those of a shared base are shown here, once."""
        contract = load(member.path, self.overrides)
        for warning in map(str, contract.warnings):
            if warning not in self.warned:
                self.warned[warning] = None
                self.console.notice(f"{warning}\n")
        return evolve(contract, warnings=())

    def _require_same(self, bundle: StoredBundle, contract: Contract) -> None:
        if bundle.is_harness and not self.options.limit:
            changed = differences(bundle, as_digested_in(bundle, contract))
        elif bundle.has_traces:
            tasks = [task.id for task in chosen_tasks(contract, self.options.limit, ())]
            changed = differences(bundle, contract)
            if not changed and list(bundle.places) != tasks:
                changed = ["choice of tasks"]
        else:
            changed = ["choice of tasks" if bundle.is_harness else "kind of bundle"]
        if changed:
            raise InputError(
                f"{bundle.path} holds a run with another {' and '.join(changed)}, "
                "and is never overwritten",
                "name another folder with --out, or move that bundle away",
            )


def _ended(member: Member, result: RunResult, status: Status) -> SuiteRun:
    if result.summary is None:
        return SuiteRun(member.name, member.path, "refused", reason=result.text())
    if result.score is not None and not result.halted:
        return SuiteRun(member.name, member.path, status, result.folder, result.summary)
    if result.halted:
        reason = "\n".join(line for line in result.halt_lines() if not line.startswith("next:"))
    else:
        reason = f"too many trials are unscored. To see why: {typed('report', result.folder)}"
    return SuiteRun(member.name, member.path, "incomplete", result.folder, result.summary, reason)
