"""Writing contracts and calling `evalpact` from a test."""

import json
from pathlib import Path

from click.testing import CliRunner

from evalpact_runner.cli import evalpact

ROOT = Path(__file__).parents[2]


def call(*arguments, status=0):
    """Run the command in this process, and check its exit status."""
    result = CliRunner().invoke(evalpact, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == status, f"exit status {result.exit_code}\n{result.output}"
    return result


def call_json(*arguments, status=0):
    return json.loads(call(*arguments, "--json", status=status).stdout)


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def toml(value):
    if isinstance(value, dict):
        pairs = (f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None)
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def write_contract(folder, url="http://127.0.0.1:9/v1", tasks=None, **tables):
    """Write a small single-turn contract. Each given table is laid over it; None drops a key."""
    base = {
        "spec": {"goal": "Answer each question.", "tasks": "tasks.jsonl"},
        "model": {"id": "mock", "max_output_tokens": 64, "temperature": 0.7},
        "route": {"api": "openai-chat", "base_url": url},
        "scaffold": {"kind": "single-turn"},
        "environment": {"kind": "none"},
        "budget": {"request_timeout_s": 30},
        "grader": {"checks": [{"kind": "exact"}]},
    }
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tasks = questions(3) if tasks is None else tasks
    (folder / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    text = 'format = 1\nname = "test"\n'
    for name, table in base.items():
        pairs = (table | tables.pop(name, {})).items()
        text += f"\n[{name}]\n" + "".join(f"{k} = {toml(v)}\n" for k, v in pairs if v is not None)
    assert not tables, tables
    (folder / "contract.toml").write_text(text, encoding="utf-8")
    return folder / "contract.toml"


def questions(count):
    """Tasks that the mock route gets right."""
    return [
        {
            "id": f"q{n}",
            "prompt": f"Question {n}: what is six times seven?",
            "gold": {"answer": "42"},
        }
        for n in range(1, count + 1)
    ]
