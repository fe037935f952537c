"""Proofs of routes, kept in the user's cache folder so that the next run need only confirm them."""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import cattrs
import orjson
from attrs import evolve

from evalpact.contract.describe.permissions import permissions
from evalpact.contract.types import Contract, Endpoint, Requires
from evalpact.preflight import proof as proof_module
from evalpact.preflight.proof import Proof
from evalpact_runner.bundle.encoding import Encoder

_converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})
# Only a forwarded request has these bytes, and no probe is forwarded.
_converter.register_structure_hook_func(lambda kind: "Received" in str(kind), lambda *_: None)


class ProofCache:
    """A file that is damaged, or cannot be written, only means that the probes are sent again."""

    def __init__(self, contract: Contract, *, fresh: bool = False) -> None:
        self._variables = permissions(contract.resolved).key_variables
        self._encoder = Encoder(self._variables)
        self._fresh = fresh
        self._is_swept = False

    def load(self, endpoint: Endpoint) -> Proof | None:
        if self._fresh or not (file := self._file(endpoint)):
            return None
        try:
            checksum, _, data = file.read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != _checksum(data):
            return None
        proof = _converter.structure(orjson.loads(data), Proof)
        return None if proof.has_expired else proof

    def save(self, endpoint: Endpoint, proof: Proof) -> None:
        if not (file := self._file(endpoint)):
            return
        data = self._encoder.line(_converter.unstructure(proof))
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                draft.write(_checksum(data) + b"\n" + data)
            Path(draft.name).replace(file)
            if not self._is_swept:
                self._is_swept = True
                _delete_expired(file.parent)

    def _file(self, endpoint: Endpoint) -> Path | None:
        """None for a route with no address: a model or a client in this process may be edited."""
        route = endpoint.route
        if "base_url" not in route.options:
            return None
        # Two keys may be routed apart. The cap and the needs are confirmed anew each time.
        keys = [os.environ.get(name) for name in self._variables if name in str(route.options)]
        model = evolve(endpoint.model, max_output_tokens=0)
        identity = (_probes_version(), model, evolve(route, requires=Requires()), keys)
        return cache_folder() / "proofs" / _checksum(ascii(identity).encode()).decode()


def cache_folder() -> Path:
    if own := os.environ.get("EVALPACT_CACHE"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evalpact"


def _delete_expired(folder: Path) -> None:
    """A judge's replies may quote a task, so no proof is left lying after its day."""
    oldest = time.time() - proof_module.LASTS.total_seconds()
    for file in folder.glob("[0-9a-f]" * 64):
        with suppress(OSError):  # Another run may have been quicker.
            if file.stat().st_mtime < oldest:
                file.unlink()


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


@cache
def _probes_version() -> bytes:
    """Of the preflight's source, so that no other version's proof is taken for this one's."""
    files = sorted(Path(proof_module.__file__).parent.rglob("*.py"))
    return _checksum(b"".join(file.read_bytes() for file in files))
