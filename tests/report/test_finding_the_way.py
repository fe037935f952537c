"""In Chromium: that a reader finds a trial, keeps the place, and is told what is true."""

import fcntl
import os
import shutil

import pytest
from playwright.sync_api import expect

from evalpact_runner.report.page import stories
from tests.report.conftest import SUITE
from tests.report.test_reading import listed, rendered
from tests.support.browser import MARKUP, viewed, words

pytestmark = pytest.mark.xdist_group("chromium")


def test_the_audit_gives_one_diagnosis_the_check_and_a_line_to_paste(visit, pages):
    page = visit(pages["lenient"])
    check, cue = page.locator(".fault h2").all_inner_texts()
    assert check == "Check regex passes wrong work"
    assert "the last number of the prompt is right in 30 of 30" in cue  # As it truly is.
    assert words(page, ".check") == 'The check at grader.checks[0] kind = "regex" pattern = "."'
    assert words(page, ".fix pre") == 'kind = "number"'
    assert "Scores mean nothing on 30 tasks" in words(page, ".answer")
    assert "To always answer" not in page.content()


def test_one_back_returns_to_the_list_however_often_next_was_pressed(visit, pages):
    page = visit(pages["run"], "#component=model")
    page.click("#rows a")
    for selector in ("#next", "#next", "#next", ".siblings a:last-child"):
        page.click(selector)
    assert words(page, "#trial-title") == "hold #2"
    page.go_back()
    assert page.is_hidden("dialog") and page.url.endswith("#component=model")


def test_a_pass_opened_from_a_failure_keeps_the_place(visit, pages):
    page = visit(pages["run"], "#task=flaky&trial=0")
    page.get_by_label("Trial 2: passed").click()
    page.reload()
    assert (words(page, "#trial-title"), words(page, "#place")) == ("flaky #2", "beside 4 of 10")
    page.click("#next")
    assert (words(page, "#trial-title"), words(page, "#place")) == ("hold #0", "5 of 10")


def test_a_pass_of_a_task_that_failed_is_kept_first(visit, pages, tmp_path, monkeypatch):
    monkeypatch.setattr("evalpact_runner.report.page.trials._EARLY_PASSES", 0)
    monkeypatch.setattr("evalpact_runner.report.page.trials.PASSES", 0)
    monkeypatch.setattr(stories, "BYTES", 100_000)
    file = rendered(pages["run"], tmp_path)
    assert "Sent." in words(visit(file, "#task=flaky&trial=1"), "#trial")
    assert "leaves out the transcript" in words(visit(file, "#task=ship&trial=0"), "#trial")


def test_a_search_finds_a_word_of_a_question_and_a_trial_by_its_name(visit, pages):
    page = visit(pages["run"])
    assert "Ship the order of c-311." in words(page, "#rows")
    found = {"C-311": ["loop #0", "loop #1", "loop #2"], "hold #1": ["hold #1"]}
    for query, names in (found | {"ship #2": ["ship #2"], "Mark order": []}).items():
        page.fill("[name=q]", query)
        assert listed(page) == names
    page.click("#matching a")
    assert listed(page) == ["ship #0", "ship #1", "ship #2"]


def test_each_filter_counts_beside_the_others(visit, pages):
    page = visit(pages["run"], "#tag=one-row&component=model")
    assert words(page, "#matching") == "3 matching"
    options = page.locator("[name=component] option").all_inner_texts()
    assert options == ["Any component", "model (3)", "budget (0)", "route (1)"]


def test_what_to_fix_names_each_component_with_its_count(visit, pages):
    said = words(visit(pages["run"]), "#fix")
    assert all(f"{each} of 10" in said for each in ("Model: 6", "Budget: 3", "Route: 1"))


def test_a_checks_own_names_for_its_failures_are_shown(visit, pages):
    assert words(visit(pages["outside"]), ".names") == "The check calls them: wrong-lines (1)"


def test_a_run_under_way_is_running_and_one_that_stopped_is_to_be_resumed(visit, pages, tmp_path):
    live = shutil.copytree(pages["good"].parent, tmp_path / "live")
    (live / "manifest.json").unlink()
    (live / "trials.jsonl").write_bytes((live / "trials.jsonl").read_bytes()[:-20])
    writer = os.open(live, os.O_RDONLY)
    fcntl.flock(writer, fcntl.LOCK_EX)
    with viewed(live) as url:
        page = visit(url)
        assert "Running" in words(page, "#score") and "resume" not in words(page, "#fix")
        os.close(writer)
        page.reload()
        assert "Finish the run with evalpact resume" in words(page, "#fix")
        page.goto("about:blank")


def test_turning_the_page_shows_its_top(visit, pages):
    page = visit(pages["good"], "#show=all&page=2")
    page.click("#earlier")
    assert 0 <= page.locator("#rows tbody tr").first.bounding_box()["y"] < 200


