"""The files that an agent handed in, taken out of a bundle."""

from pathlib import Path, PurePosixPath

from evalpact_runner.bundle.layout import DamagedBundle
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.shapes import Event


def write_submitted(bundle: StoredBundle, events: list[Event], out: Path) -> list[Path]:
    """Write the files of a trial's last submission under `out`, and return their paths."""
    handed_in = [event for event in events if event["event"] == "work"]
    files = handed_in[-1].get("files", {}) if handed_in else {}
    written = []
    for name, blob in files.items():
        inside = PurePosixPath(name)
        if inside.is_absolute() or ".." in inside.parts or "\0" in name or not inside.parts:
            raise DamagedBundle(f"the delivered file {name!r} leads out of its folder")
        if blob:
            (out / inside).parent.mkdir(parents=True, exist_ok=True)
            (out / inside).write_bytes(bundle.blob(blob))
            written.append(out / inside)
    return written
