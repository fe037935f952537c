import asyncio
import os
import re
import signal
import time
from collections import Counter

import aiohttp
import pytest
from distributed import Client, LocalCluster, rpc

from evalpact_runner.run import coordinator
from evalpact_runner.run.cluster import _connected
from evalpact_runner.run.options import RunOptions
from tests.run.test_load import Slots, Tier, refusal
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


def complaints(process):
    """Its standard error, without the lines of progress and the next step."""
    said = process.communicate()[1].splitlines()
    return [line for line in said if not re.search(r"\A(next:|  or) |  \d+:\d\d\Z", line)]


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
            assert (complaints(process), process.returncode) == ([], 0)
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


def own_cluster(workers):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    off = {"dashboard": False}
    return LocalCluster(n_workers=workers, threads_per_worker=1, scheduler_kwargs=off, **options)


def test_workers_that_join_late_share_the_rate_limit(tmp_path):
    times, joined = [], False

    async def play(body):
        if asked(body):
            times.append(time.monotonic())
        while asked(body) and not joined:
            await asyncio.sleep(0.05)
        return asked(body) and "42"

    with scripted_route(play) as route, own_cluster(1) as local:
        limit = {"requests_per_minute": 480}
        contract = write_contract(tmp_path, route.url, questions(100), route=limit)
        flags = ("--out", tmp_path / "out", "--cluster", local.scheduler_address)
        process = start("run", contract, *flags)
        wait_until(lambda: times, process)
        local.scale(3)
        local.wait_for_workers(3)
        joined = True
        assert (complaints(process), process.returncode) == ([], 0)
    assert sum(e["event"] == "worker" for e in lines(tmp_path / "out" / "log.jsonl")) > 1
    # A slow machine can only lower the rate. Each worker may send its first request at once.
    assert min(later - first for first, later in zip(times, times[40:], strict=False)) > 36 / 8


def test_a_task_that_kills_its_worker_is_unscored_and_the_run_goes_on(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "def check(case):\n"
        "    return os._exit(1) if case.work.answer == 'die' else case.work.answer == '42'\n"
    )
    grader = {"checks": [{"kind": "python", "function": "mine.py:check"}]}
    with scripted_route(lambda b: asked(b) and ("die" if asked(b) == 7 else "42")) as route:
        contract = write_contract(tmp_path, route.url, questions(20), grader=grader)
        errors = start("run", contract, "--out", tmp_path / "out", "--workers", 2).communicate()[1]
    trials = lines(tmp_path / "out" / "trials.jsonl")
    assert Counter(t["cause"] for t in trials) == {None: 19, "run.worker-killed": 1}, errors
    paid = Counter(filter(None, map(asked, route.bodies)))
    assert paid.pop(7) == 3
    assert max(paid.values()) <= 2


def test_a_run_with_no_worker_left_says_so_and_halts(tmp_path, monkeypatch):
    monkeypatch.setattr(coordinator, "WITHOUT_WORKERS_S", 1)
    gone = False

    async def play(body):
        nonlocal gone
        if asked(body) == 10 and not gone:
            gone = True
            await asyncio.to_thread(local.scale, 0)
            await asyncio.sleep(60)
        return asked(body) and "42"

    with scripted_route(play) as route, own_cluster(1) as local:
        contract = write_contract(tmp_path, route.url, questions(20))
        flags = ("--out", tmp_path / "out", "--cluster", local.scheduler_address)
        errors = call("run", contract, *flags, status=4).stderr
        assert "no worker is left: waiting up to 1 s" in errors
        assert "run.worker-failed" in errors
        assert call_json("resume", tmp_path / "out")["score"] == 1


@pytest.mark.parametrize("limit", [None, "request_timeout_s", "trial_timeout_s"])
def test_the_load_of_several_workers_fails_no_trial(tmp_path, cluster, limit):
    with scripted_route(Slots(1, 0.25) if limit else Tier(3)) as route:
        budget = {limit: 1} if limit else {}
        contract = write_contract(tmp_path, route.url, questions(16), budget=budget)
        flags = ("--out", tmp_path / "out", "--cluster", cluster.scheduler_address)
        assert call_json("run", contract, *flags)["score"] == 1


def test_workers_charge_neither_a_full_server_nor_an_expired_key(tmp_path, cluster):
    tier, expires = Tier(3, lambda: refusal(503, "")), True

    async def play(body):
        if expires and len(tier.seen) > 40:
            return refusal(400, "API key expired")
        return refusal(422, "no") if asked(body) == 5 else await tier(body)

    with scripted_route(play) as route:
        contract = write_contract(tmp_path, route.url, questions(50))
        bundle, flags = tmp_path / "out", ("--cluster", cluster.scheduler_address)
        assert "route.outage" in call("run", contract, "--out", bundle, *flags, status=4).stderr
        expires = False
        assert call_json("resume", bundle, *flags)["causes"] == {"route.rejected": 1}


def test_local_workers_answer_only_the_run_that_started_them():
    async def answers(address):
        plain = "tcp://" + address.partition("://")[2]
        try:
            async with rpc(plain, timeout=0.3) as server:
                return bool(await server.identity())
        except OSError:
            return False

    async def look():
        async with _connected(RunOptions(workers=1)) as client, aiohttp.ClientSession() as web:
            assert await client.submit(abs, -1) == 1
            scheduler = client.cluster.scheduler
            [worker] = scheduler.workers.values()
            page = await web.get(f"http://127.0.0.1:{scheduler.http_server.port}/json/counts.json")
            addresses = (scheduler.address, worker.address, worker.nanny)
            return [await answers(each) for each in addresses], page.status

    assert asyncio.run(look()) == ([False, False, False], 404)
