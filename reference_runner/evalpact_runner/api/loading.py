"""A contract from whatever names one: a path, a dict or a loaded contract, with overrides."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from evalpact.contract.in_memory import load_dict, load_file, with_overrides
from evalpact.contract.load import load as load_with_texts
from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact_runner.api.arguments import FilePath
from evalpact_runner.api.console import Console
from evalpact_runner.api.wording import public
from evalpact_runner.bundle import reader

Source = Contract | FilePath | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]
"""Values by dotted key, or for a path, texts of the form `KEY=VALUE` as a command takes them."""


@public
def load(contract: Source, set: Overrides = ()) -> Contract:
    """Read and check a contract: a TOML file, its folder, or a dict with the same keys.

    `set` overrides keys, as in `{"model.temperature": 0}`. None removes a key.
    Raises ContractError with every mistake. It opens no connection.
    """
    if isinstance(contract, str | os.PathLike):
        if isinstance(set, Mapping):
            return load_file(contract, set)
        return load_with_texts(contract, as_texts(set))
    if not isinstance(contract, Contract | Mapping):
        raise InputError(
            f"a {type(contract).__name__} is not a contract",
            "give a contract's path, or a dict with its keys and the tasks under spec.tasks",
        )
    if set and not isinstance(set, Mapping):
        raise InputError("--set is not a dict", 'write it as {"budget.trials": 3}')
    values = set if isinstance(set, Mapping) else {}
    if isinstance(contract, Contract):
        return with_overrides(contract, values)
    return load_dict(contract, values)


def load_and_warn(contract: Source, overrides: Overrides, console: Console) -> Contract:
    loaded = load(contract, overrides)
    for warning in loaded.warnings:
        console.notice(f"{warning}\n")
    return loaded


@contextmanager
def stored_contract(bundle: reader.StoredBundle, overrides: Overrides) -> Iterator[Contract]:
    """A bundle's own contract, with overrides."""
    if isinstance(overrides, Mapping):
        with bundle.loaded_contract() as contract:
            yield with_overrides(contract, overrides)
    else:
        with bundle.loaded_contract(as_texts(overrides)) as contract:
            yield contract


def as_texts(overrides: Overrides) -> list[str]:
    if isinstance(overrides, str):
        return [overrides]
    if isinstance(overrides, Mapping):
        return [f"{key}={as_toml(value)}" for key, value in overrides.items()]
    return list(overrides)


def as_toml(value: object) -> str:
    """A value as an override writes it."""
    match value:
        case Mapping():
            pairs = (f"{as_toml(str(k))} = {as_toml(v)}" for k, v in value.items() if v is not None)
            return f"{{{', '.join(pairs)}}}"
        case list() | tuple():
            return f"[{', '.join(map(as_toml, value))}]"
        case os.PathLike():
            return as_toml(os.fspath(value))
        case None | str() | int() | float():
            return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    raise InputError(
        f"--set cannot take a {type(value).__name__} here",
        "give text, a number, True, False, None, or a list or a dict of those",
    )
