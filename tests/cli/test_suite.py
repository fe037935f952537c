import json
import re

import pytest
from aiohttp import web

from evalpact_runner import regrade, run_suite
from tests.support.commands import call, call_json, questions, write_contract
from tests.support.servers import scripted_route

AGENT = """\
[model]
id = "mock"
max_output_tokens = 64
temperature = 0.7
[route]
api = "openai-chat"
base_url = "{url}"
"""
CONTRACT = """\
format = 1
name = "{name}"
extends = "agent.toml"
spec = {{ goal = "Answer.", tasks = "{name}.jsonl" }}
scaffold = {{ kind = "single-turn" }}
environment = {{ kind = "none" }}
grader = {{ checks = [{{ kind = "exact" }}]{grader} }}
[budget]
"""


class Script:
    """Misses question 1, knows no model named `gone`, and may have run out of credit."""

    def __init__(self):
        self.requests = 0
        self.asked = []
        self.credit_until = None

    def __call__(self, body):
        self.requests += 1
        if body["model"] == "gone":
            return web.json_response({"error": {"message": "no such model"}}, status=404)
        question = re.search(r"Question (\d+)", str(body["messages"]))
        if question is None:
            return None
        if self.credit_until is not None and len(self.asked) >= self.credit_until:
            return web.json_response({"error": {"message": "bad key"}}, status=401)
        self.asked.append(int(question[1]))
        return "41" if question[1] == "1" else "42"


@pytest.fixture
def route(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = Script()
    with scripted_route(script) as server:
        script.url = server.url
        yield script


def add(folder, url, name, tasks=4, grader="", more=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agent.toml").write_text(AGENT.format(url=url))
    (folder / f"{name}.toml").write_text(CONTRACT.format(name=name, grader=grader) + more)
    (folder / f"{name}.jsonl").write_text("".join(json.dumps(t) + "\n" for t in questions(tasks)))


def ended(*arguments, status=0):
    found = call_json("run", *arguments, "--out", "runs/m", status=status)
    return {run["name"]: (run["status"], run["score"]) for run in found["runs"]}


def test_each_contract_gets_a_bundle_and_the_same_command_sends_nothing(route, tmp_path):
    suite = tmp_path / "suite"
    add(suite, route.url, "four")
    add(suite / "tools", route.url, "two", tasks=2)
    add(suite / "more" / "maths", route.url, "one", tasks=1)
    write_contract(suite / "quiz", route.url, questions(5))
    (suite / "pyproject.toml").write_text("[project]\nname = 'other'\n")
    (suite / "data" / "task").mkdir(parents=True)
    (suite / "data" / "task" / "broken.toml").write_text("[")
    scores = {"four": 0.75, "quiz": 0.8, "tools/two": 0.5, "more/maths/one": 0}
    assert ended(suite) == {name: ("ran", score) for name, score in scores.items()}
    for name in scores:
        call("verify", f"runs/m/{name}")
    sent = route.requests
    assert ended(suite) == {name: ("kept", score) for name, score in scores.items()}
    assert route.requests == sent
    add(suite, route.url, "ten", tasks=10)
    found = ended(suite / "quiz", *sorted(suite.glob("[aft]*.toml")))
    assert found == {"quiz": ("kept", 0.8), "four": ("kept", 0.75), "ten": ("ran", 0.9)}


def test_what_stopped_is_resumed_on_the_port_of_today(route, tmp_path):
    add(tmp_path / "suite", route.url, "ten", tasks=10)
    route.credit_until = 4
    assert ended("suite", "--concurrency", 1, status=4) == {"ten": ("incomplete", None)}
    route.credit_until = None
    with scripted_route(route) as moved:
        (tmp_path / "suite" / "agent.toml").write_text(AGENT.format(url=moved.url))
        assert ended("suite") == {"ten": ("resumed", 0.9)}
    assert sorted(route.asked) == list(range(1, 11))
    call("verify", "runs/m/ten")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (("--set", "model.id=other"), "another model"),
        (("--limit", 2), "another choice of tasks"),
        (("--set", "grader.gates=[{metric = 'score', min = 0.9}]"), "another grader"),
    ],
)
def test_a_bundle_that_differs_is_neither_kept_nor_overwritten(route, tmp_path, change, named):
    add(tmp_path / "suite", route.url, "four")
    ended("suite")
    before = (tmp_path / "runs/m/four/manifest.json").read_bytes()
    said = call("run", "suite", "--out", "runs/m", *change, status=2).stdout
    assert named in said
    assert "0.750" not in said
    assert (tmp_path / "runs/m/four/manifest.json").read_bytes() == before


