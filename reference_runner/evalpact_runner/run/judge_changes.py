"""Telling from two preflights, with no further request, that a judge has changed under its name."""

from collections import defaultdict

import orjson

from evalpact.contract.types import Endpoint
from evalpact.preflight import PreflightReport
from evalpact.preflight.report import Exchange
from evalpact.rig import Failure, Message, Prompt, Reply, Request
from evalpact_runner.routes.recorded import parse_recorded

_QUESTIONS = ("self-check", "doing-nothing")


def told_apart(judge: Endpoint, before: PreflightReport, now: PreflightReport) -> bool:
    """Whether it counts a request that both sent otherwise or, at temperature 0, answers most so.

    Even at temperature 0, a server that batches requests words some of its replies differently.
    """
    old, new = _by_request(before), _by_request(now)
    counts = now.routes["judge"].counts
    both, reworded = old.keys() & new.keys(), 0
    for request in both:
        first, second = old[request][-1], new[request][-1]
        reads = [each.usage and each.usage.input_tokens for each in (first, second)]
        if counts and reads[0] and reads[1] and abs(reads[0] - reads[1]) > counts.slack:
            return True
        if judge.model.temperature == 0:
            said = [{_said(judge, each) for each in side[request]} for side in (old, new)]
            if said[0].isdisjoint(said[1]):
                reworded += 1
    return 2 * reworded > len(both)


def _by_request(report: PreflightReport) -> dict[bytes, list[Exchange]]:
    """The questions that the checks put to the judge, and that it answered."""
    found = defaultdict(list)
    for each in report.exchanges:
        if each.role == "judge" and each.capability in _QUESTIONS and not each.failure:
            found[orjson.dumps(each.request, option=orjson.OPT_SORT_KEYS)].append(each)
    return found


def _said(judge: Endpoint, exchange: Exchange) -> str:
    stored = Reply(Message("assistant"), raw=exchange.reply)
    try:
        return parse_recorded(
            judge.route.api, stored, Request(judge.model, Prompt(()))
        ).message.text
    except Failure:
        return ""
