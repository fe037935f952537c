"""Columns of images, which are sent, and of other files, which cannot be."""

import re
from pathlib import Path

from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.cells import text_of
from evalpact.contract.tasks.datasets import form_of
from evalpact.contract.tasks.expectations import items_in
from evalpact.contract.tasks.parquet import image_name, parquet_bytes
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted

_IMAGE = re.compile(r"(?i)(?!\w+://)[^?\n]+\.(?:png|jpe?g|gif|webp)")
_MEDIA = re.compile(
    r"(?i)data:\w+/[\w.+-]+;base64,.*|(?:iVBORw0KGgo|/9j/)\S{40,}"
    r"|\S+\.(?:png|jpe?g|gif|webp|bmp|tiff?|svg|heic|wav|mp3|flac|ogg|m4a|mp4|mov|webm)(?:\?\S*)?"
)
_PICTURES = re.compile(r"(?:.*_)?(?:image|img|picture|photo|screenshot|audio|video)s?(?:_?\d+)?")
_FILES = re.compile(
    r"(?:input_)?(?:file|attachment|attached_file|document|pdf|path|image|img)s?"
    r"(?:_?(?:name|path|url|file))?s?(?:_?\d+)?"
)
_FILE = re.compile(r"\w+://\S+|[^\n]{1,200}\.[A-Za-z]\w{1,4}")
_PARTS = ("", ".bytes", ".*.bytes", ".path", ".*.path")
_FIX = (
    "save images as PNG, JPEG, GIF or WebP files and give their paths, and other files as text in "
    "a column; if the questions do not need it, name the columns that they do need with --question"
)


def image_column(survey: Survey, column: str) -> str | None:
    """The column, or the part of it, that holds the paths of images."""
    for part in _PARTS:
        names = [name for cell in survey.values(column + part) for name in items_in(cell)]
        if names and all(_IMAGE.fullmatch(n) and len(n.split()) < 5 for n in names):
            return column + part
    return None


def find_images(survey: Survey, path: Path) -> None:
    """Take the columns of images. Stop at any other attachment, unless --question left it out."""
    if survey.question:
        return
    if form_of(path) == ".parquet":
        for column, data in parquet_bytes(path):
            if not image_name(data):
                message = f"the column {quoted(column)} holds files that cannot be sent"
                raise Unreadable("bad-value", message, _FIX)
    for name, column in list(survey.rest.items()):
        if re.search("answer|solution|expla|rationale|output|target|expected|source", name):
            continue
        if found := image_column(survey, column):
            survey.fields.setdefault("images", []).append(found)
            del survey.rest[name]
        elif attached := _attached(survey, name, column):
            message = f"the column {quoted(column)} names {quoted(attached)}, which cannot be sent"
            raise Unreadable("bad-value", message, _FIX)


def _attached(survey: Survey, name: str, column: str) -> str | None:
    texts = [text for cell in survey.values(column) for text in items_in(cell)]
    if most(map(_MEDIA.fullmatch, texts)):
        return texts[0]
    if _PICTURES.fullmatch(name) and not re.match("has_|is_|num_|n_", name):
        return texts[0] if texts else None
    return next(filter(_FILE.fullmatch, texts), None) if _FILES.fullmatch(name) else None


def need_images(survey: Survey) -> None:
    """Stop if the questions mark the place of an image, and there is none."""
    prompts = map(text_of, survey.values(survey.fields.get("prompt")))
    if "images" not in survey.fields and most(re.search(r"<image ?_?\d*>", p) for p in prompts):
        message = "the questions refer to an <image>, and no column of images is sent"
        fix = "add a column of their paths, and name it with --question if you name the others"
        raise Unreadable("missing-column", message, fix)
