"""Each command that may reuse a route's proof can be told not to."""

import pytest

from tests.support.commands import call, questions, write_contract
from tests.support.mock_route import Fault
from tests.support.servers import mock_route

WRONG = {"id": "wrong", "prompt": "Seven times seven?", "gold": {"answer": "49"}}


def probes_sent(route, *words, status):
    """The mock's count of requests, which differs between two calls only by their probes."""
    before = route.stats["requests"]
    call(*words, status=status)
    return route.stats["requests"] - before


@pytest.mark.parametrize("command", ["rerun", "sweep", "resume"])
def test_fresh_sends_the_probes_that_a_kept_proof_saves(tmp_path, command):
    sent = []
    with mock_route(sticky=(Fault("500", 2),)) as route:
        contract = write_contract(
            tmp_path, route.url, [*questions(2), WRONG], budget={"retries": 0}
        )
        for name, flags in (("kept", ()), ("fresh", ("--fresh",))):
            bundle, out = tmp_path / name, ("--out", tmp_path / f"{name}-again")
            call("run", contract, "--out", bundle)
            words, status = {
                "rerun": ((bundle, *out), 1),
                "sweep": ((contract, "--vary", "budget.trials=1,2", *out), 0),
                "resume": ((bundle, "--second-pass"), 0),
            }[command]
            sent.append(probes_sent(route, command, *words, *flags, status=status))
    assert sent[1] > sent[0]
