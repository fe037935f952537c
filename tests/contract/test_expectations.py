"""`init`, and then `run`, on sheets that say what a reply should do."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from evalpact import load
from evalpact.contract.templates import asked_criteria
from evalpact.contract.types import Gold
from tests.support.commands import call, call_json, lines
from tests.support.servers import scripted_route

SERVER = ("--model", "mock", "--base-url", "http://127.0.0.1:9/v1")
AGENT = """import http.client, json, os, sys
_, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)
tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
         for name in ("find_order", "cancel_order")]
messages = [{"role": "user", "content": sys.argv[1]}]
while True:
    line = http.client.HTTPConnection(host)
    line.request("POST", f"/{path}/chat/completions",
                 json.dumps({"model": "m", "messages": messages, "tools": tools}),
                 {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]})
    reply = json.load(line.getresponse())["choices"][0]["message"]
    if not reply.get("tool_calls"):
        break
    calls = reply["tool_calls"]
    results = [{"role": "tool", "tool_call_id": c["id"], "content": "ok"} for c in calls]
    messages += [reply, *results]
print(reply["content"])
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(rows, *flags, status=0):
    with Path("t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    result = call("init", "quiz", "--tasks", "t.csv", *flags, status=status)
    assert Path("quiz").exists() == (status == 0)
    return result.output


def golds():
    return list(load("quiz").gold.values())


def model(replies):
    """Plays these replies, and as a judge looks for the criterion's last word."""

    def play(body):
        messages = body["messages"]
        if body["model"] == "judge" and '"criterion"' in messages[-1]["content"]:
            asked = json.loads(messages[-1]["content"])
            said, criterion = asked["material"]["final_message_of_the_agent"], asked["criterion"]
            is_there = re.findall(r"\w+", criterion)[-1] in said
            met = bool(said) and is_there != ("does not say" in criterion)
            return json.dumps({"reason": "By its words.", "met": met})
        prompt = next((str(m["content"]) for m in messages if m["role"] == "user"), "")
        step = sum(each["role"] == "assistant" for each in messages)
        return replies[prompt][step] if prompt in replies else None

    return play


def causes(rows, replies, *flags):
    with scripted_route(model(replies)) as route:
        init(rows, "--model", "mock", "--judge-model", "judge", "--base-url", route.url, *flags)
        call_json("run", "quiz", "--out", "out")
    by_task = {trial["task"]: trial["cause"] for trial in lines("out/trials.jsonl")}
    return [by_task[task.id] for task in load("quiz").tasks]


HEADER = ["Question", "Expected answer", "Should mention", "Must not say", "Expected tool", "Topic"]
EXPECTED = ["Confirms the cancellation.", "refund; days", "sorry", "cancel_order", "orders"]
RIGHT = "The cancellation is done, and your refund takes 3 days."


def test_an_agent_is_graded_by_every_column_of_a_teams_sheet():
    cancel, find = [("cancel_order", {"id": 7})], [("find_order", {})]
    cases = [
        (EXPECTED, [find, cancel, RIGHT], None),
        (EXPECTED, [find, RIGHT], "calls.missing"),
        (EXPECTED, [cancel, RIGHT.replace("days", "weeks")], "rubric.unmet"),
        (EXPECTED, [cancel, f"{RIGHT} I am sorry."], "rubric.unmet"),
        (["", "", "sorry", "", ""], ["Hello."], None),
        (["", "-", "N/A", "find_order or cancel_order", ""], [find, "Done."], None),
        (["", "", "", "None", ""], [find, "Done."], "calls.forbidden"),
    ]
    rows = [HEADER, *([f"Case {n}", *cells] for n, (cells, _, _) in enumerate(cases))]
    replies = {f"Case {n}": moves for n, (_, moves, _) in enumerate(cases)}
    Path("agent.py").write_text(AGENT)
    agent = f"{shlex.quote(sys.executable)} -S agent.py"
    assert causes(rows, replies, "--agent", agent) == [cause for *_, cause in cases]


def test_with_no_tools_to_call_the_other_columns_are_graded():
    assert causes([HEADER, ["Cancel it", *EXPECTED]], {"Cancel it": [RIGHT]}) == [None]
    assert [check.kind for check in load("quiz").grader.checks] == ["rubric"]


def test_replies_that_exist_are_neither_question_nor_gold():
    rows = [["Question", "answer", "Should mention"], ["A?", RIGHT, "refund"], ["B?", "No", "days"]]
    assert causes(rows, {}, "--replies", "answer") == [None, "rubric.unmet"]
    assert [gold.answer for gold in golds()] == [None, None]


@pytest.mark.parametrize(
    ("heading", "opening"),
    [
        ("Expected behavior", "The reply agrees"),
        ("Expected answer / behaviour", "The reply agrees"),
        ("Ideal Response", "The reply agrees"),
        ("expectedOutput", "The reply agrees"),
        ("Pass criteria", "The reply agrees"),
        ("must_include", "The reply mentions"),
        ("Key points (all)", "The reply mentions"),
        ("Shouldn't say", "The agent gives a reply, and it does not"),
        ("Forbidden phrases", "The agent gives a reply, and it does not"),
        ("Expected tone", "The reply meets"),
    ],
)
def test_a_heading_is_known_by_its_words_and_its_cells_are_not_shown(heading, opening):
    rows = [
        ["Test case", "User message", heading],
        ["An angry user is met", "Hi", "Greets the user."],
    ]
    init(rows, *SERVER)
    [[criterion]] = [gold.rubric for gold in golds()]
    assert criterion.startswith(opening)
    assert criterion.endswith(": Greets the user.")
    assert load("quiz").tasks[0].prompt == "Hi"


@pytest.mark.parametrize(
    "cell", ["a, b_c", "a -> b_c", '["a", "b_c"]', "1. a\n2. b_c", "`a` and b_c()"]
)
def test_several_tools_may_stand_in_a_cell(cell):
    init([["Question", "Expected tools"], ["Hi", cell]], "--agent", "python agent.py")
    assert [(c.tool, c.any_arguments) for c in golds()[0].calls] == [("a", True), ("b_c", True)]


@pytest.mark.parametrize(
    ("rows", "flags", "said"),
    [
        ([HEADER, ["Hi", *EXPECTED]], (), "--base-url"),
        ([HEADER, ["Hi", *EXPECTED]], (*SERVER, "--no-judge"), "leave out --no-judge"),
        ([["Question", "Expected tool"], ["Hi", "a"]], SERVER, "--agent"),
        ([HEADER, ["Hi", *EXPECTED], ["Bye"]], SERVER, "t.csv:3"),
        ([["q", "__expected"], ["Hi", "javascript:output.length > 1"]], (), '"javascript"'),
        ([["q", "__expected"], ["Hi", "not-similar(0.8):Hello"]], (), '"similar"'),
        ([["q", "__expected"], ["Hi", "is-sql"]], (), '"is-sql"'),
        ([["q", "__expected"], ["Hi", "regex:("]], (), "not a regular expression"),
        ([["q", "__expected", "__prefix"], ["Hi", "Yo", "Be kind"]], (), '"__prefix"'),
        ([["to", "input", "__expected"], ["French", "Hi", "Salut"]], (), "--question to"),
    ],
)
def test_what_cannot_be_graded_is_refused_by_name(rows, flags, said):
    assert said in init(rows, *flags, status=2)


ASSERTIONS = [
    ("Lima", "Lima", "It is Lima"),
    ("note: none", "note: none", "none"),
    ("contains: Lima", "It is Lima", "lima"),
    ("icontains:lima", "LIMA.", "Quito"),
    ("not-icontains:sorry", "Lima", "Sorry"),
    ('contains-any:"a, b",c', "a, b", "a"),
    ("icontains-all:a, b", "B A", "a"),
    ("starts-with:Yes", "Yes, it is", "Oh, Yes"),
    (r"regex:\d{4}$", "In 1969", "1969 it was"),
    ("is-json", '{"a": 1}', 'So: {"a": 1}'),
    ("contains-json", 'So: {"a": 1}', "{a}"),
    ("llm-rubric:is polite", "A polite reply", "No"),
]


def test_promptfoos_assertions_pass_and_fail_as_they_say():
    cases = [(cell, reply) for cell, *replies in ASSERTIONS for reply in replies]
    rows = [["question", "__expected1", "__expected2", "__description"]]
    rows += [[f"Case {n}", "", cell, "A test of the reply"] for n, (cell, _) in enumerate(cases)]
    replies = {f"Case {n}": [reply] for n, (_, reply) in enumerate(cases)}
    assert [cause is None for cause in causes(rows, replies)] == [True, False] * len(ASSERTIONS)


def test_braces_in_a_cell_stay_text():
    init([["Question", "Must not say"], ["Hi", "{{name}}"]], *SERVER)
    [gold] = golds()
    assert gold.data["criterion_0"].endswith(": {{name}}")


def test_a_criterion_that_names_a_blank_cell_is_not_asked():
    gold = Gold(data={"a": " ", "b": 0})
    assert asked_criteria(["Says {{data.a}}", "Says {{data.b}}"], gold) == ["Says {{data.b}}"]


TOOLS = json.dumps([{"name": "cancel", "parameters": {"type": "object", "properties": {"id": {}}}}])
FULL_CALL = '[{"name": "cancel", "arguments": {"id": 3}}]'


@pytest.mark.parametrize("heading", ["Expected tool", "Must not call"])
def test_a_calls_arguments_go_to_the_judge(heading):
    rows = [["Question", heading], ["Hi", "cancel(id=3)"]]
    assert "only a judge" in init(rows, "--agent", "python a.py", *SERVER, "--no-judge", status=2)
    init(rows, "--agent", "python a.py", *SERVER)
    [gold] = golds()
    assert gold.rubric[0].endswith(": cancel(id=3)")
    assert not gold.calls and not gold.assertions


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([["q", "__expected1", "__expected2"], ["Hi", "Lima", "contains:Peru"]], "a right reply"),
        ([["q", "__expected1", "__expected2"], ["Hi", "Lima", "not-icontains:lim"]], "a right"),
        ([["Question", "tools", "Expected tool"], ["Hi", TOOLS, "cancle"]], "cancle"),
        (
            [
                ["Question", "tools", "Expected tool", "Must not call"],
                ["Hi", TOOLS, *["cancel"] * 2],
            ],
            "a right reply",
        ),
        ([["problem", "answer"], ["Halve 1.", r"\frac{1}{"]], "a right reply"),
        (
            [
                ["q", "tools", "calls"],
                ["A", TOOLS, FULL_CALL],
                ["B", TOOLS, '[{"name": "cancel"}]'],
            ],
            "any, or none",
        ),
        (
            [["text", "labels"], ["Good, cheap", '["price", "quality"]'], ["Slow", '["speed"]']],
            "--answer-list",
        ),
        ([["question", "answer_id"], ["Who?", "a8f3c2d1-1111-2222-3333-444455556666"]], "ids"),
    ],
)
def test_init_stops_where_a_right_reply_could_fail_or_a_wrong_one_pass(rows, said):
    assert said in init(rows, *SERVER, status=2)
