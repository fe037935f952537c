"""A second preflight confirms the first one's proof, and catches a server that has changed."""

import asyncio
import json
import os
import re
import shutil
from contextlib import contextmanager
from datetime import timedelta

import pytest

from evalpact import load
from evalpact.preflight import proof
from evalpact.preflight.checking import preflight
from evalpact_runner import run_contract
from evalpact_runner.assemble import assemble
from evalpact_runner.run.proofs import ProofCache, cache_folder
from tests.preflight.cases import ARITHMETIC, IMAGES, ORDERS, found
from tests.preflight.fault_server import SWITCHES, FaultServer
from tests.preflight.fault_server.switches import ENVELOPE, GATE
from tests.preflight.test_faults import REFERRING, REFUSED
from tests.support.commands import call, questions, write_contract
from tests.support.dialects import APIS
from tests.support.servers import serve

ONCE = "budget.trials=1"


class Switchable(FaultServer):
    def __init__(self, names=()):
        super().__init__(names)
        self.sent = 0

    def switch_to(self, names):
        self.switches = [SWITCHES[name] for name in names]

    async def handle(self, request):
        self.sent += request.method == "POST"
        return await super().handle(request)


@contextmanager
def server_with(*names):
    server = Switchable(names)
    with serve(server.handle) as url:
        server.url = url
        yield server


def check(server, *overrides, contract=ORDERS, fresh=False, tell=lambda *_: None):
    async def checking():
        loaded = load(contract, (f"route.base_url={server.url}", *overrides))
        async with assemble(loaded) as rig:
            return await preflight(rig, proofs=ProofCache(loaded, fresh=fresh), tell=tell)

    server.sent = 0
    report = asyncio.run(checking())
    assert report.routes["model"].requests == server.sent
    return report


def outcome(report):
    profile = report.routes["model"]
    findings = {(f.capability, f.verdict, f.required) for f in report.findings}
    return report.verdict, findings, profile.models, profile.counts, profile.hides_cuts


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("contract", [ORDERS, ARITHMETIC])
def test_a_second_preflight_takes_four_requests_and_finds_the_same(contract, api):
    with server_with() as server:
        first = check(server, ONCE, f"route.api={api}", contract=contract)
        second = check(server, ONCE, f"route.api={api}", contract=contract)
    assert server.sent <= 4 < first.routes["model"].requests
    assert outcome(second) == outcome(first)
    assert (first.routes["model"].proven, bool(second.routes["model"].proven)) == (None, True)
    assert sum(each.kept for each in second.exchanges) >= len(first.exchanges) - 1
    for finding in second.findings:
        asked = {second.exchanges[n].capability for n in finding.exchanges}
        assert asked <= {finding.capability, "confirmation"}


SEEN_IN_A_RUN = {
    "hidden-output-limit": "route.output-cut",
    "sometimes-another-model": "route.model-changed",
}


@pytest.mark.parametrize(
    ("switches", "overrides", "named"), [row for row in REFUSED if row[0] not in SEEN_IN_A_RUN]
)
def test_a_fault_that_starts_between_two_runs_is_refused(switches, overrides, named):
    fault, *others = switches.split()
    with server_with(*others) as server:
        assert check(server, *overrides).verdict == "ready"
        server.switch_to([fault, *others])
        second = check(server, *overrides)
    assert second.verdict == "refused"
    assert found(second, "unsupported", required=True) == set(named.split())


@pytest.mark.parametrize(("fault", "cause"), SEEN_IN_A_RUN.items())
def test_a_fault_that_the_confirmation_misses_is_not_charged_to_the_model(fault, cause, tmp_path):
    answer = ", ".join(map(str, range(1, 81)))
    asked = {"prompt": "Count from 1 to 80.", "gold": {"answer": answer}}
    tasks = [{"id": f"q{n}", **asked} for n in range(10)]
    with server_with() as server:
        model = {"max_output_tokens": 400}
        contract = write_contract(tmp_path, server.url, tasks, model=model, budget={"retries": 0})
        assert run_contract(contract, tmp_path / "a", progress=False).score == 1
        server.switch_to([fault])
        second = run_contract(contract, tmp_path / "b", progress=False)
    if second.summary is None:
        assert second.preflight.verdict == "refused"
    else:
        assert set(second.summary["causes"]) == {cause}


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("drops-system-prompt", "system-prompt"),
        ("drops-tool-results", "tool-results"),
        ("cuts-input-at-the-start", "context"),
        ("cuts-input-at-the-end", "context"),
    ],
)
def test_a_gateway_that_starts_to_drop_what_it_has_counted_is_not_vouched_for(fault, named):
    strict = "route.on_inconclusive=refuse"
    with server_with() as server:
        assert check(server, ONCE, strict).verdict == "ready"
        server.switch_to(["counts-before-it-drops", fault])
        second = check(server, ONCE, strict)
    assert second.verdict == "refused"
    assert named in found(second, "inconclusive", required=True)


def test_a_new_limit_on_a_users_message_is_caught_beside_a_long_tool_result():
    def cut(it):
        for turn in it.asked.turns:
            turn.text = turn.text[:3000] if turn.role == "user" else turn.text

    with server_with("one-word") as server:
        check(server, ONCE)
        server.switches.append((GATE, cut))
        assert found(check(server, ONCE), "unsupported", required=True) == {"context"}


