"""What to do about a request that failed, from what was observed. Nothing here waits.

No status or wording tells a request's own error from an outage or a full server. Two experiments
do: sending it again, at last alone, and sending a control, which is a request known to work.
"""

from typing import Literal

from attrs import define, frozen

Step = Literal["accept", "wait", "try-alone", "rerun-trial", "halt"]
"""`wait` is for room beside other requests, to send it again there."""
Control = Literal["worked", "recovered", "failed"]
"""`recovered` is a control that worked only after it had failed."""

CONFIRMATIONS = 2
MOST_IN_COMPANY = 4
MOST_ALONE = 3


@define
class History:
    """What one server's errors of one cause and status have turned out to be."""

    own: int = 0
    """How many came alone, while the route worked."""
    cured: int = 0
    """How many went away when the request was sent again."""
    limit_before: float = 0.0
    """The highest concurrency that was given up for them."""

    @property
    def follows_the_request(self) -> bool:
        return self.own >= CONFIRMATIONS and not self.cured


@frozen(kw_only=True)
class Seen:
    """One failure, and what surrounded it."""

    history: History
    sends: int = 1
    """How often the request has failed, with this time."""
    sends_alone: int = 0
    crowded: bool = False
    """Other requests of the run may have been on the server."""
    slow: bool = False
    """It took so long that a control after it says little about when it began."""
    limit: float = 1
    """How many requests were let through at once when it was sent."""
    before: Control | None = None
    after: Control | None = None
    can_resend: bool = True
    """False for a turn that a service may remember."""
    can_be_alone: bool = True
    """False while other workers send requests too."""


def needs_control(seen: Seen) -> bool:
    """Whether a control after the failure could settle it."""
    if not seen.crowded:
        return True
    return seen.history.follows_the_request and seen.before == "worked"


def decide(seen: Seen) -> Step:
    if seen.crowded:
        return _in_company(seen)
    if seen.after == "failed":
        return "halt"
    at_once = seen.sends == 1 and not seen.slow
    if seen.after == "worked" and (at_once or seen.before or not seen.can_resend):
        return "accept"
    if seen.sends_alone >= MOST_ALONE:
        return "accept"  # Each time the route worked until it got this request.
    return "try-alone" if seen.can_resend else "rerun-trial"


def _in_company(seen: Seen) -> Step:
    history = seen.history
    if history.follows_the_request and seen.before == seen.after == "worked":
        return "accept"
    if not seen.can_resend:
        return "rerun-trial"
    # An error that comes and goes by itself would have the run stand still for each experiment.
    if seen.sends < (MOST_IN_COMPANY if history.cured else 2):
        return "wait"
    if history.follows_the_request and seen.before is None:
        return "wait"
    return "try-alone" if seen.can_be_alone else "rerun-trial"
