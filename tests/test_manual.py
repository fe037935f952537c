import json
import re
import shutil

from tests.support.commands import ROOT, call_json, write_contract
from tests.support.pages import follow, page
from tests.support.programs import program
from tests.support.servers import mock_route, script, scripted_route


def test_the_page_on_reproducing_works_as_shown(tmp_path):
    program("ssh-keygen")
    desk = shutil.copytree(ROOT / "contracts/order-desk", tmp_path / "contracts/order-desk")
    action = {"tool": "set_status", "arguments": {"order_id": 17, "status": "shipped"}}
    with scripted_route(script({"rder 1": [json.dumps(action)]})) as route:
        served = f'[route]\napi = "openai-chat"\nbase_url = "{route.url}"\n\n'
        text = re.sub(r"(?s)\[route\].*?\n\n", served, (desk / "contract.toml").read_text())
        (desk / "contract.toml").write_text(text)
        released = (ROOT / "tests/promises/released_python_program.txt").read_text()
        shown = follow(f"{page('docs/reproducing.md')}\n```python\n{released}```\n", tmp_path)
    for words in (
        'Good "evalpact" signature',
        "identical: 18 trials",
        "ready 0.5",
        "ship 0 passed",
    ):
        assert words in shown


def test_the_page_on_extending_works_as_shown(tmp_path):
    with mock_route() as route:
        write_contract(tmp_path, route.url)
        follow(page("docs/extending.md"), tmp_path)
    for name, steps, checks in (("brief", 1, 2), ("twice", 2, 1), ("short", 1, 2)):
        trial = call_json("show", tmp_path / "runs" / name, "q1")
        assert (trial["outcome"], trial["steps"], len(trial["checks"])) == ("passed", steps, checks)


def test_the_readme_s_contract_works_as_shown(tmp_path):
    (tmp_path / "questions.csv").write_text("Question,Answer\nSix times seven?,42\n")
    text = page("README.md")
    with mock_route() as route:
        text = text[text.index("## A contract") :].replace("http://127.0.0.1:11434/v1", route.url)
        shown = follow(text, tmp_path)
    assert "gate met" in shown
    assert "identical: 3 trials" in shown


def test_the_readme_s_starts_work_as_shown(tmp_path):
    (tmp_path / "questions.csv").write_text("Question,Answer\nSix times seven?,42\n")
    [agent] = re.findall(r"(?s)# agent.py\n.*?(?=```)", page("docs/own-agent.md"))
    (tmp_path / "agent.py").write_text(agent)
    text = page("README.md")
    text = text[text.index("## Your own questions") : text.index("## A public suite")]
    with mock_route() as route:
        shown = follow(text.replace("http://127.0.0.1:11434/v1", route.url), tmp_path)
    assert shown.count("score 1.00") == shown.count("verified: ") == 2


def test_the_page_on_your_own_agent_works_as_shown(tmp_path):
    (tmp_path / "questions.csv").write_text("Question,Answer\nSix times seven?,42\n")
    text = page("docs/own-agent.md")
    with mock_route() as route:
        text = text[: text.index("## ")].replace("http://127.0.0.1:11434/v1", route.url)
        shown = follow(text, tmp_path)
    assert "score 1.00" in shown
    assert "model gpt-5" in shown
    assert "identical: 1 trial" in shown
