"""Running a contract over a grid of overrides."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from attrs import frozen

from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.api.arguments import FilePath, as_path, optional_path
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.loading import Overrides, as_texts, as_toml, load
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.running import run_options
from evalpact_runner.api.wording import public
from evalpact_runner.assemble import build_route
from evalpact_runner.bundle.plan import chosen_tasks, plan_for
from evalpact_runner.bundle.writer import require_free
from evalpact_runner.report.comparison_text import sweep_text
from evalpact_runner.report.text import shortened
from evalpact_runner.run.execute import encoder_for, execute, free_folder
from evalpact_runner.run.options import Ended, RunOptions
from evalpact_runner.run.sweep import Arm, arms_of, ended, factors_in, sweep_result, without_bundle

_STOPS_THE_SWEEP = ("run.interrupted", "run.write-failed")


@frozen(repr=False)
class Sweep(Printed):
    """How each arm of a sweep ended, and the effect of each varied key."""

    _document: Json
    arms: tuple[Json, ...]
    """Each has a `status`, and a `bundle` if it ran."""
    folder: Path

    def to_json(self) -> Json:
        return self._document

    def text(self) -> str:
        return sweep_text(self._document)


@public
def sweep(
    contract: FilePath,
    vary: Mapping[str, Sequence[object]] | Sequence[str],
    out: FilePath | None = None,
    *,
    set: Overrides = (),
    concurrency: int = 8,
    limit: int | None = None,
    tasks: Iterable[str] = (),
    fresh: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool | Console = True,
) -> Sweep:
    """Run a contract's file at every combination of the varied keys, and give each key's effect.

    `vary` is as in `{"model.temperature": [0, 1]}`, where the first value is the baseline. Each
    arm has its own preflight and bundle, in `out`. A refused or incomplete arm enters no effect.
    """
    factors = factors_in(_as_texts(vary))
    arms = arms_of(factors)
    options = run_options(concurrency, limit, tasks, workers, cluster, fresh=fresh)
    with console_for(progress) as console:
        base = _Base(as_path(contract), as_texts(set), options, console)
        name, digests = _checked(base, arms)
        folder = optional_path(out) or free_folder(f"{name}-sweep")
        require_free(folder)
        folder.mkdir(parents=True, exist_ok=True)
        rows = list(_run(base, arms, digests, folder))
        for arm in arms[len(rows) :]:
            rows.append(without_bundle(arm, "not-run", "the sweep was stopped"))
        document = sweep_result(factors, rows)
        (folder / "sweep.json").write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    return Sweep(document, tuple(rows), folder)


def _as_texts(vary: Mapping[str, Sequence[object]] | Sequence[str]) -> list[str]:
    if not isinstance(vary, Mapping):
        return as_texts(vary)
    for key, values in vary.items():
        if not isinstance(values, list | tuple):
            raise InputError(f"--vary has no list for {key}", "give a list of its values")
    return [f"{key}={','.join(map(as_toml, values))}" for key, values in vary.items()]


@frozen
class _Base:
    path: FilePath
    overrides: Sequence[str]
    options: RunOptions
    console: Console

    def at(self, arm: Arm) -> Contract:
        return load(self.path, [*self.overrides, *arm.overrides])


def _checked(base: _Base, arms: Sequence[Arm]) -> tuple[str, list[str]]:
    """Find a mistake in the last arm before the first is paid for. Returns a name and digests."""
    warnings: dict[str, None] = {}
    digests, trials = [], 0
    for arm in arms:
        contract = base.at(arm)
        for endpoint in contract.endpoints.values():
            build_route(endpoint, contract)
        tasks = chosen_tasks(contract, base.options.limit, base.options.tasks)
        trials += plan_for(contract, tasks).planned
        warnings |= dict.fromkeys(map(str, contract.warnings))
        digests.append(contract.digest)
    for warning in warnings:
        base.console.notice(f"{warning}\n")
    base.console.notice(f"{len(arms)} arms, {plural(trials, 'trial')} in all")
    return contract.name, digests


def _run(base: _Base, arms: Sequence[Arm], digests: list[str], out: Path) -> Iterator[Json]:
    for arm, digest in zip(arms, digests, strict=True):
        base.console.notice(f"{arm.name}  {shortened('  '.join(arm.overrides), 200)}")
        try:
            result = _run_arm(base, arm, digest, out)
        except InputError as error:
            yield without_bundle(arm, "refused", str(error))
            continue
        except KeyboardInterrupt:
            return
        yield ended(arm, result)
        if result.halted and result.halted.code in _STOPS_THE_SWEEP:
            return


def _run_arm(base: _Base, arm: Arm, digest: str, out: Path) -> Ended:
    # Loaded again, so that only one arm's tasks are in memory.
    contract = base.at(arm)
    if contract.digest != digest:
        raise InputError("the contract or one of its files changed during the sweep")
    folder = out / arm.name
    result = base.console.wait_for(
        arm.name, lambda shown: execute(contract, folder, base.options, shown)
    )
    if result.folder is None:
        report = encoder_for(contract).document(result.preflight.to_json())
        (out / f"{arm.name}.preflight.json").write_bytes(report)
    return result
