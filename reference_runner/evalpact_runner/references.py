"""Finding the Python object that a contract names as `module:name`."""

import hashlib
import importlib
import importlib.util
import linecache
import sys
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from evalpact.contract.inputs import CODE_MODULE, IN_CODE
from evalpact.contract.stored import MOVED_MODULES
from evalpact.contract.types import Contract
from evalpact.errors import InputError

_loaded: WeakKeyDictionary[Contract, dict[str, ModuleType]] = WeakKeyDictionary()


def resolve(contract: Contract, reference: str) -> Any:
    """Import `package.module:name`, or `folder/file.py:name` under the contract's root."""
    where, _, name = reference.rpartition(":")
    try:
        return getattr(module(contract, where), name)
    except AttributeError:
        raise InputError(f"{where} has no {name!r}", "correct the name in the contract") from None


def module(contract: Contract, where: str) -> ModuleType:
    try:
        if where.endswith(".py"):
            return _from_file(contract.root / where)
        if where.startswith(IN_CODE):
            return _from_code(contract, where.removeprefix(IN_CODE))
        return importlib.import_module(MOVED_MODULES.get(where, where))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"importing {where} failed: {type(error).__name__}: {error}",
            "mend the module, or install what it needs",
        ) from error


def start_afresh(contract: Contract) -> None:
    """Have the contract's own code run again, so that no run sees what an earlier one changed."""
    _loaded.pop(contract, None)


def _from_code(contract: Contract, name: str) -> ModuleType:
    modules = _loaded.setdefault(contract, {})
    if name not in modules:
        loaded = ModuleType(CODE_MODULE + name)
        source, file = contract.resolved["code"][name], f"<{loaded.__name__}>"
        sys.modules[loaded.__name__] = loaded  # Dataclasses and type hints look for it there.
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec", dont_inherit=True), vars(loaded))
        modules[name] = loaded
    return modules[name]


def _from_file(path: Path) -> ModuleType:
    # Two contracts may each have a tools.py, so the name carries the place and the content.
    name = f"evalpact_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    loaded = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    # The file may sit in a bundle, which reading must not change.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        spec.loader.exec_module(loaded)
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        sys.path.remove(str(path.parent))
    return loaded
