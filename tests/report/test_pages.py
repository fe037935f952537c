"""The pages, driven in Chromium. Each test also fails if its page errs or makes a request."""

import csv
import re

import pytest
from playwright.sync_api import sync_playwright

from evalpact_runner.report.page import grid
from tests.support.bundles import run
from tests.support.commands import call, toml
from tests.support.order_run import HOSTILE, order_run
from tests.support.programs import program

pytestmark = pytest.mark.xdist_group("chromium")

MARKUP = '</script></title><img src=x onerror="window.broken=1">\'"{{ 7 * 7 }}'
LONG = "w" * 300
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


def imported(folder, rows, *options):
    """Rows are of task, trial, reward and tag."""
    table = folder.with_suffix(".csv")
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("task_id", "trial", "reward", "tag"), *rows])
    call("import", "csv", table, "--out", folder, "--column", "tags=tag", *options)
    return folder


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    gates = f"grader.gates={toml([{'metric': 'score', 'min': 0.5}])}"
    system = f"scaffold.system={toml(MARKUP + LONG)}"
    runs = [
        order_run(folder / "first", "--set", gates, status=1),
        order_run(folder / "second", "--set", gates, "--set", system, status=1),
    ]
    odd = [(name, 0, 0, name) for name in (MARKUP, LONG)]
    names = imported(folder / "names", [*odd, ("ship", 0, 1, "")])
    mended = imported(folder / f"<b>{LONG[:200]}", [(name, 0, 1, name) for name, *_ in odd])
    call("compare", *runs, "--html", folder / "pair.html")
    call("compare", *runs, names, mended, "--html", folder / "many.html")
    leaky = run(folder / "leaky", lambda body: "[/INST] Hello.")
    return {
        "leaky": leaky.bundle / "report.html",
        "run": runs[0] / "report.html",
        "imported": names / "report.html",
        "pair": folder / "pair.html",
        "many": folder / "many.html",
    }


@pytest.fixture(scope="module")
def browser(pages):
    """The runs come first, since Playwright keeps an event loop going in this thread."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    opened, trouble = [], []

    def visit(path, width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("request", lambda r: r.url == path.as_uri() or trouble.append(r.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.goto(path.as_uri())
        opened.append(page)
        return page

    yield visit
    for page in opened:
        page.close()
    assert trouble == []


def words(page, selector):
    return " ".join(page.inner_text(selector).split())


def test_the_first_screen_gives_the_score_the_doubts_and_what_to_fix(visit, pages):
    page = visit(pages["run"])
    assert "0.33 0.10 to 0.71" in words(page, "#score")
    assert "Gate missed: score at least 0.5" in words(page, "#score")
    assert "With route failures left out, the score would be 0.40" in words(page, "#trust")
    assert "whether the reply to the customer is true" in words(page, "#trust")
    assert "model 6 of 10 failed trials" in words(page, "#fix")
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


def test_a_square_opens_its_transcript_and_diff_and_keys_move_on(visit, pages):
    page = visit(pages["run"])
    page.get_by_label("hold #1: state.wrong-value").click()
    assert "Put order 16 on hold." in words(page, "#trial")
    assert 'is "cancelled", expected "on_hold"' in words(page, "[data-kind=check]")
    page.keyboard.press("ArrowRight")
    assert words(page, "#trial-title") == "hold #2"
    page.keyboard.press("Escape")
    assert page.is_hidden("dialog")


def test_the_grid_narrows_by_cause_and_by_tag(visit, pages):
    page = visit(pages["run"])
    tasks = page.locator(".task bdi")
    assert tasks.all_inner_texts() == ["cancel-both", "hold", "loop", "flaky", "ship"]
    page.fill("#search", "One-Row")
    assert tasks.all_inner_texts() == ["hold", "flaky", "ship"]
    page.select_option("#kind", "route.rejected")
    assert tasks.all_inner_texts() == ["flaky"]
    page.fill("#search", "nothing")
    assert words(page, "#shown") == "No task matches."


def test_outcomes_are_told_apart_without_colour(visit, pages):
    page = visit(pages["run"], forced_colors="active")
    assert "".join(page.locator("#grid .cell").all_inner_texts()) == "✕✕✕✕✕✕BBBR✓✓✓✓✓"
    assert "R failed: route" in words(page, "#legend")


def test_what_a_model_or_a_route_wrote_stays_text(visit, pages):
    page = visit(pages["run"])
    assert HOSTILE[:100] in words(page, "#failures")
    page.click("#fix button")
    said = page.locator("[data-kind=assistant] pre").last.inner_text()
    assert said.startswith(HOSTILE.partition("\x1b")[0])
    assert r"\u001b[31m \u0000 \u202e" in said
    assert page.locator("img, a, iframe").count() == 0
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
    page.click("#failures button")
    assert words(page, "#trial-title") == f"{MARKUP} #0"
    assert "holds no transcript" in words(page, "#trial")


@pytest.mark.parametrize("name", ["run", "imported", "pair", "many"])
@pytest.mark.parametrize(("scheme", "paper"), [("light", 252), ("dark", 20)])
def test_a_page_fits_a_phone_and_is_legible_in_light_and_dark(visit, pages, name, scheme, paper):
    page = visit(pages[name], width=360, color_scheme=scheme, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert background.startswith(f"rgb({paper},")
    assert page.evaluate(FAINTEST_TEXT) >= 4.5
    if name in ("run", "imported"):
        page.tap("#grid .cell")
        assert page.evaluate("document.querySelector('dialog').scrollWidth") <= 360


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


def test_a_long_run_keeps_its_failures_and_says_what_it_leaves_out(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "CELLS", 400)
    rows = [(f"t{task}", n, int(task < 490), "") for task in range(500) for n in range(2)]
    page = visit(imported(tmp_path / "long", rows) / "report.html")
    assert "The grid holds 400 of 1,000 trials" in words(page, "#left-out")
    assert page.locator("#grid .failed").count() == 20
    page.click("#more")
    assert words(page, "#shown") == "180 of 200 tasks."


def test_a_long_transcript_keeps_both_ends_and_marks_the_cut(visit, pages, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "STORY_CHARACTERS", 500)
    monkeypatch.setattr(grid, "STORIES", 4)
    call("report", pages["run"].parent, "--html", tmp_path / "page.html", status=1)
    page = visit(tmp_path / "page.html")
    assert "The transcripts of 11 of 15 trials" in words(page, "#left-out")
    page.get_by_label("loop #0").click()
    assert re.search(r"Ship the order.*entries are left out.*list_orders", words(page, "#trial"))


def test_a_run_with_no_score_says_why_and_shows_what_is_pending(visit, tmp_path, request):
    log = request.config.rootpath / "tests/interchange/inspect_logs/stopped.eval"
    call("import", "inspect", log, "--out", tmp_path, status=4)
    page = visit(tmp_path / "report.html")
    assert "No score The run is incomplete, with 5 of 12 trials pending" in words(page, "#score")
    assert page.locator("#grid .pending").count() == 5
