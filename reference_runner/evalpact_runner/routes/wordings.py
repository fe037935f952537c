"""What a server means by an error, from the table in `wordings.toml`."""

import re
from functools import cache
from pathlib import Path

import tomli


def says(meaning: str, words: str) -> bool:
    return _patterns()[meaning].search(words.lower()) is not None


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    table = tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {meaning: re.compile("|".join(rows)) for meaning, rows in table.items()}
