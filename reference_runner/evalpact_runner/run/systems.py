"""Reading bundles for a comparison."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

from attrs import evolve

from evalpact.contract.load import load_stored
from evalpact.diagnostics import ContractError
from evalpact.errors import InputError
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.run.contents import contents_of, have_other
from evalpact_runner.stats.system import Conditions, System, system_of

_SAMPLED = 3
INSTALLING = ("route", "scaffold", "environment", "grader")


def read_systems(paths: Sequence[Path]) -> list[System]:
    with ExitStack() as stack:
        return systems_in([stack.enter_context(intact(path)) for path in paths])


def systems_in(bundles: Sequence[StoredBundle]) -> list[System]:
    """Each with what is needed to say how its tasks and files differ from the others'."""
    digests = [each.digests for each in bundles if each.run["digests"]]
    systems = []
    renewed: dict[str, str] = {}
    for bundle in bundles:
        with _naming(bundle.path):
            systems.append(with_contents(system_in(bundle), bundle, digests))
            if have_other(digests, *INSTALLING):
                renewed |= by_path(bundle)
        bundle.forget()
    systems = [_renewed(system, renewed) for system in systems]
    return named_apart(systems, [bundle.path for bundle in bundles])


def by_path(bundle: StoredBundle) -> dict[str, str]:
    """The bundle's digests, each by the one that a bundle with no `installed` has for it."""
    if bundle.contract and "installed" in bundle.contract:
        with suppress(ContractError):
            contract = load_stored(bundle.contract, bundle.folder / layout.INPUTS)
            return {old: contract.digests[name] for name, old in contract.digests_by_path.items()}
    return {}


def _renewed(system: System, renewed: Mapping[str, str]) -> System:
    if system.conditions is None or not renewed:
        return system
    digests = {name: renewed.get(old, old) for name, old in system.conditions.digests.items()}
    return evolve(system, conditions=evolve(system.conditions, digests=digests))


def with_contents(
    system: System, bundle: StoredBundle, others: Sequence[Mapping[str, str]]
) -> System:
    """`others` has the digests of the contracts that it will be set against."""
    if system.conditions is None or bundle.contract is None or bundle.is_harness:
        return system
    if have_other([bundle.digests, *others], "spec", "scaffold", "environment", "grader"):
        # Tasks that cannot be read here are known by their digests, as a public export's are.
        with suppress(ContractError):
            contract = load_stored(bundle.contract, bundle.folder / layout.INPUTS)
            contents = contents_of(contract, others)
            return evolve(system, conditions=evolve(system.conditions, contents=contents))
    return system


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
    with intact(path) as bundle, _naming(path):
        return system_in(bundle)


@contextmanager
def intact(path: Path) -> Iterator[StoredBundle]:
    with ExitStack() as stack:
        with _naming(path):
            bundle = stack.enter_context(open_bundle(path))
            bundle.require_intact(allow_unsealed=True)
        yield bundle


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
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
