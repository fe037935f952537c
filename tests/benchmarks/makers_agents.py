"""Claude Code, Codex CLI, DSPy and LlamaIndex, which are too large for CI's time.

    python -m tests.benchmarks.makers_agents

It installs them, and runs these tests in a network namespace that has only loopback.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import call, call_json
from tests.support.every_api import every_api
from tests.support.makers_agents import (
    ASKED,
    FOUND,
    INSTALLED,
    LOOK,
    enter_project,
    evaluate,
    installed,
    looks_then_says,
    on_library,
)

FROM_NPM = ("@anthropic-ai/claude-code-linux-x64@2.1.358", "@openai/codex@0.177.4")
FROM_PYPI = {
    "dspy": ("dspy==3.5.1",),
    "llamaindex": (
        "llama-index-core==0.14.26",
        "llama-index-llms-openai==0.9.1",
        "llama-index-embeddings-openai==0.8.0",
    ),
}
CODEX_SETTINGS = (
    'model_provider="evalpact"',
    'model_providers.evalpact={name="evalpact",base_url="{{base_url}}",env_key="OPENAI_API_KEY"}',
    "analytics.enabled=false",
    "feedback.enabled=false",
    "features.plugins=false",
    "check_for_update_on_startup=false",
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    Path("weather.txt").write_text(f"It is {FOUND}.\n")


def test_claude_code():
    claude = installed("clis/node_modules/@anthropic-ai/claude-code-linux-x64/claude")
    play = looks_then_says(("Bash", {"command": "cat weather.txt"}), "It is 18 degrees.")
    summary, route, calls = evaluate([claude, "-p", "{{prompt}}"], play)
    assert calls == [("Bash", "ok")]
    assert all(name.startswith("claude-") for name in summary["models"])
    assert "cache_control" in str(route.seen[-1])


def test_codex():
    settings = [word for each in CODEX_SETTINGS for word in ("-c", each)]
    codex = [installed("clis/node_modules/.bin/codex"), "exec", "--skip-git-repo-check"]
    script = 'text((await tools.exec_command({cmd: "cat weather.txt"})).output)'
    play = looks_then_says(("exec", script), "It is 18 degrees.")
    summary, route, calls = evaluate([*codex, *settings, "{{prompt}}"], play)
    assert calls == [("exec", "ok")]
    assert all(name.startswith("gpt-") for name in summary["models"])
    assert route.seen[-1][0] == "responses"


def test_llamaindex_retrieves_by_embeddings():
    play = looks_then_says(LOOK, "It is 18 degrees.")
    summary, _, calls = evaluate(on_library("llamaindex"), play)
    assert calls == [("get_weather", "ok")]
    assert summary["models"].keys() == {"gpt-4.1", "text-embedding-ada-002"}


def dspy_says(answer):
    text = f"<plan>\nI know it.\n</plan>\n\n<answer>\n{answer}\n</answer>"
    return lambda body: text if ASKED in str(body) else None


def test_dspy_is_not_answered_from_the_cache_of_an_earlier_run():
    evaluate(on_library("dspy"), dspy_says(18))
    with every_api(dspy_says(99)) as route:
        call("run", "evals", "--set", f"route.base_url={route.url}", "--out", "../wrong")
    wrong = call_json("report", "../wrong")
    assert (wrong["score"], wrong["counts"]["failed"]) == (0, 1)


def install():
    if not (INSTALLED / "clis").exists():
        npm = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run([*npm, "--prefix", INSTALLED / "clis", *FROM_NPM], check=True)
    for name, packages in FROM_PYPI.items():
        if not (INSTALLED / name).exists():
            subprocess.run([sys.executable, "-m", "venv", INSTALLED / name], check=True)
            subprocess.run([INSTALLED / name / "bin/pip", "install", "-q", *packages], check=True)


if __name__ == "__main__":
    install()
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    tests = [sys.executable, "-m", "pytest", __file__, *sys.argv[1:]]
    sys.exit(
        subprocess.run([*offline, *tests], env=os.environ | {"CI": "1"}, check=False).returncode
    )
