"""Each reply of the conformance suite, and of this runner's own cases, through `evalpact run`."""

import json
from collections import defaultdict

import pytest

from tests.support.commands import ROOT, call, lines, write_contract
from tests.support.servers import scripted_route

BY_CHECK = defaultdict(list)
FOLDERS = ("spec/conformance/answers", "tests/graders/answers")
for path in sorted(path for each in FOLDERS for path in (ROOT / each).glob("*.jsonl")):
    for case in lines(path):
        BY_CHECK[json.dumps(case["check"])].append(case)


def name(number):
    """In letters, since a number in the question bears on how a reply is read."""
    return "case-" + "".join(chr(ord("k") + int(digit)) for digit in f"{number:03}")


@pytest.mark.parametrize("check", BY_CHECK)
def test_each_reply_gets_its_verdict(check, tmp_path):
    cases = {name(number): case for number, case in enumerate(BY_CHECK[check])}
    tasks = [
        {"id": key, "prompt": f"{key}\n{case.get('prompt', '')}", "gold": {"answer": case["gold"]}}
        | ({"choices": case["choices"]} if "choices" in case else {})
        for key, case in cases.items()
    ]

    def reply(body):
        case = cases.get(body["messages"][-1]["content"].partition("\n")[0])
        return case and case["reply"]

    with scripted_route(reply) as route:
        path = write_contract(tmp_path, route.url, tasks, grader={"checks": [json.loads(check)]})
        call("run", path, "--out", tmp_path / "run")
    outcomes = {trial["task"]: trial["outcome"] for trial in lines(tmp_path / "run/trials.jsonl")}
    misjudged = [
        (case["reply"], case["gold"], outcomes[key])
        for key, case in cases.items()
        if outcomes[key] != ("passed" if case["right"] else "failed")
    ]
    assert misjudged == []


def test_the_answer_that_was_read_is_recorded_shown_and_withheld_from_the_public(tmp_path):
    said = "<think>Lyon?</think>It is on the Seine.\n\nAnswer: **Lutetia**"
    task = {"id": "t", "prompt": "Name the city.", "gold": {"answer": "Paris"}}
    with scripted_route(lambda body: said if "Name the" in str(body) else None) as route:
        call("run", write_contract(tmp_path, route.url, [task]), "--out", tmp_path / "run")
    assert lines(tmp_path / "run/trials.jsonl")[0]["checks"][0]["answer"] == "Lutetia"
    assert 'read as the answer: "Lutetia"' in call("show", tmp_path / "run", "t").stdout
    call("export", tmp_path / "run", "--public", "--out", tmp_path / "public")
    files = [each for each in (tmp_path / "public").rglob("*") if each.is_file()]
    assert files and not [each for each in files if b"Lutetia" in each.read_bytes()]
