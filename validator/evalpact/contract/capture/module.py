"""Writing functions, and all that they use, as one module.

The text depends on what the functions do, and not on their cells, comments or layout. Constants
and defaults are written as the values that they have now.
"""

import ast
import builtins
import functools
import inspect
import os
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import FunctionType, ModuleType
from typing import Any

from evalpact.contract import limits
from evalpact.contract.capture import definitions, values
from evalpact.contract.capture.definitions import Function, Uncapturable, is_installed, is_users
from evalpact.contract.capture.names import Renamer, uses_of, without_nonlocal
from evalpact.contract.secret_shapes import in_text, in_variable, is_plain
from evalpact.errors import InputError

Variable = tuple[int, str]
"""The identity of a namespace or of a closure's cell, and a name in it."""


def captured(functions: Sequence[Callable[..., Any]]) -> tuple[str, list[str]]:
    """The module's source, and each function's name in it. They share what they shared."""
    module = _Module()
    try:
        module.reserve(functions)
        names = [module.entry(function) for function in functions]
    except RecursionError:
        raise module.refusal(Uncapturable("contains itself", values.BUILD_INSIDE)) from None
    except Uncapturable as fault:
        raise module.refusal(fault) from None
    return module.source(), names


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__.lower())
    return name if name.isidentifier() else "function"


class _Scope:
    """What the names in a function, or in a class's methods, stand for."""

    def __init__(self, namespace: dict[str, Any], functions: Sequence[FunctionType]) -> None:
        self._namespace = namespace
        self.cells = {
            name: cell
            for function in functions
            for name, cell in zip(
                function.__code__.co_freevars, function.__closure__ or (), strict=True
            )
        }
        filled = {}
        for name, cell in self.cells.items():
            with suppress(ValueError):
                filled[name] = cell.cell_contents
        self.values: Mapping[str, Any] = ChainMap(filled, namespace)

    def variable(self, name: str) -> Variable:
        return id(self.cells.get(name, self._namespace)), name


