"""A bundle can be read where the modules of its third parties are not installed."""

import sys

from tests.support.bundles import answering, run
from tests.support.commands import call, call_json

MODULE = """
from evalpact.rig import Verdict

class Short:
    def __init__(self, settings, contract):
        self.most = settings.options["most"]

    async def grade(self, case):
        return Verdict() if 0 < len(case.work.answer) <= self.most else Verdict("answer.wrong", "")

def right(case):
    return case.work.answer == case.gold.answer
"""
CHECKS = [
    {"kind": "acme_checks:Short", "options": {"most": 5}},
    {"kind": "python", "function": "acme_checks:right"},
]


def test_only_a_command_that_runs_the_module_needs_it(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/acme_checks.py").write_text(MODULE)
    with monkeypatch.context() as installed:
        installed.syspath_prepend(tmp_path / "site")
        ran = run(tmp_path, answering("42"), grader={"checks": CHECKS})
    del sys.modules["acme_checks"]

    call("verify", ran.bundle)
    assert call_json("report", ran.bundle)["score"] == 1
    assert "Short" in call("show", ran.bundle, "q1").stdout
    assert call_json("compare", ran.bundle, ran.bundle)["differing_components"] == []
    assert "acme_checks:Short" in call("describe", tmp_path / "source").stdout
    assert "No module named 'acme_checks'" in call("replay", ran.bundle, status=2).stderr
