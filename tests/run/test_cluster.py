import asyncio
import os
import signal
from collections import Counter

import pytest
from distributed import Client, LocalCluster

from tests.run.test_resume import recorded, wait_until
from tests.support.bundles import ORDERS, asked, start
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.servers import mock_route, scripted_route

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    off = {"dashboard": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=off, **options) as local:
        yield local


def outcomes(bundle):
    kept = ("task", "trial", "outcome", "cause", "checks", "steps", "diagnosis")
    return sorted([[line[key] for key in kept] for line in lines(bundle / "trials.jsonl")])


def test_workers_give_the_outcomes_of_a_local_run(tmp_path, cluster):
    places = {
        "here": (),
        "cluster": ("--cluster", cluster.scheduler_address),
        "own": ("--workers", 2),
    }
    with mock_route() as route:
        for name, flags in places.items():
            url = f"route.base_url={route.url}"
            process = start("run", ORDERS, "--set", url, "--out", tmp_path / name, *flags)
            assert (process.communicate()[1], process.returncode) == ("", 0)
    assert (
        outcomes(tmp_path / "here") == outcomes(tmp_path / "cluster") == outcomes(tmp_path / "own")
    )
    workers = [e for e in lines(tmp_path / "cluster" / "log.jsonl") if e["event"] == "worker"]
    assert len(workers) == 2
    assert all(worker["host"]["cpus"] for worker in workers)
    assert call_json("replay", tmp_path / "cluster")["identical"]


def test_a_worker_without_the_key_halts_the_run_by_name(tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("ONLY_HERE", "sk-only-on-the-coordinator")
    with mock_route() as route:
        contract = write_contract(tmp_path, route.url, route={"api_key_env": "ONLY_HERE"})
        flags = ("--out", tmp_path / "out", "--cluster", cluster.scheduler_address)
        errors = call("run", contract, *flags, status=4).stderr
        assert "run.worker-failed" in errors
        assert "ONLY_HERE" in errors
        assert call_json("resume", tmp_path / "out")["score"] == 1


def test_killing_a_worker_halfway_loses_and_doubles_nothing(tmp_path, cluster):
    killed, held = False, set()

    async def play(body):
        while (asked(body) or 0) > 100 and not killed:
            held.add(asked(body))
            await asyncio.sleep(0.01)
        return asked(body) and ("42" if asked(body) % 4 else "41")

    bundle = tmp_path / "bundle"
    with scripted_route(play) as route, Client(cluster, set_as_default=False) as client:
        victim = next(iter(client.run(os.getpid).values()))
        contract = write_contract(tmp_path, route.url, questions(400))
        process = start("run", contract, "--out", bundle, "--cluster", cluster.scheduler_address)
        wait_until(lambda: len(held) > 4, process)
        os.kill(victim, signal.SIGKILL)
        killed = True
        _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert Counter(recorded(bundle)) == {f"q{n}": 1 for n in range(1, 401)}
    assert call_json("report", bundle)["score"] == 0.75
    assert call_json("verify", bundle)["verified"]
