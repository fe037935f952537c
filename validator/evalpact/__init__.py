"""Load, check and preflight evaluation contracts."""

from evalpact.contract.load import load
from evalpact.contract.types import Contract, Gold, Task
from evalpact.diagnostics import ContractError, Diagnostic
from evalpact.errors import InputError

__all__ = ["Contract", "ContractError", "Diagnostic", "Gold", "InputError", "Task", "load"]
