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


def seconds_left(probes: Sequence[Probe], needs: Needs, sent: Sequence[Exchange]) -> float | None:
    """It counts a long reply in full, though a model may stop sooner. None with no pace yet."""
    answered = [each for each in sent if each.usage and not each.kept]
    # The first reply may have waited for the model to load.
    timed = [(each.seconds, each.usage) for each in answered[1:] if each.usage]
    done = sum(_work(usage.input_tokens or 0, usage.output_tokens or 0) for _, usage in timed)
    if not done:
        return None
    pace = sum(seconds for seconds, _ in timed) / done
    return pace * sum(_work_of(probe.capability, needs) for probe in probes)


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