class _Module:
    def __init__(self) -> None:
        self._statements: list[str] = []
        self._size = 0
        self._taken: set[str] = {"_rebuilt"}
        self._variables: dict[Variable, str] = {}
        self._objects: dict[int, tuple[str, object]] = {}
        """The name of each object that has one. It is held, so that its id stays its own."""
        self._reserved: dict[str, object] = {}
        self._path: list[str] = []
        """The names that lead to what is being written. A fault leaves them in place."""
        self._secrets = {
            secret for name, value in os.environ.items() for secret in in_variable(name, value)
        }

    def source(self) -> str:
        uses_rebuild = any("_rebuilt(" in each for each in self._statements)
        head = ["from __future__ import annotations"]
        if uses_rebuild:
            head.append(values.REBUILD)
        return "\n\n".join([*head, *self._statements]) + "\n"

    def refusal(self, fault: Uncapturable) -> InputError:
        first, *rest = list(dict.fromkeys(self._path))
        subject = f"it uses {' → '.join(rest)}, which" if rest else "it"
        return InputError(f"{first} cannot be recorded: {subject} {fault.what}", fault.fix)

    def reserve(self, functions: Sequence[Callable[..., Any]]) -> None:
        """A tool is known by its name, so no helper may take that."""
        for function in functions:
            self._reserved.setdefault(name_of(function), function)

    def entry(self, function: Callable[..., Any]) -> str:
        self._path = [name_of(function)]
        return self._named(function, name_of(function))

    @contextmanager
    def _within(self, name: str) -> Iterator[None]:
        self._path.append(name)
        yield
        self._path.pop()

    def _new_name(self, wanted: str, value: Any) -> str:
        """One that hides no other, since definitions from several scopes meet here."""
        name, number = wanted, 1
        while name in self._taken or not self._may_have(name, value):
            number += 1
            name = f"{wanted}_{number}"
        self._taken.add(name)
        return name

    def _may_have(self, name: str, value: Any) -> bool:
        return self._reserved.get(name, vars(builtins).get(name, value)) is value

    def _add(self, statement: str) -> None:
        self._size += len(statement)
        if self._size > limits.CONTRACT_BYTES:
            what = f"takes the source past {limits.CONTRACT_BYTES // limits.MIB} MiB"
            raise Uncapturable(what, "put large data into the tasks, under gold.data")
        found = [*in_text(statement, is_code=True), *(s for s in self._secrets if s in statement)]
        if not all(map(is_plain, found)):
            fix = 'read it inside the function, with os.environ["NAME"]'
            raise Uncapturable("holds what looks like a secret", fix)
        self._statements.append(statement)

    def _write(self, value: Any) -> str:
        """An expression for the value, after any statements that it needs."""
        if text := values.literal(value):
            return text
        if id(value) in self._objects:
            return self._objects[id(value)][0]
        if isinstance(value, ModuleType | type | FunctionType) or _imported_as(value):
            with self._within(name_of(value)):
                return self._named(value, name_of(value))
        return self._expression(value)

    def _expression(self, value: Any) -> str:
        if hasattr(value, "cache_parameters") and hasattr(value, "__wrapped__"):
            cache = f"{self._write(functools.lru_cache)}(**{value.cache_parameters()})"
            return f"{cache}({self._write(value.__wrapped__)})"
        return values.expression(value, self._write)

    def _named(self, value: Any, wanted: str) -> str:
        if id(value) not in self._objects:
            self._define(self._new_name(wanted, value), value)
        return self._objects[id(value)][0]

    def _bind(self, variable: Variable, value: Any) -> str:
        """The module's name for one of the user's variables."""
        if variable in self._variables:
            return self._variables[variable]
        if id(value) in self._objects and (callable(value) or isinstance(value, ModuleType)):
            return self._objects[id(value)][0]
        name = self._variables[variable] = self._new_name(variable[1], value)
        with self._within(variable[1]):
            if text := values.literal(value):
                self._add(f"{name} = {text}")
            elif id(value) in self._objects:
                self._variables[variable] = self._objects[id(value)][0]
            else:
                self._define(name, value)
        return self._variables[variable]

    def _define(self, name: str, value: Any) -> None:
        origin = _imported_as(value)
        inner = inspect.unwrap(value) if callable(value) and not isinstance(value, type) else value
        is_decorated = (
            inner is not value and is_users(inner) and not hasattr(value, "cache_parameters")
        )
        if not (origin or is_users(value) or is_decorated or isinstance(value, ModuleType)):
            self._add(f"{name} = {self._expression(value)}")
            self._objects[id(value)] = name, value
            return
        self._objects[id(value)] = name, value
        if isinstance(value, ModuleType):
            self._import(name, value)
        elif origin:
            alias = "" if origin[1] == name else f" as {name}"
            self._add(f"from {origin[0]} import {origin[1]}{alias}")
        elif isinstance(value, type):
            self._class(name, value)
        elif is_users(value):
            self._function(name, value, keep_decorators=False)
        else:  # A package's decorator made it, and will make it again.
            self._function(name, inner, keep_decorators=True)

    def _import(self, name: str, module: ModuleType) -> None:
        if not is_installed(module.__name__):
            fix = "use its members by name, as in module.member"
            raise Uncapturable("is a module of your own, used as a whole", fix)
        alias = "" if module.__name__ == name else f" as {name}"
        self._add(f"import {module.__name__}{alias}")

    def _function(self, name: str, function: FunctionType, *, keep_decorators: bool) -> None:
        node = definitions.function_node(function)
        statement: ast.stmt
        if isinstance(node, ast.Lambda):
            statement = ast.Assign([ast.Name("_", ast.Store())], node, lineno=0)
        elif keep_decorators and not node.decorator_list:
            raise Uncapturable(
                "was wrapped by a package", "apply the wrapper with @, above the def"
            )
        else:
            statement = node
            node.decorator_list = node.decorator_list if keep_decorators else []
        written = self._defaults(node.args, function)
        after = self._attributes(name, function, node)
        self._statement(name, statement, _Scope(function.__globals__, [function]), written, after)

    def _attributes(self, name: str, function: FunctionType, node: Function) -> list[str]:
        """The statements that give a function what was set on it after its definition."""
        attributes, statements = dict(vars(function)), []
        own_doc = None if isinstance(node, ast.Lambda) else ast.get_docstring(node)
        if "__wrapped__" in attributes:
            wrapped = self._write(attributes.pop("__wrapped__"))
            statements.append(f"{self._write(functools)}.update_wrapper({name}, {wrapped})")
        elif inspect.getdoc(function) != own_doc:
            attributes["__doc__"] = function.__doc__
        return statements + [f"{name}.{k} = {self._write(v)}" for k, v in attributes.items()]

    def _defaults(self, arguments: ast.arguments, function: FunctionType) -> dict[str, str]:
        """Put a mark in place of each default, and give the expression for each mark."""
        written: dict[str, str] = {}

        def marked(value: Any, given: Any) -> Any:
            if isinstance(given, ast.Call) and _is_from_package(value):
                return given  # Such as pydantic's Field(...), which the same call makes again.
            mark = f"__default_{len(written)}__"
            written[mark] = self._write(value)
            return ast.Name(mark, ast.Load())

        pairs = zip(function.__defaults__ or (), arguments.defaults, strict=True)
        arguments.defaults = [marked(*pair) for pair in pairs]
        named = function.__kwdefaults__ or {}
        arguments.kw_defaults = [
            marked(named[each.arg], given) if each.arg in named else None
            for each, given in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        ]
        return written

    def _class(self, name: str, shape: type) -> None:
        node, methods = definitions.class_node(shape), definitions.methods_of(shape)
        for method in methods:
            definitions.function_node(method)  # It refuses one whose source has changed.
        home = vars(sys.modules[shape.__module__]) if shape.__module__ in sys.modules else {}
        scope = _Scope(methods[0].__globals__ if methods else home, methods)
        # An attribute may have been set since the class was made.
        after = [
            f"{name}.{key} = {self._write(value)}"
            for key, value in vars(shape).items()
            if type(shape) is type and not key.startswith("__") and _is_data(shape, value)
        ]
        self._statement(name, node, scope, {}, after)

    def _statement(
        self, name: str, node: ast.stmt, scope: _Scope, written: dict[str, str], after: list[str]
    ) -> None:
        """Add a definition: after what it needs at once, and before what it needs when called."""
        _refuse_own_imports(node)
        node = without_nonlocal(node, scope.cells)
        uses, names = uses_of(node), dict(written)
        for used in uses.at_once:
            if used not in written:
                names |= self._resolved(used, node, scope)
        for used in uses.in_hints:
            if used in scope.values and used not in uses.later:
                names |= self._resolved(used, node, scope)
        place = len(self._statements)
        self._statements.append("")
        for statement in after:
            self._add(statement)
        for used in uses.later:
            names |= self._resolved(used, node, scope)
        node = Renamer(names).visit(node)
        self._add(_as_named(node, name))
        self._statements[place] = self._statements.pop()

    def _resolved(self, used: str, node: ast.stmt, scope: _Scope) -> dict[str, str]:
        """The module's name for a name that a definition uses, or for its dotted forms."""
        if used in ("globals", "__file__"):
            self._path.append(used)
            raise Uncapturable(
                "hides what the function depends on", "name each value that it needs"
            )
        if used not in scope.values:
            if hasattr(builtins, used):
                return {}
            self._path.append(used)
            raise Uncapturable("is not defined", "define it before the contract is loaded")
        value = scope.values[used]
        if not isinstance(value, ModuleType):
            return {used: self._bind(scope.variable(used), value)}
        names = {}
        for dotted in _dotted_uses(node, used):
            module, steps = value, dotted.split(".")[1:]
            while steps and isinstance(vars(module).get(steps[0]), ModuleType):
                module = vars(module)[steps.pop(0)]
            reached = dotted.rsplit(".", len(steps))[0]
            if steps and not is_installed(module.__name__) and steps[0] in vars(module):
                member = self._bind((id(vars(module)), steps[0]), vars(module)[steps[0]])
                names[f"{reached}.{steps[0]}"] = member
            elif module is value or dotted.startswith("os.path"):
                names[used] = self._bind(scope.variable(used), value)
            else:  # Importing a package does not import the modules in it.
                names[reached] = self._named(module, reached.replace(".", "_"))
        return names


