"""`route.launch`: started once, waited for, and always stopped."""

import asyncio
import contextlib
import subprocess
import sys
import time

import psutil
import pytest

from evalpact.errors import InputError
from evalpact.rig import Failure
from tests.support import mock_route
from tests.support.commands import ROOT
from tests.support.routes import Client
from tests.support.servers import mock_route as running_mock

ANY_PORT = "http://127.0.0.1:0/v1"
# A shell with the server as its child, as a start script would have it. Both note their ids.
SERVER = [
    *("sh", "-c", '"$@" & echo $$ $! >> pids; wait', "sh"),
    *(sys.executable, mock_route.__file__, "--port", "{{port}}"),
]


def started(folder):
    return [int(word) for word in (folder / "pids").read_text().split()]


def has_ended(pid):
    deadline = time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True


def test_the_server_starts_once_beside_the_contract_and_stops_with_its_children(tmp_path):
    async def together(route):
        return await asyncio.gather(*(route.send(client.request()) for _ in range(5)))

    client = Client(ANY_PORT, launch=SERVER, folder=tmp_path)
    assert [reply.message.text for reply in client.run(together)] == ["42"] * 5
    assert [has_ended(pid) for pid in started(tmp_path)] == [True, True]


def test_nothing_starts_until_a_request_is_sent(tmp_path):
    Client(ANY_PORT, launch=SERVER, folder=tmp_path).run(lambda _: asyncio.sleep(0))
    assert not (tmp_path / "pids").exists()


def test_the_start_does_not_count_against_the_request(tmp_path):
    slow = ["sh", "-c", 'sleep 2; exec "$@"', "sh", *SERVER]
    assert Client(ANY_PORT, launch=slow, timeout=2, folder=tmp_path).send().message.text == "42"


def test_the_server_stops_when_evalpact_is_killed(tmp_path):
    script = f"""
import asyncio
from tests.support.routes import Client
async def hold(route):
    await route.facts()
    print("up", flush=True)
    await asyncio.Event().wait()
Client({ANY_PORT!r}, launch={SERVER!r}, folder={str(tmp_path)!r}).run(hold)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline() == b"up\n"
        finally:
            run.kill()
    assert [has_ended(pid) for pid in started(tmp_path)] == [True, True]


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (
            ["sh", "-c", "echo no such model >&2; exit 3"],
            "status 3 before it answered. no such model",
        ),
        (["./not-there"], "cannot run ./not-there: No such file"),
    ],
)
def test_a_server_that_ends_at_once_is_reported_in_its_own_words(tmp_path, command, told):
    failure = Client(ANY_PORT, launch=[*command, "{{port}}"], folder=tmp_path).failure()
    assert failure.code == "route.not-started"
    assert told in failure.detail


def test_a_server_that_never_answers_is_given_up_and_stopped(tmp_path):
    command = ["sh", "-c", "echo $$ > pids; exec sleep 600", "{{port}}"]
    failure = Client(ANY_PORT, launch=command, start_timeout_s=2, folder=tmp_path).failure()
    assert (failure.code, "did not answer" in failure.detail) == ("route.not-started", True)
    assert has_ended(*started(tmp_path))


def test_a_server_that_dies_later_is_not_started_again_and_gives_its_last_words(tmp_path):
    async def use(route):
        await route.send(client.request())
        psutil.Process(started(tmp_path)[1]).kill()
        while True:
            with pytest.raises(Failure) as caught:
                await route.send(client.request())
            if caught.value.code != "route.unreachable":
                return caught.value
            await asyncio.sleep(0.05)

    script = '"$@" & echo $$ $! >> pids; wait; seq 5000; echo out of memory; exit 7'
    client = Client(ANY_PORT, launch=[*SERVER[:2], script, *SERVER[3:]], folder=tmp_path)
    told = "route.not-started: route.launch: sh ended with status 7. 4999 / 5000 / out of memory"
    assert str(client.run(use)) == told
    assert len(started(tmp_path)) == 2


def test_a_child_that_leaves_the_process_group_is_ended_too(tmp_path):
    script = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
    command = [sys.executable, "-c", script, "{{port}}"]
    failure = Client(ANY_PORT, launch=command, folder=tmp_path).failure()
    assert not psutil.pid_exists(int(failure.detail.split()[-1]))
    assert "status 0 before it answered" in failure.detail


def test_another_server_on_the_port_is_not_taken_for_the_launched_one(tmp_path):
    with running_mock() as other:
        failure = Client(other.url, launch=SERVER, folder=tmp_path).failure()
    assert "another server already listens" in failure.detail
    assert other.stats["requests"] == 0


@pytest.mark.parametrize("launch", [["server"], None])
def test_port_zero_needs_a_command_that_is_told_the_port(launch):
    with pytest.raises(InputError, match="port 0"):
        Client(ANY_PORT, launch=launch).build()
