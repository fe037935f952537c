"""Rules across keys, for contracts that are well formed and still unsound."""

from evalpact.contract.rules import grading, harness, routes, service, tasks, tools, values
from evalpact.contract.rules.draft import Draft, Rule


def check(draft: Draft) -> None:
    for module in (values, routes, service, tools, grading, tasks, harness):
        for rule in vars(module).values():
            if isinstance(rule, Rule) and draft.is_sound(*rule.reads):
                rule.check(draft)
