import json
import shutil

import pytest

from tests.support.bundles import answering, asked, run, snapshot
from tests.support.commands import call, call_json, lines, questions
from tests.support.servers import script


@pytest.fixture
def reviewed(tmp_path):
    def play(body):
        return asked(body) and ("I, zephyr-9, say forty-two" if asked(body) == 2 else "42")

    ran = run(tmp_path, play, tasks=questions(12), model={"id": "zephyr-9"})
    call("adjudicate", "export", ran.bundle, "--out", tmp_path / "review")
    pages = {path.stem: path.read_text() for path in (tmp_path / "review").glob("*.txt")}
    return ran, pages, next(item for item, text in pages.items() if "forty-two" in text)


def test_a_review_is_shuffled_and_shows_no_verdict_or_system(reviewed, tmp_path):
    _, pages, _ = reviewed
    everything = b"".join(snapshot(tmp_path / "review").values()).decode().lower()
    for word in ("zephyr", "passed", "failed", "score", "answer.wrong", "127.0.0.1"):
        assert word not in everything
    order = [int(pages[item].split("Question ")[1].split(":")[0]) for item in sorted(pages)]
    assert sorted(order) == list(range(1, 13)) != order


@pytest.mark.parametrize(
    "sheet",
    [
        "item,ruling,reviewer,reason\n{},pass,R1,right in words\n",
        "\ufeffReview\r\n\r\nItem;Ruling;Reviewer;Reason\r\n{};PASS;R1;right in words\r\n;;;\r\n",
    ],
)
def test_rulings_are_a_layer_beside_the_first_pass(reviewed, tmp_path, sheet):
    ran, _, item = reviewed
    (tmp_path / "sheet.csv").write_text(sheet.format(item), newline="")
    first = (ran.bundle / "trials.jsonl").read_bytes()
    applied = call_json("adjudicate", "apply", ran.bundle, "--rulings", tmp_path / "sheet.csv")
    (scores,) = applied["bundles"]
    assert (scores["first_pass"], scores["adjudicated"]["score"]) == (ran.summary, 1)
    assert (ran.bundle / "trials.jsonl").read_bytes() == first
    assert json.loads((ran.bundle / "summary.json").read_text()) == ran.summary
    (ruling,) = lines(ran.bundle / "rulings.jsonl")
    assert (ruling["task"], ruling["reviewer"], ruling["reason"]) == ("q2", "R1", "right in words")
    assert "Adjudicated, beside the first pass: 1.00" in call("report", ran.bundle).stdout
    assert call_json("verify", ran.bundle)["verified"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("{},maybe,R1,unsure", "write pass or fail"),
        ("{},pass,,fine", "has no reviewer"),
        ("{},pass,R1,", "has no reason"),
        ("t000,pass,R1,fine", "no current trial"),
        ("{},,,", "holds no ruling"),
    ],
)
def test_a_bad_sheet_changes_nothing(reviewed, tmp_path, row, words):
    ran, _, item = reviewed
    (tmp_path / "sheet.csv").write_text(f"item,ruling,reviewer,reason\n{row.format(item)}\n")
    before = snapshot(ran.bundle)
    refused = call("adjudicate", "apply", ran.bundle, "--rulings", tmp_path / "sheet.csv", status=2)
    assert words in refused.stderr
    assert snapshot(ran.bundle) == before


@pytest.mark.parametrize("kind", ["tool-loop", "json-actions"])
def test_a_review_hides_what_the_grader_told_the_agent(tmp_path, kind):
    moves = [[("submit", {"answer": answer})] for answer in ("41", "42")]
    if kind == "json-actions":
        moves = [json.dumps({"tool": tool, "arguments": given}) for [(tool, given)] in moves]
    budget = {"submissions": 3, "feedback": "detail"}
    ran = run(tmp_path, script({"Question": moves}), scaffold={"kind": kind}, budget=budget)
    assert "It failed" in str(ran.events("message"))
    call("adjudicate", "export", ran.bundle, "--out", tmp_path / "review")
    everything = str(snapshot(tmp_path / "review").values())
    assert "(handed in)" in everything
    for word in ("failed", "passed", "score", "expected"):
        assert word not in everything


def test_every_models_name_is_hidden_on_every_page(tmp_path):
    said = answering("Zephyr-9 or Breeze-2")
    names = ("acme/zephyr-9", "breeze-2")
    bundles = [run(tmp_path / name[0], said, model={"id": name}).bundle for name in names]
    call("adjudicate", "export", *bundles, "--out", tmp_path / "review")
    pages = [path.read_text() for path in (tmp_path / "review").glob("*.txt")]
    assert ["[model] or [model]" in page for page in pages] == [True] * 6


def test_rulings_go_to_every_bundle_once_or_to_none(reviewed, tmp_path):
    ran, _, item = reviewed
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(f"item,ruling,reviewer,reason\n{item},pass,R1,right in words\n")
    zipped = shutil.make_archive(tmp_path / "sent", "zip", ran.bundle)
    before = snapshot(ran.bundle)
    call("adjudicate", "apply", ran.bundle, zipped, "--rulings", sheet, status=2)
    assert snapshot(ran.bundle) == before
    call("adjudicate", "apply", ran.bundle, ran.bundle, "--rulings", sheet)
    before = snapshot(ran.bundle)
    assert "0 rulings" in call("adjudicate", "apply", ran.bundle, "--rulings", sheet).stdout
    assert snapshot(ran.bundle) == before
    assert len(lines(ran.bundle / "rulings.jsonl")) == 1
    assert "R1 ruled it passed: right in words" in call("show", ran.bundle, "q2").stdout
    shown = call("regrade", ran.bundle, "--out", tmp_path / "regraded").stdout
    assert "rulings stay with" in shown
