"""The logs were written by inspect-ai 0.3.298: see inspect_logs/write_logs.py."""

import json
from pathlib import Path

import pytest

from evalpact_runner.interchange import inspect_log
from evalpact_runner.interchange.inspect_log import zipfile
from tests.support.commands import call, call_json, lines

LOGS = Path(__file__).with_name("inspect_logs")


def header(name):
    if name.endswith(".json"):
        return json.loads((LOGS / name).read_bytes())
    with zipfile.ZipFile(LOGS / name) as archive:
        return json.loads(archive.read("header.json"))


def edited(tmp_path, edit):
    log = header("sums.json")
    edit(log)
    (tmp_path / "log.json").write_text(json.dumps(log))
    return tmp_path / "log.json"


def with_first_value(tmp_path, value):
    return edited(tmp_path, lambda log: log["samples"][0]["scores"]["match"].update(value=value))


@pytest.mark.parametrize(
    ("name", "options", "entry"),
    [
        ("sums.eval", [], 0),
        ("sums.eval", ["--scorer", "brevity"], 1),
        ("sums.eval", ["--scorer", "shape.numeric"], 2),
        ("sums.json", [], 0),
    ],
)
def test_the_score_is_the_one_that_inspect_reported(tmp_path, name, options, entry):
    reported, *_ = header(name)["results"]["scores"][entry]["metrics"].values()
    summary = call_json("import", "inspect", LOGS / name, "--out", tmp_path / "b", *options)
    assert summary["score"] == pytest.approx(reported["value"], abs=1e-12)
    assert call_json("report", tmp_path / "b") == summary
    call("verify", tmp_path / "b")


def test_epochs_errors_tags_and_tokens_carry_over(tmp_path):
    result = call("import", "inspect", LOGS / "sums.eval", "--out", tmp_path, "--tag", "operator")
    records = {(each["task"], each["trial"]): each for each in lines(tmp_path / "trials.jsonl")}
    assert set(records) == {(task, trial) for task in "1234" for trial in range(3)}
    broken, wrong = records["3", 1], records["2", 2]
    assert (broken["outcome"], broken["score"]) == ("unscored", None)
    assert "the calculator is on fire" in broken["detail"]
    assert (wrong["component"], wrong["tags"]) == ("unknown", ["*"])
    assert 'answer "20", target "21"' in wrong["detail"]
    assert (wrong["usage"]["input_tokens"], wrong["usage"]["cached_tokens"]) == (15, 5)
    assert "Inspect reported accuracy 0.541667" in result.stdout
    assert "The log also has brevity, shape.numeric, shape.length" in result.stdout


def test_a_run_that_inspect_did_not_finish_has_no_score(tmp_path):
    summary = call_json("import", "inspect", LOGS / "stopped.eval", "--out", tmp_path, status=4)
    counts = summary["counts"]
    assert (summary["score"], counts["pending"], counts["unscored"]) == (None, 5, 1)


def test_a_killed_run_is_read_from_its_journal(tmp_path):
    log = tmp_path / "killed.eval"
    with zipfile.ZipFile(LOGS / "stopped.eval") as whole, zipfile.ZipFile(log, "w") as part:
        for name in ("_journal/start.json", "_journal/summaries/1.json"):
            part.writestr(name, whole.read(name), zipfile.ZIP_DEFLATED)
    counts = call_json("import", "inspect", log, "--out", tmp_path / "b", status=4)["counts"]
    assert (counts["passed"], counts["failed"], counts["pending"]) == (2, 2, 8)


@pytest.mark.parametrize(
    ("value", "score"),
    [("P", 0.5), ("N", 0), ("Yes", 1), ("0.25", 0.25), (False, 0), (float("nan"), None)],
)
def test_values_are_read_as_inspect_reads_them(tmp_path, value, score):
    call("import", "inspect", with_first_value(tmp_path, value), "--out", tmp_path / "b")
    assert lines(tmp_path / "b" / "trials.jsonl")[0]["score"] == score


@pytest.mark.parametrize("value", [7, -0.5, "maybe", [1, 0], float("inf")])
def test_a_value_that_is_not_from_0_to_1_is_named(tmp_path, value):
    log = with_first_value(tmp_path, value)
    result = call("import", "inspect", log, "--out", tmp_path / "b", status=2)
    assert f"sample 2, epoch 1: {json.dumps(value)}" in result.stderr


def test_another_reducer_than_the_mean_is_called_out(tmp_path):
    log = edited(tmp_path, lambda log: log["results"]["scores"][0].update(reducer="max"))
    assert (
        "reducing epochs by max" in call("import", "inspect", log, "--out", tmp_path / "b").stdout
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--scorer", "brevty"], 'did you mean "brevity"'),
        (["--scorer", "shape.length"], "not from 0 to 1"),
        (["--tag", "operater"], 'did you mean "operator"'),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    result = call("import", "inspect", LOGS / "sums.eval", "--out", tmp_path, *options, status=2)
    assert message in result.stderr


EVAL = (LOGS / "sums.eval").read_bytes()
_AT = EVAL.index(b"header.json") + 100
DAMAGED = EVAL[:_AT] + bytes(50) + EVAL[_AT + 50 :]


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b'{"a": 1}', b"\xff\xfe\x00", b"[" * 100_000, EVAL[:9000], DAMAGED],
    ids=["empty", "list", "other", "binary", "deep", "no-end", "damaged"],
)
def test_what_is_not_a_log_is_refused(tmp_path, content):
    (tmp_path / "x.eval").write_bytes(content)
    result = call("import", "inspect", tmp_path / "x.eval", "--out", tmp_path / "b", status=2)
    assert "is not a whole log of Inspect AI" in result.stderr
    assert not (tmp_path / "b").exists()


def test_a_log_without_samples_says_how_to_get_them(tmp_path):
    log = edited(tmp_path, lambda log: log.pop("samples"))
    result = call("import", "inspect", log, "--out", tmp_path / "b", status=2)
    assert "--no-log-samples" in result.stderr


@pytest.mark.parametrize("name", ["sums.eval", "sums.json"])
def test_a_document_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(inspect_log, "LIMIT_MIB", 0.002)
    result = call("import", "inspect", LOGS / name, "--out", tmp_path, status=2)
    assert "larger than the limit" in result.stderr


def test_tasks_that_differ_only_past_the_summarys_cut_are_told_apart(tmp_path):
    def digests(ending):
        path = tmp_path / f"{ending}.eval"
        with zipfile.ZipFile(LOGS / "sums.eval") as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                document = json.loads(old.read(name))
                if name.startswith("samples/1_"):
                    document["input"] = "x" * 5120 + ending
                new.writestr(name, json.dumps(document))
        return inspect_log.read_inspect(path, None, ()).source["components"]

    assert digests("a") != digests("b")
