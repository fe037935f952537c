"""`init` on look-alikes of files as they are published."""

import datetime
import json
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from evalpact import ContractError, load
from evalpact.contract import limits
from tests.support.commands import call


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(content, *flags, name=None, status=0):
    """Text is a CSV, and a list is JSONL. What was printed comes back."""
    name = name or ("t.csv" if isinstance(content, str) else "t.jsonl")
    if content:
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        Path(name).write_text(text, encoding="utf-8")
    result = call("init", "quiz", "--tasks", name, *flags, status=status)
    return result.stdout + result.stderr


def tasks():
    contract = load("quiz")
    assert contract.warnings == ()
    return [(task.prompt, contract.gold[task.id].answer) for task in contract.tasks]


def checks():
    return [check.kind for check in load("quiz").grader.checks]


Q, TEXTS, LETTERS = "Which flies?", ["cod", "elk", "owl"], ["A", "B", "C"]
ASKED = f"{Q}\n\nA. cod\nB. elk\nC. owl"
PAIRS = [{"text": text, "label": label} for text, label in zip(TEXTS, LETTERS, strict=True)]
REPLIED = {"cot_content": "", "pred": "A", "model_outputs": "A long reply. " * 9}
CHOICES = {
    "index from 0": [
        {"question": Q, "subject": "birds", "choices": TEXTS, "answer": 2},
        {"question": "Swims?", "choices": TEXTS, "answer": 0},
    ],
    "index from 1": [{"question": Q, "choices": TEXTS, "answer": 3}],
    "text": [{"question": Q, "choices": TEXTS, "answer": " Owl"}],
    "results": [{"question": Q, "options": TEXTS, "answer": "C", "answer_index": 2, **REPLIED}],
    "two lists": [
        {"question_stem": Q, "choices": {"text": TEXTS, "label": LETTERS}, "answerKey": "C"}
    ],
    "digits": [{"question": Q, "choices": {"text": TEXTS, "label": list("123")}, "answerKey": "3"}],
    "nested": [{"question": {"stem": Q, "choices": PAIRS}, "answerKey": "C"}],
    "a map": [{"question": Q, "options": {"C": "owl", "A": "cod", "B": "elk"}, "answer": "owl"}],
    "lettered": [{"question": Q, "options": ["A)cod", "B)elk", "C)owl"], "correct": "C"}],
    "one text": [{"Problem": Q, "options": "a ) cod , b ) elk , c ) owl", "correct": "c"}],
    "opa": [{"question": Q, "opa": "cod", "opb": "elk", "opc": "owl", "cop": 3, "exp": None}],
    "flags": [{"input": Q, "target_scores": {"cod": 0, "elk": 0, "owl": 1}}],
    "any name": [{"question": Q, "animals": TEXTS, "answer": "(C)"}],
    "own form": [{"id": "a", "prompt": Q, "choices": TEXTS, "gold": {"answer": "owl"}}],
    "no header": f"{Q},cod,elk,owl,C\nWhich is read?,text,input,answer,A\n",
    "a title and no header": f"sep=;\nBirds\n\n{Q};cod;elk;owl;c\nRead?;text;input;key;A\n",
    "columns": f"Quiz\nQuestion,Option A,Option B,Option C,Option D,Key\n{Q},cod,elk,owl,,c\n",
    "numbered": f"question,choice1,choice2,choice3,answer\n{Q},cod,elk,owl,3.0\n",
    "mixed golds": f"question,A,B,C,answer\n{Q},cod,elk,owl,C) owl\nSwims?,cod,elk,owl,cod\n",
    "python": f"question,choices,answer\n{Q},\"['cod', 'elk', 'owl']\",C\n",
    "numpy": f"question,choices,answer\n{Q},\"['cod' 'elk'\n 'owl']\",C\n",
    "pandas": f"question,choices,answerKey\n{Q},\"{{'text': array(['cod', 'elk', 'owl'], "
    "dtype=object), 'label': array(['A', 'B', 'C'], dtype=object)}\",C\n",
    "in one cell": f"question,options,answer\n{Q},cod | elk | owl,owl\n",
}


@pytest.mark.parametrize("layout", CHOICES)
def test_options_are_shown_and_the_gold_is_a_letter(layout):
    init(CHOICES[layout])
    assert (tasks()[0], checks()) == ((ASKED, "C"), ["choice"])
    assert load("quiz").tasks[0].choices == dict(zip(LETTERS, TEXTS, strict=True))


