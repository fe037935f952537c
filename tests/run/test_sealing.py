"""What a run gathers as it writes is what a reader derives from its files."""

import json
import os

import pytest

from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page import run_page
from tests.run.test_execute import error
from tests.support.bundles import asked, run
from tests.support.commands import call_json, questions, write_contract
from tests.support.servers import scripted_route

TASKS = [
    task | {"tags": ["odd" if n % 2 else "even"], "cluster": f"c{n // 3}"}
    for n, task in enumerate(questions(30))
]
TASKS[4]["open_questions"] = ["Which six?"]


def play(body):
    if (number := asked(body)) is None:
        return None
    return error(400) if number % 7 == 0 else "42" if number % 3 else f"{number}"


def assert_derivable(folder):
    bundle = StoredBundle(folder)
    summary = bundle.summary()
    assert json.loads((folder / "summary.json").read_text()) == summary
    page = (folder / "report.html").read_text()
    (folder / "manifest.json").unlink()  # The page is written before it.
    assert page == run_page(StoredBundle(folder), summary)
    return summary


def test_the_summary_and_the_page_are_those_on_disk_also_after_a_resume(tmp_path):
    out, grader = tmp_path / "bundle", {"min_coverage": 0.5}
    with scripted_route(play) as route:
        contract = write_contract(tmp_path, route.url, TASKS, budget={"trials": 3}, grader=grader)
        printed = call_json("run", contract, "--out", out)
        assert printed == assert_derivable(out)
        assert len(printed["causes"]) == 3 and printed["counts"]["passed"]
        os.truncate(out / "trials.jsonl", (out / "trials.jsonl").stat().st_size // 2)
        resumed = call_json("resume", out)
    assert resumed == assert_derivable(out)
    assert resumed["counts"] == printed["counts"]


def checked_by(folder, verdict, **tables):
    (folder / "source").mkdir()
    code = f"import os\nfrom evalpact.rig import Verdict\ndef check(case):\n    return {verdict}\n"
    (folder / "source" / "own.py").write_text(code)
    checks = [{"kind": "exact"}, {"kind": "python", "function": "own.py:check"}]
    return {"grader": {"checks": checks}, **tables}


def test_a_secret_that_is_masked_in_a_record_is_masked_in_the_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "a-very-secret-value")
    leak = "case.work.is_reference or Verdict('check.failed', os.environ['OWN_KEY'])"
    tables = checked_by(tmp_path, leak, route={"api_key_env": "OWN_KEY"})
    ran = run(tmp_path, lambda body: asked(body) and "42", **tables)
    assert assert_derivable(ran.bundle)["failures"][0]["example"]["detail"] == "[secret]"
    assert "a-very-secret" not in (ran.bundle / "report.html").read_text()


@pytest.mark.parametrize(
    ("fields", "status"), [("label=3", 4), ("answer=[1]", 4), ("share=True, detail=5", 0)]
)
def test_a_verdict_of_the_wrong_shape_does_not_spoil_the_bundle(tmp_path, fields, status):
    verdict = f"case.work.is_reference or not case.work.answer or Verdict({fields})"
    tables = checked_by(tmp_path, verdict)
    ran = run(tmp_path, lambda body: asked(body) and "42", status=status, **tables)
    assert ran.summary["causes"] == ({"grader.crashed": 3} if status else {})
    assert call_json("verify", ran.bundle)["verified"]
