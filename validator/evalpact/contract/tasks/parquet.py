"""The rows of a Parquet file, as JSON."""

import hashlib
import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalpact.contract import limits
from evalpact.contract.text import Unreadable, extra, read_by_library, shown
from evalpact.resources import Json

_BATCH = 64
_NARROW = re.compile(r"\b(half)?float\b(?!:)")
_IMAGES = {
    "png": re.compile(rb"\x89PNG"),
    "jpg": re.compile(rb"\xff\xd8\xff"),
    "gif": re.compile(rb"GIF8"),
    "webp": re.compile(rb"(?s)RIFF....WEBP"),
}


def image_name(data: bytes) -> str | None:
    """The path that stands for an image inside the file. `init` saves the image there."""
    for suffix, start in _IMAGES.items():
        if start.match(data):
            return f"images/{hashlib.sha256(data).hexdigest()[:24]}.{suffix}"
    return None


def parquet_bytes(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each binary value in the file, with its column."""
    parquet = extra("pyarrow.parquet", "parquet", path)
    with read_by_library(path, "Parquet"), parquet.ParquetFile(path) as file:
        columns = [each.name for each in file.schema_arrow if "binary" in str(each.type)]
        for batch in file.iter_batches(_BATCH, columns=columns, use_threads=False):
            for column, values in batch.to_pydict().items():
                yield from ((column, data) for data in _bytes_in(values))


def _bytes_in(value: Any) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _bytes_in(inner)


def parquet_rows(path: Path) -> Iterator[Json]:
    parquet = extra("pyarrow.parquet", "parquet", path)
    with read_by_library(path, "Parquet"), parquet.ParquetFile(path) as file:
        about = file.metadata
        groups = map(about.row_group, range(about.num_row_groups))
        _require_within_limits(path, about.num_rows, sum(g.total_byte_size for g in groups))
        size = 0
        narrow = {f.name: m for f in file.schema_arrow if (m := _NARROW.search(str(f.type)))}
        for batch in file.iter_batches(_BATCH, use_threads=False):
            # A value that repeats is stored once, so the stated size can be far too low.
            _require_within_limits(path, 0, size := size + batch.nbytes)
            for row in batch.to_pylist():
                written = {
                    n: _as_written(row[n], "<e" if m[1] else "<f") for n, m in narrow.items()
                }
                yield _as_json(row | written)


def _as_written(value: Any, form: str) -> Any:
    """A float of 32 or 16 bits as its shortest decimal: 0.1, and not 0.10000000149011612."""
    if isinstance(value, dict):
        return {key: _as_written(inner, form) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_as_written(item, form) for item in value)
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**24):
        for short in (float(f"{value:.{digits}g}") for digits in range(1, 10)):
            with suppress(OverflowError):
                if struct.unpack(form, struct.pack(form, short)) == (value,):
                    return short
    return value


def _require_within_limits(path: Path, rows: int, size: int) -> None:
    if rows > limits.TASKS or size > limits.TASK_FILE_BYTES:
        limit = f"{limits.TASKS:,} tasks or {limits.TASK_FILE_BYTES // limits.MIB} MiB, unpacked"
        raise Unreadable("too-large", f"{shown(path)} is past the limit of {limit}")


def _as_json(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        value = dict(value)  # A map comes as pairs.
    if isinstance(value, dict):
        # Each row has every key that any row has, so a null is a key that this one lacks.
        return {str(k): inner for k, v in value.items() if (inner := _as_json(v)) is not None}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) <= limits.INTEGER
        return None if math.isnan(value) else int(value) if is_whole else value
    if isinstance(value, bytes):
        return image_name(value)
    return value if value is None or isinstance(value, str | int) else str(value)
