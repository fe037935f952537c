"""The package as a user gets it: outside the checkout, with no extra."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.commands import ROOT
from tests.support.programs import program
from tests.support.servers import mock_route

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
VARIABLES = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, folder, status=0):
    done = subprocess.run(command, cwd=folder, env=VARIABLES, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wheel(folder):
    run(*PIP, "wheel", "--no-deps", ROOT, folder=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    program("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_is_small_and_does_the_main_job(tmp_path, source):
    home, work = tmp_path / "venv", tmp_path / "work"
    work.mkdir()
    run(sys.executable, "-m", "venv", "--without-pip", home, folder=work)
    run(*PIP, "--python", home / "bin/python", "install", source(tmp_path), folder=work)
    assert len(list(home.glob("lib/*/site-packages/*.dist-info"))) < 35
    assert sum(path.lstat().st_size for path in (home / "lib").rglob("*")) < 250e6

    def evalpact(*arguments, status=0):
        return run(home / "bin/evalpact", *arguments, folder=work, status=status)

    evalpact("init", "desk", "--example", "order-desk")
    assert 'pip install ".[local]"' in evalpact("run", "desk", status=2).stderr
    (work / "sums.csv").write_text("question,answer\nSix times seven?,42\nOne and one?,2\n")
    evalpact("init", "sums", "--tasks", "sums.csv")
    with mock_route() as route:
        served = ("route.api=openai-chat", f"route.base_url={route.url}", "model.id=mock")
        flags = [word for each in served for word in ("--set", each)]
        evalpact("preflight", "sums", *flags)
        ran = evalpact("run", "sums", *flags, "--out", "bundle", "--json")
    assert json.loads(ran.stdout)["score"] == 0.5
    assert evalpact("verify", "bundle").stdout.startswith("verified")
    assert evalpact("replay", "bundle").stdout.startswith("identical: 2 trials")
