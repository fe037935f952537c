import json

import pytest

from tests.support.bundles import asked, run, snapshot
from tests.support.commands import call, call_json, lines, questions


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
        "\ufeffMy review\r\n\r\nItem;Ruling;Reviewer;Reason\r\n{};PASS;R1;right in words\r\n;;;\r\n",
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
