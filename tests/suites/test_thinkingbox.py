"""The import, on a small checkout of our own that has the benchmark's layout."""

import json
import sys
import textwrap

import pytest
import yaml

from evalpact import load
from evalpact_runner import references
from evalpact_runner.suites.thinkingbox.check import hashes_match
from tests.support.commands import ROOT, call, call_json, lines, write_contract
from tests.support.servers import script, scripted_route

LIST = "releases/thinkingbox_bench_v1/testlist_thinkingbox_bench_v1.yaml"
TASKS = "dataset/test_case/desk/desk_tasks.py"


def function(name, status, **config):
    given = {"id": "T-1", "status": status, "fee_amount": "2.50", "version": "1.10"}
    golden = {"tool_interactions": [{"tool": "set_status", "parameters": given}]}
    init = {"desk": {"data_patch": {"T-1": "open"}, "golden_test_case": golden, **config}}
    block = yaml.dump(
        {"query": f"Please see to {name}.", "user_context": "Be brief.", "init": init}
    )
    body = (
        f'"""!\n{block}"""\nvalidate_database(x)\n'
        + "validate_rubrics_yesno(x, judge)\n" * bool(config)
    )
    return f"def test_case_{name}(x, judge):\n{textwrap.indent(body, '    ')}\n"


@pytest.fixture
def checkout(tmp_path):
    world = {
        "sources": [{"name": "policy"}],
        "data_patch": {"T-0": "open"},
        "golden_test_case": None,
    }
    server = ["{python}", "-S", str(ROOT / "tests/support/small_mcp.py")]
    files = {
        LIST: yaml.dump([f"desk_tasks.py:test_case_{name}" for name in ("hold", "close", "idle")]),
        TASKS: 'raise SystemExit("this file was run")\n"""!\nscenario: desk\n"""\n'
        + function("hold", "hold")
        + function("close", "solved", rubrics_yesno=["Is it short?"])
        + function("idle", "open")
        + function("unlisted", "open"),
        "dataset/agent/think.yaml": "system_instructions: Help people.",
        "dataset/scenario/desk.yaml": yaml.dump(
            {
                "world_state": {"desk": world},
                "tools": [{"name": "set_status"}],
                "bot_instructions": 'Say """hi""".',
            }
        ),
        "servers/servers.yaml": yaml.dump({"servers": {"desk": {"command": server}}}),
    }
    for name, text in files.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    return tmp_path / "data"


def imported(checkout, status=0):
    out = checkout.parent / "contracts"
    return call(
        "import", "thinkingbox", checkout, "--python", sys.executable, "--out", out, status=status
    )


def test_the_contract_holds_the_listed_tasks_and_says_what_differs(checkout):
    imported(checkout)
    contract = load(checkout.parent / "contracts/desk.toml")
    assert [task.id for task in contract.tasks] == ["hold", "close", "idle"]
    assert contract.tasks[0].setup == {"config": {"data_patch": {"T-0": "open", "T-1": "open"}}}
    assert contract.scaffold.options["system"] == 'Help people.\n\nSay """hi""".'
    arguments = contract.gold["hold"].calls[0].arguments
    assert (arguments["fee_amount"], arguments["version"]) == (2.5, "1.10")
    assert "Typesense" in contract.grader.not_checked[0]
    assert contract.spec.source.startswith("thinkingbox tasks sha256:")
    assert "is not empty" in imported(checkout, status=2).output


def test_a_run_is_graded_by_the_servers_hashes(checkout, tmp_path):
    imported(checkout)
    moves = script(
        {"Please see to": [[("set_status", {"id": "T-1", "status": "solved"})], "Done. <DONE>"]}
    )

    def play(body):
        last = str(body["messages"][-1]["content"])
        verdict = json.dumps({"reason": "So it is.", "met": "Done." in last})
        return verdict if last.startswith('{"material"') else moves(body)

    with scripted_route(play) as route:
        places = ("route", "environment.user.route", "grader.judge.route")
        changes = [f"--set={place}.base_url={route.url}" for place in places]
        changes += ["--set=budget.trials=1", "--set=grader.min_coverage=0.5"]
        call_json("run", tmp_path / "contracts/desk.toml", "--out", tmp_path / "out", *changes)
    trials = {trial["task"]: trial for trial in lines(tmp_path / "out/trials.jsonl")}
    assert [check["passed"] for check in trials["close"]["checks"]] == [True, True]
    assert trials["hold"]["detail"] == 'T-1 is "solved", expected "hold"'
    assert trials["idle"]["cause"] == "grader.unsound-task"
    assert "doing nothing passes" in trials["idle"]["detail"]
    assert "golden" not in json.dumps(route.bodies)
    call("replay", tmp_path / "out")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (TASKS, "validate_database(x)", "assert x.mine", "checks of its own"),
        (TASKS, "user_context:", "history: []\n    user_context:", "'history' is not supported"),
        (TASKS, "user_context: Be brief.", "", "has no 'user_context'"),
        (TASKS, "def test_case_hold(", "def test_case_hold((", "cannot be read"),
        (TASKS, "scenario: desk", "scenario: ../desk", "cannot be that of a file"),
        (TASKS, "Be brief.", "&a [*a]", "alias"),
        (TASKS, "Be brief.", "[" * 200 + "]" * 200, "nests more than"),
        (LIST, "test_case_idle", "test_case_gone", "no such function"),
        (LIST, "desk_tasks", "other", "0 files named other.py"),
        ("dataset/agent/think.yaml", "people", "{{name}}", "reads as a variable"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_checkout_of_another_shape_is_refused_and_nothing_is_written(
    checkout, file, old, new, message
):
    (checkout / file).write_text((checkout / file).read_text("utf-8").replace(old, new), "utf-8")
    assert message in imported(checkout, status=2).output
    assert not (checkout.parent / "contracts").exists()


def test_a_saved_contract_finds_the_check_where_it_has_moved(tmp_path):
    saved = "evalpact_runner.interchange.thinkingbox.check:hashes_match"
    contract = load(
        write_contract(tmp_path, grader={"checks": [{"kind": "python", "function": saved}]})
    )
    assert references.resolve(contract, saved) is hashes_match


def test_the_domain_with_an_unsound_task_can_have_a_score(checkout, monkeypatch):
    monkeypatch.setattr("evalpact_runner.suites.thinkingbox.domains._UNSOUND", ("desk", "idle"))
    imported(checkout)
    assert load(checkout.parent / "contracts/desk.toml").grader.min_coverage == 0.6666