def _imported_as(value: Any) -> tuple[str, str] | None:
    if type(value) in (list, tuple, dict, set, frozenset) or is_users(value):
        return None
    return definitions.installed_name(value)


def _is_from_package(value: Any) -> bool:
    home = type(value).__module__
    return is_installed(home) and home.partition(".")[0] not in sys.stdlib_module_names


def _is_data(shape: type, value: Any) -> bool:
    return (
        not issubclass(shape, tuple) and not hasattr(type(value), "__get__") and not callable(value)
    )


def _dotted_uses(node: ast.AST, name: str) -> Iterator[str]:
    """Each whole chain of attributes that starts from the name."""
    start = node
    while isinstance(start, ast.Attribute):
        start = start.value
    if isinstance(start, ast.Name):
        if start.id == name:
            yield ast.unparse(node)
        return
    for child in ast.iter_child_nodes(start):
        yield from _dotted_uses(child, name)


def _refuse_own_imports(node: ast.stmt) -> None:
    for each in ast.walk(node):
        if isinstance(each, ast.Import):
            modules = [alias.name for alias in each.names]
        elif isinstance(each, ast.ImportFrom):
            modules = ["." * each.level + (each.module or "")]
        else:
            continue
        for module in modules:
            if definitions.is_own_module(module):
                fix = "move the import out of the function, to the top of the file or cell"
                raise Uncapturable(f"imports {module}, a module of your own", fix)


def _as_named(node: ast.stmt, name: str) -> str:
    if isinstance(node, ast.Assign):
        return f"{name} = {ast.unparse(node.value)}"
    assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    node.name = name
    return ast.unparse(node)
