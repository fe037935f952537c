"""Reading trials in Chromium: the list, its addresses, the opened trial, and `evalpact view`."""

import shutil

import pytest
from playwright.sync_api import expect

from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page import run_page, stories, trials
from tests.support.browser import MARKUP, viewed, words

pytestmark = pytest.mark.xdist_group("chromium")
expect.set_options(timeout=15_000)

FOCUS_SHOWS = """() => {
  const element = document.activeElement, box = element.getBoundingClientRect();
  const onTop = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  return element.contains(onTop) && getComputedStyle(element).outlineStyle !== "none";
}"""


def listed(page):
    return [" ".join(text.split()) for text in page.locator("#rows a").all_inner_texts()]


def rendered(page, folder):
    """A bundle's page, under the limits that a test has set."""
    bundle = StoredBundle(page.parent)
    (folder / "page.html").write_text(run_page(bundle, bundle.summary()), encoding="utf-8")
    return folder / "page.html"


def test_the_table_gives_failures_in_natural_order_with_answer_gold_and_cause(visit, pages):
    page = visit(pages["good"])
    assert words(page, "#rows thead") == "Task Question Read as the answer Gold Cause"
    assert words(page, "#rows tbody tr") == "✕ q7 Question 7: say it. 1 7 answer.wrong"
    page.select_option("[name=show]", "all")
    assert listed(page)[:7] == ["q7", "q14", "q21", "q28", "q1", "q2", "q3"]
    page.click("#later")
    assert words(page, "#shown") == "26–30 of 30 trials"


def test_long_cells_do_not_squeeze_the_tasks_name(visit, pages):
    names = visit(pages["run"], width=760).locator("#rows a bdi")
    assert names.evaluate_all("all => all.every((e) => e.scrollWidth <= e.clientWidth)")


def test_the_table_narrows_by_component_cause_tag_and_search(visit, pages):
    page = visit(pages["run"])
    page.select_option("[name=component]", "model")
    assert words(page, "#shown") == "6 trials"
    page.select_option("[name=tag]", "one-row")
    assert listed(page) == ["hold #0", "hold #1", "hold #2"]
    page.click("#failures a:has-text('route.rejected')")
    assert listed(page) == ["flaky #0"]
    page.click("#clear")
    page.fill("[name=q]", "STILL steps")
    assert listed(page) == ["loop #0", "loop #1", "loop #2"]
    page.fill("[name=q]", "nothing")
    assert words(page, "#shown") == "No trial matches."


def test_back_forward_and_reload_keep_the_trial_the_controls_and_the_list(visit, pages):
    page = visit(pages["run"])
    page.select_option("[name=component]", "model")
    page.locator("[name=q]").press_sequentially("hold")
    page.click("#rows tr:nth-child(2) td:last-child")
    page.reload()
    assert (words(page, "#trial-title"), words(page, "#place")) == ("hold #1", "2 of 3")

    def state():
        values = [page.input_value(f"[name={name}]") for name in ("component", "q")]
        return [*values, len(listed(page)), page.is_visible("dialog")]

    history = [["", "", 10, False], ["model", "", 6, False], ["model", "hold", 3, False]]
    for earlier in reversed(history):
        page.go_back()
        assert state() == earlier
    for later in [*history[1:], ["model", "hold", 3, True]]:
        page.go_forward()
        assert state() == later


def test_an_address_opens_any_trial_whatever_its_name(visit, pages):
    page = visit(pages["imported"])
    page.click("#rows a:has-text('onerror')")
    sent = visit(pages["imported"], "#" + page.url.partition("#")[2])
    assert words(sent, "#trial-title") == f"{MARKUP} #0"
    assert words(visit(pages["good"], "#task=q14"), "#place") == "2 of 4"
    sent.evaluate("location.hash = 'task=gone&trial=0&cause=none&page=9'")
    expect(sent.locator("#trial")).to_have_text("The run has no record of this trial.")
    assert (sent.input_value("[name=cause]"), listed(sent)) == ("none", [])


@pytest.mark.parametrize("width", [1200, 360])
def test_keys_walk_the_filter_and_the_focus_is_never_lost(visit, pages, width):
    page = visit(pages["good"], "#show=all", width=width)
    page.focus("#rows tr:last-child a")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "trial-title"
    assert page.evaluate(FOCUS_SHOWS) and words(page, "#place") == "25 of 30"
    page.keyboard.press("ArrowRight")
    for key in ("Tab", "Tab", *["Enter"] * 5):
        page.keyboard.press(key)
    assert (words(page, "#trial-title"), words(page, "#place")) == ("q30 #0", "30 of 30")
    assert page.evaluate("document.activeElement.id") == "next" and page.evaluate(FOCUS_SHOWS)
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.innerText") == "q30"
    assert page.evaluate(FOCUS_SHOWS) and page.url.endswith("#show=all&page=2")


