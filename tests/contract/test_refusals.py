"""`init` writes a contract that right replies pass, or stops and names the flag."""

import base64
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalpact import load
from tests.support.commands import call, call_json
from tests.support.routes import PIXEL
from tests.support.servers import scripted_route

SERVER = ("--model", "mock", "--base-url", "http://127.0.0.1:9/v1")
NLI = {"premise": "A dog runs.", "hypothesis": "An animal moves.", "label": 0}
SPANS = {"question": "How many?", "answers_spans": {"spans": ["7"], "types": ["number"]}}
WHAT = {"question": "What is it?", "answer": "a dot"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(rows, *flags, name="t.jsonl", status=0):
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    else:
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    result = call("init", "quiz", "--tasks", name, *flags, status=status)
    assert Path("quiz").exists() == (status == 0)
    return result.output


def first():
    contract = load("quiz")
    return contract.tasks[0].prompt, contract.gold[contract.tasks[0].id].answer


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"key": 2, "prompt": "Write of snow.", "instruction_id_list": ["capitals"]}, "--answer"),
        ({"prompt": "Write of snow.", "doc_id": "snow"}, "--answer"),
        ({"prompt": "Write of snow.", "notes": "easy"}, "--answer"),
        (SPANS, "--answer answers_spans.spans"),
        (NLI, "--classes"),
        ({"text": "A fine film.", "label": True}, "--classes"),
        ({"sentence": "A fine film.", "answer": 1}, "--classes"),
        ({"question": "Which flies?", "answer": "C"}, "no options"),
        ({"question": "Why?", "answer": "The air scatters blue light."}, "--base-url"),
        (WHAT | {"file_name": "table.xlsx"}, "--question"),
        (WHAT | {"image": "https://example.com/a.png"}, "--question"),
        (WHAT | {"image": "gone.png"}, "gone.png"),
        (WHAT | {"question": "What is <image 1>?"}, "no column of images"),
    ],
)
def test_a_task_that_no_reply_could_pass_stops_init(row, said):
    assert said in init([row], status=2)


def test_the_checks_are_tried_on_the_gold():
    rows = [{"question": f"{n}?", "answer": each} for n, each in enumerate(["0.5", "0,25"])]
    assert "a right reply fails 1 of 2" in init(rows, status=2)


@pytest.mark.parametrize(
    ("row", "flags", "answer"),
    [
        (SPANS, ("--answer", "answers_spans.spans"), ["7"]),
        ({"question": "How many?", "key": 2}, ("--answer", "Key"), 2),
        (WHAT | {"file_name": "a.pdf"}, ("--question", "question"), "a dot"),
        ({"question": "How many?", "answer": "9 (pears)"}, (), "9"),
        ({"question": "Which?", "answer": "Mars (planet)"}, (), ["Mars (planet)", "Mars"]),
        (
            {"Question": "Who?", "Best Answer": "Al", "Correct Answers": "Bo; Cy"},
            (),
            ["Al", "Bo", "Cy"],
        ),
    ],
)
def test_the_gold_is_what_a_right_reply_says(row, flags, answer):
    init([row], *flags)
    assert first()[1] == answer


@pytest.mark.parametrize(
    ("labels", "flags"), [((1, 0), ("--classes", "differs, follows")), (("follows", "differs"), ())]
)
def test_the_model_is_asked_for_a_class_by_name(labels, flags):
    init(
        [NLI | {"label": labels[0]}, NLI | {"hypothesis": "It sleeps.", "label": labels[1]}], *flags
    )
    asked = "Which of these classes fits best?\n\nA. differs\nB. follows"
    assert first() == (f"A dog runs.\n\nAn animal moves.\n\n{asked}", "B")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("t.jsonl", {"file_name": "dot.png"}),
        ("t.parquet", {"image": {"bytes": PIXEL.data, "path": "other.png"}}),
        ("t.parquet", {"pictures": [{"bytes": PIXEL.data}]}),
        ("t.parquet", {"scan": PIXEL.data}),
    ],
)
def test_an_image_reaches_the_model(name, cells):
    Path("dot.png").write_bytes(PIXEL.data)
    sent = base64.b64encode(PIXEL.data).decode()
    with scripted_route(lambda body: "a dot" if sent in json.dumps(body) else None) as route:
        init([WHAT | cells], "--model", "m", "--base-url", route.url, "--no-judge", name=name)
        assert call_json("run", "quiz", "--out", "out")["counts"]["passed"] == 1


def test_a_sound_inside_parquet_is_not_dropped():
    said = init([WHAT | {"clip": {"bytes": b"RIFF0000WAVE"}}], name="t.parquet", status=2)
    assert '"clip" holds files' in said


@pytest.mark.parametrize(
    ("answer", "flags", "judge"),
    [
        ("Lima", (), "mock"),
        ("Lima", ("--judge-model", "wise"), "wise"),
        ("Lima", ("--no-judge",), None),
        ("42", (), None),
        ("} ]", (), None),
    ],
)
def test_words_get_a_judge_that_stays_when_the_model_changes(answer, flags, judge):
    init([{"question": "What?", "answer": answer}], *SERVER, *flags)
    found = load("quiz", ["model.id=other"]).grader.judge
    assert (found and found.model.id) == judge
    assert not found or (found.model.temperature, found.model.temperature_optional) == (0, True)


@pytest.mark.parametrize(
    ("asked", "answer", "keys"),
    [
        ("When?", "20/07/1969", {"date_order": "day-first"}),
        ("When, as YYYY-MM-DD?", "1969-07-20", {"literal": True}),
        ("Give the minifigures as JSON.", '{"a": 1}', {}),
        ("Give it as minified JSON.", '{"a": 1}', {"literal": True}),
    ],
)
def test_how_an_answer_is_spelled_is_written_as_a_key(asked, answer, keys):
    init([{"question": asked, "answer": answer}])
    options = load("quiz").grader.checks[0].options
    assert {key: options[key] for key in ("date_order", "literal") if key in options} == keys