@pytest.mark.parametrize(
    "options", ["\nA. cod\nB. elk\nC. owl\nAnswer:", " (A) cod (B) elk (C) owl"]
)
def test_options_in_the_question_are_not_listed_twice(options):
    init([{"input": Q + options, "target": "(C)"}])
    assert tasks() == [(Q + options, "C")]
    assert list(load("quiz").tasks[0].choices.values()) == TEXTS


@pytest.mark.parametrize(
    "row",
    [
        {"mc1_targets": {"choices": ["owl", "cod", "elk"], "labels": [1, 0, 0]}},
        {"mc1_targets": {"owl": 1, "cod": 0, "elk": 0}},
        {"Correct Answer": "owl", "Incorrect Answer 1": "cod", "Incorrect Answer 2": "elk"},
        {"correct_answer": "owl", "incorrect_answers": ["cod", "elk"]},
    ],
)
def test_a_right_option_that_always_comes_first_is_moved(row):
    init([{"question": f"{Q} {n}"} | row for n in range(20)])
    contract = load("quiz")
    assert {task.choices[contract.gold[task.id].answer] for task in contract.tasks} == {"owl"}
    assert {gold.answer for gold in contract.gold.values()} == set(LETTERS)


def test_lists_vary_in_length_and_give_one_question_several_ids():
    many = [f"bird {n}" for n in range(28)]
    init([{"question": Q, "options": o, "answer": n} for o, n in ((TEXTS, 0), (many, 27))])
    assert [answer for _, answer in tasks()] == ["A", "AB"]
    assert not any("-" in task.id for task in load("quiz").tasks)


@pytest.mark.parametrize(
    ("options", "gold", "reading", "label"),
    [
        (TEXTS, 1, "index-from-0", "B"),
        (TEXTS, 1, "index-from-1", "A"),
        (["3", "1", "2"], 3, "text", "A"),
        (["B", "C", "A"], "A", "text", "C"),
        (["B", "C", "A"], "A", "label", "A"),
    ],
)
def test_a_gold_with_two_readings_is_asked_about(options, gold, reading, label):
    rows = [{"question": Q, "choices": options, "answer": gold}]
    assert "--answer-as" in init(rows, status=2)
    init(rows, "--answer-as", reading)
    assert tasks()[0][1] == label


def test_the_last_row_of_a_long_file_can_settle_the_reading():
    rows = [{"question": f"{n}?", "choices": ["1", "2", "5"], "answer": 1} for n in range(1200)]
    init([*rows, rows[0] | {"question": "Last?", "answer": 0}])
    assert tasks()[0][1] == "B"


def test_a_gold_that_names_no_option_is_an_error_on_its_row():
    said = init(
        f"question,A,B,answer\n{Q},cod,owl,B\nSwims?,cod,owl,A\nRuns?,cod,elk,E\n", status=2
    )
    assert '"E" does not name one' in said
    assert "t.csv:4:" in said


QA = {"id": "q", "question": "Who?", "answers": [{"text": "Bob", "answer_start": 0}]}
OPEN = {
    "marker": ([{"question": "Who?", "answer": "90 * 12\n#### 1,080"}], "1,080", "number"),
    "boxed": (
        [{"problem": "Who?", "solution": r"So \boxed{\frac{1}{2}}."}],
        r"\frac{1}{2}",
        "math",
    ),
    "interval": (
        [{"problem": "Who?", "solution": r"\boxed{[0,1]}", "answer": "[0,1]"}],
        "[0,1]",
        "math",
    ),
    "spans": ([{"question": "Who?", "answers": {"text": ["Bob", "Rob"]}}], ["Bob", "Rob"], "exact"),
    "aliases": (
        [{"question": "Who?", "answer": {"aliases": ["Bob"], "value": "Bob"}}],
        ["Bob"],
        "exact",
    ),
    "a list of spans": ([QA], ["Bob"], "exact"),
    "a list in a cell": ("question,answers\nWho?,\"['Bob', 'Rob']\"\n", ["Bob", "Rob"], "exact"),
    "boolean": ([{"question": "Who?", "answer": False}], ["no", "false"], "exact"),
    "yes": ("question,answer\nWho?,Yes\n", ["yes", "true"], "exact"),
    "a code": ("question,answer\nWho?,007\n", "007", "exact"),
    "short names": ("Q,A\nWho?,Bob\n", "Bob", "exact"),
    "other names": ("Frage;Antwort\nWho?;Bo\n", "Bo", "exact"),
    "no ids": ("No.,Question,The answer,By\n1,Who?,Bob,me\n1,Why?,So,me\n", "Bob", "exact"),
    "numbers": ('question,answer\nWho?,"2,000"\nB?,1e3\nC?,\uff14\uff12\n', "2,000", "number"),
    "own form": ([{"id": "a", "prompt": "Who?", "gold": {"answer": 1}}], 1, "number"),
}


