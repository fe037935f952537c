"""Loading a contract: every step in order."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from evalpact.contract import rules
from evalpact.contract.agent_files import (
    COMMAND,
    is_harness,
    is_own_program,
    is_servers_own,
    record_program,
)
from evalpact.contract.agent_secrets import AgentSecrets
from evalpact.contract.digests import comparable, component_digests, digest, digest_of_set
from evalpact.contract.inputs import Inputs, relinked
from evalpact.contract.installed import make_absolute, record_installed
from evalpact.contract.layers import Layer, Layers
from evalpact.contract.limits import too_deep
from evalpact.contract.origin import Origin
from evalpact.contract.problems import TASKS, Problems, is_sound
from evalpact.contract.python_values import is_in_main, references
from evalpact.contract.rules.draft import Draft
from evalpact.contract.schema.nodes import annotated, contract_schema, member
from evalpact.contract.schema.resolve import Linker, Resolver
from evalpact.contract.schema.structure import name_checks, structured
from evalpact.contract.secrets import find_secrets
from evalpact.contract.stored import Stored
from evalpact.contract.tasks.datasets import FORMS
from evalpact.contract.tasks.logs import LoggedReply
from evalpact.contract.tasks.replies import COLUMN, ReplyColumn, digest_of_replies
from evalpact.contract.tasks.sources import from_rows, records
from evalpact.contract.tasks.task_set import TaskSet
from evalpact.contract.text import shown
from evalpact.contract.types import Contract
from evalpact.diagnostics import ContractError, Key, Place
from evalpact.resources import Json

_STORED = "contract.json"


def load(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Contract:
    """Read a contract, or the `contract.toml` in a folder. Each override is `KEY=VALUE`.

    Raises ContractError with every mistake. It opens no connection and runs no code.
    """
    layers, source = layers_of(path)
    layers.override(overrides)
    layers.problems.stop_on_errors()
    return contract_of(Origin(layers, source))


def layers_of(path: str | os.PathLike[str]) -> tuple[Layers, Path]:
    """The keys of a contract's file and its bases, and the file's real path."""
    source = Path(path).absolute()
    if os.path.isdir(source):  # noqa: PTH112
        source /= "contract.toml"
    layers = Layers()
    if not os.path.exists(source) and os.path.exists(source.with_name("trials.jsonl")):  # noqa: PTH110
        name = shown(source.parent)
        message, help = f"{name} is a bundle, not a contract", f"to read it: evalpact report {name}"
        layers.problems.add("unknown-format", (), message, help, Place(name))
    elif source.suffix.lower() in (*FORMS, ".gz", ".xlsx"):
        message = f"{shown(source)} is not a contract, which is a TOML file"
        help = "to write one for these tasks: evalpact init DIR --tasks FILE"
        layers.problems.add("unknown-format", (), message, help, Place(shown(source)))
    else:
        layers.add_file(source)
    layers.problems.stop_on_errors()
    return layers, Path(os.path.realpath(source))


def contract_of(origin: Origin) -> Contract:
    """Check and resolve the keys, once every override is among them."""
    layers = origin.layers
    _capture_main(layers)
    make_absolute(layers)
    if layers.code:
        layers.add(Layer("a function", Path.cwd(), {"code": layers.code}))
    origin.put_replies_in_file()
    contract = _contract(layers, origin.source, origin.fence, origin.stored)
    has_program = origin.fence is None and is_own_program(contract.resolved)
    if has_program and (files := AgentSecrets(contract).masked_files()):
        # A bundle will hold these files masked, so the digests must count them so too.
        masked = {contract.root / name: data for name, data in files.items()}
        contract = _contract(layers, origin.source, None, masked=masked)
    return evolve(contract, origin=origin)


def _capture_main(layers: Layers) -> None:
    """`__main__` is another module in each process, so its functions are taken as source."""
    named = [
        key
        for key, value, notes in annotated(layers.document)
        if notes.get("x-module") and is_in_main(value) and layers.origin(key)[0].name != _STORED
    ]
    found = references([member(layers.document, *key) for key in named], layers.code)
    for key, reference in zip(named, found, strict=True):
        layers.replace(key, reference)


def load_resolved(document: Json, root: Path, overrides: Sequence[str] = ()) -> Contract:
    """Read a contract that is given as JSON. Only a path in an override may lead out of `root`."""
    return _from_json(document, root, overrides, None)


def load_stored(document: Json, root: Path, overrides: Sequence[str] = ()) -> Contract:
    """Read a bundle's contract as it was run. Later defaults and rules apply only to overrides."""
    stored = Stored(document)
    if overrides:
        with suppress(ContractError):  # The second load reports it, unless an override mends it.
            _from_json(document, root, (), stored)
        stored.stop_excusing()
    return _from_json(document, root, overrides, stored)


