"""evalpact import"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click

from evalpact_runner.api.importing import seal_imported
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.writer import require_free
from evalpact_runner.cli.import_suite import command_for
from evalpact_runner.cli.next_step import after_summary
from evalpact_runner.cli.options import option, out_option, repeatable
from evalpact_runner.cli.output import exit_with, json_option, say_next
from evalpact_runner.cli.report import print_report, status_of
from evalpact_runner.interchange.csv_import import FIELDS, ColumnChoice, Pairs, read_csv
from evalpact_runner.interchange.harbor_job import read_harbor_job
from evalpact_runner.interchange.imported import Imported
from evalpact_runner.interchange.lm_eval import read_lm_eval
from evalpact_runner.suites import suites

_SUITES = suites()
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _pairs(ctx: click.Context, option: click.Parameter, given: Sequence[str]) -> Pairs:
    for each in given:
        if "=" not in each:
            raise click.BadParameter(f"write {each!r} as {option.metavar}")
    return [(name.strip(), value) for name, _, value in (each.partition("=") for each in given)]


class _Sources(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, is_suite in (("Public suites", True), ("Other tools' results", False)):
            rows = [
                (name.ljust(width), each.get_short_help_str(200))
                for name, each in self.commands.items()
                if (name in _SUITES) == is_suite
            ]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group("import", cls=_Sources)
def command() -> None:
    """Read a public suite as contracts, or another tool's results as a bundle."""


@command.command("csv")
@click.argument("file", type=_FILE)
@out_option
@repeatable(
    "--column columns",
    "FIELD=COLUMN",
    f"The column that holds one of {', '.join(FIELDS)}.",
    callback=_pairs,
)
@repeatable("--where", "COLUMN=VALUE", "Read only the rows with this value.", callback=_pairs)
@click.option(
    "--empty",
    type=click.Choice(["failed", "unscored"]),
    help="What an empty reward means. Without this, it is a mistake.",
)
@json_option
def csv_command(
    file: Path,
    out: Path | None,
    columns: Pairs,
    where: Pairs,
    empty: Literal["failed", "unscored"] | None,
    as_json: bool,
) -> None:
    """Read a table with the columns task_id, trial and reward.

    A reward is from 0 to 1, and only 1 is a pass. With one trial of each task, the trial column
    may be left out. A column named tags is read too, and so is one named cluster, which groups
    related tasks, such as questions on one passage.
    """
    _require_free(out)
    _seal(read_csv(file, ColumnChoice(columns, where, empty)), out, as_json)


@command.command("inspect")
@click.argument("log", type=_FILE)
@out_option
@option(
    "--scorer",
    "NAME",
    "Which score to read, as SCORER or SCORER.KEY.  [default: the log's headline]",
)
@repeatable("--tag tag_keys", "KEY", "Tag each task with this key of its sample's metadata.")
@json_option
def inspect_command(
    log: Path, out: Path | None, scorer: str | None, tag_keys: tuple[str, ...], as_json: bool
) -> None:
    """Read a .eval or .json log of Inspect AI. A sample is a task, and an epoch is a trial."""
    from evalpact_runner.interchange.inspect_log import read_inspect

    _require_free(out)
    _seal(read_inspect(log, scorer, tag_keys), out, as_json)


@command.command("harbor-job")
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@out_option
@option("--scorer", "NAME", "Which of the verifier's rewards to read.  [default: reward]")
@repeatable("--only", "NAME", "The agent, model or dataset to read, if the job has several.")
@json_option
def harbor_job_command(
    folder: Path, out: Path | None, scorer: str | None, only: tuple[str, ...], as_json: bool
) -> None:
    """Read the results and trajectories in the folder of a Harbor job."""
    _require_free(out)
    _seal(read_harbor_job(folder, scorer, only), out, as_json)


@command.command("lm-eval")
@click.argument("samples", type=click.Path(exists=True, path_type=Path))
@out_option
@option(
    "--scorer", "NAME", "Which score to read, as METRIC or METRIC,FILTER.  [default: the first]"
)
@json_option
def lm_eval_command(samples: Path, out: Path | None, scorer: str | None, as_json: bool) -> None:
    """Read the samples of one task that lm-evaluation-harness wrote with --log_samples."""
    _require_free(out)
    _seal(read_lm_eval(samples, scorer), out, as_json)


for _name, _suite in _SUITES.items():
    command.add_command(command_for(_name, _suite))


def _require_free(out: Path | None) -> None:
    if out:
        require_free(out)


def _seal(found: Imported, out: Path | None, as_json: bool) -> None:
    folder, report = seal_imported(found, out)
    print_report(report, as_json)
    say_next(after_summary(StoredBundle(folder), report.summary))
    exit_with(status_of(report.summary))