@pytest.mark.parametrize(("fragment", "width"), [("", 1280), ("", 360), ("#view=grid", 1280)])
def test_long_ids_are_shown_to_their_ends(visit, pages, fragment, width):
    names = visit(pages["long-a"], fragment, width=width).locator("#rows .name bdi, .task bdi")
    assert {name.removeprefix(SUITE) for name in names.all_inner_texts()} == {"x", "y"}
    assert names.evaluate_all("all => all.every((e) => e.scrollWidth <= e.clientWidth)")


def test_long_names_of_runs_are_told_apart(visit, pages):
    labels = visit(pages["long-runs"]).locator("[name=pair] option").all_inner_texts()
    assert len(labels) == len({label.rpartition(" (")[0] for label in labels}) == 3


def test_a_long_reply_is_folded_in_its_middle(visit, pages):
    page = visit(pages["long-a"], f"#task={SUITE}x&trial=0")
    said = page.locator("[data-kind=assistant] pre").last.inner_text()
    assert said.startswith("Thought 0") and said.endswith("Done: x") and "Thought 30" not in said


def test_a_square_is_nearest_to_its_own_tasks_name(visit, pages):
    first, second = visit(pages["run"], "#view=grid", width=1280).locator(".task").all()[:2]
    name, square = first.locator("bdi").bounding_box(), first.locator("a").last.bounding_box()
    own = name["x"] - square["x"] - square["width"]
    assert 0 < own < second.locator("a").first.bounding_box()["x"] - name["x"] - name["width"]


def test_transcripts_part_where_the_calls_do_and_each_difference_is_marked(visit, pages):
    page = visit(pages["long"], f"#task={SUITE}x")
    assert words(page, ".parting h3") == "They part at step 3: the calls differ"
    page.click("#trial summary")
    marks = page.locator(".step > h3").all_inner_texts()
    assert marks[:2] == ["Step 1: only the words differ", "Step 2: alike"]


def test_a_flipped_task_shows_its_other_trials_and_leads_to_its_report(visit, pages):
    page = visit(pages["pair"], "#task=hold")
    assert page.locator(".siblings a").all_inner_texts() == [*"✕✕✕✓✓✓"]
    page.locator(".siblings a").nth(5).click()
    assert "second, trial 2" in words(page, ".why") and "on_hold" in words(page, ".parting")
    page.locator(".why p > a.small").last.click()
    assert words(page, "#trial-title") == "hold #2" and "/second/report.html" in page.url
    page.click("#back")
    expect(page.locator(".why")).to_contain_text("second, trial 2")


def test_a_served_flip_leads_to_its_run_and_back(visit, pages):
    with viewed(pages["good"].parent, pages["broken"].parent) as url:
        page = visit(url, "#task=q4")
        page.locator(".why p > a.small").last.click()
        expect(page.locator("#trial-title")).to_have_text("q4 #0")
        expect(page.locator("#trial")).to_contain_text("down, at request 4")
        page.click("#back")
        expect(page.locator("#trial-title")).to_have_text("q4: lost")
        page.goto("about:blank")


def test_a_comparison_says_what_the_route_cost_and_names_the_best(visit, pages):
    page = visit(pages["three"])
    assert "broken lost 15 of 30 trials to its route" in words(page, "#finding")
    assert "better It has the highest score, 1.00." in words(page, "#finding")
    row = page.locator("#pairs tr:has-text('broken − good') + tr")
    assert "With route failures left out, the gap is +" in row.inner_text()
    assert "would need" not in row.inner_text()
    assert page.evaluate("document.querySelector('.answer + section').id") == "pairs"


def test_a_cause_leads_to_the_pair_that_has_it(visit, pages):
    page = visit(pages["three"])
    page.select_option("[name=cause]", "route.server-error")
    assert words(page, "#shown") == "13 tasks"
    page.click("#clear")
    page.click("#verdict a:text('route.server-error')")
    assert words(page, "#shown") == "13 tasks"


def test_each_tag_has_its_scores_its_difference_and_a_filter(visit, pages):
    page = visit(pages["change"])
    row = words(page, "#tags tbody tr")
    assert row.startswith("odd 1.00 → 0.00 on 15 tasks −1.00 [−1.00, −0.") and row.endswith("fell")
    page.click("#tags a:text('odd')")
    assert (page.input_value("[name=tag]"), words(page, "#shown")) == ("odd", "15 tasks")
    page.click("#tags a:text('even')")
    assert listed(page) == []


def test_what_a_change_did_to_the_tasks_and_the_prompt_is_shown(visit, pages):
    page = visit(pages["change"])
    rows = ("q2 edited 1.00 1.00", "q3 removed 1.00 – ", "q32 added – 1.00", "q1 → one")
    assert all(row in words(page, "#changed") for row in rows)
    assert words(page, "#edits .lost") == "-Be exact."
    assert words(page, "#edits .added") == f"+{MARKUP}"
    page.click(".failing a:text('one')")
    assert words(page, "#trial-title") == "one: lost" and "Question 1:" in words(page, "#trial")
