"""Loading a contract: every step in order."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalpact.contract.digests import comparable, component_digests, digest
from evalpact.contract.inputs import Inputs, Link, relinked
from evalpact.contract.layers import Layer, Layers
from evalpact.contract.problems import TASKS, in_task
from evalpact.contract.resolve import Resolver
from evalpact.contract.shapes import contract_shape, member
from evalpact.contract.structure import name_checks, structured
from evalpact.contract.tasks import TaskSet
from evalpact.contract.text import read_lines
from evalpact.contract.types import Contract
from evalpact.diagnostics import Key
from evalpact.resources import Json


def load(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Contract:
    """Read a contract, or the `contract.toml` in a folder. Each override is `KEY=VALUE`.

    Raises ContractError with every mistake. It opens no connection and runs no code.
    """
    source = Path(path).absolute()
    if os.path.isdir(source):  # noqa: PTH112
        source /= "contract.toml"
    layers = Layers()
    layers.add_file(source)
    layers.problems.stop_on_errors()
    layers.override(overrides)
    return _contract(layers, Path(os.path.realpath(source)), None)


def load_resolved(document: Json, root: Path, overrides: Sequence[str] = ()) -> Contract:
    """Read a bundle's contract. Only a path in an override may lead out of `root`."""
    root = Path(os.path.realpath(root))
    layers = Layers()
    layers.add(Layer("contract.json", root, document))
    layers.override(overrides)
    return _contract(layers, root / "contract.json", root)


def _contract(layers: Layers, source: Path, fence: Path | None) -> Contract:
    problems = layers.problems
    inputs = Inputs(problems, fence)

    def link(value: Any, notes: Json, key: Key) -> Any:
        from_file = in_task(key) and isinstance(given, Link)
        return inputs.link(
            value, notes, key, given.path.parent if from_file else layers.origin(key)[0].folder
        )

    resolver = Resolver(problems, link)
    linked = resolver.resolve(layers.document, contract_shape(), ())
    given = member(linked, *TASKS)
    found = TaskSet(problems, inputs, resolver)
    if isinstance(given, Link):
        found.read(enumerate(json.loads(line) for line in read_lines(given.path) if line.strip()))
    elif given:
        found.read(enumerate(given))
    problems.stop_on_errors()
    name_checks(linked["grader"]["checks"])
    root = inputs.root(source.parent)
    found.settle(root)
    if isinstance(given, list):
        linked["spec"]["tasks"] = [found.linked.get(n, raw) for n, raw in enumerate(given)]
    resolved = relinked(linked, lambda link: link.under(root))
    tables = relinked(comparable(linked), lambda link: link.content)
    digests = component_digests(tables, *found.digests(range(len(found.tasks))))
    return Contract(
        name=resolved["name"],
        **structured(resolved),
        tasks=tuple(found.tasks),
        gold=found.gold,
        digest=digest(digests),
        digests=digests,
        resolved=resolved,
        source=source,
        root=root,
        inputs=inputs.hashes(root),
    )
