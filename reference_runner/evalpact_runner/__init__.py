"""Evaluate LLM agents under a contract, and defend the number.

Start with `run_contract`. Its result has `rows()` for a DataFrame, and goes into `compare`,
`verify`, `replay`, `regrade`, `resume` and `rerun`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalpact.contract.types import Contract, Gold, Task
    from evalpact.diagnostics import ContractError, Diagnostic
    from evalpact.errors import InputError
    from evalpact.rig import Case, Episode, Failure, Message, Prompt, Verdict
    from evalpact_runner.api.auditing import Audit, audit_contract
    from evalpact_runner.api.comparing import Comparison, compare
    from evalpact_runner.api.describing import Description, describe
    from evalpact_runner.api.exporting import export
    from evalpact_runner.api.loading import load
    from evalpact_runner.api.preflighting import Preflight, preflight_contract
    from evalpact_runner.api.reading import Bundle, Report, open_bundle
    from evalpact_runner.api.regrading import regrade
    from evalpact_runner.api.replaying import Replay, replay
    from evalpact_runner.api.rerunning import Rerun, rerun
    from evalpact_runner.api.resuming import resume
    from evalpact_runner.api.run_result import RunResult
    from evalpact_runner.api.running import run_contract, run_contract_async
    from evalpact_runner.api.showing import Transcript, show
    from evalpact_runner.api.suite_result import SuiteResult
    from evalpact_runner.api.suites import run_suite
    from evalpact_runner.api.sweeping import Sweep, sweep
    from evalpact_runner.api.tabulating import Table, table
    from evalpact_runner.api.testing import task_tests
    from evalpact_runner.api.validating import Validation, validate
    from evalpact_runner.api.verifying import Verification, verify
    from evalpact_runner.bundle.layout import DamagedBundle
    from evalpact_runner.results import Trial

_HOMES = {
    "evalpact.contract.types": ("Contract", "Gold", "Task"),
    "evalpact.diagnostics": ("ContractError", "Diagnostic"),
    "evalpact.errors": ("InputError",),
    "evalpact.rig": ("Case", "Episode", "Failure", "Message", "Prompt", "Verdict"),
    "evalpact_runner.api.auditing": ("Audit", "audit_contract"),
    "evalpact_runner.api.comparing": ("Comparison", "compare"),
    "evalpact_runner.api.describing": ("Description", "describe"),
    "evalpact_runner.api.exporting": ("export",),
    "evalpact_runner.api.loading": ("load",),
    "evalpact_runner.api.preflighting": ("Preflight", "preflight_contract"),
    "evalpact_runner.api.reading": ("Bundle", "Report", "open_bundle"),
    "evalpact_runner.api.regrading": ("regrade",),
    "evalpact_runner.api.replaying": ("Replay", "replay"),
    "evalpact_runner.api.rerunning": ("Rerun", "rerun"),
    "evalpact_runner.api.resuming": ("resume",),
    "evalpact_runner.api.run_result": ("RunResult",),
    "evalpact_runner.api.running": ("run_contract", "run_contract_async"),
    "evalpact_runner.api.showing": ("Transcript", "show"),
    "evalpact_runner.api.suite_result": ("SuiteResult",),
    "evalpact_runner.api.suites": ("run_suite",),
    "evalpact_runner.api.sweeping": ("Sweep", "sweep"),
    "evalpact_runner.api.tabulating": ("Table", "table"),
    "evalpact_runner.api.testing": ("task_tests",),
    "evalpact_runner.api.validating": ("Validation", "validate"),
    "evalpact_runner.api.verifying": ("Verification", "verify"),
    "evalpact_runner.bundle.layout": ("DamagedBundle",),
    "evalpact_runner.results": ("Trial",),
}
__all__ = [
    "Audit",
    "Bundle",
    "Case",
    "Comparison",
    "Contract",
    "ContractError",
    "DamagedBundle",
    "Description",
    "Diagnostic",
    "Episode",
    "Failure",
    "Gold",
    "InputError",
    "Message",
    "Preflight",
    "Prompt",
    "Replay",
    "Report",
    "Rerun",
    "RunResult",
    "SuiteResult",
    "Sweep",
    "Table",
    "Task",
    "Transcript",
    "Trial",
    "Validation",
    "Verdict",
    "Verification",
    "audit_contract",
    "compare",
    "describe",
    "export",
    "load",
    "open_bundle",
    "preflight_contract",
    "regrade",
    "replay",
    "rerun",
    "resume",
    "run_contract",
    "run_contract_async",
    "run_suite",
    "show",
    "sweep",
    "table",
    "task_tests",
    "validate",
    "verify",
]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `evalpact --help` starts at once.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