def test_a_damaged_bundle_is_not_kept(route, tmp_path):
    add(tmp_path / "suite", route.url, "four")
    ended("suite")
    trials = tmp_path / "runs/m/four/trials.jsonl"
    trials.write_text(trials.read_text().replace('"failed"', '"passed"'))
    assert ended("suite", status=2) == {"four": ("error", None)}


def test_trouble_in_one_stops_no_other_and_the_status_is_the_worst(route, tmp_path):
    suite = tmp_path / "suite"
    add(suite, route.url, "z")
    add(suite, route.url, "gated", grader=", gates = [{ metric = 'score', min = 0.9 }]")
    assert ended(suite, status=1)["z"] == ("ran", 0.75)
    (suite / "broken.toml").write_text("format = \n")
    assert ended(suite, status=2)["broken"] == ("error", None)
    for name in ("a", "b"):
        add(suite, route.url, name, more='[model]\nid = "gone"\n')
    add(suite, route.url, "y")
    said = call("run", suite, "--out", "runs/m", status=3).stdout
    assert said.count("preflight refused") == 1
    assert "a, b:" in said
    assert (tmp_path / "runs/m/y/manifest.json").exists()


def test_a_base_runs_only_if_it_is_a_whole_contract(route, tmp_path):
    suite = tmp_path / "suite"
    add(suite, route.url, "whole")
    (suite / "hot.toml").write_text('extends = "whole.toml"\nname = "hot"\nmodel.temperature = 1\n')
    (suite / "agent.toml").write_text("format = 1\n" + AGENT.format(url=route.url))
    found = run_suite(suite, "runs/m", progress=False)
    assert [(run.name, run.score) for run in found.runs] == [("hot", 0.75), ("whole", 0.75)]
    assert found.bases == (suite / "agent.toml",)


def test_a_bundle_is_never_put_inside_another(route, tmp_path):
    add(tmp_path / "suite", route.url, "a")
    add(tmp_path / "suite" / "a", route.url, "b")
    assert "rename the file or the folder" in call("run", "suite", status=2).stderr
    assert route.requests == 0


def test_two_files_of_one_name_get_two_bundles(route, tmp_path):
    add(tmp_path / "a", route.url, "test", tasks=2)
    add(tmp_path / "b", route.url, "test", tasks=4)
    assert ended("a", "b") == {"a/test": ("ran", 0.5), "b/test": ("ran", 0.75)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("empty",), "empty holds no contract"),
        (("suite", "missing"), "missing does not exist"),
        (("suite", "--task", "q1"), "--task is for one contract"),
        (("suite", "--against", "empty"), "--against is for one contract"),
    ],
)
def test_a_mistake_in_the_command_is_named_before_anything_is_sent(
    route, tmp_path, arguments, message
):
    add(tmp_path / "suite", route.url, "four")
    (tmp_path / "empty").mkdir()
    assert message in call("run", *arguments, status=2).stderr
    assert route.requests == 0


def test_an_aggregate_that_is_declared_after_the_run_is_not_lost_in_silence(route, tmp_path):
    add(tmp_path / "suite", route.url, "sums")
    assert "aggregates" not in call("run", "suite", "--out", "runs/m").stderr
    add(tmp_path / "suite", route.url, "sums", more="[aggregates.All]\nsums = 1\n")
    assert "declares other aggregates" in call("run", "suite", "--out", "runs/m").stderr
    regrade("runs/m/sums", "suite/sums.toml", "again/m/sums", progress=False)
    first = call_json("table", "again")["columns"][0]
    assert (first["name"], first["cells"][0]["score"]) == ("All", 0.75)


def test_a_contract_with_a_mistake_is_not_passed_over_as_a_base(route, tmp_path):
    suite = tmp_path / "suite"
    add(suite, route.url, "hard")
    (suite / "easy.toml").write_text('extends = "hard.toml"\nspec.tasks = "easy.jsonl"\n')
    (suite / "hard.jsonl").rename(suite / "easy.jsonl")
    assert ended("suite", status=2) == {"easy": ("ran", 0.75), "hard": ("error", None)}
