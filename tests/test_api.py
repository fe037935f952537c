import asyncio
import subprocess
import sys

import pytest

import evalpact
import evalpact_runner
from tests.support.commands import write_contract
from tests.support.servers import mock_route


def test_the_functions_work_inside_a_running_event_loop(tmp_path):
    async def notebook_cell(url):
        contract = evalpact.load(write_contract(tmp_path, url))
        assert evalpact_runner.preflight_contract(contract).verdict == "ready"
        return evalpact_runner.run_contract(contract, tmp_path / "out", limit=2)

    with mock_route() as route:
        result = asyncio.run(notebook_cell(route.url))
    with evalpact_runner.open_bundle(result.folder) as bundle:
        assert bundle.summary() == result.summary
        assert sorted((t.task, t.outcome) for t in bundle.trials()) == [
            ("q1", "passed"),
            ("q2", "passed"),
        ]
        assert [events[-1]["answer"] for _, events in bundle.traces()] == ["42", "42"]
    (result.folder / "summary.json").write_text("{}")
    damaged = pytest.raises(evalpact.InputError, match=r"summary\.json was changed")
    with damaged, evalpact_runner.open_bundle(result.folder):
        pass


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from evalpact_runner.cli import evalpact\n"
        "evalpact(['--help'], standalone_mode=False)\n"
        "assert not {'evalpact', 'aiohttp', 'asyncio', 'attrs', 'rich'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "preflight" in done.stdout
