"""The reference runner: run a contract, and read the bundle that it leaves."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalpact_runner.api import (
        Bundle,
        RunResult,
        Trial,
        open_bundle,
        preflight_contract,
        run_contract,
    )

__all__ = ["Bundle", "RunResult", "Trial", "open_bundle", "preflight_contract", "run_contract"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `evalpact --help` starts at once.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.api"), name)
