"""Contracts for a user's own copy of a public suite.

Each public module here but `writer` is one suite. It defines `SUITE`, and its name follows
`evalpact import`. All are imported to list them, so a module imports an extra only in `read`.
"""

import importlib
import pkgutil

from evalpact_runner.suites._suite import Domain, Import, Option, Suite, endpoint, interpreter

__all__ = ["Domain", "Import", "Option", "Suite", "endpoint", "interpreter", "suites"]


def suites() -> dict[str, Suite]:
    names = [each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]
    names.remove("writer")
    return {name: importlib.import_module(f"{__name__}.{name}").SUITE for name in names}
