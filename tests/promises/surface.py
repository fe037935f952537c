"""What the user docs show, which a program may rely on. At each release, pin it with:

python -m tests.promises.surface > tests/promises/surface.txt
"""

import importlib
import inspect
import re
import tempfile
from pathlib import Path

import attrs
import click

from evalpact.causes import causes
from evalpact.resources import SPEC, schema
from evalpact_runner.cli import evalpact
from evalpact_runner.cli.output import Exit
from tests.support.commands import ROOT, call, call_json

PACKAGES = ("evalpact", "evalpact.rig", "evalpact.preflight", "evalpact_runner")
FORMAT_1 = Path(__file__).with_name("format-1")


def names():
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            yield from _python(f"{package}.{name}", getattr(module, name))


def _python(name, thing):
    if inspect.isfunction(thing):
        yield f"python {name}", _parameters(thing)
    elif inspect.isclass(thing):
        fields = [field.name for field in attrs.fields(thing)] if attrs.has(thing) else []
        if issubclass(thing, Exception):
            yield f"python {name}.__init__", _parameters(thing.__init__)[1:]
        members = {key: value for key, value in vars(thing).items() if not key.startswith("_")}
        yield (
            f"python {name}",
            [each for each in dict.fromkeys([*fields, *members]) if each[0] != "_"],
        )
        for key, member in members.items():
            if inspect.isfunction(member) and len(_parameters(member)) > 1:
                yield f"python {name}.{key}", _parameters(member)[1:]
    else:
        yield f"python {name}", []


def _parameters(function):
    """A place is part of the promise wherever an argument can be given by it."""
    listed = inspect.signature(function).parameters.values()
    return [p.name if p.kind == p.KEYWORD_ONLY else f"{p.name}@{n}" for n, p in enumerate(listed)]


def flags(command=evalpact, name="evalpact"):
    options = [each for each in command.params if isinstance(each, click.Option)]
    yield f"command {name}", [word for option in options for word in option.opts]
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from flags(command.get_command(context, each), f"{name} {each}")


def codes():
    yield "exit", [f"{status.name.lower()}={status.value}" for status in Exit]
    yield "causes", list(causes())
    explained = call_json("explain")["codes"]
    yield "diagnostics", [each["code"] for each in explained if each["code"] not in causes()]


def schema_fields():
    for path in sorted((SPEC / "schemas").glob("*.schema.json")):
        name = path.name.removesuffix(".schema.json")
        yield from _described(f"schema {name}", schema(name))


def _described(name, node):
    if isinstance(node, list):
        for each in node:
            yield from _described(name, each)
    elif isinstance(node, dict):
        yield name, [*node.get("properties", ()), *(f"={value}" for value in node.get("enum", ()))]
        for key, each in node.get("properties", {}).items():
            yield from _described(f"{name}.{key}", each)
        for keyword in ("items", "additionalProperties", "allOf", "anyOf", "oneOf", "then", "else"):
            yield from _described(name, node.get(keyword))


def printed_fields():
    """Of the commands whose JSON has no schema."""
    contract, bundle = FORMAT_1 / "contract", FORMAT_1 / "bundle"
    with tempfile.TemporaryDirectory() as scratch:
        calls = {
            "validate": (("validate", contract, "--set", "budget.trails=1"), 2),
            "describe": (("describe", contract), 0),
            "explain": (("explain", "route.timeout"), 0),
            "preflight --plan": (("preflight", contract, "--plan"), 0),
            "init": (("init", f"{scratch}/new"), 0),
            "verify": (("verify", bundle), 0),
            "replay": (("replay", bundle), 0),
            "export": (("export", bundle, "--csv", "--out", f"{scratch}/trials.csv"), 0),
            "adjudicate export": (("adjudicate", "export", bundle, "--out", f"{scratch}/r"), 0),
            "error": (("show", bundle, "no-such-task"), 2),
        }
        for name, (arguments, status) in calls.items():
            yield from _printed(f"json {name}", call_json(*arguments, status=status))
    yield (
        "csv export",
        call("export", bundle, "--csv").stdout.splitlines()[0].lstrip("\ufeff").split(","),
    )


def _printed(name, value):
    if isinstance(value, list):
        for each in value:
            yield from _printed(name, each)
    elif isinstance(value, dict):
        yield name, list(value)
        for key in value.keys() - {"resolved", "not_recorded"}:  # Their keys are the contract's.
            yield from _printed(f"{name}.{key}", value[key])


def surface():
    found = {}
    for source in (names, flags, codes, schema_fields, printed_fields):
        for name, words in source():
            if words or not name.startswith(("schema", "json")):
                found.setdefault(name, set()).update(words)
    return found


def documented(found):
    """Those whose words stand in the docs' code. Every key of a contract counts, as it is saved."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "".join(page.read_text("utf-8") for page in pages if page.name != "architecture.md")
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    shown = {word for form in (r"\w+", r"[\w-]+", r"[\w.-]*\w") for word in re.findall(form, code)}
    for name, words in found.items():
        kind, _, subject = name.partition(" ")
        path = subject.removesuffix(".__init__").split(".")
        kept = {word for word in words if "@" in word or word.lstrip("=") in shown}
        saved = kind == "schema" and path[0] in ("contract", "task")
        if saved or kind in ("exit", "csv", "command"):  # --help shows every flag.
            yield name, words
        elif kind == "python":
            # The docs may show a result's fields, and never name its class.
            if path[-1] in shown or any("@" not in word for word in kept):
                yield name, kept
        elif kept and shown.issuperset(path[1:]):
            yield name, kept


if __name__ == "__main__":
    for name, words in sorted(documented(surface())):
        print(f"{name}:", *sorted(words))
