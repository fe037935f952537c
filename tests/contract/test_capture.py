"""Functions from IPython's cells and from scripts, as source that stands alone."""

import json
import subprocess
import sys
from types import ModuleType

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from evalpact.contract.capture.module import captured
from evalpact.contract.python_values import references
from evalpact.errors import InputError
from tests.support.commands import call, write_contract
from tests.support.servers import mock_route


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs cells in an empty IPython, and gives its `f`."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.syspath_prepend(tmp_path)
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path))
    (tmp_path / "my_helpers.py").write_text("N = 2\ndef times(x):\n    return N * x\n")

    def run(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns["f"]

    yield run
    sys.modules.pop("my_helpers", None)
    shell.cleanup()


CELLS = {
    "pattern": ["import re\nP = re.compile('A', re.I)", "def f(x): return P.sub('b', 'a' * x)"],
    "closures": [
        "def add(n):\n    return lambda x: x + n",
        "a, b = add(1), add(10)\ndef f(x): return a(x), b(x)",
    ],
    "nonlocal": [
        "def make():\n    n = 5\n    def f(x):\n        nonlocal n\n        n += x\n"
        "        return n\n    return f\nf = make()"
    ],
    "default": ["N = 1\ndef f(x, n=N, *, m=[N]): return x, n, m, N", "N = 2"],
    "lambdas": ["g, f, h = lambda x: x + 1, lambda x: x + 2, lambda x: x + 3"],
    "nested lambdas": ["f = lambda x: (lambda x: x * 2)(x) + 1"],
    "partial": ["from functools import partial\ndef g(x, k): return x * k\nf = partial(g, k=4)"],
    "decorator": [
        "import functools\ndef twice(g):\n    @functools.wraps(g)\n"
        "    def wrapper(x): return g(g(x))\n    return wrapper",
        "@twice\ndef f(x): return x + 1",
    ],
    "cache": ["from functools import cache\n@cache\ndef f(x): return x and x + f(x - 1)"],
    "package's decorator": [
        "from contextlib import contextmanager\n@contextmanager\ndef held(x): yield x + 1",
        "def f(x):\n    with held(x) as y: return y",
    ],
    "classes": [
        "from dataclasses import dataclass\nimport enum\nclass Kind(enum.Enum):\n    A = 1",
        "@dataclass(frozen=True)\nclass Rule:\n    kind: Kind\n    n: int = 0",
        "class Base:\n    k = 1\n    def __call__(self, x): return x + self.k",
        "class F(Base):\n    def __init__(self, rule): self.rule = rule\n"
        "    def __call__(self, x): return super().__call__(x) + self.rule.kind.value",
        "Base.k = 7\nf = F(Rule(Kind.A))",
    ],
    "values": [
        "import collections as c, datetime, decimal, math, typing\nfrom random import Random",
        "V = [c.Counter('aab'), c.defaultdict(list, a=[1]), datetime.date(2020, 1, 2), math.inf,"
        " decimal.Decimal('1.5'), {'b', 'a'}, typing.Literal['a'], int | None, str.lower]",
        "R = Random(1)\ndef f(x): return V, R.random()",
    ],
    "submodules": [
        "import os, xml.dom.minidom",
        "def f(x): return os.path.join('a', 'b'), xml.dom.minidom.parseString('<a/>').toxml()",
    ],
    "own module": ["import my_helpers\nN = 5\ndef f(x): return my_helpers.times(x) + N"],
    "hidden built-in": ["max = 9\ndef f(x): return min(x, max)"],
    "mutual": ["def g(x): return x and f(x - 1)\ndef f(x): return [g(x) for _ in 'a']"],
}


@pytest.mark.parametrize("case", CELLS)
def test_the_source_alone_does_what_the_function_does(notebook, monkeypatch, case):
    function = notebook(*CELLS[case])
    source, (name,) = captured([function])
    assert "__main__" not in source
    assert "import my_helpers" not in source
    module = ModuleType("alone")
    monkeypatch.setitem(sys.modules, "alone", module)
    exec(source, vars(module))
    assert getattr(module, name)(3) == function(3)


def test_only_a_change_to_what_it_uses_changes_the_source(notebook):
    first = captured([notebook("N = 1\ndef g(x): return x + N\ndef f(x): return g(x)")])
    assert captured([notebook("other = 3\n\ndef f(x):\n    # Moved.\n    return g( x )")]) == first
    seen = [first]
    for cell in ("N = 2", "def g(x): return x - N", "def f(x): return -g(x)"):
        assert captured([notebook(cell)]) not in seen
        seen.append(captured([notebook()]))


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("import pandas\nT = pandas.DataFrame()\ndef f(x): return T", "T, which is a DataFrame"),
        ("import threading\nL = threading.Lock()\ng = lambda: L\ndef f(x): g()", "g → L, which"),
        ("exec('def f(x): return 1')", "has no source"),
        ("def f(x): return later", "later, which is not defined"),
        ("def f(x): return globals()['a']", "globals"),
        ("def f(x):\n    import my_helpers", "my_helpers, a module of your own"),
        ("A = []\nA.append(A)\ndef f(x): return A", "contains itself"),
        ("K = 'sk-' + 'a1B2' * 8\ndef f(x): return K", "K, which holds what looks like a secret"),
        ("import os\nV = [os.environ['MY_PASSWORD']]\ndef f(x): return V", "a secret"),
    ],
)
def test_what_cannot_be_recorded_is_refused_by_name(notebook, monkeypatch, cell, said):
    monkeypatch.setenv("MY_PASSWORD", "Correct-Horse-9")
    with pytest.raises(InputError, match=said) as raised:
        captured([notebook(cell)])
    assert "a1B2" not in str(raised.value)
    assert "Horse" not in str(raised.value)


def test_a_file_that_changed_since_its_import_is_refused(notebook, tmp_path):
    function = notebook("from my_helpers import times as f")
    (tmp_path / "my_helpers.py").write_text("N = 2\ndef times(x):\n    return N + x + 1\n")
    with pytest.raises(InputError, match="no longer what its source says"):
        captured([function])


def test_an_installed_function_stays_a_reference():
    code = {}
    assert (references([json.loads], code), code) == (["json:loads"], {})


SCRIPT = """
import sys, evalpact_runner
WANTED = sys.argv[1]
def score(reply):
    return reply == WANTED
evalpact_runner.run_contract("contract.toml", WANTED)
"""


def test_a_function_in_main_is_in_the_digest_and_replays_without_its_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with mock_route() as route:
        checks = [{"kind": "python", "function": "__main__:score"}]
        tasks = [{"id": "q", "prompt": "Question 1"}]
        write_contract(tmp_path, route.url, tasks, grader={"checks": checks})
        for wanted in ("42", "7"):
            subprocess.run([sys.executable, "script.py", wanted], cwd=tmp_path, check=True)
    (tmp_path / "script.py").unlink()
    runs = [json.loads((tmp_path / name / "run.json").read_text()) for name in ("42", "7")]
    assert runs[0]["digests"]["grader"] != runs[1]["digests"]["grader"]
    call("replay", tmp_path / "42")
