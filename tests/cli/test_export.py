import csv
import io
import json
import shutil
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.bundle.writer import import_bundle
from evalpact_runner.interchange.csv_export import csv_lines
from evalpact_runner.interchange.junit import junit_lines
from evalpact_runner.interchange.markdown import markdown_lines
from evalpact_runner.interchange.rows import of_record
from evalpact_runner.report.page import run_page
from evalpact_runner.stats.summary import Plan, summarise
from tests.stats.records import plan_for, trial
from tests.support.commands import call, call_json
from tests.support.order_run import HOSTILE, order_run

PIECES = [*"`|\\@#<>&\"';=+-* \n\r\t\x00\x1b\x85\u2028\ufffe", "]]>", "``", "<b>", "@evil", "evil"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
seeded = settings(max_examples=150, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    gates = 'grader.gates=[{metric="score",min=0.5},{metric="truncation_rate",max=0}]'
    return order_run(tmp_path_factory.mktemp("run") / "orders", "--set", gates, status=1)


def bundle_of(folder, records, plan=None, name="results"):
    source = {"file": name, "notes": [name]}
    import_bundle(folder, name, plan or plan_for(records), records, source, run_page)
    return folder


def outside_code(markdown):
    """All that a reader's browser would get, apart from the content of code spans."""
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    flat = [each for token in tokens for each in token.children or [token]]
    kinds = {each.type for each in flat}
    return "".join(each.content for each in flat if each.type != "code_inline"), kinds


def test_csv_has_a_row_for_each_trial_and_imports_to_the_same_score(run, tmp_path):
    call("export", run, "--csv", "--out", tmp_path / "trials.csv")
    with (tmp_path / "trials.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    [held] = [row for row in rows if (row["task_id"], row["trial"]) == ("hold", "0")]
    assert (len(rows), held["cause"], held["requests"]) == (15, "state.wrong-value", "3")
    again = call_json("import", "csv", tmp_path / "trials.csv", "--out", tmp_path / "again")
    first = call_json("report", run, status=1)
    assert (again["score"], again["interval"]) == (first["score"], first["interval"])


@seeded
@given(TEXTS)
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_uses(text):
    row = of_record(trial(text, 0, detail=text, tags=(text,))) | {"reply": text}
    table = "".join(csv_lines(list(row), [row]))
    for separator in ",;\t":
        rows = list(csv.reader(io.StringIO(table), delimiter=separator))
        assert len(rows) == 2
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in rows[1])


def test_junit_has_a_case_for_each_trial_and_each_gate(run):
    trials, verdicts = ElementTree.fromstring(call("export", run, "--junit").stdout_bytes)
    assert (trials.get("tests"), trials.get("failures")) == ("15", "10")
    assert (len(trials), len(trials.findall("*/failure"))) == (15, 10)
    assert "<script>" in trials.find("*/failure[@type='route.rejected']").text
    assert [len(case.findall("failure")) for case in verdicts] == [0, 1, 0]
    assert verdicts.get("failures") == "1"


def test_junit_of_an_incomplete_run_is_not_green(tmp_path):
    records = [trial("a", 1), trial("b", "route.unsupported")]
    result = call("export", bundle_of(tmp_path, records, Plan(5, 1)), "--junit")
    trials, verdicts = ElementTree.fromstring(result.stdout_bytes)
    assert (trials.get("skipped"), len(trials.findall("*/skipped"))) == ("1", 1)
    assert "3 of 5 trials pending" in verdicts.find("*/error").get("message")
    assert "3 of 5 trials pending" in result.stderr


@seeded
@given(TEXTS | st.text(st.characters(), min_size=1))
def test_junit_is_well_formed_whatever_the_model_wrote(text):
    records = [trial(text, 0, detail=text), trial(text, "grader.crashed", 1, detail=text)]
    document = "".join(junit_lines(text, records, summarise(records, plan_for(records))))
    trials, _ = ElementTree.fromstring(document.encode())
    assert [[child.tag for child in case] for case in trials] == [["failure"], ["error"]]


def test_markdown_gives_the_score_the_doubts_and_the_fix(run):
    markdown = call("export", run, "--markdown").stdout
    assert markdown.startswith("### `orders`: score 0.33 [")
    for expected in (
        "**Gate missed**: `score at least 0.5`",
        "Not checked: `whether the reply to the customer is true`",
        "**What to fix**: `model` (6 of 10 failed trials)",
        "no other cause was found",
        "@octocat",
    ):
        assert expected in markdown
    assert "octocat" not in outside_code(markdown)[0]


@settings(seeded, max_examples=40)
@given(text=TEXTS)
def test_text_cannot_become_markup_or_a_mention(tmp_path_factory, text):
    text = f"evil{text}@evil{text}"
    records = [trial(text, 0, detail=text, tags=(text,))]
    with open_bundle(bundle_of(tmp_path_factory.mktemp("b"), records, name=text)) as bundle:
        prose, kinds = outside_code("".join(markdown_lines(bundle, bundle.summary())))
    assert "evil" not in prose
    assert "table_open" in kinds
    assert not kinds & {"html_inline", "link_open", "image", "fence"}


def test_markdown_of_a_large_run_fits_in_a_comment(tmp_path):
    long = HOSTILE * 50
    records = [trial(f"{n}{long}", 0, detail=long, tags=(f"{n}{long}",)) for n in range(200)]
    markdown = call("export", bundle_of(tmp_path, records, name=long), "--markdown").stdout
    assert len(markdown) < 65_536
    assert "and 185 more" in markdown


def test_a_public_export_keeps_the_score_and_no_text(run, tmp_path):
    call("export", run, "--public", "--out", tmp_path / "public")
    call("verify", tmp_path / "public")
    assert call_json("report", tmp_path / "public", status=1)["score"] == pytest.approx(1 / 3)
    page = (tmp_path / "public" / "report.html").read_text()
    assert "A public export" in page
    for secret in ("Put order 16", "on_hold", "octocat", "order desk", "customer"):
        assert secret in (run / "report.html").read_text()
        assert secret not in page


def test_a_file_is_replaced_only_with_force(run, tmp_path):
    out = tmp_path / "kept.xml"
    out.write_text("mine")
    assert "--force" in call("export", run, "--junit", "--out", out, status=2).stderr
    assert out.read_text() == "mine"
    printed = call("export", run, "--junit", "--out", out, "--force", "--json").stdout
    assert json.loads(printed) == {"format": "junit", "path": str(out)}
    assert out.read_text().startswith("<?xml")
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("form", ["--csv", "--public"])
def test_nothing_is_written_into_the_bundle(run, tmp_path, form):
    (tmp_path / "link").symlink_to(run)
    for out in (run / "new", run / "trials.jsonl", tmp_path / "link" / "deep" / "new"):
        result = call("export", run, form, "--out", out, "--force", status=2)
        assert "inside the bundle" in result.stderr
    call("verify", run)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "one format"),
        (["--csv", "--junit"], "one format"),
        (["--public"], "--out"),
        (["--csv", "--json"], "--out"),
        (["--csv", "--out", ".", "--force"], "not a plain file"),
    ],
)
def test_a_bad_call_is_named(run, options, message):
    assert message in call("export", run, *options, status=2).stderr


def test_an_edited_bundle_is_not_exported(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "trials.jsonl").write_bytes((run / "trials.jsonl").read_bytes().split(b"\n", 1)[1])
    assert "manifest" in call("export", copy, "--markdown", status=2).stderr
