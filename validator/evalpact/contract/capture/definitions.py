"""Finding the statement that defined a live function or class, and whose code it is."""

import ast
import dis
import importlib.util
import inspect
import linecache
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_OURS = ("evalpact", "evalpact_runner")
_NO_SOURCE = "define it in a file or a notebook's cell"


class Uncapturable(Exception):
    """`what` goes on from the name of the thing, as in "has no source"."""

    def __init__(self, what: str, fix: str) -> None:
        super().__init__(what)
        self.what, self.fix = what, fix


def is_installed(name: str | None) -> bool:
    """Whether another machine gets this module from Python or from a package."""
    module = sys.modules.get(name or "")
    if module is None or name == "__main__":
        return False
    if module.__name__.partition(".")[0] in _OURS:
        return True
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if place is None:
        parent = module.__name__.rpartition(".")[0]
        return module.__name__ in sys.stdlib_module_names or is_installed(parent)
    return _is_in_library(Path(place))


def is_own_module(name: str) -> bool:
    """Whether an import of this name would reach the user's own code. Nothing is imported."""
    top = name.partition(".")[0]
    if not top or top in sys.modules:
        return not is_installed(top)
    spec = importlib.util.find_spec(top)
    if spec is None or top in (*_OURS, *sys.stdlib_module_names):
        return False
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
    return not all(_is_in_library(Path(place)) for place in places)


def _is_in_library(path: Path) -> bool:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return "site-packages" in path.parts or any(map(path.is_relative_to, folders))


def is_users(value: object) -> bool:
    """Whether it is a function or a class that the user wrote. A wrapper is its own author's."""
    if isinstance(value, FunctionType):
        return not is_installed(value.__globals__.get("__name__"))
    return isinstance(value, type) and not is_installed(value.__module__)


def installed_name(value: Any) -> tuple[str, str] | None:
    """The installed module that offers this very object, and its name there."""
    homes = [getattr(value, "__module__", None), type(value).__module__]
    homes.append(type(getattr(value, "__self__", None)).__module__)
    for home in homes:
        if not isinstance(home, str) or not is_installed(home):
            continue
        # A package's public name outlasts the place of its code.
        for module in (home.partition(".")[0].lstrip("_"), home):
            members = vars(sys.modules[module]) if is_installed(module) else {}
            own = getattr(value, "__name__", None)
            if isinstance(own, str) and members.get(own) is value:
                return module, own
            for name in sorted(members):
                if members[name] is value and not name.startswith("_"):
                    return module, name
    return None


def function_node(function: FunctionType) -> Function:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text:
        raise Uncapturable("has no source", _NO_SOURCE)
    tree, codes = _parsed(text)
    nodes = [node for node in ast.walk(tree) if isinstance(node, Function) and _made(node, code)]
    # pytest rewrites `assert`, so such code never equals its source.
    is_rewritten = "@pytest_ar" in code.co_names
    same_place = (each for each in codes if each.co_firstlineno == code.co_firstlineno)
    if not nodes or not (is_rewritten or _operands(code) in map(_operands, same_place)):
        raise Uncapturable(
            "is no longer what its source says", "run its cell again, or reload its module"
        )
    return deepcopy(nodes[-1])  # The walk reaches the innermost last.


def class_node(shape: type) -> ast.ClassDef:
    methods = [each.__code__ for each in methods_of(shape)]
    file = getattr(sys.modules.get(shape.__module__), "__file__", None)
    # A class does not know its cell. Without a method to tell, the last that fits is the one.
    cells = [
        name
        for name in reversed(linecache.cache)
        if not Path(name).is_file() or "ipykernel_" in name
    ]
    files = [code.co_filename for code in methods] or ([file] if file else cells)
    for name in files:
        tree, _ = _parsed("".join(linecache.getlines(name)))
        found = [
            n for n in ast.walk(tree) if isinstance(n, ast.ClassDef) and _fits(n, shape, methods)
        ]
        if len({ast.dump(node) for node in found}) > 1:
            raise Uncapturable("is defined twice in one file or cell", "rename one of the two")
        if found:
            return deepcopy(found[0])
    raise Uncapturable("has no class statement", f"{_NO_SOURCE}, with `class`")


def methods_of(shape: type) -> list[FunctionType]:
    """Those that were written in the class's body. A decorator may have made others."""
    found = []
    for member in vars(shape).values():
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, classmethod | staticmethod):
            member = member.__func__
        if isinstance(member, FunctionType):
            member = inspect.unwrap(member)
            if isinstance(member, FunctionType) and member.__code__.co_qualname.startswith(
                f"{shape.__qualname__}."
            ):
                found.append(member)
    return found


def _fits(node: ast.ClassDef, shape: type, methods: list[CodeType]) -> bool:
    if node.name != shape.__name__:
        return False
    if methods:
        return node.lineno <= methods[0].co_firstlineno <= (node.end_lineno or 0)
    declared = [ast.unparse(each.target) for each in node.body if isinstance(each, ast.AnnAssign)]
    return set(declared) <= set(inspect.get_annotations(shape))


def _made(node: Function, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first = min(each.lineno for each in (node, *node.decorator_list))
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    # One line may hold several. This one must span all of the code, and have its parameters.
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    for line, last, column, last_column in code.co_positions():
        if (
            line
            and last
            and last_column
            and not start <= (line, column or 0) <= (last, last_column) <= end
        ):
            return False
    names = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    return names >= set(code.co_varnames[: code.co_argcount])


@lru_cache(maxsize=32)
def _parsed(text: str) -> tuple[ast.Module, list[CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            return tree, list(codes_in(compile(tree, "", "exec", flags, dont_inherit=True)))
    except (SyntaxError, ValueError):
        return ast.Module([], []), []


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _operands(code: CodeType) -> list[object]:
    """What the code loads, stores and computes. The bytes differ with how a cell is compiled."""
    return [
        step.argval
        for step in dis.get_instructions(code)
        if step.arg is not None
        and step.opcode not in (*dis.hasjrel, dis.EXTENDED_ARG)
        and not isinstance(step.argval, CodeType)
    ]
