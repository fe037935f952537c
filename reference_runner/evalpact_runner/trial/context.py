"""What one trial is asked to do, and what it works with."""

from attrs import define

from evalpact.contract.types import Task
from evalpact.preflight.report import Exclusion, PreflightReport
from evalpact.rig import Rig
from evalpact_runner.pacing.clock import Clock
from evalpact_runner.trial.client import ModelClient
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.toolbox import Toolbox
from evalpact_runner.trial.trace import Trace


@define
class Job:
    task: Task
    number: int
    attempt: int = 1
    set_aside: Exclusion | None = None


@define
class TrialContext:
    rig: Rig
    report: PreflightReport
    job: Job
    trace: Trace
    clients: dict[str, ModelClient]
    """By role: `model`, and `judge` and `user` if the contract has them."""
    clock: Clock
    toolbox: Toolbox
    run_budget: RunBudget
