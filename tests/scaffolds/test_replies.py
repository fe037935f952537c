"""Replies that exist already are graded with no model under test."""

import json

import pytest

import evalpact
from evalpact.contract.starter import replies
from evalpact.contract.starter.layout import read_rows
from evalpact.contract.tasks.logs import LoggedCall, LoggedReply
from evalpact.contract.tasks.replies import reply_of
from evalpact.contract.text import Unreadable
from tests.support.commands import call, call_json, lines, toml
from tests.support.servers import scripted_route

SHEET = "question,gold,old,answer\nPeru?,Lima,Lima,Lima\nChad?,N'Djamena,,N'Djamena\nCuba?,Havana,Rome,Havana\n"  # noqa: E501
FIELDS = {"prompt": "question", "answer": "gold"}
ASK = {"role": "user", "content": "Where is order 7?"}
SAID = {"role": "assistant", "content": "It has shipped."}
FUNCTION = {"name": "find", "arguments": '{"id": 7}'}
LOGS = {
    "chat": [
        ASK,
        {"role": "assistant", "content": None, "tool_calls": [{"id": "a", "function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "a", "content": "state: on a van"},
        SAID,
    ],
    "anthropic": [
        ASK,
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "text", "text": "Let me look."},
                {"type": "tool_use", "id": "a", "name": "find", "input": {"id": 7}},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "a", "content": "state: on a van"}],
        },
        {"role": "assistant", "content": [{"type": "text", "text": "It has shipped."}]},
    ],
    "responses": [
        ASK,
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "a", **FUNCTION},
        {"type": "function_call_output", "call_id": "a", "output": "state: on a van"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "It has shipped."}]},
    ],
}
FINDS = {"checks": [{"kind": "tool-calls", "required": ["find"]}]}


def contract(folder, column="old", text=SHEET, name="t.csv", fields=FIELDS, grader=None):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    tables = {
        "spec": {"goal": "Answer.", "tasks": name, "fields": fields},
        "scaffold": {"kind": "replies", "column": column},
        "environment": {"kind": "none"},
        "budget": {},
        "grader": grader or {"checks": [{"kind": "exact"}]},
    }
    written = "".join(f"{key} = {toml(table)}\n" for key, table in tables.items())
    (folder / "contract.toml").write_text(f'format = 1\nname = "logged"\n{written}')
    return folder


def logged(folder, *logs, grader=FINDS):
    text = "".join(json.dumps({"log": log}) + "\n" for log in logs)
    return contract(folder, "log", text, "t.jsonl", {"messages": "log"}, grader)


def test_a_column_is_graded_and_its_bundle_verifies_replays_and_regrades(tmp_path):
    out = tmp_path / "out"
    assert "1 of 3 replies" in call("run", contract(tmp_path), "--out", out).output
    trials = lines(out / "trials.jsonl")
    assert [each["cause"] for each in trials] == [None, "answer.missing", "answer.wrong"]
    assert "blank" in trials[1]["detail"]
    assert call_json("verify", out)["verified"]
    assert call_json("replay", out)["identical"]
    anything = 'grader.checks=[{kind="regex", pattern="m"}]'
    again = call_json("regrade", out, "--set", anything, "--out", tmp_path / "again")
    assert again["counts"]["passed"] == 2
    shown = call("show", out, trials[2]["task"]).stdout
    assert "Cuba?" in shown
    assert "Rome" in shown
    assert 'the column "old"' in call("describe", tmp_path).stdout


@pytest.mark.parametrize(
    ("column", "text"), [("answer", SHEET), ("old", SHEET.replace("Rome", "Havana"))]
)
def test_a_gap_between_two_columns_or_files_is_the_scaffolds(column, text, tmp_path):
    call("run", contract(tmp_path / "a"), "--out", tmp_path / "first")
    call("run", contract(tmp_path / "b", column, text), "--out", tmp_path / "second")
    found = call_json("compare", tmp_path / "first", tmp_path / "second")
    assert (found["differing_components"], found["attributable_to"]) == (["scaffold"], "scaffold")
    assert found["pairs"][0]["difference"] != 0


@pytest.mark.parametrize("shape", LOGS)
def test_each_apis_log_gives_the_same_reply(shape):
    made = LoggedCall(1, "find", {"id": 7}, "state: on a van")
    for cell in (LOGS[shape], json.dumps(LOGS[shape]), {"messages": LOGS[shape]}):
        assert reply_of(cell) == LoggedReply("It has shipped.", (made,))


@pytest.mark.parametrize("text", ['{"role": "admin"}', "[1, 2]", '[{"name": "a"}]', "[]"])
def test_a_reply_that_is_json_stays_text(text):
    assert reply_of(text) == LoggedReply(text)


@pytest.mark.parametrize("cell", [json.dumps(LOGS["chat"])[:-9], [ASK, LOGS["chat"][2]], [ASK, 3]])
def test_a_broken_log_is_refused(cell):
    with pytest.raises(Unreadable):
        reply_of(cell)


def test_a_log_gives_its_task_and_no_gold_whatever_its_system_message(tmp_path):
    first = evalpact.load(logged(tmp_path / "a", LOGS["chat"]))
    system = {"role": "system", "content": "Be brief."}
    second = evalpact.load(logged(tmp_path / "b", [system, *LOGS["anthropic"]]))
    (task,) = first.tasks
    assert (task.prompt, task.progress, first.gold[task.id].answer) == (ASK["content"], (), None)
    assert [name for name, d in first.digests.items() if d != second.digests[name]] == ["scaffold"]


def test_logged_calls_reach_the_checks_and_only_the_judge_is_asked(tmp_path):
    def judge(body):
        question = body["messages"][-1]["content"]
        met = "on a van" in question
        return json.dumps({"reason": "So.", "met": met}) if "is grounded" in question else None

    with scripted_route(judge) as route:
        endpoint = {
            "model": {"id": "judge", "max_output_tokens": 64},
            "route": {"api": "openai-chat", "base_url": route.url},
        }
        rubric = {"kind": "rubric", "criteria": ["The reply is grounded."]}
        grader = {"judge": endpoint, "checks": [*FINDS["checks"], rubric]}
        logged(tmp_path, LOGS["chat"], [ASK | {"content": "And order 8?"}, SAID], grader=grader)
        call("run", tmp_path, "--out", tmp_path / "out")
    causes = {each["cause"] for each in lines(tmp_path / "out" / "trials.jsonl")}
    assert causes == {None, "calls.missing"}
    findings = json.loads((tmp_path / "out" / "preflight.json").read_text())["findings"]
    assert {each["role"] for each in findings} == {None, "judge"}
    assert call_json("replay", tmp_path / "out")["identical"]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("budget.trials=4", "the same evidence"),
        ("scaffold.column=gold", "also part of the tasks"),
        ("scaffold.column=olde", 'no column "olde"'),
        ("scaffold.column=question", "no conversation"),
    ],
)
def test_what_would_give_a_false_number_is_refused(override, words, tmp_path):
    assert words in call("validate", contract(tmp_path), "--set", override, status=2).output


def test_init_is_shown_neither_the_replies_nor_a_logs_end(tmp_path):
    survey, scaffold = replies.take(read_rows(contract(tmp_path) / "t.csv", {}), "OLD")
    assert scaffold == {"kind": "replies", "column": "old"}
    assert list(survey.rest) == ["question", "gold", "answer"]
    assert "blank replies, which fail: 1" in survey.notes[-1]
    survey, _ = replies.take(read_rows(logged(tmp_path, LOGS["chat"]) / "t.jsonl", {}), "log")
    assert [(r["prompt"], r["gold"]) for r in survey.records()] == [(ASK["content"], {})]


def test_a_reviewer_is_shown_the_prompt_and_the_reply(tmp_path):
    call("run", logged(tmp_path, LOGS["chat"]), "--out", tmp_path / "out")
    call("adjudicate", "export", tmp_path / "out", "--out", tmp_path / "review")
    pages = "".join(page.read_text() for page in (tmp_path / "review").glob("*.txt"))
    assert ASK["content"] in pages
    assert SAID["content"] in pages
    assert lines(tmp_path / "out" / "trials.jsonl")[0]["steps"] == 2


def test_the_column_of_replies_is_not_reported_as_unused(tmp_path):
    (tmp_path / "tasks.csv").write_text("id,prompt,answer,Bot Reply,owner\na,Peru?,Lima,Lima,Jo\n")
    (tmp_path / "contract.toml").write_text(
        'format = 1\nname = "t"\nspec = { goal = "Answer.", tasks = "tasks.csv" }\n'
        'scaffold = { kind = "replies", column = "Bot Reply" }\nenvironment = { kind = "none" }\n'
        'budget = {}\ngrader = { checks = [{ kind = "exact" }] }\n'
    )
    [warning] = evalpact.load(tmp_path / "contract.toml").warnings
    assert warning.message == 'no task field has the name of the column "owner"'