def test_an_example_leads_through_its_cause_and_gets_the_focus_back(visit, pages):
    page = visit(pages["run"])
    page.click("#fix a")
    page.click("#next")
    assert (words(page, "#trial-title"), words(page, "#place")) == ("cancel-both #1", "2 of 3")
    page.mouse.click(20, 400)
    assert page.is_hidden("dialog") and page.evaluate("!!document.activeElement.closest('#fix')")


def test_a_square_of_the_grid_opens_why_it_failed_above_the_transcript(visit, pages):
    page = visit(pages["run"], "#view=grid")
    assert page.locator(".task bdi").all_inner_texts() == ["cancel-both", "hold", "loop", "flaky"]
    page.get_by_label("hold #1: state.wrong-value").click()
    why, transcript = words(page, "#trial").split(" Transcript ")
    assert 'is "cancelled", expected "on_hold"' in why and "Gold UPDATE orders" in why
    assert "Put order 16 on hold." in transcript


def test_a_long_diff_folds_at_the_end_of_a_line_and_unfolds_whole(visit, pages):
    page = visit(pages["outside"], "#task=time&trial=0")
    assert words(page, "[data-kind=fault] pre").endswith("end 11")
    page.get_by_text("Show all 301 lines").click()
    assert words(page, "[data-kind=fault] pre").count(" differs ") == 300


def test_an_outside_agents_own_call_and_final_answer_stand_apart_from_the_models(visit, pages):
    page = visit(pages["outside"], "#task=time&trial=0")
    assert words(page, "[data-kind=own]") == "clock {} (the agent's own) 12:00"
    assert page.locator("[data-kind=assistant] pre").last.inner_text() == "It is twelve."
    assert words(page, "[data-kind=answer]") == "final answer, as handed to the grader NOON"


def test_a_file_that_is_full_says_what_it_leaves_out(visit, pages, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "ROWS", 12)
    for name, value in {"BYTES": 3000, "LEAST_ROOM": 600, "MOST_ROOM": 600}.items():
        monkeypatch.setattr(stories, name, value)
    page = visit(rendered(pages["run"], tmp_path), "#task=loop&trial=0")
    assert "entries are left out here: evalpact view shows them" in words(page, "#trial")
    assert "Ship the order" in words(page, "#trial") and "step 4" in words(page, "#trial")
    assert words(page, "#shown") == "10 trials"
    assert "The list holds 12 of 15 trials" in words(page, "#left-out")
    page.keyboard.press("j")
    assert "This file leaves out the transcript" in words(page, "#trial")


def test_view_finds_and_opens_the_trials_that_a_page_cannot_hold(visit, pages, monkeypatch):
    monkeypatch.setattr(trials, "ROWS", 5)
    with viewed(pages["good"].parent) as url:
        page = visit(url, "#show=passed&tag=even")
        expect(page.locator("#shown")).to_contain_text("5 trials. 13 match")
        page.fill("[name=q]", "q30")
        page.click("#rows a:has-text('q30')")
        expect(page.locator("#trial")).to_contain_text("The answer is 30.")
        page.goto("about:blank")


def test_view_opens_a_trial_that_ends_while_the_page_is_open(visit, pages, tmp_path):
    live = shutil.copytree(pages["good"].parent, tmp_path / "live")
    (live / "manifest.json").unlink()
    whole = (live / "trials.jsonl").read_bytes()
    last = list(StoredBundle(live).trials())[-1].task
    (live / "trials.jsonl").write_bytes(whole[:-20])
    with viewed(live) as url:
        page = visit(url)
        assert "1 of 30 trials pending" in words(page, "#score")
        (live / "trials.jsonl").write_bytes(whole)
        page.evaluate(f"location.hash = 'task={last}&trial=0'")
        expect(page.locator("#trial")).to_contain_text(f"Question {last[1:]}:")
        page.keyboard.press("Escape")
        page.click("#reload")
        expect(page.locator("#score")).to_contain_text("26 of 30 trials passed")
        page.goto("about:blank")


def test_view_compares_several_bundles_and_leads_to_each(visit, pages):
    with viewed(pages["good"].parent, pages["broken"].parent) as url:
        page = visit(url, "#task=q2")
        expect(page.locator(".parting")).to_contain_text("HTTP 500")
        page.click("#close")
        page.click(".pages a:text('broken')")
        page.click("#rows a")
        expect(page.locator("#trial")).to_contain_text("down, at request 2")
        page.goto("about:blank")
