"""Reading a recorded reply again, with no connection and no model."""

import importlib

from attrs import evolve

from evalpact.rig import Reply, Request
from evalpact_runner.routes._names import as_offered
from evalpact_runner.routes._side import side_reply
from evalpact_runner.routes.wire import UNSTREAMED, expect


def parse_recorded(api: str, recorded: Reply, request: Request) -> Reply:
    """The reply that the API's own parser makes of `recorded.raw`. Raises Failure, as it did live.

    A third party's route has no parser to call, so its reply stands as recorded.
    """
    if (forwarded := request.prompt.forwarded) and forwarded.is_side and recorded.received:
        return side_reply(forwarded.path, recorded.received)
    if ":" in api:
        return recorded
    module = importlib.import_module(f"evalpact_runner.routes.{api.replace('-', '_')}")
    reply = as_offered(module.reply(expect(recorded.raw, dict, "raw"), request), request)
    # Only the transport could see this, so `raw` does not show it.
    if UNSTREAMED in recorded.defects:
        return evolve(reply, defects=(*reply.defects, UNSTREAMED))
    return reply