def _from_json(
    document: Json, root: Path, overrides: Sequence[str], stored: Stored | None
) -> Contract:
    root = Path(os.path.realpath(root))
    layers = Layers()
    if not isinstance(document, dict) or too_deep(document):
        message = "a resolved contract is a JSON object, nested within the limit"
        layers.problems.add(
            "wrong-type", (), message, "use a bundle's contract.json", Place("contract.json")
        )
        layers.problems.stop_on_errors()
    layers.add(Layer(_STORED, root, document))
    layers.override(overrides)
    layers.problems.stop_on_errors()
    return contract_of(Origin(layers, root / _STORED, root, stored))


def _contract(
    layers: Layers,
    source: Path,
    fence: Path | None,
    stored: Stored | None = None,
    named: frozenset[Path] = frozenset(),
    masked: Mapping[Path, bytes] | None = None,
) -> Contract:
    problems = layers.problems
    for_rules = stored.excusing(problems) if stored else problems
    _require_known_format(layers.document, problems)
    inputs = Inputs(problems, fence)
    inputs.included = _included(layers) | named
    inputs.masked = masked or {}
    if isinstance(layers.document.get("code"), dict):
        inputs.code = layers.document["code"]
    find_secrets(layers.document, for_rules)

    link = partial(_link, layers, inputs, fence)
    document = Resolver(problems, link).resolve(layers.document, contract_schema(), ())
    _complete(document, layers, inputs, source, fence)
    are_rows = layers.origin(TASKS)[0].from_python
    found, chosen, replies = _tasks(document, problems, inputs, link, are_rows=are_rows)
    if more := inputs.named_and_left_out() - named:
        # A bundle will hold these inside their folders, so the folders' digests must too.
        return _contract(layers, source, fence, stored, named | more, masked)
    root = inputs.root(source.parent)
    found.settle(root)
    inputs.report_left_out()
    draft = Draft(document, found, chosen, for_rules)
    rules.check(draft)
    waived = {waiver["code"] for _, waiver in draft.items("waive")}
    problems.stop_on_errors(waived)

    if isinstance(document["spec"]["tasks"], list):
        document["spec"]["tasks"] = list(found.kept.values())
        document["spec"].pop("fields", None)  # The rows have become tasks.
    settings = structured(relinked(document, lambda link: link.under(root)))
    if stored:
        document = stored.without_later_defaults(document, layers.document)
    record_installed(document, layers, fence)
    problems.stop_on_errors(waived)
    resolved = relinked(document, lambda link: link.under(root))
    if replies is not None:
        scaffold = settings["scaffold"]
        settings["scaffold"] = evolve(scaffold, options=scaffold.options | {"replies": replies})
    tables = _tables(document, replies)
    visible = digest_of_set(map(found.store.visible_digest, chosen))
    hidden = digest_of_set(map(found.store.hidden_digest, chosen))
    digests = by_path = component_digests(tables, visible, hidden)
    if (earlier := _by_name_alone(document, layers.document)) is not document:
        by_path = component_digests(_tables(earlier, replies), visible, hidden)
    return Contract(
        name=resolved["name"],
        **settings,
        **found.store.for_contract(chosen),
        digest=digest(digests),
        digests=digests,
        digests_by_path=by_path,
        task_keys={name: tables[name] for name in ("spec", "grader")},
        resolved=resolved,
        source=source,
        root=root,
        inputs=inputs.hashes(root),
        left_out=inputs.left_out(root),
        warnings=tuple(problems.diagnostics(waived)),
    )


def _link(
    layers: Layers, inputs: Inputs, fence: Path | None, value: Any, notes: Json, key: Key
) -> Any:
    """The value, with each path in it noted as an input."""
    if key == COMMAND and is_own_program(layers.document):
        return value
    if isinstance(value, list) and notes.get("x-command"):
        return [_word(word, (*key, n), layers, inputs, fence) for n, word in enumerate(value)]
    return inputs.link(value, notes, key, layers.origin(key)[0].folder)


