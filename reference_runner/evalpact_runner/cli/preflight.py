"""`evalpact preflight`."""

from collections.abc import Sequence
from pathlib import Path

import click
from attrs import asdict

from evalpact.contract.observed import observed
from evalpact.preflight.client import CARD_TIMEOUT_S
from evalpact.preflight.plan import Planned
from evalpact.resources import Json
from evalpact_runner.api.loading import load
from evalpact_runner.api.preflighting import planned_probes, preflight_contract, route_card
from evalpact_runner.cli import output
from evalpact_runner.cli.live import AFTER_REFUSAL, Terminal
from evalpact_runner.cli.options import PATH, flag, route_contract, route_options, set_option
from evalpact_runner.report.findings import plan_text


@click.command("preflight")
@click.argument("path", metavar="[CONTRACT]", required=False, type=PATH)
@flag("--plan only_plan", help="List the probes, and send none.")
@route_options
@set_option
@output.json_option
def command(
    path: Path | None,
    only_plan: bool,
    model: str | None,
    overrides: Sequence[str],
    as_json: bool,
    **route: str | None,
) -> None:
    """Check that the model's server can do what CONTRACT needs. No task is sent.

    With --base-url and --model in place of a contract, list all that the server can do.
    """
    given = {key: value for key, value in route.items() if value is not None}
    if path and (given or model):
        raise click.UsageError(
            "give a contract or a route, not both; to point a contract at another route, "
            "use --set route.base_url=URL --set model.id=ID"
        )
    if path:
        contract = load(path, overrides)
    elif model and ("base_url" in given or given.get("api") == "embedded"):
        contract = route_contract(
            model, given, [f"budget.request_timeout_s={CARD_TIMEOUT_S}", *overrides]
        )
    else:
        raise click.UsageError("give a contract, or both --base-url and --model")
    if only_plan:
        for warning in contract.warnings if path else ():
            output.say(f"{warning}\n", err=True)
        planned = planned_probes(contract, Terminal(), card=path is None)
        _show_plan(planned, as_json, greets=observed(contract.resolved).is_remote)
        output.say_next("leave out --plan to send the probes")
        return
    if path:
        report = preflight_contract(contract, progress=Terminal())
    else:
        report = route_card(contract, Terminal())
    output.say_result(report, as_json)
    if report.verdict == "refused":
        output.say_next(AFTER_REFUSAL)
        output.exit_with(output.Exit.REFUSED)
    if path:
        output.say_next(output.typed("run", path, overrides=overrides))
    else:
        flags = [
            word for key, value in given.items() for word in (f"--{key.replace('_', '-')}", value)
        ]
        output.say_next(output.typed("init", "DIR", "--tasks", "FILE", "--model", model, *flags))


def _show_plan(planned: list[Planned], as_json: bool, *, greets: bool) -> None:
    """A service gets one greeting, whose tokens and cost are not observed."""
    if not as_json:
        output.say(plan_text(planned) if planned else "preflight plan: nothing was sent")
        if greets:
            output.say("the service gets one greeting, whose tokens and cost are not observed")
        return
    costs = [each.cost for each in planned]
    totals = {
        key: sum(getattr(each, key) for each in planned)
        for key in ("requests", "input_tokens", "output_tokens")
    }
    cost = None if None in costs else sum(filter(None, costs))
    document: Json = {**totals, "cost": cost, "probes": [asdict(each) for each in planned]}
    if greets:
        unknown = dict.fromkeys(("input_tokens", "output_tokens", "cost"))
        greeting = {"role": "model", "capability": "service", "requests": 1, **unknown}
        document |= {**unknown, "requests": totals["requests"] + 1}
        document["probes"].insert(0, greeting)
    output.say_json(document)
