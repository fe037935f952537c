"""Reading bundles for a comparison."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from attrs import evolve

from evalpact.errors import InputError
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.stats.system import Conditions, System, system_of

_SAMPLED = 3


def read_systems(paths: Sequence[Path]) -> list[System]:
    return named_apart([read_system(path) for path in paths], paths)


def named_apart(systems: Sequence[System], paths: Sequence[Path]) -> list[System]:
    """Each is named by its folder or, where two folders have one name, by its path."""
    plain = Counter(system.name for system in systems)
    named: dict[str, System] = {}
    for place, (system, path) in enumerate(zip(systems, paths, strict=True), 1):
        name = system.name if plain[system.name] == 1 else str(path)
        while name in named:
            name += f" ({place})"
        named[name] = evolve(system, name=name)
    return list(named.values())


def read_system(path: Path) -> System:
    try:
        with open_bundle(path) as bundle:
            bundle.require_intact(allow_unsealed=True)
            return system_in(bundle)
    except InputError as error:
        where = "" if error.message.startswith(str(path)) else f"{path}: "
        raise InputError(where + error.message, error.fix) from error


def system_in(bundle: StoredBundle) -> System:
    system = system_of(bundle.name, bundle.trials(), bundle.plan, _conditions(bundle))
    return evolve(
        system,
        run_id=bundle.run["id"],
        imported=bundle.run["imported"],
        against=bundle.against,
    )


def _conditions(bundle: StoredBundle) -> Conditions | None:
    if bundle.preflight is None or bundle.run["digests"] is None:
        return None
    tools = {tool["name"]: tool for tool in bundle.preflight["tools"]}
    return Conditions(
        digest=bundle.run["digest"] or "",
        digests=bundle.run["digests"],
        grading_rules=bundle.grading_rules,
        contract=bundle.contract,
        task_digests=bundle.task_digests(),
        tools=tools if bundle.contract else None,
        answered_as=tuple(bundle.preflight["routes"].get("model", {}).get("models", ())),
        lacking={
            each["capability"]: each["evidence"]
            for each in bundle.preflight["findings"]
            if each["verdict"] == "unsupported"
        },
        fingerprint=bundle.preflight.get("fingerprint"),
        prompt_sizes=dict(_prompt_sizes(bundle)),
    )


def _prompt_sizes(bundle: StoredBundle) -> Iterator[tuple[str, int]]:
    model = bundle.digests["model"]
    for _, events in bundle.traces({(task, 0) for task in islice(bundle.places, _SAMPLED)}):
        own = [event for event in events if event.get("to") == "model"]
        kinds = [event["event"] for event in own]
        if "reply" in kinds and kinds[: kinds.index("reply")].count("request") == 1:
            *messages, request = own[: kinds.index("request") + 1]
            sent = [model, messages, request.get("tools"), request.get("schema")]
            if size := own[kinds.index("reply")]["usage"]["input_tokens"]:
                yield json.dumps(sent, sort_keys=True), size
