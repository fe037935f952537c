"""evalpact import SUITE"""

from pathlib import Path

import click

from evalpact_runner.cli import output
from evalpact_runner.cli.options import option
from evalpact_runner.suites import Import, Suite
from evalpact_runner.suites.writer import AGENT, require_empty, write


def command_for(name: str, suite: Suite) -> click.Command:
    @click.command(name, help=suite.help)
    @click.argument(
        "source", type=click.Path(exists=True, file_okay=suite.source_may_be_file, path_type=Path)
    )
    @option(
        "--out",
        "DIR",
        "A new folder for the contracts.",
        type=click.Path(file_okay=False, path_type=Path),
        default=name,
        show_default=True,
    )
    @output.json_option
    def command(source: Path, out: Path, as_json: bool, **options: str | None) -> None:
        require_empty(out)
        found = suite.read(source, **options)
        _report(found, write(name, source, found, out), out, as_json)

    for each in suite.options:
        option(f"--{each.name}", each.metavar, each.help, required=each.required)(command)
    return command


def _report(found: Import, version: str, out: Path, as_json: bool) -> None:
    written = {out / f"{domain.name}.toml": len(domain.tasks) for domain in found.domains}
    if as_json:
        output.say_json(
            {
                "contracts": [{"path": str(path), "tasks": n} for path, n in written.items()],
                "version": version,
                "differences": list(found.differences),
                "notes": list(found.notes),
            }
        )
        return
    for path, count in written.items():
        output.say(f"{count:5}  tasks in {path}")
    output.say(f"\nSource: {version}")
    for note in found.notes:
        output.say(note)
    output.say("\nWhat differs from the published set-up:")
    for difference in found.differences:
        output.say(f"  - {difference}")
    bases = dict.fromkeys([AGENT, *(name for name in found.files if name.endswith(".toml"))])
    places = " and ".join(str(out / name) for name in bases)
    endpoint = ("model.id=MODEL", "route.base_url=URL")
    run = output.typed("run", out, "--out", "runs/MODEL", overrides=endpoint)
    output.say(f"\nName your models in {places}, or with --set.")
    output.say_next(run)
