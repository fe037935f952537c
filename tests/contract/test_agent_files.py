"""Which files an agent's digest covers."""

import pytest

from evalpact import load
from tests.support.commands import write_contract
from tests.support.sandboxes import write_files

PROMPT, STATE = "prompts/writer.md", "state.json"


def covered(folder, name, code):
    files = {PROMPT: "", STATE: "", "notes.md": "", "settings.py": f"STORE = '{STATE}'"}
    write_files(folder, files | {name: code})
    scaffold = {"kind": "command", "command": ["run", name]}
    path = write_contract(folder, scaffold=scaffold, budget={"trial_timeout_s": 9})
    return set(load(path).inputs) - {name, "tasks.jsonl", "settings.py"}


@pytest.mark.parametrize(
    "code",
    [
        'text = open("prompts/writer.md").read()',
        'said.append({"role": "system", "content": open("prompts/writer.md").read()})',
        'def load(path="prompts/writer.md") -> str: ...',
        'text = open(f"prompts/{role}.md").read()',
        'TOP = Path(__file__).parent / "prompts"\ntext = (TOP / "writer.md").read_text()',
        'TOP = Path("prompts")\ntext = (TOP / f"{role}.md").read_text()',
        'texts = list(Path("prompts").glob("*.md"))',
        'text = Path("prompts/writer.md").read_text()\nsave(text)\nlog.write(text)',
    ],
)
def test_a_prompt_is_covered_however_it_is_read(tmp_path, code):
    assert covered(tmp_path, "agent.py", code) == {PROMPT}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.py", 'STORE = Path("state.json")\nSTORE.read_text()\nSTORE.write_text("{}")'),
        ("a.py", 'self.path: str = "state.json"\nwith open(self.path, mode="w") as f: ...'),
        ("a.py", 'import settings\njson.dump({}, open(settings.STORE, "w"))'),
        ("a.py", 'open("state.json").read()\n(HERE / "state.json").open("a")'),
        ("a.py", 'load("state.json")\nsave_state("state.json", {})'),
        ("a.mjs", 'const store = "state.json"\nfs.writeFileSync(store, "{}")'),
        ("a.sh", 'OUT="state.json"\nbot >> "$OUT"'),
    ],
)
def test_a_file_that_it_writes_is_not(tmp_path, name, code):
    assert covered(tmp_path, name, code) == set()


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("own/src/shop/bot.py", "from shop import bot"),
        ("common/bot.py", "sys.path.append('../common')\nimport bot"),
        ("bot.py", "sys.path.insert(0, str(Path(__file__).parents[1]))\nimport bot"),
    ],
)
def test_a_module_from_another_folder_is_covered(tmp_path, module, code):
    write_files(tmp_path, {module: "", "own/pyproject.toml": "", "own/agent.py": code})
    scaffold = {"kind": "command", "command": ["run", "agent.py"]}
    path = write_contract(tmp_path / "own", scaffold=scaffold, budget={"trial_timeout_s": 9})
    before = load(path).digest
    (tmp_path / module).write_text("# more")
    assert load(path).digest != before
