"""Delivered files as text, for a judge or a pattern to read."""

import io
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import PurePosixPath
from typing import Any

from evalpact.errors import missing_extra
from evalpact.rig import Failure

MAX_BYTES = 64 * 2**20
"""For a file, and for all that an Office file unpacks to."""
MAX_CHARACTERS = 4_000_000
MAX_CELLS = 5_000_000
MAX_PAGES = 2_000
_PACKAGES = {
    ".docx": "docx",
    ".xlsx": "openpyxl",
    ".xlsm": "openpyxl",
    ".pptx": "pptx",
    ".pdf": "pypdf",
}


def is_document(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _READERS


def require_reader(path: str) -> None:
    package = _PACKAGES.get(PurePosixPath(path).suffix.lower())
    if package and not find_spec(package):
        raise missing_extra(f"reading {path}", "documents")


def text_of(path: str, data: bytes) -> str:
    """Read a file by its suffix. This can take seconds, so call it off the event loop."""
    suffix = PurePosixPath(path).suffix.lower()
    require_reader(path)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        return _joined(_READERS.get(suffix, _plain)(data))
    except Exception as error:  # Each library has its own errors for a broken file, and many.
        detail = f"{path} cannot be read as {suffix or 'text'}: {error or type(error).__name__}"
        raise Failure("files.unreadable", detail) from error


def _joined(lines: Iterable[str]) -> str:
    kept, size = [], 0
    for line in lines:
        size += len(line) + 1
        if size > MAX_CHARACTERS:
            raise ValueError(f"it holds more than {MAX_CHARACTERS:,} characters")
        kept.append(line)
    return "\n".join(kept)


def _plain(data: bytes) -> Iterator[str]:
    if b"\0" in data:
        yield f"(a binary file of {len(data):,} bytes)"
    else:
        yield data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _archive(data: bytes) -> io.BytesIO:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MiB")
    return io.BytesIO(data)


def _docx(data: bytes) -> Iterator[str]:
    import docx

    document = docx.Document(_archive(data))
    yield from _blocks(document)
    for section in document.sections:
        for margin in (section.header, section.footer):
            if not margin.is_linked_to_previous:
                yield from _blocks(margin)


def _blocks(container: Any) -> Iterator[str]:
    for block in container.iter_inner_content():
        if hasattr(block, "rows"):
            for row in block.rows:
                yield " | ".join(" ".join(_blocks(cell)) for cell in row.cells)
        elif block.text:
            yield block.text


def _xlsx(data: bytes) -> Iterator[str]:
    import openpyxl

    # A file that a program wrote has formulas with no stored result, so both views are read.
    warnings.filterwarnings("ignore", module="openpyxl")
    written = openpyxl.load_workbook(_archive(data), read_only=True)
    stored = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    cells = 0
    for sheet, results in zip(written.worksheets, stored.worksheets, strict=True):
        yield f"# Sheet {sheet.title}"
        for row, values in zip(_rows(sheet), _rows(results), strict=True):
            cells += len(row) + 1
            if cells > MAX_CELLS:
                raise ValueError(f"it spans more than {MAX_CELLS:,} cells")
            pairs = zip(row, values, strict=True)
            if shown := [_cell(cell, held.value) for cell, held in pairs if cell.value is not None]:
                yield " | ".join(shown)


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would hide cells.
    return sheet.iter_rows()


def _cell(cell: Any, result: object) -> str:
    if cell.data_type != "f":
        return f"{cell.coordinate}: {cell.value}"
    formula = getattr(cell.value, "text", cell.value)
    return f"{cell.coordinate}: {'not calculated' if result is None else result} ({formula})"


def _pptx(data: bytes) -> Iterator[str]:
    import pptx

    for number, slide in enumerate(pptx.Presentation(_archive(data)).slides, 1):
        yield f"# Slide {number}"
        yield from _shapes(slide.shapes)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
            yield f"Notes: {notes.text}"


def _shapes(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        elif getattr(shape, "has_table", False):
            for row in shape.table.rows:
                yield " | ".join(cell.text for cell in row.cells)
        elif shape.has_text_frame and shape.text_frame.text:
            yield shape.text_frame.text


def _pdf(data: bytes) -> Iterator[str]:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pages = pypdf.PdfReader(io.BytesIO(data)).pages
    if len(pages) > MAX_PAGES:
        raise ValueError(f"it has more than {MAX_PAGES:,} pages")
    for number, page in enumerate(pages, 1):
        yield f"# Page {number}"
        yield page.extract_text()


_READERS: dict[str, Callable[[bytes], Iterator[str]]] = {
    ".docx": _docx,
    ".xlsx": _xlsx,
    ".xlsm": _xlsx,
    ".pptx": _pptx,
    ".pdf": _pdf,
}
