"""A bundle from elsewhere runs no code and gets no key until the user says so."""

import contextlib
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from evalpact.contract.describe.permissions import permissions
from evalpact.contract.schema.nodes import annotated
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.manifest import file_digest
from evalpact_runner.bundle.reader import StoredBundle


def remember(folder: Path) -> None:
    """Note, outside the bundle, that this user made it here."""
    # Without a home to write to, the bundle is later treated as a stranger's, which is safe.
    with contextlib.suppress(OSError, RuntimeError):
        note = _note(folder)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()


def is_own(bundle: StoredBundle) -> bool:
    with contextlib.suppress(RuntimeError):
        return _note(bundle.folder).exists()
    return False


def _note(folder: Path) -> Path:
    """It covers the place and all that could run, so a moved or edited bundle is a stranger's."""
    digest = hashlib.sha256(bytes(folder.resolve()))
    for name in layout.files_in(folder):
        if name in (layout.CONTRACT, layout.RUN) or name.startswith(f"{layout.INPUTS}/"):
            digest.update(os.fsencode(f"\0{name}\0{file_digest(folder / name)}"))
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "evalpact" / "own-bundles" / digest.hexdigest()


def require_trust(
    bundle: StoredBundle, contract: Json, *, live: tuple[str, ...], trust: bool
) -> None:
    """`live` names the roles whose routes the command will call."""
    used = permissions(_with_routes(contract, live))
    # A route without a key gets only the bundle's own text. An environment's host gets calls.
    called = permissions(_with_routes(contract, ())).hosts
    if not trust and (used.programs or used.modules or used.key_variables or called):
        listed = {
            "programs": used.programs,
            "modules": used.modules,
            "hosts": used.hosts,
            "key variables": used.key_variables,
        }
        _require_own(bundle, listed, f"{layout.CONTRACT} and {layout.INPUTS}/")


def require_trusted_work(bundle: StoredBundle, contract: Json, *, trust: bool) -> None:
    """The contract is the user's own, but a check of it may run what the bundle's model wrote."""
    notes = (notes for key, _, notes in annotated(contract) if key[:1] == ("grader",))
    if not trust and (runs := {each["x-runs"] for each in notes if "x-runs" in each}):
        _require_own(bundle, {"programs": sorted(runs)}, "the trials")


def require_trusted_replies(bundle: StoredBundle, *, trust: bool) -> None:
    """The contract is the user's own, but its agent and its tools act on the bundle's replies."""
    if not trust:
        _require_own(bundle, {"programs": ["your agent, on the bundle's replies"]}, "the trials")


def _require_own(bundle: StoredBundle, listed: Mapping[str, Sequence[str]], to_read: str) -> None:
    if not is_own(bundle):
        lines = [f"  {label}: {item}" for label, items in listed.items() for item in items]
        head = f"{bundle.name} was made elsewhere, moved or edited, and this command would use:"
        raise InputError(
            "\n".join([head, *lines]), f"read {to_read} in the bundle, then add --trust"
        )


def _with_routes(contract: Json, roles: tuple[str, ...]) -> Json:
    def without(table: Json, key: str, role: str) -> Json:
        return {name: value for name, value in table.items() if name != key or role in roles}

    environment = dict(contract["environment"])
    if "user" in environment:
        environment["user"] = without(environment["user"], "route", "user")
    grader = without(contract["grader"], "judge", "judge")
    if "model" not in contract:  # A service's scaffold is the way to it.
        contract = without(contract, "scaffold", "model")
    return without(contract, "route", "model") | {"environment": environment, "grader": grader}
