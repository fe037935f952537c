"""Anthropic's signed thinking, which is rejected once what came before it changes."""

from typing import Any

from attrs import evolve

from evalpact.contract.messages import Message


def is_signed(message: Message) -> bool:
    return bool(_without_signed(message.wire) != message.wire)


def unsigned(message: Message) -> Message:
    """The message without such thinking, so that it can follow any conversation."""
    if not is_signed(message):
        return message
    return evolve(message, reasoning="", wire=_without_signed(message.wire))


def _without_signed(wire: Any) -> Any:
    if isinstance(wire, dict):
        return {key: _without_signed(value) for key, value in wire.items()}
    if isinstance(wire, list):
        return [each for each in wire if not (isinstance(each, dict) and _is_signed_block(each))]
    return wire


def _is_signed_block(block: dict[str, Any]) -> bool:
    thinking = block.get("type") in ("thinking", "redacted_thinking")
    by_gateway = str(block.get("format")).startswith("anthropic")
    return (thinking or by_gateway) and bool(block.get("signature") or block.get("data"))
