"""When a trial of the user's own agent counts, and which part is charged with its failure."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from evalpact_runner.scaffolds.command.terminal import as_shown
from tests.scaffolds.test_own_program import PLAY, TASK, contract, run
from tests.support.commands import call, call_json, lines, write_contract
from tests.support.servers import script, scripted_route

ASKS = "print(ask(sys.argv[1]))"
TOOL = {"type": "function", "function": {"name": "weigh", "parameters": {"type": "object"}}}
CALLS = f"""
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
body = {{"messages": [{{"role": "user", "content": sys.argv[1]}}], "tools": [{TOOL!r}]}}
said = post(url, body)["choices"][0]["message"]
"""


def trials(folder, code, prompts, status, play=PLAY, **tables):
    with scripted_route(play) as route:
        path = contract(folder / "own", code, route.url, **tables)
        tasks = [TASK | {"id": f"t{n}", "prompt": prompt} for n, prompt in enumerate(prompts)]
        path.with_name("tasks.jsonl").write_text("".join(json.dumps(t) + "\n" for t in tasks))
        call("run", path, "--out", folder / "run", status=status)
    found = sorted(lines(folder / "run/trials.jsonl"), key=lambda trial: trial["task"])
    return [(trial["outcome"], trial["cause"]) for trial in found]


@pytest.mark.parametrize("cached", ["42", "41"])
def test_an_answer_from_a_cache_earns_the_model_nothing(tmp_path, cached):
    code = f"print({cached} if 'again' in sys.argv[1] else ask(sys.argv[1]))"
    assert trials(tmp_path, code, ["Six times 7?", "Six times 7, again?"], status=4) == [
        ("passed", None),
        ("unscored", "scaffold.model-not-reached"),
    ]
    assert call_json("replay", tmp_path / "run")["identical"]


def test_an_agent_can_say_that_it_answers_some_tasks_by_itself(tmp_path):
    code = "print(42 if 'again' in sys.argv[1] else ask(sys.argv[1]))"
    prompts, keys = ["Six times 7?", "Six times 7, again?"], {"may_skip_model": True}
    assert trials(tmp_path, code, prompts, status=0, scaffold=keys) == [("passed", None)] * 2


def test_a_function_that_never_asks_is_unscored_too(tmp_path):
    (tmp_path / "lazy.py").write_text("async def solve(episode):\n    return '42'\n")
    with scripted_route(PLAY) as route:
        scaffold = {"kind": "python", "function": "lazy:solve"}
        path = write_contract(tmp_path, route.url, scaffold=scaffold)
        summary = call_json("run", path, "--out", tmp_path / "run", status=4)
    assert summary["causes"] == {"scaffold.model-not-reached": 3}


@pytest.mark.parametrize(
    "request_",
    [
        "post(os.environ['OPENAI_BASE_URL'] + '/vector_stores', {})",
        "post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', {}, key='its-own')",
    ],
)
def test_a_refusal_that_the_agent_swallows_leaves_the_trial_unscored(tmp_path, request_):
    code = f"answer = ask(sys.argv[1])\n{request_}\nprint(answer)"
    found = trials(tmp_path, code, ["Six times 7?"], status=4)
    assert found == [("unscored", "run.request-refused")]


@pytest.mark.parametrize(
    ("reply", "printing", "cause"),
    [
        ("42", "print(said); print('INFO done in 3 s')", None),
        ("42", "print('INFO total 3 s', said, 'tokens 17')", "scaffold.answer-lost"),
        ("42", "print('working |\\rworking /\\r\\x1b[K' + said)", None),
        ("42", "print('working...\\r' + said)", "scaffold.answer-lost"),
        ("Answer: 42", "print(said[:-1])", "scaffold.answer-lost"),
        ("Answer: 41", "print(said[-2:])", "answer.wrong"),
        ("41", "pass", "answer.missing"),
    ],
)
def test_the_model_is_charged_only_for_its_own_words(tmp_path, reply, printing, cause):
    grader = {"checks": [{"kind": "regex", "pattern": r"(?m)^(Answer: )?42$"}]}
    play = script({"Six times": [reply]})
    ran = run(tmp_path, f"said = ask(sys.argv[1])\n{printing}", play, grader=grader)
    assert ran.trial["cause"] == cause


def test_a_wrong_last_word_is_the_models_though_its_draft_was_right(tmp_path):
    play = script({"Six times": ["42"], "Check": ["On reflection: 41"]})
    ran = run(tmp_path, "ask(sys.argv[1]); print(ask('Check it.')[-2:])", play)
    assert (ran.trial["cause"], ran.trial["component"]) == ("answer.wrong", "model")


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("a\r\nb\r\n", "a\nb\n"),
        ("\x1b[1;32mParis\x1b[0m", "Paris"),
        ("-\b\\\b|\bParis", "Paris"),
        ("thinking\r        \rParis", "Paris"),
        ("\x1b[?25lone\ntwo\n\x1b[1A\x1b[2K\x1b[1A\x1b[2KParis\x1b[?25h", "Paris\n\n"),
        ("\x1b]8;;file\x1b\\Paris\x1b]8;;\x1b\\", "Paris"),
        ("old\n\x1b[2J\x1b[HParis", "Paris"),
        ("  kept  \n\tas it is ", "  kept  \n\tas it is "),
    ],
)
def test_output_is_read_as_a_terminal_shows_it(output, shown):
    assert as_shown(output) == shown


def test_a_prompt_is_never_taken_for_an_option(tmp_path):
    code = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('task')\n"
    code += "print(ask(parser.parse_args().task))"
    play = script({"-": ["42"]})
    assert trials(tmp_path, code, ["--help", "-h"], 0, play) == [("passed", None)] * 2


def test_a_prompt_that_can_be_no_argument_is_not_charged(tmp_path):
    prompts = ["Six times 7?", "Six times\0 7?", "Six times 7? " + "long " * 30_000]
    lost = ("unscored", "scaffold.prompt-not-passed")
    assert trials(tmp_path, ASKS, prompts, status=4) == [("passed", None), lost, lost]


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ({"value": 9.81, "error": 0.03}, None),
        ({"value": 9.81, "error": "0.03 m/s"}, None),
        ({"value": 9.81, "error": None}, None),
        ("Error: 0.03", None),
        ({"error": "no such scale", "scale": 2}, "calls.missing"),
        ({"error": {"code": 404, "message": "not found"}}, "calls.missing"),
        ("Error: no such scale", "calls.missing"),
    ],
)
def test_a_result_is_an_error_only_if_it_says_so(tmp_path, result, cause):
    text = result if isinstance(result, str) else json.dumps(result)
    told = f"{{'role': 'tool', 'tool_call_id': said['tool_calls'][0]['id'], 'content': {text!r}}}"
    code = f"{CALLS}body['messages'] += [said, {told}]\npost(url, body)\nprint(42)"
    play = script({"Six times": [[("weigh", {})], "42"]})
    grader = {"checks": [{"kind": "tool-calls", "required": ["weigh"]}]}
    assert run(tmp_path, code, play, grader=grader).trial["cause"] == cause


@pytest.mark.parametrize(
    ("gold", "arguments", "cause"),
    [
        ({"calls": [{"tool": "weigh", "arguments": {"item": "a"}}]}, {"item": "a"}, None),
        ({"calls": [{"tool": "weigh", "arguments": {}}]}, "{broken", "calls.missing"),
        ({"no_change": True}, {"item": "a"}, "calls.forbidden"),
    ],
)
def test_a_valid_call_whose_result_is_never_seen_was_made(tmp_path, gold, arguments, cause):
    play = script({"Six times": [[("weigh", arguments)]]})
    grader = {"checks": [{"kind": "tool-calls", "reference": "unordered", "extra_calls": False}]}
    ran = run(tmp_path, f"{CALLS}print('9 kg')", play, task={"gold": gold}, grader=grader)
    assert ran.trial["cause"] == cause


def leaving(record):
    """Code that leaves a grandchild in a session of its own, with no parent and no variables."""
    return f"""
