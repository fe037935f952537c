import re
import shutil
from xml.etree import ElementTree

import jsonschema
import pytest

from evalpact.resources import schema
from tests.support.commands import call, call_json, questions, write_contract
from tests.support.servers import scripted_route

REWORDED = [task | {"prompt": task["prompt"] + " Be brief."} for task in questions(20)]
RENAMED = [task | {"id": f"other-{task['id']}"} for task in questions(3)]
OPEN = [questions(1)[0] | {"open_questions": ["In which base?"]}, *questions(20)[1:]]


def play(body):
    if question := re.search(r"Question (\d+)", str(body["messages"])):
        return "42" if int(question[1]) <= {"strong": 18, "weak": 8}[body["model"]] else "41"
    return None


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with scripted_route(play) as route, scripted_route(play) as other:

        def run(name, *options, tasks=None, url=route.url, status=0):
            model = {"id": "strong"}
            contract = write_contract(
                folder / "in" / name, url, tasks or questions(20), model=model
            )
            call("run", contract, "--out", folder / name, *options, status=status)

        run("strong")
        run("weak", "--set", "model.id=weak")
        run("both", "--set", "model.id=weak", "--set", "route.precision=int4")
        run("lenient", "--set", "grader.checks[0].kind=contains")
        run("subset", "--limit", 5)
        run("reworded", tasks=REWORDED)
        run("renamed", tasks=[task | {"prompt": "And so? " + task["prompt"]} for task in RENAMED])
        run("open", tasks=OPEN, status=4)
        run("moved", url=other.url)
        with scripted_route(play) as third:
            run("third", url=third.url)
    return folder


def compare(*arguments, status=0):
    result = call_json("compare", *arguments, status=status)
    jsonschema.Draft202012Validator(schema("comparison")).validate(result)
    return result


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_a_gap_is_put_down_to_the_one_component_that_differs(runs):
    result = compare(runs / "strong", runs / "weak")
    assert (result["differing_components"], result["attributable_to"]) == (["model"], "model")
    assert result["differences"] == [
        {"component": "model", "key": "model.id", "values": ["strong", "weak"]}
    ]
    (pair,) = result["pairs"]
    assert (pair["difference"], pair["p_value"], len(pair["lost"])) == (-0.5, 2 / 2**10, 10)
    assert (result["groups"], result["warnings"]) == ([["strong"], ["weak"]], [])


def test_the_headline_says_what_the_losses_were(runs):
    before, _ = call("compare", runs / "strong", runs / "weak").stdout.split("score 0.90")
    assert re.search(r"10 tasks newly fail: q10, .* \(10 answer.wrong\)", before)


def test_every_server_is_named(runs):
    (warning,) = compare(runs / "strong", runs / "moved", runs / "third")["warnings"]
    assert len(set(re.findall(r"127\.0\.0\.1:\d+", warning["message"]))) == 3


def test_two_differing_components_come_before_any_number(runs):
    before, _ = call("compare", runs / "strong", runs / "both").stdout.split("score 0.90")
    assert re.search(r'route\.precision +not set +"int4"', before)
    assert "a gap belongs to the whole configuration" in before
    assert "run strong with the route of both" in before


def test_only_a_significant_fall_fails_the_job_and_only_when_asked(runs):
    call("compare", runs / "strong", runs / "weak", "--fail-on-regression", status=1)
    call("compare", runs / "weak", runs / "strong", "--fail-on-regression")
    moved = call("compare", runs / "strong", runs / "moved", "--fail-on-regression")
    assert moved.stderr.startswith("next: ")


@pytest.mark.parametrize(
    ("other", "reason"),
    [("lenient", "different-graders"), ("subset", "few-shared"), ("strong", "same-run")],
)
def test_what_cannot_be_judged_does_not_pass(runs, other, reason):
    result = compare(runs / "strong", runs / other, "--fail-on-regression", status=5)
    assert (result["verdict"], result["verdicts"][0]["reason"]) == ("undecided", reason)