def test_another_model_that_answers_after_the_confirmation_is_refused():
    def swap(it):
        it.model = "mock-mini" if any(turn.images for turn in it.asked.turns) else it.model

    with server_with() as server:
        check(server, ONCE)
        server.switches.append((ENVELOPE, swap))
        assert found(check(server, ONCE, IMAGES), "unsupported", required=True) == {"model"}


@pytest.mark.parametrize("fault", ["sometimes-another-model", "mixes-providers"])
def test_a_server_that_was_mended_is_not_refused_for_its_earlier_replies(fault):
    with server_with(fault) as server:
        assert check(server, ONCE).verdict == "refused"
        server.switch_to([])
        assert check(server, ONCE).verdict == "ready"


def test_one_contracts_tools_stay_out_of_anothers_report():
    with server_with() as server:
        assert "get_order" in json.dumps(check(server, ONCE).to_json())
        second = check(server, ONCE, REFERRING)
    assert second.routes["model"].proven
    assert "get_order" not in json.dumps(second.to_json())


def test_a_proof_is_deleted_after_its_day():
    with server_with() as server:
        check(server, ONCE, contract=ARITHMETIC)
        (old,) = (cache_folder() / "proofs").iterdir()
        os.utime(old, (0, 0))
        check(server, ONCE, "model.seed=7", contract=ARITHMETIC)
    (new,) = (cache_folder() / "proofs").iterdir()
    assert new != old


def test_a_run_confirms_and_says_so_unless_it_is_told_to_prove_afresh(tmp_path):
    with server_with() as server:
        contract = write_contract(tmp_path, server.url, questions(1))
        sent, said = [], []
        for name, flags in (("a", ()), ("b", ()), ("c", ("--fresh",))):
            server.sent = 0
            said.append(call("run", contract, "--out", tmp_path / name, *flags).stdout)
            sent.append(server.sent)
    assert sent[1] <= 1 + 4 < sent[0] == sent[2]
    assert f"preflight {sent[1] - 1} requests" in said[1]
    assert ["reusing a proof of" in each for each in said] == [False, True, False]
    call("verify", tmp_path / "b")
    call("replay", tmp_path / "b")


def test_a_model_that_makes_one_call_this_time_has_only_that_probed_again():
    with server_with() as server:
        check(server, ONCE)
        server.switch_to(["stops-after-one-call"])
        second = check(server, ONCE)
    sent = {each.capability for each in second.exchanges if not each.kept}
    assert sent == {"confirmation", "parallel-tool-calls"}
    assert "parallel-tool-calls" in found(second, "inconclusive")


def test_only_what_is_new_is_probed():
    with server_with() as server:
        check(server, ONCE)
        second = check(server, ONCE, IMAGES)
        sent = {each.capability for each in second.exchanges if not each.kept}
        assert {"confirmation", "images"} <= sent
        assert sent.isdisjoint(("tools", "context", "output-length", "tool-results"))
        server.switch_to(["cuts-input-at-the-end"])
        assert check(server, ONCE, "route.requires.context_tokens=1500").verdict == "ready"
        assert check(server, ONCE, "route.requires.context_tokens=3000").verdict == "refused"


def test_an_interrupted_proof_goes_on_where_it_stopped():
    def interrupt(doing, done, total):
        if "output-length" in doing:
            raise TimeoutError

    with server_with() as server:
        whole = check(server, ONCE, fresh=True)
        shutil.rmtree(cache_folder())
        with pytest.raises(TimeoutError):
            check(server, ONCE, tell=interrupt)
        second = check(server, ONCE)
    sent = {each.capability for each in second.exchanges if not each.kept}
    assert "output-length" in sent
    assert sent.isdisjoint(("tools", "system-prompt", "tool-results"))
    assert outcome(second) == outcome(whole)


@pytest.mark.parametrize("damage", ["empty", "cut", "edited", "expired", "unwritable"])
def test_a_proof_that_cannot_be_trusted_is_made_again(damage, monkeypatch):
    with server_with() as server:
        first = check(server, ONCE)
        (file,) = (cache_folder() / "proofs").iterdir()
        data = file.read_bytes()
        if damage == "expired":
            monkeypatch.setattr(proof, "LASTS", timedelta(0))
        elif damage == "unwritable":
            monkeypatch.setenv("EVALPACT_CACHE", str(file))
        else:
            edited = data.replace(b"supported", b"Supported")
            file.write_bytes({"empty": b"", "cut": data[:-40], "edited": edited}[damage])
        second = check(server, ONCE)
    assert second.routes["model"].proven is None
    assert outcome(second) == outcome(first)


def test_the_preflight_says_how_long_it_has_left():
    said = []
    with server_with() as server:
        long = "model.max_output_tokens=1000", "route.requires.output_tokens=1000"
        check(server, *long, tell=lambda doing, *_: said.append(doing))
    assert any(re.search(r"context, up to about \d+:\d\d left", doing) for doing in said)
    assert any(doing.endswith("with a reply of the whole cap") for doing in said)
