import pytest

from evalpact.rig import Failure
from evalpact_runner.graders._code import code_in
from evalpact_runner.sandbox.engines import Bubblewrap
from tests.support.commands import call_json
from tests.support.sandboxes import command, graded, nothing_left, run_trials, workspace_contract
from tests.support.servers import script, scripted_route

TESTS = {"tests/t.sh": '. ./answer.sh\ntest "$x" = 1 || exit 1\necho $EVALPACT_TOKEN\n'}
OLD, NEW, HELPER = "def f():\n    return 1\n", "def f():\n    return 2\n", "def g(): pass\n"


def fenced(*parts):
    """Code and prose by turns."""
    return "".join(f"{p}\n" if n % 2 else f"```python\n{p}```\n" for n, p in enumerate(parts))


def contract(folder, url="http://127.0.0.1:9/v1", tables=(), **keys):
    check = {"kind": "command", "tests": "tests", "command": ["sh", "../tests/t.sh"], **keys}
    task = {"id": "t", "prompt": "Set x.", "gold": {"solution": "echo x=1 > answer.sh"}}
    return workspace_contract(
        folder, url, TESTS, [task], grader={"checks": [check]}, **dict(tables)
    )


@pytest.mark.parametrize("engine", ["bubblewrap", "none"])
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x=1", None),
        ("x=2", "tests.failed"),
        ("exit 0", "tests.exited-early"),
        ("exit 127", "tests.failed"),
        ("yes | head -c 3M", "limit.output"),
    ],
)
def test_the_agents_code_decides_the_cause(tmp_path, engine, code, cause):
    path = contract(tmp_path, sandbox={"engine": engine, "output_mib": 1})
    with nothing_left():
        assert graded(path, f"echo '{code}' > answer.sh").cause == cause


def test_the_tests_are_there_only_for_grading_and_cannot_be_changed(tmp_path):
    unseen = f"test ! -e ../tests -a ! -e {tmp_path}/tests"
    code = "echo 'test -w ../tests/t.sh || x=1' > answer.sh"
    assert graded(contract(tmp_path), f"{unseen} && {code}").passed


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"command": ["no-such"]}, "name it in grader.checks.0.sandbox.programs"),
        ({"command": ["sh ../tests/t.sh"]}, "each word of a command"),
        ({"setup": ["python3", "-c", "import no_such"]}, "status 1: ModuleNotFoundError"),
    ],
)
def test_tests_that_cannot_run_leave_the_trial_unscored(tmp_path, keys, words):
    with pytest.raises(Failure, match=rf"grader\.tests-not-run: .*{words}"):
        graded(contract(tmp_path, **keys), "echo x=1 > answer.sh")


@pytest.mark.parametrize("program", ["./solve", "/workspace/solve", "../workspace/bin/solve"])
def test_a_program_that_the_agent_did_not_deliver_is_its_own_failure(tmp_path, program):
    assert graded(contract(tmp_path, command=[program])).cause == "tests.failed"


def test_a_sandbox_that_does_not_start_is_not_the_agents_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(Bubblewrap, "launcher", lambda *_: ["/bin/false"])
    with pytest.raises(Failure, match=r"grader\.tests-not-run"):
        graded(contract(tmp_path, command=["./solve"]))


@pytest.mark.parametrize(
    "text", ["echo x > sub", "d=$(printf %0250d); for _ in {1..20}; do mkdir $d; cd $d; done; >f"]
)
def test_work_that_cannot_be_rebuilt_stays_in_the_score(tmp_path, text):
    with nothing_left():
        verdict = graded(contract(tmp_path, files={"sub/a": ""}), text)
    assert verdict.cause == "files.unreadable"


def test_a_test_runners_own_last_line_can_show_the_end(tmp_path):
    path = contract(tmp_path, command=["sh", "answer.sh"], finished_pattern=r"^\d+ passed$")
    assert graded(path, "echo 'echo; echo 3 passed' > answer.sh").passed
    assert graded(path, "echo 'echo 3 skipped' > answer.sh").cause == "tests.exited-early"


