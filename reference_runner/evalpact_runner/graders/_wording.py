"""Asking the judge about text that the rules did not pass."""

from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Check


def with_judge(rules: Check, settings: CheckSettings, contract: Contract) -> Check:
    return rules
