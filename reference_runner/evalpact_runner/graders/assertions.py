"""The `assertions` check: each of a task's own literal tests of the reply and the calls holds."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from evalpact.contract.types import CheckSettings, Contract
from evalpact.resources import Json
from evalpact.rig import Case, Verdict, Work
from evalpact_runner.graders.answer_check import empty, quoted, shortened


def _is_json(reply: str) -> bool:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    with suppress(ValueError, RecursionError):
        json.loads(reply, parse_constant=refuse)
        return True
    return False


def _contains_json(reply: str) -> bool:
    decoder = json.JSONDecoder()
    for opening in re.finditer(r'\{\s*["}]', reply):
        with suppress(ValueError, RecursionError):
            decoder.raw_decode(reply, opening.start())
            return True
    return False


_WITH_TEXT: dict[str, Callable[[str, str], object]] = {
    "equals": lambda reply, text: reply == text,
    "contains": lambda reply, text: text in reply,
    "icontains": lambda reply, text: text.casefold() in reply.casefold(),
    "starts-with": lambda reply, text: reply.startswith(text),
    "regex": lambda reply, text: re.search(text, reply),
}
_ALONE = {"is-json": _is_json, "contains-json": _contains_json}


def _is_true(assertion: Json, work: Work) -> bool:
    """Whether the work is as the assertion says, before its `not` is applied."""
    kind, reply = assertion["type"], work.answer.strip()
    if kind in _ALONE:
        return _ALONE[kind](reply)
    called = {call.tool for call in work.calls if not work.hands_in(call)}
    texts = assertion.get("any_of") or assertion.get("all_of")
    if not texts:
        return bool(called)
    found = (text in called if kind == "calls" else _WITH_TEXT[kind](reply, text) for text in texts)
    return all(found) if "all_of" in assertion else any(found)


def _shown(assertion: Json) -> str:
    word = " and " if "all_of" in assertion else " or "
    texts = word.join(map(quoted, assertion.get("any_of") or assertion.get("all_of") or ()))
    return f"{'not ' if assertion.get('not') else ''}{assertion['type']} {texts}".rstrip()


class Assertions:
    async def grade(self, case: Case) -> Verdict | None:
        assertions, work = case.gold.assertions, case.work
        if not assertions or work.is_reference:
            return None
        # Saying nothing would satisfy every assertion that only forbids.
        if not work.answer.strip():
            return empty()
        broken = [each for each in assertions if _is_true(each, work) == each.get("not", False)]
        share = 1 - len(broken) / len(assertions)
        if not broken:
            return Verdict(share=share, answer=shortened(work.answer))
        cause = "answer.wrong"
        if broken[0]["type"] == "calls":
            cause = "calls.forbidden" if broken[0].get("not") else "calls.missing"
        detail = f"this does not hold: {'; '.join(map(_shown, broken))}"
        return Verdict(cause, detail, share=share, answer=shortened(work.answer))


def build(settings: CheckSettings, contract: Contract) -> Assertions:
    return Assertions()
