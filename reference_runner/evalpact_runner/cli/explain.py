"""`evalpact explain`."""

import textwrap
from difflib import get_close_matches

import click
from attrs import asdict

from evalpact.causes import causes
from evalpact.diagnostics import audit_findings, explanations
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.cli import output

_OUTCOMES = {
    "failed": "The trial fails, and counts in the score.",
    "unsupported": "The trial is left out of the score, and counted beside it.",
    "unscored": "The trial has no score, and lowers the run's coverage.",
    "pending": "The run halts, and can be resumed.",
}


@click.command("explain")
@click.argument("code", required=False)
@output.json_option
def command(code: str | None, as_json: bool) -> None:
    """Say what a CODE such as answer.wrong means, and what to do. With no CODE, list them."""
    rows = {**explanations(), **audit_findings()}
    known = {name: {"code": name, **asdict(row)} for name, row in rows.items()}
    known |= {name: asdict(row) for name, row in causes().items()}
    if code is not None and code not in known:
        near = get_close_matches(code[:100].lower(), known, n=1)
        fix = f'did you mean "{near[0]}"?' if near else "evalpact explain lists them all"
        raise InputError(f"there is no diagnostic or cause {code!r}", fix)
    if as_json:
        output.say_json(known[code] if code else {"codes": list(known.values())})
    elif code:
        output.say(_text(known[code]))
    else:
        for name, row in known.items():
            output.say(f"{name:28}{row.get('severity') or row['outcome']}")
        output.say_next("read a code's meaning and its fix: evalpact explain CODE")


def _text(row: Json) -> str:
    if "severity" in row:
        head = f"{row['severity']}[{row['code']}]"
        waiver = f'waive = [{{ code = "{row["code"]}", reason = "…" }}]'
        more = (
            f"If it does not apply, put this above the first table:\n  {waiver}"
            if row["severity"] == "warning"
            else ""
        )
    else:
        head = f"{row['code']}, charged to: {row['component']}"
        more = (
            _OUTCOMES[row["outcome"]]
            + " The request is first retried, up to budget.retries." * row["retried"]
        )
    parts = [head, textwrap.fill(row["meaning"], 96), more, textwrap.fill(f"fix: {row['fix']}", 96)]
    return "\n\n".join(filter(None, parts))