def test_the_verdict_comes_first_and_reaches_junit_and_markdown(runs, tmp_path):
    files = "--junit", tmp_path / "v.xml", "--markdown", tmp_path / "v.md"
    three = runs / "strong", runs / "moved", runs / "weak"
    said = call("compare", *three, "--margin", 0.05, *files, status=1).stdout.splitlines()
    assert said[0].startswith("Fail: weak is worse than strong by more than 0.05")
    assert re.fullmatch(r"Undecided: moved .* about \d+ more tasks would settle it\.", said[2])
    cases = ElementTree.parse(tmp_path / "v.xml").getroot()[-1]
    assert [(case[0].tag, case[0].get("message")) for case in cases] == [
        ("failure", said[0]),
        ("error", said[2]),
    ]
    assert (tmp_path / "v.md").read_text().startswith("### Verdict: fail\n\nFail: `weak` is worse")


@pytest.mark.parametrize("margin", ["5", "0", "nan", "wide"])
def test_a_margin_is_a_share(runs, margin):
    refused = call("compare", runs / "strong", runs / "weak", "--margin", margin, status=2)
    assert "--margin" in refused.stderr


@pytest.mark.parametrize(
    ("other", "code", "differing", "tasks"),
    [
        ("lenient", "different-graders", ["grader"], 20),
        ("subset", "different-tasks", [], 5),
        ("reworded", "changed-tasks", ["spec"], 20),
        ("moved", "different-servers", [], 20),
        ("strong", "same-run", [], 20),
    ],
)
def test_what_undermines_a_comparison_is_said_first(runs, other, code, differing, tasks):
    result = compare(runs / "strong", runs / other)
    assert (codes(result), result["differing_components"]) == ([code], differing)
    assert result["pairs"][0]["tasks"] == tasks
    assert len({system["name"] for system in result["systems"]}) == 2
    _, after_verdict, *_ = call("compare", runs / "strong", runs / other).stdout.split("\n\n")
    assert after_verdict.startswith("warning")


def test_an_incomplete_run_is_compared_provisionally_and_exits_4(runs):
    result = compare(runs / "weak", runs / "open", "--fail-on-regression", status=4)
    assert "incomplete" in codes(result)
    assert (result["systems"][1]["score"], result["pairs"][0]["tasks"]) == (None, 19)


def test_runs_with_no_shared_task_are_refused(runs):
    error = call("compare", runs / "strong", runs / "renamed", status=2).stderr
    assert "share no scored task: strong has 'q1', and renamed has 'other-q1'" in error
    three = runs / "weak", runs / "strong", runs / "renamed"
    assert compare(*three)["pairs"][1]["difference"] is None
    call("compare", *three, "--fail-on-regression", status=2)


def test_imported_results_are_compared_with_their_components_unknown(runs, tmp_path):
    rows = "".join(f"q{n},0,1\n" for n in range(1, 21))
    (tmp_path / "other.csv").write_text("task_id,trial,reward\n" + rows)
    call("import", "csv", tmp_path / "other.csv", "--out", tmp_path / "other")
    result = compare(runs / "weak", tmp_path / "other")
    assert (result["attributable_to"], len(result["unknown_components"])) == (None, 7)
    assert result["pairs"][0]["difference"] == 0.6


def test_a_public_export_is_compared_by_its_digests(runs, tmp_path):
    call("export", runs / "weak", "--public", "--out", tmp_path / "public")
    result = compare(runs / "strong", tmp_path / "public")
    assert (result["attributable_to"], result["differences"][0]["key"]) == ("model", "model")


def test_the_page_is_written_but_never_into_a_bundle(runs, tmp_path):
    call("compare", runs / "strong", runs / "weak", "--html", tmp_path / "new" / "page.html")
    assert "model.id" in (tmp_path / "new" / "page.html").read_text(encoding="utf-8")
    both = "compare", runs / "strong", runs / "weak", "--html"
    call(*both, tmp_path / "new" / "page.html", status=2)
    call(*both, runs / "weak" / "report.html", "--force", status=2)
    call("verify", runs / "weak")


def test_a_bad_bundle_is_named(runs, tmp_path):
    assert "two or more" in call("compare", runs / "strong", status=2).stderr
    assert "nowhere does not exist" in call("compare", runs / "weak", "nowhere", status=2).stderr
    records = shutil.copytree(runs / "weak", tmp_path / "edited") / "trials.jsonl"
    records.write_bytes(records.read_bytes().replace(b'"score":0.0', b'"score":1.0'))
    error = call("compare", runs / "strong", tmp_path / "edited", status=2).stderr
    assert "edited does not match its manifest" in error