answer = ask(sys.argv[1])
if not os.fork():
    os.setsid()
    if orphan := os.fork():
        open({str(record)!r}, "a").write(f"{{os.getppid()}} {{orphan}} ")
        os._exit(0)
    os.execve("/bin/sleep", ["sleep", "60"], {{}})
os.wait()
"""


def living(record):
    found = [int(each) for each in record.read_text().split()]
    assert found
    return [pid for pid in found if psutil.pid_exists(pid)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands an orphan to its supervisor")
def test_no_child_outlives_its_trial(tmp_path):
    assert run(tmp_path, leaving(tmp_path / "ids") + "print(answer)").trial["cause"] is None
    assert living(tmp_path / "ids") == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands an orphan to its supervisor")
def test_no_agent_outlives_a_runner_that_is_killed(tmp_path):
    record = tmp_path / "ids"
    with scripted_route(PLAY) as route:
        path = contract(
            tmp_path / "own", leaving(record) + "import time; time.sleep(60)", route.url
        )
        words = [sys.executable, "-m", "evalpact_runner", "run", path, "--out", tmp_path / "run"]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as runner:
            while not (record.exists() and record.read_text()):
                assert runner.poll() is None
                time.sleep(0.05)
            os.kill(runner.pid, signal.SIGKILL)
    deadline = time.monotonic() + 20
    while living(record) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert living(record) == []
