"""Running the probes that one route's needs call for."""

import math
from collections.abc import Sequence

from attrs import evolve

from evalpact.preflight.needs import Needs
from evalpact.preflight.prober import Probe, Prober, inconclusive, unsupported
from evalpact.preflight.probes import PROBES
from evalpact.preflight.report import Exchange, RouteProfile, Tell
from evalpact.preflight.sending import ProbeSender, Rejected, RouteDown, Unanswered
from evalpact.rig import Finding, Route, Usage

_NEEDED_BY_ALL = {"answers", "parameters"}
_ROUNDED = 10
"""The least step to which a route rounds its counts."""


class RouteProbes:
    def __init__(self, route: Route, needs: Needs, role: str, exchanges: list[Exchange]) -> None:
        self.prober = Prober(needs, ProbeSender(route, role, exchanges))
        self.usable = True
        """Whether the route answers a request with the contract's settings."""
        self._role = role
        self._exchanges = exchanges

    async def findings(self, tell: Tell | None = None) -> list[Finding]:
        found: list[Finding] = []
        for done, probe in enumerate(PROBES):
            possible = self.usable and self.prober.lacks.isdisjoint(probe.after)
            if possible and probe.when(self.prober.needs):
                if tell:
                    tell(
                        f"preflight: the {self._role}'s route, {probe.capability}",
                        done,
                        len(PROBES),
                    )
                found += await self._run(probe)
        return found

    def record(self, rehearsed: Sequence[tuple[Usage, float | None]] = ()) -> RouteProfile:
        """`rehearsed` is what an agent's own requests used, each with its cost."""
        replies = self.prober.sender.replies
        reads = [reply.usage.input_tokens for reply in replies]
        writes = [reply.usage.output_tokens for reply in replies]
        spent = [reply.usage for reply in (*replies, *self.prober.sender.asides)]
        costs = [usage.cost(self.prober.needs.endpoint.route.price) for usage in spent]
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
            requests=sum(exchange.role == self._role for exchange in self._exchanges),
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
