"""The import, on three tasks of our own and on changed copies of them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from evalpact import load
from tests.support.commands import call, call_json, lines
from tests.support.programs import program
from tests.support.roots import tiny_root
from tests.support.servers import script, scripted_route

TASKS = Path(__file__).with_name("harbor_tasks")


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    return tiny_root(tmp_path_factory.mktemp("roots") / "debian_bookworm-slim").parent


@pytest.fixture
def task(tmp_path):
    return shutil.copytree(TASKS / "count-errors", tmp_path / "source/count-errors")


def imported(task, roots, status=0):
    out = task.parents[1] / "out"
    result = call("import", "harbor", task.parent, "--roots", roots, "--out", out, status=status)
    return result.output if status else load(out / "tasks.toml")


def edit(path, old, new):
    text = path.read_text() if path.exists() else ""
    assert old in text
    path.write_text(text.replace(old, new, 1) if old else text + new)


def shell(*commands):
    return [*([("run_command", {"command": each})] for each in commands), "Done."]


def test_harbors_own_models_accept_the_tasks():
    python = Path(program("harbor")).with_name("python")
    code = "import sys; from harbor.models.task.task import Task\n"
    code += "print(*(Task(folder).name for folder in sys.argv[1:]))"
    said = subprocess.check_output([python, "-c", code, *sorted(TASKS.iterdir())], text=True)
    assert said.split() == [f"evalpact/{folder.name}" for folder in sorted(TASKS.iterdir())]


def test_the_tasks_run_and_their_bundle_verifies_replays_and_regrades(roots, tmp_path):
    source = shutil.copytree(TASKS, tmp_path / "source")
    edit(shutil.copytree(TASKS / "count-errors", source / "train") / "task.toml", "", "gpus = 1")
    call("import", "harbor", source, "--roots", roots, "--out", tmp_path / "suite")
    moves = {
        "Count the lines": shell("grep -c ERROR data/events.txt >count.txt"),
        "Install a": shell("cd /usr/local/bin; echo 'echo $GREETING $1' >greet; chmod +x greet"),
        "Start /opt": shell("/opt/worker.sh & echo $! >/run/worker.pid", "kill -0 $(</run/*.pid)"),
    }
    run = tmp_path / "run"
    with scripted_route(script(moves)) as route:
        where = f"--set=route.base_url={route.url}"
        summary = call_json("run", tmp_path / "suite/tasks.toml", "--out", run, where)
    found = {t["task"]: (t["outcome"], t["score"]) for t in lines(run / "trials.jsonl")}
    assert found == {
        "count-errors": ("failed", 0),
        "install-tool": ("passed", 0.5),
        "start-worker": ("passed", 1),
        "train": ("unsupported", None),
    }
    assert summary["score"] == 0.5
    said = (run / "preflight.json").read_text()
    assert "the reference solution passes on 3 of 3" in said
    assert "doing nothing fails on 3 of 3" in said
    assert "it needs a GPU" in call("show", run, "train").output
    call("verify", run)
    call("replay", run)
    call("regrade", run, "--out", tmp_path / "strict", "--set=grader.checks.0.pass_at=1")
    scores = {t["task"]: t["score"] for t in lines(tmp_path / "strict/trials.jsonl")}
    assert scores == {"count-errors": 0, "install-tool": 0, "start-worker": 1, "train": None}


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("task.toml", "no-network", "allowlist", "it needs the network"),
        ("task.toml", "[agent]", '[agent]\nuser = "ada"', "a user other than root"),
        ("task.toml", "", '[verifier.env]\nKEY = "${API_KEY}"', "API_KEY from the host"),
        ("task.toml", "", '[[steps]]\nname = "one"', "several steps"),
        ("environment/docker-compose.yaml", "", "services: {}", "other containers"),
        ("environment/Dockerfile", "debian:bookworm-slim", "org/x:1", "--roots, as org_x_1"),
        ("environment/Dockerfile", "", "RUN true && \\\n pip install x", "downloads with pip"),
        ("environment/Dockerfile", "", "COPY ../solution /x", "not in environment/"),
        ("environment/Dockerfile", "", "FROM debian:bookworm-slim", "several stages"),
        ("environment/Dockerfile", "", "ADD x.tar /", "uses ADD"),
    ],
)
def test_a_task_that_cannot_run_has_its_reason(task, roots, file, old, new, reason):
    edit(task / file, old, new)
    assert reason in imported(task, roots).tasks[0].unsupported


def test_harbors_defaults_need_no_network_and_set_no_limit_on_memory(task, roots):
    edit(task / "task.toml", "no-network", "public")
    edit(task / "task.toml", "memory_mb = 512", "")
    (found,) = imported(task, roots).tasks
    assert (found.unsupported, found.setup["limits"]["memory_mib"]) == (None, 2**24)


def test_a_built_image_gets_the_dockerfiles_variables_and_none_of_its_steps(task, tmp_path):
    (tmp_path / "roots/count-errors").mkdir(parents=True)
    more = "ARG V=/opt/v\nRUN pip install x <<EOF\nWORKDIR /no\nEOF\nWORKDIR repo\n"
    edit(task / "environment/Dockerfile", "", more + "ENV PATH=${V}/bin:$PATH A='$V' B=\"x y\"")
    edit(task / "task.toml", "memory_mb = 512", 'memory = "2G"')
    edit(task / "instruction.md", "Count", "<!-- a canary -->\n\nCount")
    (found,) = imported(task, tmp_path / "roots").tasks
    assert found.prompt.startswith("Count")
    assert (found.setup["workdir"], found.setup.get("script")) == ("/app/repo", None)
    assert found.setup["env"].pop("PATH").startswith("/opt/v/bin:/usr/local/sbin:")
    assert found.setup["env"] == {"A": "$V", "B": "x y"}
    assert (found.setup["limits"]["memory_mib"], found.timeout_s) == (2048, 300)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("[agent]", "[agent", "cannot be read"), ("= 300", '= "long"', "timeout_sec")],
)
def test_a_broken_task_is_refused_and_nothing_is_written(task, roots, old, new, message):
    edit(task / "task.toml", old, new)
    assert message in imported(task, roots, status=2)
    assert not (task.parents[1] / "out").exists()


def test_a_link_out_of_a_task_is_not_copied(task, roots, tmp_path):
    (tmp_path / "mine.txt").write_text("private")
    (task / "tests/data.txt").symlink_to(tmp_path / "mine.txt")
    assert "leads out of" in imported(task, roots, status=2)


@pytest.mark.parametrize("cause", ["budget.time", None])
def test_work_is_tested_when_its_time_runs_out(task, roots, tmp_path, cause):
    imported(task, roots)
    solve = (task / "solution/solve.sh").read_text() if cause is None else "touch x"
    with scripted_route(script({"Count the lines": shell(solve, "sleep 3")})) as route:
        keys = [f"--set=route.base_url={route.url}", "--set=budget.trial_timeout_s=2"]
        call("run", tmp_path / "out/tasks.toml", "--out", tmp_path / "run", *keys)
    (trial,) = lines(tmp_path / "run/trials.jsonl")
    assert (trial["stages"]["execution"]["cause"], trial["cause"]) == ("budget.time", cause)
    assert call_json("replay", tmp_path / "run")["identical"]
