"""The files of a bundle, and the limits on reading one."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema_rs
import orjson

from evalpact.errors import InputError
from evalpact.resources import schema

FORMAT = 1

MANIFEST = "manifest.json"
RUN = "run.json"
CONTRACT = "contract.json"
INPUTS = "inputs"
PREFLIGHT = "preflight.json"
AUDIT = "audit.json"
BASELINE = "baseline.json"
PLANNED = "planned.jsonl"
TRIALS = "trials.jsonl"
TRACES = "traces.jsonl"
BLOBS = "blobs"
LOG = "log.jsonl"
SUMMARY = "summary.json"
PAGE = "report.html"
SECOND_PASS = "second-pass"
RULINGS = "rulings.jsonl"
CHANGES = "changes.jsonl"
REQUESTS = "requests.jsonl"
HARNESS = "harness"

MOST_FILES = 2_000_000
MOST_TRIALS = 20_000_000
MOST_JSON_BYTES = 512 * 2**20
"""For one JSON file, or one line."""


class DamagedBundle(InputError):
    def __init__(self, message: str) -> None:
        super().__init__(
            message, "get a fresh copy of the bundle; evalpact verify lists the damage"
        )


def files_in(folder: Path) -> list[str]:
    """Every file, by its POSIX path. Only plain files and folders are allowed."""
    found: list[str] = []
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False):
                    found.append(prefix + entry.name)
                else:
                    raise DamagedBundle(f"{prefix}{entry.name} is a link or a special file")
                if len(found) + len(waiting) > MOST_FILES:
                    raise DamagedBundle(f"{folder} holds more than {MOST_FILES:,} files")
    return sorted(found)


def read_json(folder: Path, name: str) -> Any:
    path = folder / name
    if not path.is_file():
        raise DamagedBundle(f"{name} is missing")
    if path.stat().st_size > MOST_JSON_BYTES:
        raise DamagedBundle(f"{name} is larger than {MOST_JSON_BYTES >> 20} MiB")
    return parse(path.read_bytes(), name)


def parse(text: bytes, where: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise DamagedBundle(f"{where} is not JSON: {error.msg}") from None


def lines_in(folder: Path, name: str) -> Iterator[bytes]:
    """Each whole line. A last line without its line end was torn by a crash, and is no record."""
    if not (folder / name).is_file():
        raise DamagedBundle(f"{name} is missing")
    with (folder / name).open("rb", buffering=2**18) as file:
        while (line := file.readline(MOST_JSON_BYTES)).endswith(b"\n"):
            yield line
    if len(line) == MOST_JSON_BYTES:
        raise DamagedBundle(f"a line of {name} is longer than {MOST_JSON_BYTES >> 20} MiB")


def json_lines(folder: Path, name: str) -> Iterator[Any]:
    for number, line in enumerate(lines_in(folder, name), 1):
        try:
            yield orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise DamagedBundle(f"{name}, line {number}, is not JSON: {error.msg}") from None


@cache
def _validator(name: str) -> jsonschema_rs.Validator:
    # jsonschema takes a millisecond for each trial, and a bundle may hold a million.
    return jsonschema_rs.Draft202012Validator(schema(name))


def validated(value: Any, name: str, where: str) -> Any:
    try:
        _validator(name).validate(value)
    except jsonschema_rs.ValidationError as error:
        key = ".".join(map(str, error.instance_path)) or "the top"
        raise DamagedBundle(f"{where} breaks its schema at {key}: {error.message[:200]}") from None
    except ValueError as error:
        raise DamagedBundle(f"{where} cannot be checked: {error}") from None
    return value
