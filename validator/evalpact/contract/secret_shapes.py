"""Telling a secret by how it looks, or by what the text beside it calls it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

SHORTEST_SECRET = 8
"""Anything shorter, such as the "EMPTY" that local servers take, is an ordinary word."""

ISSUED = re.compile(
    # The first group lets a key follow an escape, such as \n or %20.
    r"(?=[AeghlnprstxSG])(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
    r"(?:(?:sk|xai|tvly|pplx|glpat|xox[a-z]|xapp|GOCSPX)-(?=[\w-]{0,200}[A-Za-z0-9]{12})"
    r"(?=[\w-]{0,200}[A-Z0-9])[\w-]{16,}"
    r"|(?:hf|gsk|gh[pousr]|npm|r8|whsec|[sr]k_(?:live|test))_[A-Za-z0-9]{20,}"
    r"|(?:github_pat|lsv2|pcsk)_\w{30,}|AIza[\w-]{35}(?![\w+/])|A[KS]IA[A-Z0-9]{16}\b"
    r"|SG\.[\w-]{20,}\.[\w-]{20,}|eyJ[\w-]{8,400}\.eyJ[\w-]{8,}\.[\w-]{8,})",
    re.ASCII,
)
"""Keys whose issuers mark them with a prefix."""

_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(?:\s|\\+[rn])+([\w+/=\s\\]{40,8000})-----END")
_SCHEME = re.compile(r"\b(?:Bearer|Basic) ((?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,}=*)")
_URL = re.compile(r"://[^\s\"'`<>\\]+")
_LOGIN = re.compile(r"://([^/:@]*)(?::([^/]*))?@")
_PARAMETER = re.compile(r"[?&;]([\w.-]+)=([^&#;]+)")
_ASSIGNED = re.compile(
    r"""(?<![\w-])([\w-]{1,80})["']?\]?(?:: ?str)?[ \t]{0,20}(?::=|=>|[:=]|(?<=["']),)[ \t]{0,20}"""
    r"""(?=(["'`])((?:\\.|(?!\2)[^\\\n]){1,500})\2|([^\s"'`,;&]{1,500}))"""
)
_QUOTED_WORD = re.compile(r"""["'`]([\w.+/=-]{20,200})["'`]""")
_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_SURE_NAME = re.compile(
    r"(pass(word|wd|phrase)|(^|_)(pass|pwd?)|secret|credentials?|authorization"
    r"|(api|access|auth|private|secret|bot)_?(key|token))s?(_\d+)?$"
)
_LIKELY_NAME = re.compile(r"(key|token|secret|password)s?(_|$)|(^|_)(pat|auth|sig|cookie|dsn)(_|$)")
_QUERY_NAME = re.compile(r"code|sig|signature", re.IGNORECASE)
_PUBLIC_NAME = re.compile(r"(^|_)(id|version|model|sha\d*|commit|hash|digest|revision)$")
_PLAIN = re.compile(r"[a-z_ -]{0,15}|\d{0,11}")
_STANDS_FOR_ONE = re.compile(r"[A-Z]+(_[A-Z]+)+|\$\{?\w+\}?|\{.*\}|<.*>|\w+://.*|[.~]*/[\w./-]+")


def is_plain(value: str) -> bool:
    """Whether a value is an ordinary word, such as `postgres`, which any text may hold."""
    return len(value) < SHORTEST_SECRET or bool(_PLAIN.fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether some stretch changes between digits, capitals and small letters as no name does."""
    for run in _RUN.findall(value):
        kinds = [(char.isdigit(), char.isupper()) for char in run]
        changes = sum(a != b for a, b in pairwise(kinds))
        if changes >= len(run) * (0.3 if sum(map(str.isdigit, run)) > 1 else 0.5):
            return True
    return False


def in_variable(name: str, value: str) -> Iterator[str]:
    """The secrets in the value of an environment variable."""
    yield from _anywhere(value)
    words = _words(name)
    if "://" in value:
        for url in _URL.findall(value):
            yield from filter(looks_random, re.split(r"[/?&=#]", url)[3:])
    elif _SURE_NAME.search(words) or _LIKELY_NAME.search(words):
        yield value
    elif not _PUBLIC_NAME.search(words) and not re.match(r"[.~]*/", value):
        yield from filter(looks_random, re.split(r"""[\s,;"']+""", value))
    yield from _assigned(value, bare=True)


def in_text(text: str, *, is_code: bool = False) -> Iterator[str]:
    """The secrets in a file or a log. In code, a value with no quotes is an expression."""
    yield from _anywhere(text)
    yield from _assigned(text, bare=not is_code)
    if is_code:
        yield from filter(looks_random, _QUOTED_WORD.findall(text))


def in_url(url: str) -> Iterator[str]:
    """A URL's password, the secrets of its query, and the part that makes a webhook private."""
    if login := _LOGIN.search(url):
        user, password = login.groups()
        if password and not _STANDS_FOR_ONE.fullmatch(password):
            yield unquote(password)
        if looks_random(user):
            yield user
    for name, written in _PARAMETER.findall(url):
        value, words = unquote(written), _words(name)
        is_named = _QUERY_NAME.fullmatch(name) and len(value) > 5 and "{" not in value
        is_random = looks_random(value) and not _PUBLIC_NAME.search(words)
        if is_named or is_random or _is_called_secret(words, value):
            yield from (written, value)
    if re.search(r"hook|/bot\d", url):
        yield from filter(looks_random, url.partition("?")[0].split("/")[3:])


def _anywhere(text: str) -> Iterator[str]:
    for pattern in (ISSUED, _SCHEME):
        yield from pattern.findall(text)
    for body in _PRIVATE_KEY.findall(text):
        yield from re.split(r"\s+|\\+[rn]", body)
    for url in _URL.findall(text.replace("\\/", "/")):
        yield from in_url(url)


def _assigned(text: str, *, bare: bool) -> Iterator[str]:
    for found in _ASSIGNED.finditer(text):
        name, quote, quoted, unquoted = found.groups()
        value = re.sub(r"\\([\\\"'/])", r"\1", quoted) if quote else unquoted
        # After a comma comes a default, as in getenv("KEY", "..."), or only a list's next item.
        is_item = found[0].rstrip().endswith(",") and not (quote and name.isupper())
        if (quote or bare) and not is_item and _is_called_secret(_words(name), value):
            yield value


def _is_called_secret(words: str, value: str) -> bool:
    if _SURE_NAME.search(words):
        return not _STANDS_FOR_ONE.fullmatch(value)
    if not _LIKELY_NAME.search(words) or _STANDS_FOR_ONE.fullmatch(value):
        return False
    # A key may as well be a table's, and a token a model's.
    is_mixed = re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=-]{12,}", value)
    return bool(is_mixed) or looks_random(value)


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).lower()