def test_an_answer_is_written_as_text_and_never_expanded(tmp_path):
    path = contract(tmp_path, files={"a": "{{answer}}"}, command=["cat", "a"])
    verdict = graded(path, "mkdir a; touch a/b", answer="{{token}} $EVALPACT_TOKEN")
    assert verdict.cause == "tests.exited-early"
    assert verdict.detail.endswith("{{token}} $EVALPACT_TOKEN")


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("    return 1\n", "    return 1\n"),
        ("So:\n```python\na\n```\nUse:\n```\nb\n```", "a\n"),
        ("```py\r\na\r\n```\r\n", "a\n"),
        ("```python\na\n", "a\n"),
        ("    return 1\n```", "    return 1\n"),
        (f"~~~python\n{NEW}~~~", NEW),
        ("1. So:\n    ```python\n    def f():\n        return 2\n    ```", NEW),
        (fenced(OLD, "Wait, that is wrong. Fixed:", NEW), NEW),
        (fenced(OLD, "That is wrong, so:", NEW, "And:", "print(f())\n"), NEW),
        (fenced(OLD, "Or:", NEW, "Tests:", "def test_f():\n    assert f()\n"), NEW),
        (fenced(NEW, "", ">>> f()\n2\n", "Output:", "2\n") + "```\n2\n```", NEW),
        (fenced(NEW, "A common mistake is:", OLD), NEW),
        (fenced(NEW) + "```js\nfunction f() {}\n```\n```bash\npython f.py\n```", NEW),
        ("```bash\npip install x\n```\n" + fenced("print(2)\n"), "print(2)\n"),
        (fenced("f() == 2\n", "So:", NEW), NEW),
        (fenced("import os\n", "", HELPER, "", NEW), f"import os\n\n{HELPER}\n{NEW}"),
        (fenced(HELPER + OLD, "Change f:", NEW), f"{HELPER}{OLD}\n{NEW}"),
        (fenced("    return 1\n", "Sorry:", "    return 2\n"), "    return 2\n"),
        ("```sql\nSELECT 1\n```\nFixed:\n```\nSELECT 2\n```\nIt gives:\n```\n2\n```", "SELECT 2\n"),
        (
            "```c\nint f() {1}\n```\n```c\nint f() {2}\n```\n```c\nint main() {f();}",
            "int f() {2}\n",
        ),
    ],
)
def test_code_is_the_last_version_in_the_answer(answer, code):
    assert code_in(answer) == code


@pytest.mark.parametrize(("counted", "score"), [("best", 1), ("last", 0)])
def test_a_submission_is_graded_as_it_stood_and_again_from_the_bundle(tmp_path, counted, score):
    moves = [[*command(f"echo x={x} > answer.sh"), ("submit", {})] for x in (0, 1, 2)]
    budget = {"submissions": 3, "counted": counted}
    with scripted_route(script({"Set x.": moves})) as route:
        path = contract(tmp_path / "suite", route.url, {"budget": budget})
        summary, trials = run_trials(path, tmp_path / "run")
    assert (trials["t"]["submissions"], summary["score"]) == ([0, 1, 0], score)
    again = call_json("regrade", tmp_path / "run", "--out", tmp_path / "again")
    assert (again["score"], again["metrics"]["submission_curve"]) == (score, [0, 1, score])


@pytest.mark.parametrize(("gold", "shown"), [({"answer": "1234.5"}, False), ({}, True)])
def test_the_tests_output_is_feedback_only_if_the_task_has_no_answer(tmp_path, gold, shown):
    tests = {
        "tests/t.sh": 'test -e a || { echo "expected 1,234.50"; exit 1; }\necho $EVALPACT_TOKEN\n'
    }
    check = {"kind": "command", "tests": "tests", "command": ["sh", "../tests/t.sh"]}
    task = {"id": "t", "prompt": "Set x.", "gold": gold | {"solution": "touch a"}}
    tables = {"grader": {"checks": [check]}, "budget": {"submissions": 2, "feedback": "detail"}}
    with scripted_route(script({"Set x.": [[("submit", {})], "Done."]})) as route:
        path = workspace_contract(tmp_path, route.url, tests, [task], **tables)
        assert call_json("run", path, "--out", tmp_path / "out")["score"] == 0
    assert ("1,234.50" in str(route.bodies)) is shown
