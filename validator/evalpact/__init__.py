"""Load, check and preflight evaluation contracts."""

from evalpact.contract.load import load
from evalpact.contract.types import Contract, Gold, Task
from evalpact.diagnostics import ContractError, Diagnostic

__all__ = ["Contract", "ContractError", "Diagnostic", "Gold", "Task", "load"]
