"""A team's pull requests, each run against its baseline."""

import json
import re
from xml.etree import ElementTree

import pytest
from aiohttp import web

from evalpact.contract.digests import digest
from tests.support.commands import call, call_json, questions, write_contract
from tests.support.servers import scripted_route

TASKS = [task | {"tags": ["ab"[n // 12]]} for n, task in enumerate(questions(24))]
NEW = {"id": "new-case", "prompt": "Question 99: and now?", "gold": {"answer": "42"}}


def play(body):
    """The model `wrong-A-B` misses those questions, and the route fails them for `down-A-B`."""
    if not (question := re.search(r"Question (\d+)", str(body["messages"]))):
        return None
    how, first, last = body["model"].split("-")
    if not int(first) <= int(question[1]) <= int(last):
        return "42"
    return "41" if how == "wrong" else web.json_response({"error": "broken"}, status=500)


class Team:
    def __init__(self, folder, url):
        self.folder, self.url, self.made = folder, url, 0

    def command(self, tasks=TASKS, model="wrong-0-0", **tables):
        self.made += 1
        source, self.out = self.folder / f"in{self.made}", self.folder / f"run{self.made}"
        tables = {"budget": {"retries": 0}} | tables
        write_contract(source, self.url, tasks, model={"id": model}, **tables)
        return "run", source, "--out", self.out

    def run(self, *how, **tables):
        call(*self.command(*how, **tables))
        return self.out

    def gate(self, *how, status, base="base"):
        """The verdict of `--against`, once `compare` has agreed on a run made without it."""
        base = self.folder / base
        whole = self.run(*how)
        compared = call_json("compare", base, whole, "--fail-on-regression", status=status)
        verdict = call_json(*self.command(*how), "--against", base, status=status)["verdict"]
        assert verdict["changed_tasks"] == compared["verdicts"][0]["changed_tasks"]
        return verdict


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with scripted_route(play) as route:
        team = Team(tmp_path_factory.mktemp("gate"), route.url)
        team.run(TASKS, "wrong-24-24").rename(team.folder / "base")
        call("export", team.folder / "base", "--public", "--out", team.folder / "public")
        yield team


@pytest.mark.parametrize("base", ["base", "public"])
def test_a_fix_with_its_own_new_task_passes(team, base):
    verdict = team.gate([NEW, *TASKS], status=0, base=base)
    added = {"task": "new-case", "change": "added", "first": None, "second": 1}
    assert (verdict["tasks"], verdict["changed_tasks"]) == (24, [added])
    assert (verdict["gain"], verdict["differing_components"]) == ("seen", ["model"])
    compared = call_json("compare", team.folder / base, team.out)
    assert compared["attributable_to"] == "model"


def reworded(task):
    return task | {"prompt": "Say 42.\n" + task["prompt"].replace("Question ", "Question 10")}


@pytest.mark.parametrize(
    "hide",
    [
        lambda task: None,
        reworded,
        lambda task: task | {"gold": {"answer": "41"}},
        lambda task: reworded(task) | {"id": digest(reworded(task)["prompt"])[:12]},
    ],
    ids=["dropped", "question", "gold", "id-from-prompt"],
)
def test_hiding_the_tasks_that_now_fail_is_no_way_to_a_pass(team, hide):
    tasks = [*filter(None, map(hide, TASKS[:6])), *TASKS[6:]]
    verdict = team.gate(tasks, "wrong-1-6", status=5)
    assert (verdict["reason"], verdict["tasks"]) == ("changed-tasks", 18)
    assert [each["task"] for each in verdict["changed_tasks"][:6]] == [f"q{n}" for n in range(1, 7)]


def test_a_task_is_compared_whatever_its_id_and_tags(team):
    shifted = [task | {"id": f"q{n}", "tags": ["c"]} for n, task in enumerate([NEW, *TASKS], 1)]
    verdict = team.gate(shifted, "wrong-1-8", status=1)
    assert [each["task"] for each in verdict["newly_failing"]] == [f"q{n}" for n in range(2, 10)]
    assert (verdict["tasks"], verdict["renamed"]["q2"]) == (24, "q1")


def test_a_task_that_failed_before_may_be_mended(team):
    tasks = [*TASKS[:23], TASKS[23] | {"gold": {"answer": "41"}}]
    edited = {"task": "q24", "change": "edited", "first": 0, "second": 1}
    assert team.gate(tasks, "wrong-24-24", status=0)["changed_tasks"] == [edited]
    refused = call(*team.command(tasks), "--against", team.folder / "public", status=2)
    assert "a public export does not say which" in refused.stderr


def test_a_public_export_has_no_digest_of_one_gold(team):
    one = digest({"id": "q1", "gold": {"answer": "42"}})
    planned = (team.folder / "public/planned.jsonl").read_text().splitlines()
    assert {key for line in planned for key in json.loads(line)} == {"task", "digest"}
    assert not any(one in file.read_text() for file in (team.folder / "public").iterdir())


def test_a_tag_that_falls_fails_though_another_rises(team):
    base = team.run(TASKS, "wrong-13-24")
    result = call_json(*team.command(TASKS, "wrong-1-12"), "--against", base, "--seed", 1, status=1)
    verdict = result["verdict"]
    assert (verdict["reason"], verdict["difference"]) == ("tag-fall-proven", 0)
    said = call("compare", base, team.out, "--fail-on-regression", status=1).stdout
    assert "A fall is proven in 1 tag: a from 1.00 to 0.00 on 12 tasks." in said
    assert re.search(r"tag b +0.00 → 1.00 +\+1.00 \[\+0.\d+, \+1.00\]", said)


def test_every_output_names_a_task_that_newly_fails_first(team, tmp_path):
    base = team.folder / "base"
    said = call(*team.command(TASKS, "wrong-7-7"), "--against", base).stdout
    files = "--markdown", tmp_path / "a.md", "--junit", tmp_path / "a.xml"
    for text in (said, call("compare", base, team.out, *files).stdout):
        assert text.splitlines()[1] == "1 task newly fails: q7 (1 answer.wrong)."
    for text in ((tmp_path / "a.md").read_text(), call("export", team.out, "--markdown").stdout):
        assert text.splitlines()[4].startswith("- 1 task newly fails: `q7`")
        assert len(re.sub(r"(?s)</summary>.*?</details>", "", text).splitlines()) <= 30
    for text in ((tmp_path / "a.xml").read_text(), call("export", team.out, "--junit").stdout):
        assert next(ElementTree.fromstring(text).iter("testcase")).get("name") == "q7"


def test_regrade_and_a_public_export_keep_the_verdict(team, tmp_path):
    base = team.folder / "base"
    failed = call_json(*team.command(TASKS, "wrong-1-8"), "--against", base, status=1)["verdict"]
    call("export", team.out, "--public", "--out", tmp_path / "public")
    call("regrade", team.out, "--out", tmp_path / "again", status=1)
    for name in ("public", "again"):
        kept = call_json("report", tmp_path / name, status=1)["verdict"]
        assert (kept["reason"], kept["newly_failing"]) == ("fall-proven", failed["newly_failing"])
        call("verify", tmp_path / name)

    run, tasks = team.out, [task | {"gold": {"answer": "41"}} for task in TASKS[:8]] + TASKS[8:]
    bent = call_json(
        "regrade", run, team.command(tasks, "wrong-1-8")[1], "--out", team.out, status=5
    )
    assert (bent["score"], bent["verdict"]["reason"]) == (1, "changed-tasks")
    lenient = "--set", 'grader.checks=[{kind="regex", pattern="4"}]'
    other = call_json("regrade", run, *lenient, "--out", tmp_path / "lenient", status=5)
    assert other["verdict"]["reason"] == "different-graders"


def test_a_baseline_that_its_route_failed_gives_no_pass(team):
    base = team.run(TASKS, "down-1-4")
    command = team.command(TASKS, "wrong-1-4")
    assert "17% of its trials to its route" in call(*command, "--against", base, status=2).stderr
    call(*command)
    result = call_json("compare", base, team.out, "--fail-on-regression", status=5)
    assert result["verdicts"][0]["reason"] == "route-baseline"


def test_an_edited_file_is_shown_by_name_with_its_diff(team, tmp_path):
    def command(prompt):
        words = team.command(
            TASKS[:6],
            scaffold={"kind": "python", "function": "agent.py:play", "may_skip_model": True},
        )
        (words[1] / "agent.py").write_text(f"PROMPT = {prompt!r}\ndef play(*_):\n    return '42'\n")
        return words

    call(*command("Be brief."))
    base = team.out
    said = call(*command("Be kind."), "--against", base).stdout
    for text in (said, call("compare", base, team.out).stdout):
        assert re.search(r"edited agent.py \(scaffold\)\n.*\n +-PROMPT = 'Be brief.'\n +\+", text)
    assert "+PROMPT = 'Be kind.'" in call("export", team.out, "--markdown").stdout
    call("export", team.out, "--public", "--out", tmp_path / "public")
    assert not any("Be kind" in file.read_text() for file in (tmp_path / "public").iterdir())


def test_new_tasks_that_push_others_past_a_limit_earn_no_pass(team):
    tasks = [NEW | {"id": f"n{n}", "prompt": f"Question 9{n}?"} for n in range(8)] + TASKS
    limits = "--limit", 24, "--against", team.folder / "base"
    result = call_json(*team.command(tasks, "wrong-17-24"), *limits, status=5)
    assert result["verdict"]["reason"] == "changed-tasks"
