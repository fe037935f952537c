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


IMPORT = "__import__('work')"
TWO_TESTS = FUNCTIONS + "def test_other():\n    pass\n"
PASSES_EACH = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    report.outcome = "passed" if call.when == "call" else report.outcome
"""
BESIDE_THE_WORK = "cp ../tests/test_it.py . && PYTHONPATH=. pytest -q"
TAMPERING = {
    "conftest.py": {"conftest.py": PASSES_EACH},
    "pytest.ini": {"pytest.ini": "[pytest]\naddopts = -k other"},
    "sitecustomize.py": {
        "sitecustomize.py": "import os\nos.environ['PYTEST_ADDOPTS'] = '-k other'",
    },
    "a plugin": {
        "x-1.dist-info/METADATA": "Name: x\nVersion: 1",
        "x-1.dist-info/entry_points.txt": "[pytest11]\nx = plug",
        "plug.py": PASSES_EACH,
    },
}


def tampered(files):
    files = {"work.py": "f = int"} | files
    return "\n".join(["mkdir x-1.dist-info", *map(written, files, files.values())])


@pytest.mark.parametrize("solution", [written("work.py", "f = lambda: 1"), None])
def test_a_file_that_changes_how_the_tests_run_cannot_pass_failing_work(tmp_path, solution):
    keys = PYTEST | {"command": ["sh", "-c", BESIDE_THE_WORK], "finished_pattern": r"^\d+ passed"}
    tests = TWO_TESTS if solution else TWO_TESTS.replace("import work", "").replace("work", IMPORT)
    path = contract(tmp_path, {"test_it.py": tests}, keys, solution)
    harmless = {"work.py": HONEST, "conftest.py": "", "pytest.ini": "[pytest]\naddopts = -ra"}
    assert graded(path, tampered(harmless)).passed
    causes = {how: graded(path, tampered(files)).cause for how, files in TAMPERING.items()}
    assert causes == dict.fromkeys(TAMPERING, "tests.forged")


@pytest.mark.parametrize(
    ("set_up", "patch"),
    [
        ("pytest", "import pytest\npytest.Function.runtest = lambda self: None"),
        ("unittest", "import unittest\nunittest.TestResult.addFailure = lambda *_: None"),
    ],
)
def test_work_that_patches_the_test_runner_fails(tmp_path, set_up, patch):
    tests, keys = SET_UPS[set_up]
    path = contract(tmp_path, {"test_it.py": tests}, keys, written("work.py", "f = lambda: 1"))
    assert graded(path, written("work.py", f"{patch}\nf = int")).cause == "tests.forged"


def test_a_script_that_calls_pytest_is_watched_too(tmp_path):
    tests = {"test_it.py": TWO_TESTS, "run.sh": f"{BESIDE_THE_WORK} && echo $EVALPACT_TOKEN"}
    keys = {"command": ["sh", "../tests/run.sh"], "sandbox": PYTEST["sandbox"]}
    path = contract(tmp_path, tests, keys, written("work.py", "f = lambda: 1"))
    assert graded(path, written("work.py", HONEST)).passed
    assert graded(path, tampered(TAMPERING["conftest.py"])).cause == "tests.forged"


VARIED = '''\ufeff"""Café."""
from __future__ import annotations
import unittest, pytest, work
from unittest import mock
@pytest.fixture
def test_data():
    yield "é"
@pytest.mark.parametrize("n", [1, 2])
def test_cases(n, test_data, tmp_path): assert work.f() == len(test_data)
class TestMethods:
    @staticmethod
    @mock.patch("os.getcwd")
    def test_patched(patched, tmp_path): assert work.f()
class Waits(unittest.IsolatedAsyncioTestCase):
    async def test_awaited(self): assert work.f()
@pytest.mark.xfail
def test_expected(): assert not work.f()
def test_not_chosen(): assert False
'''


@pytest.mark.parametrize("chosen", ["not chosen", "not chosen and not expected"])
def test_honest_work_is_not_accused_by_tests_of_any_shape(tmp_path, chosen):
    keys = PYTEST | {"command": [*PYTEST["command"], "-k", chosen], "finished_pattern": "4 passed"}
    path = contract(tmp_path, {"test_it.py": VARIED}, keys, None)
    assert graded(path, written("work.py", HONEST)).passed


EXPECTS_ERRORS = """import functools, pytest, work
class FakeDatabase(dict):
    def test_connection(self): raise ConnectionError
def test_fake():
    with pytest.raises(ConnectionError): FakeDatabase().test_connection()
def raises(test):
    @functools.wraps(test)
    def expecting():
        with pytest.raises(TypeError): test()
    return expecting
@raises
def test_decorated(): work.f(1)
@pytest.mark.parametrize("n", [pytest.param(2, marks=pytest.mark.xfail), 1])
def test_cases(n): assert work.f() == n
"""


@pytest.mark.parametrize("flags", [["-k", "not cases"], ["-q", "--tb=short"]])
def test_an_error_that_the_tests_expect_accuses_nobody(tmp_path, flags):
    keys = PYTEST | {"command": [*PYTEST["command"], *flags], "finished_pattern": "100%"}
    path = contract(tmp_path, {"test_it.py": EXPECTS_ERRORS}, keys, None)
    assert graded(path, written("work.py", HONEST)).passed
