"""What one trial is asked to do, and what it works with."""

from attrs import frozen

from evalpact.contract.types import Task
from evalpact.preflight.report import SetAside
from evalpact.rig import Rig
from evalpact_runner.trial.caller import Caller
from evalpact_runner.trial.clock import Clock
from evalpact_runner.trial.meter import Meter
from evalpact_runner.trial.toolbox import Toolbox
from evalpact_runner.trial.trace import Trace


@frozen(slots=False)
class Job:
    task: Task
    number: int
    attempt: int = 1
    set_aside: SetAside | None = None


@frozen(slots=False)
class TrialContext:
    rig: Rig
    job: Job
    trace: Trace
    callers: dict[str, Caller]
    """By role: `model`, and `judge` and `user` if the contract has them."""
    clock: Clock
    toolbox: Toolbox
    meter: Meter