def _complete(
    document: Json, layers: Layers, inputs: Inputs, source: Path, fence: Path | None
) -> None:
    """Add to the resolved document what the contract implies and does not state."""
    if is_own_program(layers.document) and is_sound(layers.problems.broken, ("scaffold",)):
        record_program(document["scaffold"], layers, inputs, source, fence)
    if member(document, "scaffold", "own_settings"):
        document.setdefault("model", {})
    name_checks(member(document, "grader", "checks"))
    document.pop("code", None)
    if inputs.used_code:
        document["code"] = inputs.used_code


def _word(word: Any, key: Key, layers: Layers, inputs: Inputs, fence: Path | None) -> Any:
    """A bundle's words stay as they were run, and an agent's in a workspace name files there."""
    folder, waivers = layers.origin(key)[0].folder, layers.document.get("waive")
    codes = [member(each, "code") for each in waivers] if isinstance(waivers, list) else []
    takes_bare = folder != fence and key[:-1] != COMMAND and "unrecorded-file" not in codes
    takes_bare = takes_bare and is_servers_own(str(word), key[-1] == 0, folder)
    return inputs.word(word, key, folder, takes_bare=takes_bare)


def _by_name_alone(document: Json, given: Json) -> Json:
    """As a bundle has it that records neither what is installed nor a server's bare file names."""
    if "installed" in document:
        document = document | {"installed": {}}
    command = member(document, "environment", "command") or []
    written = member(given, "environment", "command") or []
    words = [
        word if text.startswith(("./", "../")) else text
        for word, text in zip(command, written, strict=True)
    ]
    if any(word is not linked for word, linked in zip(words, command, strict=True)):
        return document | {"environment": document["environment"] | {"command": words}}
    return document


def _tables(document: Json, replies: dict[str, LoggedReply] | None) -> Json:
    tables: Json = relinked(comparable(document), lambda link: link.content)
    if replies is not None:
        tables["scaffold"] |= {"replies": digest_of_replies(replies)}
    return tables


def _included(layers: Layers) -> set[Path]:
    given = layers.document.get("include")
    names = [n for n in given if isinstance(n, str)] if isinstance(given, list) else []
    folder = layers.origin(("include",))[0].folder
    return {Path(os.path.normpath(folder / name.replace("\\", "/"))) for name in names}


def _require_known_format(document: Json, problems: Problems) -> None:
    """The keys of a later format are not mistakes, so none is reported."""
    known, given = contract_schema().properties["format"].notes["const"], document.get("format")
    if isinstance(given, int) and given > known:
        message = f"this evalpact reads format {known}, and the contract is in a later one"
        problems.add("unknown-format", ("format",), message, "upgrade evalpact")
        problems.stop_on_errors()


def _tasks(
    document: Json, problems: Problems, inputs: Inputs, link: Linker, *, are_rows: bool
) -> tuple[TaskSet, Sequence[int], dict[str, LoggedReply] | None]:
    """Every sound task, the positions of those that would run, and any replies to them."""
    given = member(document, *TASKS)

    def link_beside_file(value: Any, notes: Json, key: Key) -> Any:
        return inputs.link(value, notes, key, given.path.parent)

    inline = isinstance(given, list)
    found = TaskSet(problems, inputs, Resolver(problems, link if inline else link_beside_file))
    if given is None or not is_sound(problems.broken, ("spec", "fields")):
        problems.broken.add(TASKS)
        return found, (), None
    table, name = member(document, "spec", "fields"), member(document, *COLUMN)
    has_replies = name and not inline and is_sound(problems.broken, COLUMN)
    column = ReplyColumn(name, given, table, problems) if has_replies else None
    if column:
        rows = column.records()
    elif inline and are_rows:
        rows = from_rows(given, table, problems)
    else:
        rows = records(given, table, problems)
    found.read(rows, keep=inline)
    if not found.numbers and not is_harness(document):
        problems.add("no-tasks", TASKS, "there are no tasks")
    whole = is_sound(problems.broken, TASKS, ("spec", "subset"))
    subset = member(document, "spec", "subset")
    chosen = found.choose(subset or {}) if whole or not subset else ()
    return found, chosen, column.read(found, chosen) if column and whole else None
