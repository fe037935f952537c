import asyncio
import errno
import json
import os
import platform
import socket
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import psutil
import pytest

from evalpact.contract.load import load
from evalpact_runner.sandbox import keyrings, mounts
from evalpact_runner.sandbox.jobs import NotStarted
from tests.sandbox.misbehaviour import BREACHES, cause_of
from tests.support.commands import ROOT, write_contract
from tests.support.programs import program
from tests.support.sandboxes import nothing_left, sandbox, shell, write_files


@pytest.fixture
def contract(tmp_path):
    return load(write_contract(tmp_path / "suite"))


@pytest.mark.parametrize("engine", ["bubblewrap", "none"])
def test_a_command_gives_its_status_and_both_streams_in_order(contract, engine):
    script = "echo a; echo b >&2; echo c > /dev/stderr; printf '\\xff'; exit 3"
    ran = shell(sandbox(contract, engine=engine), script)
    assert (ran.status, ran.output) == (3, "a\nb\nc\n\ufffd")


@pytest.mark.parametrize("name", BREACHES)
def test_bad_behaviour_ends_in_its_cause_and_leaves_nothing(contract, name):
    assert cause_of(contract, name) == BREACHES[name][0]


@pytest.mark.parametrize("name", ["loops", "floods", "fills-memory", "one-large-file"])
def test_limits_hold_without_a_sandbox_too(contract, name):
    assert cause_of(contract, name, engine="none") == BREACHES[name][0]


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already ran as an ordinary user")
def test_limits_hold_for_an_ordinary_user(contract):
    program("bwrap")
    program("/usr/bin/python3")
    command = [sys.executable, "-m", "tests.sandbox.misbehaviour", contract.source]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {name: cause for name, (cause, _) in BREACHES.items()}


def test_the_kernel_caps_processes_even_under_root(contract):
    assert shell(sandbox(contract), "ulimit -u; id -u").output == "32\n65534\n"


def test_pages_shared_by_forks_count_once(contract):
    code = (
        "import os, time; x = b'x' * 50 * 2**20; os.fork(); os.fork(); time.sleep(0.4); print('ok')"
    )
    assert "ok" in shell(sandbox(contract), f'python3 -c "{code}"').output


def test_a_daemon_does_not_outlive_its_command(contract):
    with nothing_left():
        assert shell(sandbox(contract), "setsid nohup sleep 20 & echo left").output == "left\n"


def test_cancelling_ends_the_code_and_removes_the_room(contract):
    box = sandbox(contract)

    async def run(rooms):
        async with box.directory() as directory:
            rooms.append(directory)
            await box.run(directory, ["sh", "-c", "touch began; sleep 20"])

    async def cancel():
        rooms = []
        task = asyncio.create_task(run(rooms))
        while not (rooms and (rooms[0].workspace / "began").exists()):
            assert not task.done()
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with nothing_left():
        asyncio.run(cancel())


