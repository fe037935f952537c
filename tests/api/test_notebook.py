"""In a real Jupyter kernel."""

import asyncio
import re
import threading

import nbformat
import pytest
from nbclient import NotebookClient

import evalpact_runner as ep
from tests.support.commands import questions, write_contract
from tests.support.pages import page
from tests.support.servers import mock_route, scripted_route


def notebook(cells, folder, **options):
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    where = {"metadata": {"path": str(folder)}}
    return NotebookClient(book, timeout=60, resources=where, **options)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))


def test_the_page_on_python_works_as_shown(tmp_path):
    with mock_route() as route:
        text = page("docs/python.md").replace("http://127.0.0.1:11434/v1", route.url)
        cells = re.findall(r"(?ms)^```python\n(?!# )(.*?)^```$", text)
        book = notebook(cells, tmp_path).execute()
    run, failures, comparison = (cell.outputs[-1].data for cell in book.cells[:3])
    assert "2 of 3 trials passed" in run["text/html"]
    assert book.cells[0].outputs[0].output_type == "display_data"
    assert re.search(r"plus +What is nine plus eight\? +42 +17 +answer", failures["text/plain"])
    assert "times" not in failures["text/plain"]
    assert "model.temperature" in comparison["text/plain"]


@pytest.mark.parametrize("call", ["ep.run_contract", "await ep.run_contract_async"])
def test_the_stop_button_leaves_a_bundle_that_resumes(tmp_path, call):
    stuck = threading.Event()

    async def hang():
        await asyncio.sleep(1)
        stuck.set()
        await asyncio.sleep(60)

    def play(body):
        asked = str(body["messages"])
        if "Question 3" in asked and not stuck.is_set():
            return hang()
        return "42" if "Question " in asked else None

    with scripted_route(play) as route:
        write_contract(tmp_path, route.url, questions(4))
        cells = ["import evalpact_runner as ep", f"{call}('.', 'run', concurrency=1)\nprint('on')"]
        client = notebook(cells, tmp_path, allow_errors=True)
        drawn, update = [], client._update_display_id
        client._update_display_id = lambda id, msg: (drawn.append(msg), update(id, msg))

        def press():
            if stuck.wait(60):
                asyncio.run(client.km.interrupt_kernel())

        threading.Thread(target=press, daemon=True).start()
        outputs = client.execute().cells[1].outputs
        assert outputs[-1].ename in ("KeyboardInterrupt", "CancelledError")
        assert "resume('run')" in str(outputs)
        assert re.search(r"2 passed  #+-+  2 of 4", str(drawn))
        stopped = ep.verify(tmp_path / "run")
        assert (stopped.problems, stopped.pending, bool(stopped)) == ((), 2, False)
        assert ep.resume(tmp_path / "run").score == 1
