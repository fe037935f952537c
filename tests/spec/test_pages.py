"""What the README, the manual and the specification show is real.

A `toml` block with `format = 1` and no `extends` is a whole contract, and must load. Any other is a
fragment, which may leave keys out. Neither needs the files that it names. A block that is wrong on
purpose is marked `toml invalid`, and one that is no contract `toml other`.
"""

import json
import re
import textwrap
import tomllib

import click
import pytest

from evalpact import ContractError
from evalpact.contract.load import load_resolved
from evalpact_runner.cli import evalpact
from tests.support.commands import ROOT

PATTERNS = ("README.md", "docs/**/*.md", "spec/**/*.md", "contracts/README.md")
PAGES = sorted(path for pattern in PATTERNS for path in ROOT.glob(pattern))
FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)
CALL = re.compile(r"^\s*(?:\$ )?(?:\w+=\S+ )*(?:\S*/)?evalpact ([a-z-].*)", re.MULTILINE)
OF_FILES = {"missing-file", "bad-path"}
OF_ONE_KEY = {
    *("unknown-key", "wrong-type", "bad-value", "not-json", "conflicting-keys"),
    *("bad-schema", "bad-waiver", "literal-secret"),
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def mistakes(text, folder):
    document = json.loads(json.dumps(tomllib.loads(text), default=lambda date: date.isoformat()))
    whole = "format" in document and "extends" not in document
    try:
        load_resolved(document, folder)
    except ContractError as error:
        errors = [each for each in error.diagnostics if each.severity == "error"]
        return [e for e in errors if (e.code not in OF_FILES if whole else e.code in OF_ONE_KEY)]
    return []


def unreal_words(line):
    """The command and the options on a line that `evalpact` does not have."""
    words = re.split(r" [#|>]| && ", re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", line))[0].split()
    command, context = evalpact, click.Context(evalpact)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        name = words.pop(0)
        if not (command := command.get_command(context, name)):
            return [name]
    known = {"--help", *(name for p in command.params for name in (*p.opts, *p.secondary_opts))}
    return [word for word in words if re.match(r"--\w", word) and word.split("=")[0] not in known]


@each_page
def test_each_toml_block_is_a_contract_or_part_of_one(page, tmp_path):
    for _, label, body in FENCE.findall(page.read_text(encoding="utf-8")):
        if label == "toml other":
            assert tomllib.loads(textwrap.dedent(body))
        elif label.startswith("toml"):
            found = mistakes(textwrap.dedent(body), tmp_path)
            assert bool(found) == (label == "toml invalid"), "\n".join([body, *map(str, found)])


@each_page
def test_each_command_and_option_exists(page):
    text = page.read_text(encoding="utf-8")
    fenced = [body.replace("\\\n", " ") for _, _, body in FENCE.findall(text)]
    inline = [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", FENCE.sub("", text))]
    lines = CALL.findall("\n".join(fenced + inline))
    assert {line: unreal_words(line) for line in lines if unreal_words(line)} == {}


@each_page
def test_each_link_leads_to_a_file(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("model.temperature = 0", []),
        ("environment = { kind = 'sqlite', setup = 'absent.sql' }", []),
        ("model.temprature = 0", ["unknown-key"]),
        ("route = { api = 'embedded', base_url = 'http://127.0.0.1/v1' }", ["unknown-key"]),
        ("[[grader.checks]]\nkind = 'exact'\nnormalize = ['all']", ["bad-value"]),
        ("format = 1\nname = 'a'", ["missing-key"] * 7),
    ],
)
def test_a_wrong_block_would_be_found(text, codes, tmp_path):
    assert [each.code for each in mistakes(text, tmp_path)] == codes


def test_a_wrong_command_would_be_found():
    assert unreal_words("validate a --strict --set 'b=--c' | jq --raw-output") == []
    assert unreal_words("check a") == ["check"]
    assert unreal_words("validate a --quiet") == ["--quiet"]
