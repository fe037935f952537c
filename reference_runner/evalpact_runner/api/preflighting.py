"""Finding out what a route can do, before any task is sent."""

from attrs import asdict, evolve, frozen

from evalpact.contract.types import Contract
from evalpact.preflight import PreflightReport
from evalpact.preflight.checking import needs_of_rig, preflight, settled_tasks
from evalpact.preflight.client import capability_card, card_needs
from evalpact.preflight.plan import Planned, plan
from evalpact.resources import Json
from evalpact.rig import Reply, Request
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.loading import Overrides, Source, load_and_warn
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.wording import public
from evalpact_runner.assemble import assemble
from evalpact_runner.report.findings import findings_text, preflight_text, spent_text
from evalpact_runner.run.options import Progress
from evalpact_runner.run.proofs import ProofCache


@frozen(kw_only=True, repr=False)
class Preflight(Printed, PreflightReport):
    """What a preflight found. Its `verdict` is ready, partial or refused."""

    _text: str

    def to_json(self) -> Json:
        document = super().to_json()
        del document["_text"]
        return document

    def text(self) -> str:
        return self._text


@public
def preflight_contract(
    contract: Source, *, set: Overrides = (), progress: bool | Console = True
) -> Preflight:
    """Find out whether the contract can be carried out. No task is sent."""
    with console_for(progress) as console:
        loaded = load_and_warn(contract, set, console)

        async def check(shown: Progress) -> PreflightReport:
            async with assemble(loaded) as rig:
                proofs = ProofCache(loaded, fresh=True)
                return await preflight(rig, proofs=proofs, tell=shown.checking)

        report = console.wait_for("preflight", check)
    return _printed(report, preflight_text(report, len(loaded.tasks)))


def route_card(contract: Contract, console: Console) -> Preflight:
    """Try all that the contract's route could do, whether or not its tasks need it."""

    async def check(_: Progress) -> PreflightReport:
        async with assemble(contract) as rig:
            return await capability_card(rig.routes["model"], contract.endpoints["model"])

    report = console.wait_for("preflight", check)
    where = contract.route.options.get("base_url", "this machine")
    # Nothing is required of a card, so what is missing is a plain no, not a warning.
    findings = [evolve(finding, required=True) for finding in report.findings]
    heading = f"{contract.model.id} on {where} ({contract.route.api})"
    return _printed(report, f"{heading}\n{findings_text(findings)}")


def planned_probes(contract: Contract, console: Console, *, card: bool) -> list[Planned]:
    """The probes that a preflight or a card would send."""

    async def work(_: Progress) -> list[Planned]:
        if card:
            return await plan({"model": card_needs(contract.endpoints["model"])})
        async with assemble(contract, dict.fromkeys(contract.endpoints, _Unused())) as rig:
            return await plan(needs_of_rig(rig, settled_tasks(rig, None)))

    return console.wait_for("plan", work)


class _Unused:
    """Stands where a route would be built, so that a plan needs no key and no model."""

    async def send(self, request: Request) -> Reply:
        raise AssertionError("a plan sends nothing")


def _printed(report: PreflightReport, findings: str) -> Preflight:
    lines = [findings, spent_text(report, {})] if report.routes else [findings]
    return Preflight(text="\n".join(lines), **asdict(report, recurse=False))
