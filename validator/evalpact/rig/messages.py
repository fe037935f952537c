"""What passes between a scaffold and a route, in no API's own shape."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import asdict, define, field, frozen

from evalpact.contract.messages import Image as Image
from evalpact.contract.messages import Message as Message
from evalpact.contract.messages import Tool as Tool
from evalpact.contract.messages import ToolCall as ToolCall
from evalpact.contract.types import Model, Price
from evalpact.resources import Json
from evalpact.rig.forwarded import Chosen, Forwarded, Received


@frozen(kw_only=True)
class Controls:
    """How an agent steers one reply, beside its tools and its schema."""

    calls: str = "auto"
    """Whether the reply holds a call: `auto`, `none` or `required`."""
    tool: str | None = None
    """The tool that must be called."""
    one_call: bool = False
    strict_tools: tuple[str, ...] = ()
    """Those whose arguments the route must hold to their schemas."""
    json_object: bool = False
    schema_label: Json = field(factory=dict)
    """The `name`, `description` and `strict` that OpenAI's APIs take with a schema."""
    stop: tuple[str, ...] = ()

    def given(self) -> Json:
        return asdict(self, filter=lambda key, value: bool(value) and value != key.default)


@frozen
class Prompt:
    """The part of a request that a scaffold chooses."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    schema: Json | None = None
    """A JSON Schema that the reply must follow."""
    controls: Controls | None = None
    forwarded: Forwarded | None = None
    """An outside agent's own request. A route sends this, and the rest is what could be read."""
    chosen: Chosen | None = None
    """The model and settings of an outside agent's request."""

    @property
    def is_side(self) -> bool:
        return self.forwarded is not None and self.forwarded.is_side

    @property
    def asks_for_reply(self) -> bool:
        return self.forwarded is None or self.forwarded.asks_for_reply


@define
class Request:
    model: Model
    prompt: Prompt
    stream: bool = False
    force_tool: str | None = None
    logprobs: int = 0
    """How many of the likeliest first tokens to ask for, where the API can."""


@frozen(slots=False)
class Usage:
    """Token counts. None means unknown. Input includes the cache, and output the reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    def known_cost(self, price: Price | None) -> float | None:
        """The cost, or None if a cache was used and the price lacks its rate."""
        if price and price.input:
            if self.cached_tokens and price.cached_input is None:
                return None
            if self.cache_write_tokens and price.cache_write is None:
                return None
        return self.cost(price)

    def cost(self, price: Price | None) -> float | None:
        """The cost for a limit. A cache rate that the price lacks is taken at its highest."""
        if price is None or self.input_tokens is None or self.output_tokens is None:
            return None
        read, written = self.cached_tokens or 0, self.cache_write_tokens or 0
        return (
            (self.input_tokens - read - written) * price.input
            + read * (price.input if price.cached_input is None else price.cached_input)
            + written * (2 * price.input if price.cache_write is None else price.cache_write)
            + self.output_tokens * price.output
        ) / 1e6


@define
class Reply:
    message: Message
    stop: Literal["stop", "length", "tool_calls", "refusal", "unknown"] = "stop"
    usage: Usage = Usage()
    model: str | None = None
    id: str | None = None
    provider: str | None = None
    """The upstream host, where a gateway names it."""
    defects: tuple[str, ...] = ()
    """Ways in which the envelope breaks its API, such as arguments that are not a string."""
    raw: Any = field(default=None, repr=False)
    """The reply as JSON. A stream is joined into the shape of an unstreamed reply."""
    logprobs: Mapping[str, float] = field(factory=dict, hash=False)
    """Of the likeliest first tokens, if they were asked for and given."""
    received: Received | None = field(default=None, eq=False, repr=False)
    """Only for a forwarded request."""
