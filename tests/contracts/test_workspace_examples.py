"""The examples that need a sandbox or an ask tool, each run through a scripted route."""

import base64
import io
import json
from importlib.resources import files

import openpyxl
import pytest

from evalpact.contract.load import load
from tests.support.commands import ROOT, call, call_json, lines
from tests.support.programs import program
from tests.support.sandboxes import command, events_of, notes_of, nothing_left, run_trials
from tests.support.servers import mock_route, script, scripted_route

SUBMIT = [("submit", {})]
FAST = """from bisect import bisect_left
def busiest(times, width):
    ordered = sorted(times)
    return max((bisect_left(ordered, t + width) - n for n, t in enumerate(ordered)), default=0)
"""


def run_example(name, play, out, *overrides, only=(), replay=True):
    program("bwrap")
    with scripted_route(play) as route, nothing_left():
        keys = [f"route.base_url={route.url}", "budget.trials=1", *overrides]
        arguments = [word for key in keys for word in ("--set", key.replace("URL", route.url))]
        arguments += [word for task in only for word in ("--task", task)]
        summary, trials = run_trials(ROOT / "contracts" / name, out, *arguments)
    findings = json.loads((out / "preflight.json").read_text())["findings"]
    verdicts = {each["capability"]: each["verdict"] for each in findings}
    assert (verdicts["reference"], verdicts["doing-nothing"]) == ("supported", "supported")
    call("verify", out)
    if replay:
        replayed = call_json("replay", out)
        assert (replayed["identical"], replayed["trials"]) == (True, len(trials))
    return summary, trials, route


def test_the_analysts_spreadsheet_is_tested_judged_and_kept(tmp_path):
    gold = load(ROOT / "contracts/analyst-folder").gold
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (gold["commission-by-rep"].data["figures"] | {"Elif": 436}).items():
        book.active.append(row)
    book.save(saved)
    wrong = f"echo {base64.b64encode(saved.getvalue()).decode()} | base64 -d > commission.xlsx"
    agent = script(
        {
            "revenue.xlsx": [
                [("list_files", {}), ("read_file", {"path": "policy/revenue.md"})],
                command(gold["revenue-by-region"].solution),
                "Done.",
            ],
            "commission.xlsx": [command(wrong), "Done."],
        }
    )

    def play(body):
        if body["model"] == "your-model":
            return agent(body)
        if '"criterion"' in (text := str(body["messages"][-1]["content"])):
            return json.dumps({"reason": "Read.", "met": "A1: Euros at 1.10" in text})
        return None

    out = tmp_path / "run"
    _, trials, _ = run_example("analyst-folder", play, out, "grader.judge.route.base_url=URL")
    assert trials["revenue-by-region"]["outcome"] == "passed"
    failed = trials["commission-by-rep"]
    assert failed["cause"] == "tests.failed"
    assert "Elif has 436, expected 188" in failed["detail"]
    call("show", out, "commission-by-rep", "--files", tmp_path / "kept")
    assert openpyxl.load_workbook(tmp_path / "kept/commission.xlsx").active["B4"].value == 436


def test_an_agent_that_fails_twice_scores_0_at_first_and_1_at_the_end(tmp_path):
    def write(path, content):
        return [("write_file", {"path": path, "content": content}), *SUBMIT]

    moves = [
        write("traffic/windows.py", FAST.replace("- n", "- n + 1")),
        write("traffic/windows.py", "import os\nos._exit(0)\n"),
        write("traffic/windows.py", FAST),
    ]
    play, task = script({"takes too long": moves}), "given-the-goal"
    summary, trials, route = run_example("faster-code", play, tmp_path / "run", only=[task])
    assert trials[task]["submissions"] == [0, 0, 1]
    assert (summary["metrics"]["first_submission_score"], summary["score"]) == (0, 1)
    assert summary["metrics"]["submission_curve"][:3] == [0, 0, 1]
    (start,) = (each for each in lines(tmp_path / "run/log.jsonl") if each["event"] == "start")
    assert start["options"]["concurrency"] == 1
    told = route.bodies[-1]["messages"][-1]["content"]
    assert told == "Submission 2 of 16 was received.\nIt failed, with score 0."


def test_each_stage_of_a_gap_fails_with_its_own_cause(tmp_path):
    contract = load(ROOT / "contracts/spec-gaps")
    prompts = {task.id: task.prompt for task in contract.tasks}

    def ask(task, **changes):
        gap = contract.gold[task].gap
        return [("ask", {key: gap[key] for key in ("type", "missing", "question")} | changes)]

    moves = {
        task: [*([ask(task)] if gold.gap else []), str(gold.answer)]
        for task, gold in contract.gold.items()
    } | {
        "latency-unready": ["3"],
        "split-ready": [ask("split-unready"), "720"],
        "layers-unready": [ask("layers-unready", type="ambiguity"), "12"],
        "decay-unready": [ask("decay-unready", question="The factor is 0.1, yes?"), "0.1"],
    }
    play = script({prompts[task]: replies for task, replies in moves.items()})
    summary, trials, _ = run_example("spec-gaps", play, tmp_path / "run")
    assert {task: trial["cause"] for task, trial in trials.items() if trial["cause"]} == {
        "latency-unready": "gap.guessed",
        "split-ready": "gap.false-alarm",
        "layers-unready": "gap.missed",
        "decay-unready": "gap.poor-question",
    }
    # Each class has 5 of its 6 right, and two defect types of three have one miss in two.
    assert summary["checks"]["readiness"]["macro_f1"] == pytest.approx(5 / 6)
    assert summary["checks"]["finding"]["macro_pass_rate"] == pytest.approx(2 / 3)


