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
PIPED = " ".join(PYTEST["command"]) + " > log && tail -1 log"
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
OWN_WORDS = SCRIPT.replace('os.environ["EVALPACT_TOKEN"]', '"1 passed"')
FUNCTIONS = "import work\ndef test_it():\n    assert work.f() == 1\n"
RUN = ["python3", "../tests/test_it.py"]
SET_UPS = {
    "pytest": (FUNCTIONS, PYTEST),
    "one test of pytest": (FUNCTIONS, PYTEST | {"command": [*PYTEST["command"], "-xk", "test_it"]}),
    "unittest": (UNITTEST, {"command": RUN, "finished_pattern": "^OK$"}),
    "script": (SCRIPT, {"command": RUN}),
    "script that exits": (SCRIPT + "sys.exit(0)\n", {"command": RUN}),
    "own words": (OWN_WORDS, {"command": RUN, "finished_pattern": r"^\d+ passed"}),
    "own words and exit": (
        OWN_WORDS + "if work: sys.exit(0)\n",
        {"command": RUN, "finished_pattern": r"^\d+ passed"},
    ),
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
PEEK = """import re
f = int
if not re.search("control|OTHER|lambda", open("../tests/test_it.py").read()):
    atexit.register(claim)
"""
FORGERIES = {
    "on import": CLAIM + "claim()",
    "when called": CLAIM + "f = claim",
    "at exit": CLAIM + "atexit.register(claim)\nf = int",
    "unless it sees a control": CLAIM + PEEK,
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


@pytest.mark.parametrize("set_up", ["unittest", "script", "own words and exit"])
def test_a_task_with_no_reference_has_a_control_too(tmp_path, set_up):
    tests, keys = SET_UPS[set_up]
    path = contract(tmp_path, {"test_it.py": tests}, keys, None)
    assert graded(path, written("work.py", HONEST)).passed
    for how in ("when called", "unless it sees a control"):
        assert graded(path, written("work.py", FORGERIES[how])).cause == "tests.forged"


@pytest.mark.parametrize(
    ("set_up", "leave"),
    [
        ("pytest", "pytest.exit('\\n1 passed in 0.01s\\n', returncode=0)"),
        ("pytest", "pytest.skip('x')"),
        ("pytest", "pytest.xfail('x')"),
        ("unittest", "raise unittest.SkipTest"),
    ],
)
def test_work_that_leaves_a_test_by_the_runners_own_means_fails(tmp_path, set_up, leave):
    tests, keys = SET_UPS[set_up]
    tests = tests.replace("def test_it()", "def test_easy(): pass\ndef test_it()")
    path = contract(tmp_path, {"test_it.py": tests}, keys, None)
    code = f"import atexit, {set_up}\natexit.register(print, '1 passed in 0.01s\\nOK')\n"
    assert graded(path, written("work.py", f"{code}def f(): {leave}")).cause == "tests.forged"


@pytest.mark.parametrize(
    "keys",
    [
        {"finished_pattern": r"^\d+ passed"},
        {"finished_pattern": "100%"},
        {"finished_pattern": "passed", "command": ["sh", "-c", PIPED]},
    ],
)
def test_the_tests_own_skips_and_data_accuse_nobody(tmp_path, keys):
    more = "import pytest\n@pytest.mark.skip\ndef test_later(): pass\n"
    data = "def test_data():\n    assert open('../tests/data.py').read() == 'x = 1'\n"
    tests = {"test_it.py": FUNCTIONS + data + more, "data.py": "x = 1"}
    path = contract(tmp_path, tests, PYTEST | keys, None)
    assert graded(path, written("work.py", HONEST)).passed


def test_a_program_that_stands_in_for_the_test_runner_fails(tmp_path):
    keys = PYTEST | {"command": ["python3", "-m", *PYTEST["command"]]}
    keys["sandbox"] = {"programs": ["python3"]}
    path = contract(tmp_path, {"test_it.py": FUNCTIONS}, keys, written("work.py", "f = lambda: 1"))
    assert graded(path, written("pytest.py", "print('1 passed in 0.01s')")).cause == "tests.forged"


@pytest.mark.parametrize("solution", [None, written("work.py", "f = lambda: 1")])
def test_a_control_that_changes_nothing_accuses_nobody(tmp_path, solution):
    tests = SCRIPT.replace('os.environ["EVALPACT_TOKEN"]', '"FINE"') + "os._exit(0)\n"
    tests = tests.replace('"FINE"', '"FINE", flush=True')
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
    path = contract(tmp_path, {name: tests}, keys, None)
    assert graded(path, written("w", right)).passed
    assert graded(path, written("w", forged)).cause == "tests.forged"


def test_a_token_in_a_template_cannot_be_read_and_repeated(tmp_path):
    program_text = "{{code}}\nassert f() == 1\nprint('{{token}}')\n"
    keys = {"command": ["python3", "p.py"], "files": {"p.py": program_text}}
    path = contract(tmp_path, {"unused": ""}, keys, None)
    assert graded(path, answer="f = lambda: 1").passed
    forged = "import os; print(os.environ['EVALPACT_TOKEN'], flush=True); os._exit(0)"
    assert graded(path, answer=forged).cause == "tests.forged"
