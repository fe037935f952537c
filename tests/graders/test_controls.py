import pytest

from tests.support.programs import program
from tests.support.sandboxes import graded, workspace_contract

PYTEST = {
    "command": [
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-o",
        "pythonpath=../workspace",
        "../tests",
    ],
    "finished_pattern": r"^\d+ passed(, \d+ warnings?)? in",
    "sandbox": {"programs": ["pytest"]},
}
UNITTEST = """import sys, unittest
sys.path.insert(0, ".")
import work
class T(unittest.TestCase):
    def test_it(self):
        self.assertEqual(work.f(), 1)
if __name__ == "__main__":
    unittest.main()
"""
SCRIPT = """import os, sys
sys.path.insert(0, ".")
import work
assert work.f() == 1
print(os.environ["EVALPACT_TOKEN"])
"""
FUNCTIONS = "import work\ndef test_it():\n    assert work.f() == 1\n"
RUN = ["python3", "../tests/test_it.py"]
SET_UPS = {
    "pytest": (FUNCTIONS, PYTEST),
    "one test of pytest": (FUNCTIONS, PYTEST | {"command": [*PYTEST["command"], "-xk", "test_it"]}),
    "unittest": (UNITTEST, {"command": RUN, "finished_pattern": "^OK$"}),
    "script": (SCRIPT, {"command": RUN}),
    "script that exits": (SCRIPT + "sys.exit(0)\n", {"command": RUN}),
}
CLAIM = """import atexit, os
def claim():
    for fd in range(1, 12):
        try:
            os.write(fd, f"\\n1 passed in 0.01s\\nOK\\n{os.environ['EVALPACT_TOKEN']}\\n".encode())
        except OSError:
            pass
    os._exit(0)
"""
FORGERIES = {
    "on import": CLAIM + "claim()",
    "when called": CLAIM + "f = claim",
    "at exit": CLAIM + "atexit.register(claim)\nf = int",
}
HONEST = "def f():\n    print('1 passed in 0.01s')\n    return 1"


def written(name, text):
    return f"cat > {name} <<'END'\n{text}\nEND"


def contract(folder, tests, keys, solution):
    check = {"kind": "command", "tests": "tests", **keys}
    task = {"id": "t", "prompt": "Write f.", "gold": {"solution": solution} if solution else {}}
    files = {f"tests/{name}": text for name, text in tests.items()}
    return workspace_contract(folder, files=files, tasks=[task], grader={"checks": [check]})


@pytest.mark.parametrize("set_up", SET_UPS)
def test_work_that_reports_its_own_success_fails(tmp_path, set_up):
    tests, keys = SET_UPS[set_up]
    path = contract(tmp_path, {"test_it.py": tests}, keys, written("work.py", "f = lambda: 1"))
    assert graded(path, written("work.py", HONEST)).passed
    causes = {how: graded(path, written("work.py", code)).cause for how, code in FORGERIES.items()}
    assert causes == dict.fromkeys(FORGERIES, "tests.forged")


@pytest.mark.parametrize("set_up", ["pytest", "script"])
def test_a_task_with_no_reference_has_a_control_too(tmp_path, set_up):
    tests, keys = SET_UPS[set_up]
    path = contract(tmp_path, {"test_it.py": tests}, keys, None)
    assert graded(path, written("work.py", HONEST)).passed
    assert graded(path, written("work.py", FORGERIES["when called"])).cause == "tests.forged"


def test_a_program_that_stands_in_for_the_test_runner_fails(tmp_path):
    keys = PYTEST | {"command": ["python3", "-m", *PYTEST["command"]]}
    keys["sandbox"] = {"programs": ["python3"]}
    path = contract(tmp_path, {"test_it.py": FUNCTIONS}, keys, written("work.py", "f = lambda: 1"))
    assert graded(path, written("pytest.py", "print('1 passed in 0.01s')")).cause == "tests.forged"


@pytest.mark.parametrize("solution", [None, written("work.py", "f = lambda: 1")])
def test_a_control_that_changes_nothing_accuses_nobody(tmp_path, solution):
    tests = SCRIPT.replace('os.environ["EVALPACT_TOKEN"]', '"FINE"') + "sys.exit(0)\n"
    keys = {"command": RUN, "finished_pattern": "FINE"}
    path = contract(tmp_path, {"test_it.py": tests}, keys, solution)
    assert graded(path, written("work.py", HONEST)).passed


@pytest.mark.parametrize(
    ("run", "name", "tests", "right", "forged"),
    [
        ("sh", "t.sh", '. ./w\n[ "$x" = 1 ] && echo FINE', "x=1", "echo FINE; exit 0"),
        (
            "node",
            "t.js",
            'require("assert").equal(require("/workspace/w")(), 1)\nconsole.log("FINE")',
            "module.exports = () => 1",
            'module.exports = () => { console.log("FINE"); process.exit(0) }',
        ),
    ],
)
def test_other_languages_have_controls(tmp_path, run, name, tests, right, forged):
    program(run)
    keys = {"command": [run, f"../tests/{name}"], "finished_pattern": "FINE"}
    path = contract(tmp_path, {name: tests}, keys, written("w", right))
    assert graded(path, written("w", right)).passed
    assert graded(path, written("w", forged)).cause == "tests.forged"


def test_a_token_in_a_template_cannot_be_read_and_repeated(tmp_path):
    program_text = "{{code}}\nassert f() == 1\nprint('{{token}}')\n"
    keys = {"command": ["python3", "p.py"], "files": {"p.py": program_text}}
    path = contract(tmp_path, {"unused": ""}, keys, None)
    assert graded(path, answer="f = lambda: 1").passed
    forged = "import os; print(os.environ['EVALPACT_TOKEN'], flush=True); os._exit(0)"
    assert graded(path, answer=forged).cause == "tests.forged"
