"""Running the probes that one route's needs call for."""

import math
from collections.abc import Sequence

from attrs import evolve

from evalpact.preflight.confirming import Confirmed, confirm, shows_more
from evalpact.preflight.keeping import Keeper
from evalpact.preflight.needs import Needs
from evalpact.preflight.prober import Probe, Prober, inconclusive, supported, unsupported
from evalpact.preflight.probes import PROBES
from evalpact.preflight.proof import Proof, Proofs
from evalpact.preflight.report import Exchange, RouteProfile, Tell
from evalpact.preflight.sending import ProbeSender, Rejected, RouteDown, Unanswered
from evalpact.preflight.time_left import time_left
from evalpact.rig import Finding, Prompt, Reply, Route, Usage

_NEEDED_BY_ALL = {"answers", "parameters"}
_READ_EVERY_REPLY = {"model", "stop-reason"}
_NOTHING = Confirmed(set(), set())
_ROUNDED = 10
"""The least step to which a route rounds its counts."""


class RouteProbes:
    """With `proofs`, an earlier proof of the route is confirmed, and only the rest is probed."""

    def __init__(
        self,
        route: Route,
        needs: Needs,
        role: str,
        exchanges: list[Exchange],
        proofs: Proofs | None = None,
    ) -> None:
        self.prober = Prober(needs, ProbeSender(route, role, exchanges))
        self.usable = True
        """Whether the route answers a request with the contract's settings."""
        self._role = role
        self._exchanges = exchanges
        self._proofs = proofs
        self._keeper: Keeper | None = None
        self._proven: str | None = None
        self._recalled = 0
        """How many of the sender's replies came from a proof."""
        self._set_aside: list[Reply] = []
        """The replies to a confirmation that failed."""

    async def findings(self, tell: Tell | None = None) -> list[Finding]:
        wanted = [probe for probe in PROBES if probe.when(self.prober.needs)]
        start = len(self._exchanges)
        confirmed = await self._confirm(tell)
        confirming = tuple(range(start, len(self._exchanges)))
        settled = confirmed.kept | confirmed.shown
        found: list[Finding] = []
        for done, probe in enumerate(wanted):
            if not (self.usable and self.prober.lacks.isdisjoint(probe.after)):
                continue
            if shows_more(self.prober.sender.replies, self._recalled):
                settled -= _READ_EVERY_REPLY
            if probe.capability in settled:
                found += self._from_proof(probe, confirming, probe.capability in confirmed.shown)
                continue
            if tell:
                waiting = [each for each in wanted[done:] if each.capability not in settled]
                tell(self._doing(waiting, start), done, len(wanted))
            found += await self._run_and_keep(probe)
        return found

    def _doing(self, waiting: Sequence[Probe], start: int) -> str:
        doing = f"preflight: the {self._role}'s route, {waiting[0].capability}"
        left = time_left(waiting, self.prober.needs, self._exchanges[start:])
        return f"{doing}, {left}" if left else doing

    async def ask(self, capability: str, prompt: Prompt) -> Reply:
        """Put a question to a judge, unless the proof holds this judge's reply to it."""
        if self._keeper and (step := self._keeper.known_answer(prompt)):
            self._take_exchanges(step.exchanges)
            return step.replies[0]
        start, self.prober.sender.capability = len(self._exchanges), capability
        reply = await self.prober.ask(prompt)
        if self._keeper:
            self._keeper.add_answer(prompt, reply, self._exchanges[start:])
        return reply

    async def _confirm(self, tell: Tell | None) -> Confirmed:
        if self._proofs is None:
            return _NOTHING
        route, needs = self.prober.sender.route, self.prober.needs
        proof = self._proofs.load(needs.endpoint)
        if proof and "answers" in proof.steps:
            if tell:
                tell(f"preflight: confirming the {self._role}'s route", 0, 0)
            self._keeper = Keeper(self._proofs, self.prober, proof)
            self._keeper.recall()
            sender = self.prober.sender
            recalled, sender.capability = len(sender.replies), "confirmation"
            if confirmed := await confirm(self.prober, proof):
                self._recalled, self._proven = recalled, proof.made
                return confirmed
            self._set_aside = [*sender.replies[recalled:], *sender.asides]
            self.prober = Prober(needs, ProbeSender(route, self._role, self._exchanges))
        self._keeper = Keeper(self._proofs, self.prober, Proof())
        return _NOTHING

    def _from_proof(
        self, probe: Probe, confirming: tuple[int, ...], is_shown: bool
    ) -> list[Finding]:
        assert self._keeper
        step = self._keeper.proof.steps[probe.capability]
        evidence = self._take_exchanges(self._keeper.evidence(step))
        if not is_shown:
            return [self._completed(finding, probe, evidence) for finding in step.findings]
        shown = supported(
            "proven before, and confirmed with this contract's tools and sizes",
            required=any(finding.required for finding in step.findings),
        )
        return [self._completed(shown, probe, (*confirming, *evidence))]

    def _take_exchanges(self, kept: Sequence[Exchange]) -> tuple[int, ...]:
        start = len(self._exchanges)
        self._exchanges += [evolve(each, role=self._role, kept=True) for each in kept]
        return tuple(range(start, len(self._exchanges)))

    async def _run_and_keep(self, probe: Probe) -> list[Finding]:
        exchanges, replies = self._exchanges, self.prober.sender.replies
        sent, answered = len(exchanges), len(replies)
        found = await self._run(probe)
        if self._keeper:
            self._keeper.add_probe(probe.capability, found, exchanges[sent:], replies[answered:])
        return found

    def record(self, rehearsed: Sequence[tuple[Usage, float | None]] = ()) -> RouteProfile:
        """`rehearsed` is what an agent's own requests used, each with its cost."""
        replies = self.prober.sender.replies
        reads = [reply.usage.input_tokens for reply in replies]
        writes = [reply.usage.output_tokens for reply in replies]
        paid_for = (*self._set_aside, *replies[self._recalled :], *self.prober.sender.asides)
        spent = [reply.usage for reply in paid_for]
        costs = [usage.known_cost(self.prober.needs.endpoint.route.price) for usage in spent]
        spent += [usage for usage, _ in rehearsed]
        costs += [cost for _, cost in rehearsed]
        named, counts, step = self.prober.named_replies, self.prober.counts, self.prober.step
        return RouteProfile(
            models=tuple(sorted({reply.model for reply in named if reply.model})),
            providers=tuple(sorted({reply.provider for reply in named if reply.provider})),
            names_stops=all(reply.stop != "unknown" for reply in replies),
            hides_cuts=0 < math.gcd(*filter(None, (*reads, *writes))) < _ROUNDED
            and all(reply.stop != "length" for reply in replies),
            counts=counts and evolve(counts, slack=counts.slack + max(step - 1, 0)),
            proven=self._proven,
            requests=sum(each.role == self._role and not each.kept for each in self._exchanges),
            input_tokens=_total([usage.input_tokens for usage in spent]),
            output_tokens=_total([usage.output_tokens for usage in spent]),
            cost=None if None in costs or not costs else sum(filter(None, costs)),
        )

    async def _run(self, probe: Probe) -> list[Finding]:
        start, found = len(self._exchanges), []
        self.prober.sender.capability = probe.capability
        try:
            async for finding in probe.run(self.prober):
                found.append(finding)
        except Rejected as rejected:
            if rejected.overflow:
                found.append(inconclusive(f"the probe did not fit the context: {rejected}"))
            else:
                found.append(unsupported(f"the route rejects it: {rejected}"))
        except Unanswered as unanswered:
            found.append(inconclusive(str(unanswered)))
        except RouteDown as down:
            self.usable = False
            found.append(self._stopped(down))
        evidence = tuple(range(start, len(self._exchanges)))
        found = [self._completed(finding, probe, evidence) for finding in found]
        if any(f.verdict == "unsupported" and f.required and f.tasks is None for f in found):
            self.prober.lacks.add(probe.capability)
            self.usable &= probe.capability not in _NEEDED_BY_ALL
        return found

    def _stopped(self, down: RouteDown) -> Finding:
        failure, answered = down.failure, bool(self.prober.sender.replies)
        busy = answered and failure.code in ("route.rate-limit", "route.timeout")
        evidence = f"the probes had to stop: {failure}" if answered else str(failure)
        fix = failure.cause.fix.replace(", and resume", "")
        if not answered and failure.code == "route.unreachable":
            fix = "start the server, or mend route.base_url"
        elif not answered and failure.detail.startswith(("HTTP 404", "HTTP 405")):
            fix = "check that the server has that model, and that route.base_url ends in /v1"
        return (inconclusive if busy else unsupported)(evidence, capability="answers", fix=fix)

    def _completed(self, finding: Finding, probe: Probe, exchanges: tuple[int, ...]) -> Finding:
        fix = finding.fix or (probe.fix if finding.verdict == "unsupported" else None)
        capability = finding.capability or probe.capability
        return evolve(finding, capability=capability, fix=fix, role=self._role, exchanges=exchanges)


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
