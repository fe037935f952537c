"""Whether a call is one that a rule or the gold accepts."""

from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from evalpact.contract.tasks.accepted import ANY_OF, is_choice, is_optional
from evalpact.contract.types import GoldCall
from evalpact.resources import Json
from evalpact.rig import Call


@frozen
class Matcher:
    text: Callable[[str], str] = str
    """The form in which two texts are compared."""
    strict_types: bool = False

    def is_same(self, wanted: GoldCall, call: Call) -> bool:
        return call.tool == wanted.tool and self.wrong_argument(wanted, call) is None

    def has(self, rule: GoldCall, call: Call) -> bool:
        """Whether the call has the rule's arguments, among any others."""
        named = rule.accepted or rule.arguments
        given = {k: v for k, v in self._stated(call.arguments or {}).items() if k in named}
        return call.tool == rule.tool and self._wrong_key(named, given, top=True) is None

    def wrong_argument(self, wanted: GoldCall, call: Call) -> str | None:
        if call.arguments is None:
            return ""
        if wanted.any_arguments:
            return None
        given = self._stated(call.arguments)
        return self._wrong_key(wanted.accepted or wanted.arguments, given, top=True)

    def _stated(self, arguments: Json) -> Json:
        if self.strict_types:
            return arguments
        return {name: value for name, value in arguments.items() if value is not None}

    def _wrong_key(self, wanted: Json, given: Json, *, top: bool = False) -> str | None:
        absent_is_null = top and not self.strict_types
        for name, accepted in wanted.items():
            if name not in given and is_optional(accepted):
                continue
            if not ((name in given or absent_is_null) and self._fits(accepted, given.get(name))):
                return name
        return next((name for name in given if name not in wanted), None)

    def _fits(self, wanted: Any, given: Any) -> bool:
        if is_choice(wanted):
            return ANY_OF not in wanted or any(self._fits(each, given) for each in wanted[ANY_OF])
        if type(wanted) is not type(given):
            are_numbers = {type(wanted), type(given)} == {int, float}
            return are_numbers and not self.strict_types and wanted == given
        if isinstance(wanted, dict):
            return self._wrong_key(wanted, given) is None
        if isinstance(wanted, list):
            return len(wanted) == len(given) and all(map(self._fits, wanted, given))
        if isinstance(wanted, str):
            return self.text(wanted) == self.text(given)
        return bool(wanted == given)

    def pairs(self, gold: Sequence[GoldCall], calls: Sequence[Call]) -> dict[int, int]:
        """The place in the gold of as many calls as can each have their own."""
        fitting = [[n for n, call in enumerate(calls) if self.is_same(g, call)] for g in gold]
        paired: dict[int, int] = {}

        def give(place: int, tried: set[int]) -> bool:
            # A call that is taken may be freed, if another fits the gold that took it.
            for n in sorted(fitting[place], key=paired.__contains__):
                if n not in tried:
                    tried.add(n)
                    if n not in paired or give(paired[n], tried):
                        paired[n] = place
                        return True
            return False

        for place in range(len(gold)):
            give(place, set())
        return paired