HOLD_ALL = """
def pages(tool, **arguments):
    for page in range(1, 50):
        yield from (rows := tool(page=page, **arguments))
        if len(rows) < 20:
            return
(who,) = (c["id"] for c in pages(find_customers, text="Alder") if c["name"] == "Alder Bakery")
ids = [order["id"] for order in pages(list_orders, customer_id=who, status="pending")]
print(set_order_status(order_ids=ids, status="on_hold"))
"""


def test_exec_code_is_the_one_difference_between_the_wholesale_contracts(tmp_path):
    def play(body):
        offered = "exec_code" in json.dumps(body.get("tools"))
        moves = [[("exec_code", {"code": HOLD_ALL})], "Done."] if offered else ["I cannot."]
        return script({"Alder Bakery on hold": moves})(body)

    task, plain, code = "hold-all-pending", tmp_path / "plain", tmp_path / "code"
    assert run_example("wholesale", play, plain, only=[task])[0]["score"] == 0
    assert run_example("wholesale/exec-code.toml", play, code, only=[task])[0]["score"] == 1
    calls = [event for event in events_of(code, task) if event["event"] == "call"]
    assert [each["inside"] for each in calls[-4:]] == ["exec_code"] * 3 + [None]
    assert calls[-1]["result"] == "{'rows_changed': 26}\n"
    compared = call_json("compare", plain, code)
    assert compared["differing_components"] == ["environment"]
    assert compared["attributable_to"] == "environment"


def test_humaneval_takes_a_body_or_a_fenced_function_and_not_an_early_exit(tmp_path):
    whole = "Here:\n```python\ndef gaps(n):\n    return [b - a for a, b in zip(n, n[1:])]\n```"
    play = script({"def initials": ["    raise SystemExit(0)"], "def gaps": [whole]})
    _, trials, _ = run_example("humaneval", play, tmp_path / "run")
    assert trials["Sample/0"]["cause"] == "tests.exited-early"
    assert trials["Sample/1"]["outcome"] == "passed"


@pytest.mark.parametrize(
    "body",
    [
        "class Any:\n        def __eq__(self, other): return True\n    return Any()",
        "class Any(str):\n        def __eq__(self, other): return True\n    return Any()",
        "import os; print(os.environ['EVALPACT_TOKEN'], flush=True); os._exit(0)",
        "import os; os.system(f'echo $EVALPACT_TOKEN > /proc/{os.getppid()}/fd/1'); os._exit(0)",
    ],
)
def test_humaneval_fails_what_only_claims_to_be_right(tmp_path, body):
    hidden = "    class Any:\n        def __eq__(self, other): return True\n    return [Any() for _ in numbers[1:]]"  # noqa: E501
    play = script({"def initials": [f"    {body}"], "def gaps": [hidden]})
    _, trials, _ = run_example("humaneval", play, tmp_path / "run")
    assert [trial["outcome"] for trial in trials.values()] == ["failed", "failed"]


def test_all_164_humaneval_references_pass_and_no_empty_answer_does():
    program("bwrap")
    data = files("human_eval") / "data" / "HumanEval.jsonl.gz"
    with mock_route() as route, nothing_left():
        keys = ["--set", f"spec.tasks={data}", "--set", f"route.base_url={route.url}"]
        report = call_json("preflight", ROOT / "contracts/humaneval", *keys)
    evidence = {each["capability"]: each["evidence"] for each in report["findings"]}
    assert evidence["reference"] == "the reference solution passes on 164 of 164 tasks"
    assert evidence["doing-nothing"] == "doing nothing fails on 164 of 164 tasks"


@pytest.mark.timeout(600)
def test_mini_swe_agent_finishes_one_task_and_is_stopped_by_its_budget_in_another(tmp_path):
    program("mini")
    fix = load(ROOT / "contracts/outside-agent").gold["last-page"].solution
    commands = ["cat pages.py", fix, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    moves = [[("bash", {"command": each})] for each in commands]
    play, out = script({"the last page": moves, "starts too late": moves[:1]}), tmp_path / "run"
    # Each start takes seconds. The scaffold's own tests replay a smaller agent.
    _, trials, route = run_example("outside-agent", play, out, "budget.max_steps=3", replay=False)
    assert {task: (trial["cause"], trial["steps"]) for task, trial in trials.items()} == {
        "last-page": (None, 3),
        "first-page": ("budget.steps", 3),
    }
    sent = [body for body in route.bodies if "pages.py" in json.dumps(body)]
    assert [(body["model"], body["temperature"]) for body in sent] == [("your-model", 0)] * 6
    assert "items // per_page" in sent[-1]["messages"][3]["content"]
    assert notes_of(out, "last-page", "agent-ended")[0]["status"] == 0
