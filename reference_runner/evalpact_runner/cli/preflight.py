"""`evalpact preflight`."""

from collections.abc import Sequence
from pathlib import Path

import click
from attrs import asdict, evolve

from evalpact import Contract
from evalpact.contract.observed import observed
from evalpact.preflight import PreflightReport
from evalpact.preflight.checking import needs_of_rig, preflight, settled_tasks
from evalpact.preflight.client import CARD_TIMEOUT_S, capability_card, card_needs
from evalpact.preflight.plan import Planned, plan
from evalpact.resources import Json
from evalpact.rig import Reply, Request
from evalpact_runner.assemble import assemble
from evalpact_runner.cli import output
from evalpact_runner.cli.live import AFTER_REFUSAL, run_with_signals
from evalpact_runner.cli.options import (
    PATH,
    flag,
    load_contract,
    route_contract,
    route_options,
    set_option,
)
from evalpact_runner.report.findings import findings_text, plan_text, spend_text, verdict_text
from evalpact_runner.run.options import Progress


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
    """Prove that a route can carry out CONTRACT, before any task is sent.

    With --base-url and --model in place of a contract, print a card of what the route can do.
    """
    given = {key: value for key, value in route.items() if value is not None}
    if path and (given or model):
        raise click.UsageError(
            "give a contract or a route, not both; to point a contract at another route, "
            "use --set route.base_url=URL --set model.id=ID"
        )
    if path:
        contract = load_contract(path, overrides)
    elif model and ("base_url" in given or given.get("api") == "embedded"):
        contract = route_contract(
            model, given, [f"budget.request_timeout_s={CARD_TIMEOUT_S}", *overrides]
        )
    else:
        raise click.UsageError("give a contract, or both --base-url and --model")
    if only_plan:
        planned = run_with_signals(
            "plan", lambda _: _plan(contract, card=path is None), halts=False
        )
        _show_plan(planned, as_json, greets=observed(contract.resolved).is_remote)
        output.say_next("leave out --plan to send the probes")
        return
    report = run_with_signals(
        "preflight", lambda shown: _check(contract, shown, card=path is None), halts=False
    )
    if as_json:
        output.say_json(report.to_json())
    else:
        _show(report, contract, card=path is None)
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


async def _check(contract: Contract, progress: Progress, *, card: bool) -> PreflightReport:
    async with assemble(contract) as rig:
        if card:
            return await capability_card(rig.routes["model"], contract.endpoints["model"])
        return await preflight(rig, tell=progress.checking)


class _Unused:
    """Stands where a route would be built, so that a plan needs no key and no model."""

    async def send(self, request: Request) -> Reply:
        raise AssertionError("a plan sends nothing")


async def _plan(contract: Contract, *, card: bool) -> list[Planned]:
    if card:
        return await plan({"model": card_needs(contract.endpoints["model"])})
    async with assemble(contract, dict.fromkeys(contract.endpoints, _Unused())) as rig:
        return await plan(needs_of_rig(rig, settled_tasks(rig, None)))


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


def _show(report: PreflightReport, contract: Contract, *, card: bool) -> None:
    findings = report.findings
    if card:
        where = contract.route.options.get("base_url", "this machine")
        output.say(f"{contract.model.id} on {where} ({contract.route.api})")
        # Nothing is required of a card, so what is missing is a plain no, not a warning.
        findings = tuple(evolve(finding, required=True) for finding in findings)
    else:
        output.say(verdict_text(report, len(contract.tasks)))
    output.say(findings_text(findings, everything=True))
    if report.routes:
        output.say(spend_text(report))
