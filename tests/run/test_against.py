import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.bundles import EVALPACT
from tests.support.commands import call, call_json, questions, write_contract
from tests.support.pages import page
from tests.support.servers import scripted_route

LAST_RIGHT = {"strong": 90, "slipped": 86, "weak": 45}


def play(body):
    if question := re.search(r"Question (\d+)", str(body["messages"])):
        return "42" if int(question[1]) <= LAST_RIGHT[body["model"]] else "41"
    return None


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    folder = tmp_path_factory.mktemp("against")
    with scripted_route(play) as route:
        write_contract(folder / "in", route.url, questions(100), model={"id": "strong"})
        paired = [task | {"cluster": f"c{n // 2}"} for n, task in enumerate(questions(100))]
        write_contract(folder / "paired", route.url, paired, model={"id": "strong"})
        call("run", folder / "in", "--out", folder / "base")
        yield folder


def against(here, model, out, *more, contract="in"):
    changes = "--set", f"model.id={model}", "--against", here / "base"
    return "run", here / contract, *changes, "--out", out, *more


def test_a_proven_fall_stops_the_run_with_no_score_and_it_can_be_resumed(here, tmp_path):
    out = tmp_path / "new"
    said = call(*against(here, "weak", out), status=1).stdout
    assert re.match(
        r"Fail: new is worse than base, as its first \d+ tasks proved\.\n\d+ tasks newly fail", said
    )
    stopped = call_json("report", out, status=1)
    assert (stopped["score"], stopped["verdict"]["reason"]) == (None, "stopped")
    assert stopped["counts"]["pending"] > 50
    last = json.loads((out / "log.jsonl").read_text().splitlines()[-1])
    assert (last["event"], last["cause"]) == ("halt", "run.fall-proven")
    gate = call_json("compare", here / "base", out, "--fail-on-regression", status=1)
    assert gate["verdicts"] == [stopped["verdict"]]
    case = [*ElementTree.fromstring(call("export", out, "--junit").stdout).iter("testcase")][-1]
    assert (case[0].tag, case[0].get("message")) == ("failure", stopped["verdict"]["sentence"])
    markdown = call("export", out, "--markdown").stdout
    assert markdown.startswith("### Verdict: fail") and markdown.count("tasks proved") == 1
    assert "The run stopped there" in (out / "report.html").read_text().split('id="score"')[0]

    whole = call_json("resume", out, status=1)
    assert (whole["score"], whole["verdict"]["reason"]) == (0.45, "fall-proven")
    call("verify", out)


def test_a_run_that_was_halted_is_no_pass_and_its_resume_gives_the_verdict(here, tmp_path):
    limits = "--margin", 0.05, "--set", "budget.run_tokens=50"
    halted = call_json(*against(here, "slipped", tmp_path / "new", *limits), status=4)
    assert halted["verdict"]["reason"] == "incomplete"
    whole = call_json("resume", tmp_path / "new", "--set", "budget.run_tokens=999999", status=5)
    assert (whole["score"], whole["verdict"]["reason"]) == (0.86, "margin-open")


def test_naming_clusters_keeps_the_baseline_and_changes_what_is_counted(here, tmp_path):
    result = call_json(*against(here, "strong", tmp_path / "new", contract="paired"))
    assert (result["clusters"], result["verdict"]["clusters"]) == (50, 50)
    assert result["interval"][0] < call_json("report", here / "base")["interval"][0]
    call("export", tmp_path / "new", "--csv", "--out", tmp_path / "rows.csv")
    again = call_json("import", "csv", tmp_path / "rows.csv", "--out", tmp_path / "imported")
    call("export", tmp_path / "new", "--public", "--out", tmp_path / "public")
    public = call_json("report", tmp_path / "public")
    assert again["interval"] == public["interval"] == result["interval"]
    call("replay", tmp_path / "new")


@pytest.mark.parametrize(("model", "status", "word"), [("strong", 0, "pass"), ("weak", 1, "fail")])
def test_the_ci_job_works_as_shown(here, tmp_path, monkeypatch, model, status, word):
    monkeypatch.chdir(tmp_path)
    call("export", here / "base", "--public", "--out", "baseline")
    shutil.copy(here / "in/tasks.jsonl", ".")
    text = (here / "in/contract.toml").read_text()
    (tmp_path / "contract.toml").write_text(text.replace('"strong"', f'"{model}"'))
    job = re.search(r"(?s)```yaml(.*?)```", page("docs/verdicts.md"))[1]
    script = "\n".join(re.findall(r"evalpact .+", job)).replace("\n", "; echo $? > status\n", 1)
    script = script.replace("evalpact", shlex.join(EVALPACT))
    env = os.environ | {"GITHUB_STEP_SUMMARY": "summary.md"}
    log = subprocess.run(script, shell=True, env=env, capture_output=True, text=True, check=True)
    assert Path("status").read_text() == f"{status}\n"
    assert Path("summary.md").read_text().startswith(f"### Verdict: {word}")
    assert ElementTree.parse("shared/junit.xml").getroot()[-1].get("failures") == str(status)
    uploaded = Path(re.search(r"path: (\w+)", job)[1]).rglob("*.*")
    shown = (
        log.stdout + log.stderr + "".join(f.read_text() for f in (*uploaded, Path("summary.md")))
    )
    private = re.compile(r"six times seven|expected \W*(quot;)?42")
    assert not private.search(shown)
    assert private.search(Path("run.log").read_text())


def test_a_baseline_that_can_give_no_verdict_is_refused_before_the_run(here, tmp_path):
    lenient = against(here, "weak", tmp_path / "new", "--set", "grader.checks[0].kind=contains")
    assert "had another grader" in call(*lenient, status=2).stderr
    assert "need a baseline" in call("run", here / "in", "--margin", 0.1, status=2).stderr
    assert not (tmp_path / "new").exists()
