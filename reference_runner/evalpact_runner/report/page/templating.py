"""What every page shares: its templates' settings, its assets and their hashes for its policy."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

_TEMPLATES = Path(__file__).with_name("templates")


def new_environment() -> "jinja2.Environment":
    import jinja2  # Here, since most commands write no page.

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Most templates are used once, and folding constants doubles compiling.
    )


@cache
def asset(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


def source_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
