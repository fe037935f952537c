"""An outside agent's own request, and the route's own reply to it."""

import json
from collections.abc import Mapping
from typing import Any

import orjson
from attrs import evolve, field, frozen

from evalpact.contract.types import Model
from evalpact.resources import Json


@frozen(kw_only=True)
class Forwarded:
    """A request on the route's own API. It goes on as it came, but for `changes`."""

    path: str
    """Below the API's root, such as `chat/completions`."""
    method: str = "POST"
    query: str = ""
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    data: bytes = field(default=b"", repr=False)
    body: Json | None = field(default=None, repr=False)
    """`data` as it was read, or None if it is no JSON object."""
    is_exact: bool = True
    """False if `data` holds what `body` cannot, such as half of a surrogate pair."""
    changes: Json = field(factory=dict)
    """The fields that are replaced. None removes one."""
    is_side: bool = False
    """It is no turn of a conversation: embeddings, a count of tokens, a plain completion."""
    is_countable: bool = True
    """Its messages show all that the route reads, so the input count can show a cut."""

    @property
    def asks_for_reply(self) -> bool:
        return not self.is_side or self.path == "completions"

    def changed(self, **changes: object) -> "Forwarded":
        return evolve(self, changes=self.changes | changes)

    def get(self, name: str) -> Any:
        """Return one field as it is sent."""
        return self.changes.get(name, (self.body or {}).get(name))

    def sent(self) -> Json:
        """Return the body with its changes."""
        return self._with_changes(self.body or {})

    def payload(self) -> bytes:
        """Return the bytes to send."""
        if not self.changes or self.body is None:
            return self.data
        if self.is_exact:
            return orjson.dumps(self.sent())
        return json.dumps(self._with_changes(json.loads(self.data))).encode()

    def _with_changes(self, body: Json) -> Json:
        whole = body | self.changes
        for name, value in self.changes.items():
            if value is None:
                del whole[name]
        return whole


@frozen(kw_only=True)
class Chosen:
    """The model and settings of one request, as the agent and the contract decide them together."""

    model: Model
    """As it is sent. A cap of 0 is none. Its seed is the contract's, and never the agent's."""
    settings: Json = field(factory=dict)
    """The sampling settings that are sent."""
    under_test: bool = True
    """What the contract's `model` states applies to this request."""
    own_cap: bool = False
    """The contract did not set the cap, so a reply that reaches it is the agent's affair."""
    replaces: str | None = None
    """The agent's model that `model.id` replaces, if it has to be the agent's only one."""


@frozen
class Received:
    """A route's reply to a forwarded request, as it came."""

    data: bytes = field(repr=False)
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(factory=dict, repr=False)
