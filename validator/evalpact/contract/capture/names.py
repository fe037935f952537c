"""The outer names that a statement uses, and giving them other names."""

import __future__

import ast
import dis
from collections.abc import Collection, Mapping
from types import CodeType

from attrs import field, frozen

from evalpact.contract.capture.definitions import Function, codes_in

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


@frozen
class Uses:
    """Each is an ordered set."""

    at_once: dict[str, None] = field(factory=dict)
    """Read when the statement runs, as a base class is."""
    later: dict[str, None] = field(factory=dict)
    """Read when a function is called."""
    in_hints: dict[str, None] = field(factory=dict)
    """Read only by what looks at type hints."""


def uses_of(statement: ast.stmt) -> Uses:
    text, uses = ast.unparse(statement), Uses()
    _gather(compile(text, "", "exec", __future__.annotations.compiler_flag, True), uses)
    hinted = Uses()
    _gather(compile(text, "", "exec", dont_inherit=True), hinted)
    for name in (*hinted.at_once, *hinted.later):
        if name not in uses.at_once:
            uses.in_hints[name] = None
    return uses


def _gather(module: CodeType, uses: Uses) -> None:
    for code in codes_in(module):
        is_called_later = code.co_name not in _COMPREHENSIONS or "<locals>" in code.co_qualname
        stored = {"__name__", "__annotations__"}
        for step in dis.get_instructions(code):
            if step.opname == "STORE_NAME":
                stored.add(step.argval)
            elif step.opname == "LOAD_NAME" and step.argval not in stored:
                uses.at_once[step.argval] = None
            elif step.opname == "LOAD_GLOBAL":
                (uses.later if is_called_later else uses.at_once)[step.argval] = None


def without_nonlocal(statement: ast.stmt, free: Collection[str]) -> ast.stmt:
    """A closure's variables become the module's."""

    class ToGlobal(ast.NodeTransformer):
        def visit_Nonlocal(self, node: ast.Nonlocal) -> list[ast.stmt]:
            return [ast.Global([n]) if n in free else ast.Nonlocal([n]) for n in node.names]

    changed: ast.stmt = ToGlobal().visit(statement)
    return changed


class Renamer(ast.NodeTransformer):
    """Replaces names, and dotted ones such as `helpers.clean`, but not parameters."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(self._names.get(node.id, node.id), node.ctx)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = self._names.get(ast.unparse(node))
        return ast.Name(name, node.ctx) if name else self.generic_visit(node)

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Global([self._names.get(name, name) for name in node.names])

    def visit_FunctionDef(self, node: Function) -> ast.AST:
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        inner = Renamer({k: v for k, v in self._names.items() if k.partition(".")[0] not in own})
        if isinstance(node, ast.Lambda):
            node.args, node.body = self.visit(node.args), inner.visit(node.body)
            return node
        body, node.body = node.body, []
        self.generic_visit(node)
        node.body = [inner.visit(each) for each in body]
        return node

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef
