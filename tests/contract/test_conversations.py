"""Tasks with a history and tools of their own, and `init` on rows in OpenAI's chat format."""

import csv
import json
from pathlib import Path

import pytest

from evalpact import ContractError, load
from evalpact.contract.stored import migrated
from tests.support.chat import RESULT, TOOLS, calling, said, system, user
from tests.support.commands import call, write_contract


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(rows, *flags, form="jsonl"):
    with Path(f"t.{form}").open("w", newline="") as file:
        if form == "jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            cells = [[v if isinstance(v, str) else json.dumps(v) for v in r.values()] for r in rows]
            csv.writer(file).writerows([list(rows[0]), *cells])
    call("init", "quiz", "--tasks", f"t.{form}", *flags)
    contract = load("quiz")
    assert contract.warnings == ()
    return contract


def roles(task):
    return [message.role for message in task.messages]


def kinds(contract):
    return [check.kind for check in contract.grader.checks]


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_the_last_reply_of_a_fine_tuning_row_is_its_gold_and_is_not_sent(form):
    turns = [
        [user("Rome and Oslo?"), calling("Rome", "Oslo")],
        [system("Be brief."), user("Rome?"), calling("Rome"), RESULT, said("It is warm.")],
    ]
    contract = init([{"messages": each, "tools": TOOLS} for each in turns], form=form)
    (calls, words), (first, second) = contract.gold.values(), contract.tasks
    assert [each.arguments["city"] for each in calls.calls] == ["Rome", "Oslo"]
    assert (roles(first), first.tools[0].name) == (["user"], "weather.now")
    assert (roles(second), second.prompt) == (["system", "user", "assistant", "tool"], "Rome?")
    assert (words.answer, words.no_change) == ("It is warm.", True)
    assert kinds(contract) == ["tool-calls"]
    assert "system" not in contract.scaffold.options


def test_calls_that_give_names_alone_take_any_arguments():
    rows = [{"question": "Rome?", "tools": TOOLS, "calls": [{"name": "weather.now"}]}]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    call("init", "quiz", "--tasks", "t.jsonl")
    contract = load("quiz")
    [wanted] = contract.gold[contract.tasks[0].id].calls
    assert (wanted.any_arguments, kinds(contract)) == (True, ["tool-calls"])


EXAMPLE = [system("2+2?") | {"name": "example_user"}, system("4") | {"name": "example_assistant"}]
ROWS = {
    "evals": ({"input": [*EXAMPLE, user("3+3?")], "ideal": "6"}, 3, "6", "number"),
    "several ideals": (
        {"input": [user("Pet?")], "ideal": ["cat", "dog"]},
        1,
        ["cat", "dog"],
        "exact",
    ),
    "system alone": ({"input": [system("Pet?")], "ideal": "cat"}, 1, "cat", "exact"),
    "options": ({"input": [user("Pet?\nA. cod\nB. cat")], "ideal": "B"}, 1, "B", "choice"),
    "reward": ({"prompt": [user("3+3?")], "reward_model": {"ground_truth": "6"}}, 1, "6", "number"),
    "colon": ({"messages": [user("3+3?"), said("\\boxed{6}\nThe answer is: 6")]}, 1, "6", "math"),
    "working": ({"messages": [user("3+3?"), said("Add.\n#### 6")]}, 1, "6", "number"),
    "parts": (
        {"messages": [user([{"type": "text", "text": "Pet?"}]), said("cat")]},
        1,
        "cat",
        "exact",
    ),
    "history": (
        {"history": [user("Hi"), said("Hi")], "question": "Pet?", "answer": "cat"},
        3,
        "cat",
        "exact",
    ),
}


@pytest.mark.parametrize("form", ["jsonl", "csv"])
@pytest.mark.parametrize("layout", ROWS)
def test_a_conversation_and_its_answer_are_found(layout, form):
    row, messages, answer, kind = ROWS[layout]
    contract = init([row], form=form)
    [task] = contract.tasks
    assert (len(task.messages), roles(task)[-1], task.prompt[0] == "[") == (messages, "user", False)
    assert (contract.gold[task.id].answer, kinds(contract)) == (answer, [kind])


def test_the_same_prompt_after_another_history_is_another_task():
    rows = [{"messages": [user(city), said("Ok."), user("Where?"), said(city)]} for city in "XY"]
    ids = {task.history[0].text: task.id for task in init(rows).tasks}
    Path("quiz/t.jsonl").write_text("\n".join(map(json.dumps, rows[::-1])))
    assert {task.history[0].text: task.id for task in load("quiz").tasks} == ids


def task_of(**keys):
    return load(
        write_contract("c", tasks=[{"id": "a", "prompt": "?", "gold": {"answer": 1}} | keys])
    )


def test_a_digest_follows_what_is_said_and_not_how_it_is_spelled():
    plain = task_of(history=[system("A")], tools=[TOOLS[0]["function"]]).digest
    assert task_of(history=[{"role": "developer", "content": "A"}], tools=TOOLS).digest == plain
    assert task_of(history=[system("B")], tools=TOOLS).digest != plain
    assert task_of(history=[system("A")]).digest != plain


def gold(**arguments):
    return {"answer": 1, "calls": [{"tool": "weather.now", "arguments": arguments}]}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"history": "Hello"}, "not a list"),
        ({"history": [{"role": "usr", "content": "Hi"}]}, 'did you mean "user"'),
        ({"history": [user("Hi"), calling("Rome"), user("Well?")]}, "has no result"),
        ({"history": [user("Hi"), RESULT]}, "answers no call"),
        ({"history": [user([{"type": "image_url", "image_url": {}}])]}, "other than text"),
        ({"progress": [said("It is 1.")]}, "belongs in the gold"),
        ({"tools": TOOLS * 2}, "also named"),
        ({"tools": [{"name": "a", "params": {}}]}, "no key"),
        ({"tools": [{"name": "a", "parameters": {"type": "dict"}}]}, "not a JSON Schema"),
        ({"tools": [{"name": "a"}], "gold": gold()}, "has no tool"),
        ({"tools": TOOLS, "gold": gold(city={"$any_of": "Rome"})}, "takes a list"),
        ({"tools": TOOLS, "gold": gold(city={"$any_of": []})}, "no call could be right"),
        ({"tools": TOOLS, "gold": gold(city={"$anyof": ["Rome"]})}, "\\$anyof"),
    ],
)
def test_a_mistake_is_named(keys, words):
    with pytest.raises(ContractError, match=words):
        task_of(**keys)


def test_a_sheet_s_columns_are_read_by_name_but_not_in_a_bundle_from_before():
    path = write_contract("c", spec={"tasks": "t.csv"})
    with Path("c/t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["prompt", "answer", "tools"], ["?", 1, json.dumps(TOOLS)]])
    assert load(path).tasks[0].tools
    skip = migrated(load(path).resolved, 1)["spec"]["fields"]["skip"]
    assert not load(path, [f"spec.fields.skip={json.dumps(skip)}"]).tasks[0].tools


def test_options_that_are_numbered_among_lettered_ones_get_letters():
    asked = ["Pet? (A) cod (B) cat (C) elk", "Fish? (A) cod (B) cat", "Legs? (1) 2 (2) 3 (3) 4"]
    rows = [{"AnswerKey": key, "question": q} for key, q in zip("BA3", asked, strict=True)]
    contract = init(rows, form="csv")
    assert (contract.tasks[2].prompt, kinds(contract)) == ("Legs? (A) 2 (B) 3 (C) 4", ["choice"])
    assert contract.gold[contract.tasks[2].id].answer == "C"


@pytest.mark.parametrize(
    ("row", "shown", "answer"),
    [
        ({"question": "{}?", "answer": "Add.\n#### 6"}, "0?", "Add.\nAnswer: 6"),
        ({"problem": "{}?", "solution": "So \\boxed{6}."}, "0?", "So \\boxed{6}.\nAnswer: 6"),
        (
            {"question": "{}?", "choices": ["x", "y"], "answer": "y"},
            "0?\n\nA. x\nB. y",
            "Answer: B",
        ),
    ],
)
def test_worked_examples_come_from_a_file_in_the_same_layout(row, shown, answer):
    asked = next(iter(row))
    Path("dev.jsonl").write_text("\n".join(json.dumps(row | {asked: f"{n}?"}) for n in range(3)))
    contract = init([row | {asked: "9?"}], "--shots-from", "dev.jsonl", "--shots", 2)
    first, _ = contract.scaffold.options["examples"]
    assert first == {"prompt": shown, "answer": answer}
    too_few = call("init", "b", "--tasks", "t.jsonl", "--shots-from", "dev.jsonl", status=2)
    assert "has 3 rows" in too_few.stderr
    own = call("init", "b", "--tasks", "t.jsonl", "--shots-from", "t.jsonl", "--shots", 1, status=2)
    assert "this task is one of the worked examples" in own.stderr