def test_the_code_ends_when_the_runner_is_killed(contract, tmp_path):
    program("bwrap")
    code = (
        "import sys; from evalpact.contract.load import load; "
        "from tests.support.sandboxes import sandbox, shell; "
        "shell(sandbox(load(sys.argv[1])), 'touch began; sleep 60')"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen(
        [sys.executable, "-c", code, contract.source], cwd=ROOT, env=environment
    ) as p:
        while not list(tmp_path.glob("evalpact-*/workspace/began")):
            assert p.poll() is None
            time.sleep(0.02)
        inside = p.children(recursive=True)
        p.kill()
    assert inside
    _, alive = psutil.wait_procs(inside, timeout=0)
    deadline = time.monotonic() + 30
    while alive := [each for each in alive if _is_live(each)]:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def _is_live(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("engine", "reached"), [("bubblewrap", False), ("none", True)])
def test_only_unconfined_code_reaches_a_server_and_the_gold(contract, engine, reached):
    box = sandbox(contract, engine=engine)
    with socket.create_server(("127.0.0.1", 0)) as server:
        connected = shell(box, f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert (connected.status == 0) is reached
    assert ('"42"' in shell(box, f"cat {contract.root}/tasks.jsonl").output) is reached


@pytest.mark.parametrize("engine", ["bubblewrap", "none"])
def test_no_variable_of_the_host_gets_in(contract, engine, monkeypatch):
    monkeypatch.setenv("PLANTED_KEY", "planted-value")
    seen = shell(sandbox(contract, engine=engine), "env").output
    assert "LANG=C.UTF-8" in seen
    assert "planted-value" not in seen


def test_the_kernels_keyrings_are_closed_and_the_calls_beside_them_are_not(contract):
    add_key = keyrings.MACHINES[platform.machine()][1]
    code = f"""import ctypes
libc = ctypes.CDLL(None, use_errno=True)
for number in range({add_key - 1}, {add_key + 4}):
    libc.syscall(number, -1, -1, -1, -1, -1)
    print(ctypes.get_errno() == {errno.ENOSYS})"""
    denied = shell(sandbox(contract), f"python3 -c '{code}'").output.split()
    assert denied == ["False", "True", "True", "True", "False"]


def test_the_code_has_no_powers_and_can_gain_none(contract):
    script = "grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status; unshare -U true 2>&-"
    ran = shell(sandbox(contract), script)
    assert ran.output.split()[1::2] == ["0" * 16, "0" * 16, "1"]
    assert ran.status != 0


def test_orphans_that_have_ended_do_not_count_as_processes(contract):
    script = "for _ in {1..40}; do (true &); sleep 0.01; done; echo ok"
    assert shell(sandbox(contract), script).output == "ok\n"


def test_only_the_workspace_and_tmp_can_be_written(contract):
    script = "for d in / /dev /etc /kit /usr /workspace /tmp; do test -w $d && echo $d; done"
    assert shell(sandbox(contract), script).output == "/workspace\n/tmp\n"


def test_a_contract_inside_a_shown_folder_is_covered(tmp_path, monkeypatch):
    venv.create(tmp_path / "tools", symlinks=True)
    write_files(tmp_path / "tools", {"bin/greet": "#!/bin/sh\necho hello\n", "plain.txt": "open\n"})
    (tmp_path / "tools/bin/greet").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'tools/bin'}:{os.environ['PATH']}")
    for folder in (tmp_path / "tools" / "suite", tmp_path / "tools"):
        box = sandbox(load(write_contract(folder)), programs=("greet",))
        script = f"greet; cat {tmp_path}/tools/plain.txt {folder}/*.toml {folder}/*.jsonl 2>&-"
        assert shell(box, script).output == "hello\nopen\n"


def test_the_way_to_a_shown_folder_cannot_be_swapped_for_a_link(contract):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        write_files(top, {"tools/bin/greet": "#!/bin/sh\necho hello\n"})
        Path(top, "tools/bin/greet").chmod(0o755)
        box = sandbox(contract, programs=(f"{top}/tools/bin/greet",))
        script = f"mv {top} /tmp/a || mv {top}/tools {top}/a || greet"
        assert shell(box, script).output.endswith("\nhello\n")


def test_a_checkout_and_a_home_under_a_system_folder_are_covered():
    paths = [Path(each) for each in ("/usr", "/usr/app", "/usr/app/agent", "/usr/app/agent/gold")]
    layers = mounts.layers({paths[0], paths[2]}, {paths[1], paths[3], Path("/home/a"), Path("/")})
    assert layers == list(zip(paths, [True, False, True, False], strict=True))


def test_the_runners_packages_are_seen_only_when_python_is_named(contract):
    script = "python3 -c 'import importlib.metadata as m; print(len(list(m.distributions())))'"
    assert shell(sandbox(contract), script).output == "0\n"
    named = sandbox(contract, programs=("python3",))
    assert shell(named, "python3 -c 'import attrs'").status == 0
    assert shell(named, f"ls {ROOT}/contracts").status != 0


def test_a_missing_program_is_not_the_codes_failure(contract):
    box = sandbox(contract)

    async def run():
        async with box.directory() as directory:
            await box.run(directory, ["no-such-program"])

    with pytest.raises(NotStarted, match="has no program 'no-such-program'"):
        asyncio.run(run())


def test_a_sandbox_that_cannot_start_is_reported_with_its_own_words(
    contract, tmp_path, monkeypatch
):
    box = sandbox(contract)
    write_files(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    finding = asyncio.run(box.finding("environment", "environment.sandbox"))
    assert (finding.verdict, finding.required) == ("unsupported", True)
    assert "No permissions" in finding.evidence
    assert 'environment.sandbox.engine = "none"' in finding.fix
