"""A rough estimate of how long the remaining probes will take, from the route's pace so far."""

from collections.abc import Sequence

from evalpact.preflight.needs import Needs
from evalpact.preflight.prober import Probe
from evalpact.preflight.probes.long_tool_results import MOST
from evalpact.preflight.probes.output_length import LONGEST_UNDECLARED
from evalpact.preflight.report import Exchange

_READ_PER_WRITTEN = 8
"""About how many tokens a server reads in the time that it takes to write one."""
_USUAL = 80
"""The work of a probe with no large request, in tokens written."""
_USUAL_LONG_REPLY = 256


def time_left(probes: Sequence[Probe], needs: Needs, sent: Sequence[Exchange]) -> str | None:
    """In words. None while the route has shown no pace."""
    answered = [each for each in sent if each.usage and not each.kept]
    # The first reply may have waited for the model to load.
    timed = [(each.seconds, each.usage) for each in answered[1:] if each.usage]
    done = sum(_work(usage.input_tokens or 0, usage.output_tokens or 0) for _, usage in timed)
    if not done:
        return None
    pace = sum(seconds for seconds, _ in timed) / done
    work = {probe.capability: _work_of(probe.capability, needs) for probe in probes}
    # Most models stop long before the end of the long reply that is asked of them.
    more = max(work.get("output-length", 0) - _USUAL_LONG_REPLY, 0)
    most = sum(work.values())
    words = f"up to about {_clock(pace * (most - more))} left"
    return f"{words}, or {_clock(pace * most)} with a reply of the whole cap" if more else words


def _clock(seconds: float) -> str:
    return f"{seconds // 60:.0f}:{int(seconds % 60):02}"


def _work(read: int, written: int) -> float:
    return read / _READ_PER_WRITTEN + written


def _work_of(capability: str, needs: Needs) -> float:
    if capability == "output-length":
        output = needs.output
        return output.most if output.declared else min(output.most, LONGEST_UNDECLARED)
    if capability == "context":
        return _work(needs.context.most, _USUAL)
    if capability == "long-tool-results":
        return _work(min(needs.context.most, MOST), _USUAL)
    return _USUAL
