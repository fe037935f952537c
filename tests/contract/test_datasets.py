"""Task files as people and their programs save them."""

import gzip
import json

import pytest

from evalpact import ContractError, load
from evalpact.contract.load import load_resolved
from tests.support.commands import questions, write_contract

ROWS = [("a", 'Say "café",\ntwice.', "007"), ("b", "Half of five?", "2.50")]
CSV = 'id,prompt,answer\na,"Say ""café"",\ntwice.",007\nb,Half of five?,2.50\n'
TASKS = [{"id": id, "prompt": prompt, "gold": {"answer": answer}} for id, prompt, answer in ROWS]
FIRST, SECOND = map(json.dumps, TASKS)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(name, content, **spec):
        path = write_contract(tmp_path, spec={"tasks": name, **spec})
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return read


def rows(contract):
    return [(task.id, task.prompt, contract.gold[task.id].answer) for task in contract.tasks]


def test_the_rule_of_a_markdown_table_is_no_task(read):
    table = "| id | prompt | answer |\n|---|:--|--:|\n| a | One less one? | - |\n"
    assert rows(read("t.csv", table)) == [("a", "One less one?", "-")]


def separated(mark):
    return CSV.replace(",", mark).replace(f'""{mark}', '"",')


SAME = {
    "plain": ("t.csv", CSV),
    "excel": ("T.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
    "old line ends": ("t.csv", CSV.replace("\n", "\r")),
    "semicolons": ("t.csv", separated(";")),
    "tabs": ("t.tsv", separated("\t")),
    "a separator line": ("t.csv", "sep=;\n" + separated(";")),
    "a title": ("t.csv", "Quiz, week 3\n,,\n" + CSV),
    "empty rows and columns": ("t.csv", CSV.replace("007\n", "007,,\n,,\n\n") + ",,,\n"),
    "header in capitals": ("t.csv", CSV.replace("id,prompt,answer", "ID,Prompt,ANSWER ")),
    "header repeated": ("t.csv", CSV.replace("007\n", "007\nid,prompt,answer\n")),
    "spaces after commas": ("t.csv", separated(", ")),
    "gzipped sheet": ("t.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
    "lines": ("t.jsonl", f"\ufeff{FIRST}\r\n\r\n{SECOND}"),
    "files joined": ("t.ndjson", f"\ufeff{FIRST}\n\ufeff{SECOND}\n"),
    "a list": ("t.json", json.dumps(TASKS, indent=2)),
    "lines named json": ("t.json", f"{FIRST}\n{SECOND}\n"),
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_same_tasks_and_digest(form, read):
    contract = read(*SAME[form])
    assert (rows(contract), contract.warnings) == (ROWS, ())
    assert contract.digest == read("clean.json", json.dumps(TASKS)).digest


REFUSED = {
    "utf-16": ("t.tsv", separated("\t").encode("utf-16"), "encoding", "t.tsv", "UTF-8"),
    "cut gzip": ("t.csv.gz", gzip.compress(CSV.encode())[:-9], "syntax", "t.csv.gz", "gzip"),
    "a bare comma": ("t.csv", CSV + "c,One, or two?,1\n", "syntax", "t.csv:5:1", "quotes"),
    "no prompt": ("t.csv", CSV + "c,,1\n", "missing-key", "t.csv:5:1", '"prompt"'),
    "no id": ("t.csv", CSV + ",One?,1\n", "missing-key", "t.csv:5:1", '"id"'),
    "one id twice": ("t.csv", CSV + "a,One?,1\n", "duplicate-task", "t.csv:5:1", '"a"'),
    "a list as lines": ("t.jsonl", json.dumps(TASKS), "syntax", "t.jsonl:1:1", ".json"),
    "a comma": ("t.jsonl", f"{FIRST}\n{SECOND},", "syntax", "t.jsonl:2:", "no comma"),
    "cut short": ("t.jsonl", f"{FIRST}\n{SECOND[:-1]}", "syntax", "t.jsonl:2:", "cut short"),
    "no bracket": ("t.json", json.dumps(TASKS)[:-1], "syntax", "t.json:1:", "closing ]"),
    "nan": ("t.jsonl", FIRST.replace('"007"', "NaN"), "not-json", "t.jsonl:1:", "nan"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_faulty_file_gets_one_message_with_its_place_and_cause(form, read):
    name, content, code, place, words = REFUSED[form]
    with pytest.raises(ContractError) as caught:
        read(name, content)
    (only,) = caught.value.diagnostics
    assert only.code == code
    assert str(only.place).startswith(place)
    assert words in f"{only.message} {only.help}"


def test_one_mistake_in_every_row_is_counted_and_not_listed(read):
    with pytest.raises(ContractError) as caught:
        read("t.jsonl", "\n".join(json.dumps(task | {"note": 1}) for task in questions(50)))
    assert len(caught.value.diagnostics) == 3
    assert caught.value.diagnostics[-1].message.endswith("(and 47 more like it)")


def test_a_value_in_a_template_is_never_expanded(read):
    row = {"task_id": 7, "text": "{{key}}", "key": "hidden"}
    fields = {"id": "Task ID", "template": "Copy `{{text}}`", "answer": "key"}
    assert rows(read("t.jsonl", json.dumps(row), fields=fields)) == [
        ("7", "Copy `{{key}}`", "hidden")
    ]


def test_tags_are_split_and_a_mapped_sheet_leaves_other_columns_alone(read):
    sheet = 'Q,answer,Level,Topics,solution\nOne?,1,easy,"sums, units",x\nTwo?,2,,"[""a,b""]",y\n'
    contract = read("t.csv", sheet, fields={"prompt": "Q", "tags": ["Level", "Topics"]})
    assert [task.tags for task in contract.tasks] == [("easy", "sums", "units"), ("a,b",)]
    assert {gold.solution for gold in contract.gold.values()} == {None}


def test_made_ids_do_not_depend_on_the_other_rows(read):
    before = rows(read("t.csv", "prompt,answer\nOne?,1\nTwo?,2\n"))
    after = rows(read("t.csv", "prompt,answer\nNone?,0\nTwo?,2\nOne?,1\n"))
    assert after[:0:-1] == before


def test_a_sample_depends_on_its_seed_and_not_on_the_order_of_rows(read):
    def drawn(tasks, **subset):
        return {task.id for task in read("t.json", json.dumps(tasks), subset=subset).tasks}

    tasks = questions(40)
    assert drawn(tasks, size=5) == drawn(tasks[::-1], size=5) < drawn(tasks, size=10)
    assert drawn(tasks, size=5) != drawn(tasks, size=5, seed=1)


def test_gold_and_prompts_are_in_different_digests(read):
    def changed(old, new):
        before, after = read("t.csv", CSV).digests, read("t.csv", CSV.replace(old, new)).digests
        return [name for name in before if before[name] != after[name]]

    assert changed("007", "7") == ["grader"]
    assert changed("five", "5") == ["spec"]


STRAY = 'id\tprompt\tanswer\na\t"Hello\tx\nb\tPlain\ty\nc\tA nail of 5"\tz\n'
TABS = {
    "closed rows later": (STRAY, ['"Hello', "Plain", 'A nail of 5"']),
    "never closed": ('id\tprompt\tanswer\na\t"Hello\tx\nb\tPlain\ty\n', ['"Hello', "Plain"]),
    "a quoted word": ('id\tprompt\tanswer\na\t"Emma" is by?\tx\n', ['"Emma" is by?']),
    "across cells": ('id\tprompt\tanswer\na\t"Hello\t5"\n', ['"Hello']),
    "last to first": ('prompt\tanswer\nOne\t"x\nSize 5"\ty\n', ["One", 'Size 5"']),
    "a cell of lines": ('prompt\tanswer\n"One\n""two"""\tx\n', ['One\n"two"']),
    "indented code": ('id\tprompt\tanswer\na\t"if x:\n\ty()"\tx\n', ["if x:\n\ty()"]),
}


@pytest.mark.parametrize("form", TABS)
def test_stray_quotes_between_tabs_join_no_rows(form, read):
    text, prompts = TABS[form]
    assert [task.prompt for task in read("t.tsv", text).tasks] == prompts


def test_quotes_that_could_be_read_both_ways_are_refused(read):
    with pytest.raises(ContractError, match=r"spec\.fields\.quotes"):
        read("t.tsv", 'id\tprompt\tanswer\ttags\na\t"One\tx\tt\nb\t5"\ty\n')


def test_quotes_can_be_read_as_in_csv_and_that_maps_no_column(read):
    sheet = 'prompt\tanswer\tsolution\n"One\tx\ts\nTwo"\ty\tt\n'
    contract = read("t.tsv", sheet, fields={"quotes": "csv"})
    [task] = contract.tasks
    assert (task.prompt, contract.gold[task.id].solution) == ("One\tx\ts\nTwo", "t")


def test_inline_choices_resolve_to_the_same_tasks_again(tmp_path):
    task = {"id": "a", "prompt": "Which?", "choices": ["B", "A", "x"], "gold": {"answer": "A"}}
    contract = load(write_contract(tmp_path, spec={"tasks": [task]}))
    again = load_resolved(contract.resolved, tmp_path)
    assert rows(again) == rows(contract) == [("a", "Which?\n\nA. B\nB. A\nC. x", "A")]
    assert again.digest == contract.digest
