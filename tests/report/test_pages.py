"""The pages, driven in Chromium. Each test also fails if its page errs or makes a request."""

import pytest

from tests.support.browser import MARKUP, words
from tests.support.order_run import HOSTILE

pytestmark = pytest.mark.xdist_group("chromium")

FAINTEST_TEXT = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => parts(colour).slice(0, 3)
    .map((c) => c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return parts(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  const ratios = [...document.querySelectorAll("main :not(svg *)")]
    .filter((e) => e.checkVisibility() && !e.children.length && e.textContent.trim())
    .map((e) => light(getComputedStyle(e).color) / light(behind(e)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def test_the_first_screen_gives_the_score_the_doubts_and_what_to_fix(visit, pages):
    page = visit(pages["run"])
    assert "0.33 0.10 to 0.71" in words(page, "#score")
    assert "Gate missed: score at least 0.5" in words(page, "#score")
    assert "With route failures left out, the score would be 0.40" in words(page, "#trust")
    assert "whether the reply to the customer is true" in words(page, "#trust")
    assert "model, budget, route Model: 6 of 10 failed trials" in words(page, "#fix")
    answer = page.locator(".answer").bounding_box()
    assert answer["y"] + answer["height"] < 800


def test_the_model_is_not_blamed_alone_on_a_route_that_drew_a_warning(visit, pages):
    page = visit(pages["leaky"])
    assert "The preflight warned of chat-template" in words(page, "#trust")
    assert "model, or route Rule out the preflight" in words(page, "#fix")


def test_stages_curves_questions_and_findings_are_shown(visit, pages):
    page = visit(pages["run"])
    assert "execution 11 −4 grading 5 −6" in words(page, "#funnel")
    curves = page.get_attribute("#curves svg", "aria-label")
    assert curves == "At k = 3, pass@k is 0.40 and pass^k is 0.20"
    assert page.locator("#questions dt").count() == 6
    assert "the reference solution passes on 5 of 5 tasks" in words(page, "#preflight")


def test_the_floor_and_partial_credit_stand_beside_the_score(visit, pages):
    page = visit(pages["good"])
    assert "Floor 1.00: the score of an agent told to echo the prompt" in words(page, "#score")
    assert "floor" not in words(page, "#trust")
    page = visit(pages["outside"])
    assert "Partial credit: share 0.50" in words(page, "#score")
    assert "share 0.50" in words(page, "#rows")


def test_outcomes_are_told_apart_without_colour(visit, pages):
    page = visit(pages["run"], "#show=all&view=grid", forced_colors="active")
    assert "".join(page.locator(".grid .cell").all_inner_texts()) == "✕✕✕✕✕✕BBBR✓✓✓✓✓"
    assert "R failed: route" in words(page, ".legend")


def test_what_a_model_or_a_route_wrote_stays_text(visit, pages):
    page = visit(pages["run"])
    assert HOSTILE[:100] in words(page, "#failures")
    page.click("#fix a")
    said = page.locator("[data-kind=assistant] pre").last.inner_text()
    assert said.startswith(HOSTILE.partition("\x1b")[0])
    assert r"\u001b[31m \u0000 \u202e" in said
    assert page.locator("img, iframe, a:not([href^='#'])").count() == 0
    assert page.evaluate("window.broken") is None


@pytest.mark.parametrize("name", ["imported", "pair", "many"])
def test_ids_tags_and_settings_stay_text(visit, pages, name):
    page = visit(pages[name])
    assert MARKUP[:35] in words(page, "main")
    assert page.locator("img, b b").count() == 0


def test_an_imported_run_says_what_is_unknown(visit, pages):
    page = visit(pages["imported"])
    assert "Imported: no contract or preflight stands behind it" in words(page, "#trust")
    assert "recorded no component" in words(page, "#fix")
    page.click("#failures p a")
    assert words(page, "#trial-title") == f"{MARKUP} #0"
    assert "holds no transcript" in words(page, "#trial")


def test_an_imported_log_shows_its_answers_gold_and_transcripts(visit, pages):
    page = visit(pages["incomplete"], "#show=all")
    assert words(page, "#rows thead") == "Task Question Read as the answer Gold Cause"
    page.click("#rows a")
    assert page.locator("[data-kind=user], [data-kind=assistant]").count() >= 2
    assert "holds none" not in words(page, "#left-out")


def test_a_public_export_lists_its_trials_and_gives_nothing_away(visit, pages):
    page = visit(pages["public"], "#task=hold&trial=1")
    assert "failed state.wrong-value" in words(page, "#trial")
    assert "holds no transcript" in words(page, "#trial")
    assert page.locator("#rows th").all_inner_texts() == ["Task", "Cause"]
    assert "on_hold" not in pages["public"].read_text()


@pytest.mark.parametrize("name", ["run", "imported", "change", "many", "lenient"])
def test_a_page_fits_a_phone_and_is_legible_in_light_and_dark(visit, pages, name):
    page = visit(pages[name], width=360, has_touch=True)

    def check(element):
        assert page.evaluate(f"document.querySelector('{element}').scrollWidth") == 360
        for scheme, paper in (("light", 252), ("dark", 20)):
            page.emulate_media(color_scheme=scheme)
            background = page.evaluate("getComputedStyle(document.body).backgroundColor")
            assert background.startswith(f"rgb({paper},")
            assert page.evaluate(FAINTEST_TEXT) >= 4.5

    check("html")
    if name != "lenient":
        page.tap("#rows a")
        check("dialog")


def test_the_score_needs_no_script(visit, pages):
    assert "0.33" in words(visit(pages["run"], java_script_enabled=False), "#score")


def test_a_comparison_gives_the_cause_the_gap_and_cost_against_score(visit, pages):
    page = visit(pages["pair"])
    assert "Only the scaffold differs" in words(page, "#attribution")
    assert "The data cannot tell them apart, on 5 shared tasks" in words(page, "#finding")
    assert "scaffold.system" in words(page, "#differences")
    assert "budget.steps 3 3" in words(page, "#causes")
    assert page.locator("#cost .point").count() == 2
    many = visit(pages["many"])
    assert "The scored tasks differ" in words(many, "#attribution")
    assert "2 systems with no known cost" in words(many, "#left-out")


def test_a_comparisons_headline_gives_the_verdict_and_what_the_losses_were(visit, pages):
    said = words(visit(pages["flips"]), "#verdict")
    assert "Fail broken is worse than good" in said
    assert "lost 13 tasks, all to the route: 13 route.server-error" in said


def test_every_flipped_task_is_listed_and_opens_where_the_runs_part(visit, pages):
    page = visit(pages["flips"])
    lost = [f"q{n}" for n in range(2, 31, 2) if n % 7]
    assert page.locator("#rows a").all_inner_texts() == [*lost, "q7", "q21"]
    assert (
        words(page, "#rows tbody tr:last-child")
        == "gained q21 Question 21: say it. ✕ 1 answer.wrong ✓ 21 21"
    )
    page.select_option("[name=change]", "lost")
    page.click("#rows tr:nth-child(2) td:last-child")
    assert words(page, "#place") == "2 of 13"
    left, right = page.locator(".parting .beside > div").all()
    assert "They part at step 1" in words(page, ".parting")
    assert "The answer is 4." in left.inner_text() and "HTTP 500" in right.inner_text()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    page.keyboard.press("j")
    page.reload()
    assert words(page, "#trial-title") == "q6: lost"


def test_the_steps_that_two_runs_share_are_folded(visit, pages):
    page = visit(pages["pair"], "#task=hold")
    assert "The prompts differ" in words(page, "#trial")
    assert words(page, "#trial details") == "1 step alike in both"
    assert "They part at step 2" in words(page, ".parting")
    assert all(status in words(page, ".parting") for status in ("cancelled", "on_hold"))


def test_a_phone_hides_neither_run(visit, pages):
    page = visit(pages["pair"], width=360, has_touch=True)
    cells = page.locator("#differences td, #causes td, #rows td")
    edges = cells.evaluate_all("cells => cells.map((cell) => cell.getBoundingClientRect().right)")
    assert len(edges) > 8 and 0 < min(edges) <= max(edges) <= 360
    page.tap("#rows a")
    assert page.locator(".parting .whose").all_inner_texts() == [
        "first, trial 0",
        "second, trial 0",
    ]


def test_a_run_with_no_score_says_why_and_shows_what_is_pending(visit, pages):
    page = visit(pages["incomplete"], "#show=all&view=grid")
    assert "No score The run is incomplete, with 5 of 12 trials pending" in words(page, "#score")
    assert page.locator(".grid .pending").count() == 5
