import json
import tomllib

import pytest

from evalpact import load
from evalpact.resources import EXAMPLES
from tests.support.commands import call, call_json
from tests.support.servers import mock_route

SHEET = (
    "\ufeffSupport quiz, v2,,\r\n,,\r\nNo.,Question,Correct answer,Category,Notes\r\n"
    '1,What is six times seven?,42,maths,\r\n2,"Which agent, by number?",007,film,easy\r\n'
    "3,What is two and two?,4,maths,\r\n"
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def started_from(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return call("init", "quiz", "--tasks", name).stdout


def test_the_starter_is_valid_with_no_warning():
    assert "next: evalpact run 'my first'" in call("init", "my first").stdout
    contract = load("my first")
    assert (contract.name, len(contract.tasks), contract.warnings) == ("my-first", 4, ())


@pytest.mark.parametrize("first", ["Which city?,Paris", "Add 2 and 2.,4"])
def test_a_first_task_is_not_taken_for_the_header(tmp_path, first):
    assert "no header" in started_from(tmp_path, "t.csv", f"{first}\nName a dog.,Rex\n")
    assert [task.prompt for task in load("quiz").tasks] == [first.split(",")[0], "Name a dog."]


def test_a_header_with_no_usual_name_is_called_a_guess(tmp_path):
    assert "line 1 is the header" in started_from(tmp_path, "t.csv", "Peru,Lima\nCuba,Havana\n")


def test_a_sheet_of_questions_becomes_a_run(tmp_path):
    said = started_from(tmp_path, "my questions.csv", SHEET)
    assert 'guessed answer = "Correct answer"' in said
    assert 'columns not used: "Notes"' in said
    with mock_route() as route:
        server = ["route.api=openai-chat", f"route.base_url={route.url}", "model.id=mock"]
        summary = call_json("run", "quiz", "--out", "out", *(f"--set={each}" for each in server))
    # The route always says 42, which must not pass for 4.
    assert (summary["counts"]["passed"], summary["causes"]) == (1, {"answer.wrong": 2})
    assert "revision" not in json.loads((tmp_path / "out/contract.json").read_text())["model"]
    assert "out is a bundle, not a contract" in call("describe", "out", status=2).stderr


def test_with_no_column_of_answers_it_stops(tmp_path):
    (tmp_path / "t.csv").write_text("question,by,on\nOne?,me,May\nTwo?,you,June\n")
    assert "--answer COLUMN" in call("init", "quiz", "--tasks", "t.csv", status=2).stderr
    assert not (tmp_path / "quiz").exists()


def test_a_column_name_stays_text_in_the_contract(tmp_path):
    row = {"question": "One?", "answer": "a", 'x"\n[budget]\\{{name}}': 1, "y": 2}
    started_from(tmp_path, "t.jsonl", json.dumps(row))
    written = tomllib.loads((tmp_path / "quiz/contract.toml").read_text())
    assert written["spec"]["fields"] == {"prompt": "question", "answer": "answer"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.xls", b"PK", "not a JSONL, JSON, CSV, TSV, XLSX or Parquet file"),
        ("t.xlsx", b"PK", "not a sound Excel file"),
        ("t.parquet", b"PAR1", "not a sound Parquet file"),
        ("t.csv", "question,answer\nCafé?,1\n".encode("cp1252"), "CSV UTF-8"),
        ("t.csv", b"question,answer\n", "no rows"),
        ("t.jsonl", b"{'question': 1}\n", "t.jsonl:1:2: this is not JSON"),
    ],
)
def test_a_file_that_cannot_be_read_leaves_nothing_behind(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert cause in call("init", "quiz", "--tasks", name, status=2).stderr
    assert not (tmp_path / "quiz").exists()


def test_no_file_is_overwritten(tmp_path):
    (tmp_path / "tasks.jsonl").write_text("mine")
    assert "already exists" in call("init", ".", status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_task_file_in_the_folder_is_used_where_it_lies(tmp_path):
    (tmp_path / "t.csv").write_text("question,answer\nOne?,1\n")
    assert call_json("init", ".", "--tasks", "t.csv")["files"] == ["contract.toml"]


@pytest.mark.parametrize(
    "path", sorted(EXAMPLES.glob("*/*.toml")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_a_copy_of_each_example_is_whole_and_has_no_warning(path):
    call("init", "copy", "--example", path.parent.name)
    assert call_json("validate", "--strict", f"copy/{path.name}")["digest"] == load(path).digest


def test_an_unknown_example_gets_a_suggestion():
    assert '"order-desk"?' in call("init", "a", "--example", "orderdesk", status=2).stderr
