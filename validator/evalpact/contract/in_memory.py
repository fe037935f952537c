"""Contracts and overrides that are given as Python values."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from evalpact.contract.layers import Layer, Layers
from evalpact.contract.load import contract_of, layers_of
from evalpact.contract.origin import Origin
from evalpact.contract.python_values import as_json
from evalpact.contract.types import Contract
from evalpact.errors import InputError

Overrides = Mapping[str, Any]
"""From dotted keys, such as `grader.checks[0].function`, to values. None removes a key."""


def load_dict(document: Mapping[str, Any], overrides: Overrides | None = None) -> Contract:
    """Read a contract that is given as a dict. Its paths are relative to the current folder."""
    layers, folder = Layers(), Path(os.path.realpath(Path.cwd()))
    data = as_json(document, (), layers.code)
    layers.add_with_bases(Layer("the contract", folder, data, from_python=True))
    layers.problems.stop_on_errors()
    return _overridden(Origin(layers, folder / "<dict>"), overrides or {})


def load_file(path: str | os.PathLike[str], overrides: Overrides | None = None) -> Contract:
    """Read a contract's file, or the `contract.toml` in a folder."""
    return _overridden(Origin(*layers_of(path)), overrides or {})


def with_overrides(contract: Contract, overrides: Overrides) -> Contract:
    """A new contract with these keys set. Its functions stay as they were when it was loaded."""
    if not overrides:
        return contract
    if not isinstance(contract.origin, Origin):
        raise InputError("this contract was loaded in another process", "load it again here")
    changed = _overridden(contract.origin.copy(), overrides)
    return evolve(changed, source=contract.source)


def _overridden(origin: Origin, overrides: Overrides) -> Contract:
    if not isinstance(overrides, Mapping):
        raise InputError("overrides must be a dict", 'write them as {"budget.trials": 3}')
    for name, value in overrides.items():
        origin.layers.set(name, partial(as_json, value, code=origin.layers.code))
    origin.layers.problems.stop_on_errors()
    return contract_of(origin)
