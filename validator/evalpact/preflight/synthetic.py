"""The made-up material of probes. None of it comes from a task."""

from attrs import evolve

from evalpact.contract.types import Endpoint
from evalpact.rig import Message, Prompt, Request

SMALL_CAP = 16
"""The least that every API accepts."""

GREETING = "Reply with the word hello."


def alive_request(endpoint: Endpoint) -> Request:
    """The small request that asks whether a route answers at all."""
    model = endpoint.model
    # A thinking budget in `extra` may have to stay below the cap.
    if not model.extra and not model.reasoning_effort:
        model = evolve(model, max_output_tokens=min(SMALL_CAP, model.max_output_tokens))
    return Request(model, Prompt((Message("user", GREETING),)), endpoint.route.stream)
