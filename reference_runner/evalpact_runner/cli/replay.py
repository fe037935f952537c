"""evalpact replay"""

from pathlib import Path

import click
from attrs import asdict

from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.cli import live
from evalpact_runner.cli.output import Exit, json_option, leave, say, say_json
from evalpact_runner.report.text import plural
from evalpact_runner.run.replay import replay

_SHOWN = 10


@click.command("replay")
@live.bundle_argument
@live.concurrency_option
@live.trust_option
@json_option
def command(bundle: Path, concurrency: int, trust: bool, as_json: bool) -> None:
    """Run BUNDLE's scaffold, environment and grader again on its recorded replies.

    No model is called. For each trial that differs, the first difference is named.
    The bundle is verified too.
    """
    with open_bundle(bundle) as opened:
        found = live.attended(
            "replay", lambda shown: replay(opened, concurrency, trust, shown), halts=False
        )
    differences = found.differences
    if as_json:
        say_json({"identical": found.identical, **asdict(found)})
    elif not differences:
        same = f"{plural(found.trials, 'trial')} replayed to the same steps and outcomes"
        say(f"identical: {same}" if found.identical else same)
        if found.pending:
            say(f"incomplete: no record of {plural(found.pending, 'planned trial')}")
    else:
        outcomes = sum(each.outcome_differs for each in differences)
        say(
            f"{len(differences):,} of {found.trials:,} trials differ, {outcomes:,} in outcome",
            color="red",
        )
        for each in sorted(differences, key=lambda each: not each.outcome_differs)[:_SHOWN]:
            say(f"  {each.task} #{each.trial}, step {each.step}: {each.what}")
            say(f"    recorded  {each.recorded}\n    replayed  {each.replayed}")
        if len(differences) > _SHOWN:
            say("  --json lists them all")
    if found.problems and not as_json:
        say(f"{bundle} failed verification", color="red")
        for problem in found.problems[:_SHOWN]:
            say(f"  ✗ {problem}")
    failed = differences or found.problems
    leave(Exit.FAILED if failed else Exit.INCOMPLETE if found.pending else Exit.DONE)
