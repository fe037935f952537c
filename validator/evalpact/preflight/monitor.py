"""The shape checks, applied to every reply of a run: some faults are rare, or start halfway."""

from attrs import evolve

from evalpact.contract.types import Endpoint
from evalpact.preflight import reply_faults
from evalpact.preflight.history_monitor import HistoryMonitor
from evalpact.preflight.names import same_model
from evalpact.preflight.report import PreflightReport, RouteProfile
from evalpact.rig import Failure, Reply, Request


class ReplyMonitor:
    def __init__(self, endpoint: Endpoint, report: PreflightReport, role: str) -> None:
        self._seen = report.routes.get(role, RouteProfile())
        self._declared = (endpoint.model.id, *endpoint.route.model_aliases)
        self._names = {None, *self._seen.models, *self._declared}
        self._slack = self._seen.counts.slack if self._seen.counts else 0
        self._others: dict[str, str] = {}
        """The name under which each of an agent's other models first answered."""

    @property
    def probed_model(self) -> str | None:
        """A name under which the route answered the preflight."""
        return next(iter(self._seen.models), None)

    def history(self) -> HistoryMonitor | None:
        """For one trial. None if the route's counts cannot show a cut."""
        return HistoryMonitor(self._seen.counts) if self._seen.counts else None

    def with_true_stop(self, request: Request, reply: Reply) -> Reply:
        said, cap = reply.message, request.model.max_output_tokens
        if not (cap and self._seen.hides_cuts and reply.stop == "stop"):
            return reply
        if reply.usage.output_tokens != cap or 0 < len(said.reasoning + said.text) < cap:
            return reply
        defect = "stop: the reply is labelled as finished, but it ends at the cap"
        return evolve(reply, stop="length", defects=(*reply.defects, defect))

    def check(self, request: Request, reply: Reply) -> None:
        """Raise Failure if the reply shows a fault of the route."""
        self.check_model(request, reply)
        if detail := reply_faults.cut_below_cap(request, reply):
            raise Failure("route.output-cut", detail)
        if detail := reply_faults.call_cut_at_cap(request, reply):
            raise Failure("budget.output-tokens", detail)
        if detail := reply_faults.broken_call(reply):
            raise Failure("route.malformed-call", detail)
        if detail := reply_faults.call_left_as_text(request, reply):
            raise Failure("route.unparsed-call", detail)
        if detail := reply_faults.output_lost(request, reply, self._slack):
            raise Failure("route.output-lost", detail)
        if reply.stop == "unknown" and self._seen.names_stops and not reply.message.calls:
            raise Failure("route.malformed-reply", "the reply ended for no reason that its API has")

    def check_model(self, request: Request, reply: Reply) -> None:
        """Raise Failure if another model or provider answered than did before."""
        if request.prompt.chosen and request.model.id != self._declared[0]:
            first = reply.model and self._others.setdefault(request.model.id, reply.model)
            if reply.model != first:
                raise Failure("route.model-changed", f"{reply.model} answered, not {first}")
            return
        if reply.model not in self._names and not self._is_declared(reply.model or ""):
            expected = ", ".join(self._seen.models or self._declared[:1])
            raise Failure("route.model-changed", f"{reply.model} answered, not {expected}")
        providers = self._seen.providers
        if reply.provider and providers and reply.provider not in providers:
            other = f"the provider {reply.provider} answered, not {', '.join(providers)}"
            raise Failure("route.model-changed", other)

    def _is_declared(self, name: str) -> bool:
        # Once the preflight has seen one snapshot of a model, another snapshot is a change.
        return not self._seen.models and any(same_model(each, name) for each in self._declared)