@pytest.mark.parametrize("layout", OPEN)
def test_an_open_answer_and_its_check_are_found(layout):
    content, answer, check = OPEN[layout]
    init(content)
    assert (tasks()[0], checks()) == (("Who?", answer), [check])


def test_wrapped_rows_get_the_passage_around_them():
    wrapped = {"version": 1, "data": [{"paragraphs": [{"context": "Bob ran.", "qas": [QA]}]}]}
    init([wrapped], name="t.json")
    assert tasks() == [("Bob ran.\n\nWho?", ["Bob"])]


def test_items_that_are_no_rows_are_counted_and_left_out():
    assert "no tasks: 1" in init([[QA, "other"]], name="t.json")
    assert tasks() == [("Who?", ["Bob"])]


def test_a_decimal_comma_is_found_or_its_doubt_is_stated():
    assert '"2,500" is read as 2500' in init("question;answer\nA?;2,500\n")
    Path("quiz").rename("former")
    init("question;answer\nA?;2,500\nB?;0,5\n")
    assert load("quiz").grader.checks[0].options["decimal_mark"] == ","


def test_each_kind_of_answer_in_one_sheet_gets_its_own_check():
    init("question,A,B,answer\nSum?,,,42\nAgent?,,,007\nFlies?,cod,owl,B\n")
    contract = load("quiz")
    applied = [[c.kind for c in contract.grader.checks if c.applies_to(t)] for t in contract.tasks]
    assert applied == [["number"], ["exact"], ["choice"]]


@pytest.mark.parametrize(
    "content", [[{"question": "Primes?", "answer": [2, 3]}], 'question,answer\nPrimes?,"[2, 3]"\n']
)
def test_a_list_that_could_be_one_answer_is_asked_about(content):
    assert "--answer-list" in init(content, status=2)
    assert "a list is one answer" in init(content, "--answer-list", "whole")
    [(_, answers)] = tasks()
    assert {"2, 3", "[2, 3]"} <= set(answers)
    assert "2" not in answers


def test_alternatives_in_a_cell_are_split_only_when_asked():
    assert "is read as one answer" in init("question,answer\nWho?,Bob | Rob\n")
    Path("quiz").rename("former")
    init(None, "--answer-list", "any", name="t.csv")
    assert tasks() == [("Who?", ["Bob", "Rob"])]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")


def test_a_workbook_is_read_as_it_is_shown():
    cells = [
        (42.0, "General", "42"),
        (0.1 + 0.2, "General", "0.3"),
        (7, "000", "007"),
        (0.25, "0%", "25%"),
        (datetime.date(1969, 7, 20), "d/m/yyyy", "1969-07-20"),
        ('two\n"lines"', "General", 'two\n"lines"'),
    ]
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "For year 9")
        sheet = book.add_worksheet("Quiz")
        sheet.write(0, 1, "Questions")
        sheet.write_row(2, 1, ["Question", "Answer"])
        for n, (value, style, _) in enumerate(cells):
            sheet.write_row(3 + n, 1, [f"{n}?", value], book.add_format({"num_format": style}))
        sheet.write(12, 1, "Sum?")
        sheet.write_formula(12, 2, "=2+2", value=4)
    assert 'worksheets not used: "Read me"' in init(None, name="t.xlsx")
    assert [answer for _, answer in tasks()] == [*(shown for *_, shown in cells), "4"]


def test_one_of_several_worksheets_must_be_named():
    workbook(One=[["question", "answer"], ["A?", "x"]], Two=[["question", "answer"], ["B?", "z"]])
    assert "--sheet" in init(None, name="t.xlsx", status=2)
    init(None, "--sheet", "Two", name="t.xlsx")
    assert tasks() == [("B?", "z")]
    with pytest.raises(ContractError, match=r"spec\.fields\.sheet"):
        load("quiz", ["spec.fields.sheet=null"])


def test_a_formula_with_no_result_is_an_error_only_where_it_is_used():
    workbook(One=[["question", "answer", "marks"], ["A?", 1, "=1"], ["B?", "=1+1", 1]])
    said = init(None, name="t.xlsx", status=2)
    assert "B3 has no stored result" in said
    assert "C2" not in said


