"""Reading from several contracts what is needed to say how their tasks and files differ."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from attrs import asdict, evolve

from evalpact.contract.agent_secrets import AgentSecrets
from evalpact.contract.digests import COMPONENTS
from evalpact.contract.inputs import IN_CODE, MASKED
from evalpact.contract.types import Contract, Gold, Task
from evalpact_runner.stats.system import Contents, Identity, Source

MOST_DIFFED_BYTES = 2**18
_TASK_SOURCES = ("spec.tasks", "spec.fields", "spec.subset")


def have_other(digests: Sequence[Mapping[str, str]], *components: str) -> bool:
    return any(len({each[name] for each in digests}) > 1 for name in components)


def contents_of(contract: Contract, others: Sequence[Mapping[str, str]]) -> Contents:
    """`others` has the digests of the contracts that it will be set against."""
    every = [contract.digests, *others]
    differing = [name for name in COMPONENTS if have_other(every, name)]
    return Contents(
        keys=contract.task_keys,
        tasks=dict(_identities(contract)) if have_other(every, "spec", "grader") else {},
        sources=dict(_sources(contract, differing)),
    )


def _identities(contract: Contract) -> Iterator[tuple[str, Identity]]:
    held = _held(contract)
    digests = zip(contract.tasks, contract.task_digests, contract.gold_digests, strict=True)
    for task, visible, gold in digests:
        yield task.id, Identity(_content(task, contract.gold[task.id], held), visible, gold)


def _held(contract: Contract) -> dict[str, list[tuple[str, str]]]:
    """For each file and folder, the files in it with their digests."""
    held: dict[str, list[tuple[str, str]]] = {}
    for name, digest in contract.inputs.items():
        path = PurePosixPath(name)
        for place in (path, *path.parents):
            held.setdefault(str(place), []).append((str(path.relative_to(place.parent)), digest))
    return held


def _content(task: Task, gold: Gold, held: Mapping[str, Any]) -> bytes:
    """A digest of the question and its gold, whatever the task's id, tags and cluster."""
    question = asdict(evolve(task, id="", tags=(), cluster=None))
    for key in ("images", "files"):
        question[key] = [held.get(path) for path in question[key]]
    answer = asdict(gold)
    answer["solution_files"] = held.get(gold.solution_files or "")
    if gold.tests:
        answer["tests"] = gold.tests | {"folder": held.get(gold.tests.get("folder", ""))}
    return hashlib.sha256(repr(_in_order([question, answer])).encode()).digest()


def _in_order(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _in_order(value[key]) for key in sorted(value)}
    return list(map(_in_order, value)) if isinstance(value, list | tuple) else value


def _sources(contract: Contract, components: Sequence[str]) -> Iterator[tuple[str, Source]]:
    """The files that these components name, and the texts that they hold."""
    has_secrets = MASKED in contract.left_out.values()
    masked = AgentSecrets(contract).masked_files() if has_secrets else {}
    held, code = _held(contract), contract.resolved.get("code", {})
    for component in components:
        for key, text in _texts(component, contract.resolved.get(component)):
            path = text.removeprefix("./").rpartition(":")[0] or text.removeprefix("./")
            source = _source(component, text.encode(errors="replace"))
            yield key, source._replace(is_short="\n" not in text)
            if path.startswith(IN_CODE) and path[1:] in code:
                yield key, _source(component, code[path[1:]].encode(errors="replace"))
            elif key not in ("scaffold.cwd", "scaffold.origin"):
                for inner, digest in held.get(path, ()):
                    name = str(PurePosixPath(path).parent / inner)
                    file = contract.root / name
                    if file.stat().st_size > MOST_DIFFED_BYTES:
                        yield name, Source(component, digest, None)
                    else:
                        yield name, _source(component, masked.get(name) or file.read_bytes())


def _texts(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if key in _TASK_SOURCES:
        return
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(f"{key}.{name}", inner)
    elif isinstance(value, list):
        for n, inner in enumerate(value):
            yield from _texts(f"{key}[{n}]", inner)


def _source(component: str, data: bytes) -> Source:
    text = None if b"\0" in data else data.decode(errors="replace")
    return Source(component, hashlib.sha256(data).hexdigest(), text)
