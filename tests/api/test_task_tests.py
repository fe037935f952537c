import re
import subprocess
import sys

import pytest

from tests.support.commands import write_contract
from tests.support.pages import page
from tests.support.servers import scripted_route

ANSWERS = {"refund-a": "42", "refund-b": "17", "other": "42"}
TASKS = [{"id": k, "prompt": f"Task {k}", "gold": {"answer": v}} for k, v in ANSWERS.items()]


def output_of_pytest(folder, *options):
    [text] = re.findall(r"(?s)# test_tasks.py\n.*?(?=```)", page("docs/python.md"))
    (folder / "test_tasks.py").write_text(text)
    command = [sys.executable, "-m", "pytest", f"--basetemp={folder / 'temp'}", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_only_the_selected_tasks_run_and_all_in_one_run(tmp_path, options):
    with scripted_route(lambda body: "42" if "Task " in str(body) else None) as route:
        write_contract(tmp_path, route.url, TASKS)
        said = output_of_pytest(tmp_path, "-k", "refund", *options)
    assert "1 failed, 1 passed" in said
    assert "refund-b #0 failed: answer.wrong" in said
    assert sorted(re.findall(r"Task ([\w-]+)", str(route.bodies))) == ["refund-a", "refund-b"]
    assert len(list(tmp_path.rglob("preflight.json"))) == 1


def test_no_test_passes_if_the_preflight_refuses(tmp_path):
    with scripted_route(lambda body: None) as route:
        url = route.url
    write_contract(tmp_path, url, TASKS)
    said = output_of_pytest(tmp_path)
    assert "3 failed" in said
    assert "preflight refused" in said