PARTS = {
    "Belebele": (
        {"flores_passage": "P.", "question": Q, "question_number": 1, "correct_answer_num": "3"}
        | {f"mc_answer{n}": text for n, text in enumerate(TEXTS, 1)},
        (f"P.\n\n{ASKED}", "C"),
    ),
    "SVAMP": (
        {"Body": "Al has 7.", "Question": "How many?", "Equation": "( 9 - 2 )", "Answer": 7},
        ("Al has 7.\n\nHow many?", 7),
    ),
    "two sentences": (
        {"sentence1": "It is a long one.", "sentence2": "Short.", "label": "same"},
        ("It is a long one.\n\nShort.", "same"),
    ),
    "a text that holds the answer": (
        {
            "question": Q,
            "text": f"{Q} It is the owl.",
            "support": "An owl can fly.",
            "answer": "owl",
        },
        (Q, "owl"),
    ),
}


@pytest.mark.parametrize("layout", PARTS)
def test_each_part_of_a_question_is_shown(layout):
    init([PARTS[layout][0]])
    assert tasks() == [PARTS[layout][1]]


@pytest.mark.parametrize("passage", [None, "P."])
def test_a_row_may_have_no_passage(passage):
    row = {"question": Q, "options": TEXTS, "label": "C", "answer": None}
    init([row | {"passage": None}, row | {"passage": passage, "question": f"So. {Q}"}])
    assert tasks() == [(ASKED, "C"), ("P.\n\n" * bool(passage) + f"So. {ASKED}", "C")]


def test_prose_that_may_belong_to_the_question_is_asked_about():
    rows = [{"lead": "Al has seven pens.", "question": "How many?", "answer": 7}]
    assert "--question lead --question question" in init(rows, status=2)
    assert "could be part" in init([{"question": Q, "answer": 7, "gold_passage": "P."}], status=2)
    assert 'nothing in a column "led"' in init(rows, "--question", "led", status=2)
    init(rows, "--question", "lead", "--question", "question")
    assert tasks() == [("Al has seven pens.\n\nHow many?", 7)]


@pytest.mark.parametrize(
    ("asked", "kinds"), [("Find $x$.", ["number"]), ("Find the zip code.", ["exact", "number"])]
)
def test_leading_zeros_pad_a_number_only_in_a_calculation(asked, kinds):
    init([{"problem": asked, "answer": "025"}, {"problem": f"So. {asked}", "answer": "204"}])
    assert checks() == kinds


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64(), pa.list_(pa.float32())])
def test_a_narrow_float_is_read_as_it_was_written(kind):
    gold = [0.1] if pa.types.is_list(kind) else 0.1
    pq.write_table(pa.table({"question": [Q], "answer": pa.array([gold], kind)}), "t.parquet")
    init(None, name="t.parquet")
    assert tasks() == [(Q, gold)]


def test_parquet_gives_the_tasks_that_json_does():
    row = {"question": Q, "choices": {"text": TEXTS, "label": LETTERS}, "answerKey": "C"}
    pq.write_table(pa.Table.from_pylist([row | {"on": datetime.date(2020, 1, 1)}]), "t.parquet")
    init(None, name="t.parquet")
    assert tasks() == [(ASKED, "C")]


@pytest.mark.parametrize(
    ("name", "module", "limit"),
    [
        ("t.xlsx", "openpyxl", "WORKSHEET_CELLS"),
        ("t.parquet", "pyarrow.parquet", "TASK_FILE_BYTES"),
    ],
)
def test_a_file_past_a_limit_or_a_missing_extra_is_named(name, module, limit, monkeypatch):
    workbook(One=[["question", "answer"], ["A?", "x"]])
    pq.write_table(pa.table({"question": ["A?"], "answer": ["x"]}), "t.parquet")
    monkeypatch.setattr(limits, limit, 3)
    assert "past the limit" in init(None, name=name, status=2)
    monkeypatch.setitem(sys.modules, module, None)
    assert f'".[{name[2:]}]"' in init(None, name=name, status=2)


@pytest.mark.parametrize(("hint", "count"), [("Hint: A cod swims.", 0), ("The answer is A.", 1)])
def test_a_letter_gives_the_answer_away_only_when_it_stands_alone(hint, count):
    init([{"question": f"Which swims? {hint}", "choices": TEXTS, "answer": "A"}])
    assert len(load("quiz").warnings) == count
