"""`evalpact view FOLDER` in Chromium, and what tells served runs apart."""

import json
import shutil
import subprocess
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from evalpact_runner import InputError, run_contract
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.finding import find_bundles
from evalpact_runner.bundle.writer import open_writer
from evalpact_runner.report.page.score_plot import Point, score_plot
from evalpact_runner.report.page.task_history import is_flaky
from tests.support.browser import MARKUP, viewed, words
from tests.support.bundles import asked, reseal, rewrite
from tests.support.commands import call, questions, write_contract
from tests.support.servers import scripted_route

pytestmark = pytest.mark.xdist_group("chromium")


def make_week(folder):
    """Question 1 fails once by chance. Question 2 fails until the temperature changes."""
    wrong, runs = {2}, folder / "runs"
    with scripted_route(lambda body: (n := asked(body)) and ("7" if n in wrong else "42")) as route:
        tasks = [*questions(3), questions(4)[3] | {"id": MARKUP}]
        prices = {"price": {"input": 1000, "output": 2000}}
        contract = write_contract(folder / "source", route.url, tasks, route=prices)
        git = ["git", "-C", contract.parent, "-c", "user.name=a", "-c", "user.email=a@a.test"]
        subprocess.run([*git, "init", "-q"], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
        call("run", contract, "--out", runs / "main/run", "--note", MARKUP)
        wrong.add(1)
        call("run", contract, "--out", runs / "pr/run", "--note", "once more")
        wrong.clear()
        cold = {"model.temperature": 0}
        run_contract(contract, folder / "cold", set=cold, note="colder", progress=False)
        call("rerun", runs / "pr/run", "--out", runs / "retry", "--note", "the failures")
    (runs / "z/deep").mkdir(parents=True)
    shutil.make_archive(runs / "z/deep/cold", "zip", folder, "cold")
    call("export", runs / "main/run", "--public", "--out", runs / "shared")
    (folder / "theirs.csv").write_text("task_id,reward\na,1\nb,0\n")
    call("import", "csv", folder / "theirs.csv", "--out", runs / "theirs")
    return runs


@pytest.fixture(scope="session")
def week(tmp_path_factory):
    return make_week(tmp_path_factory.mktemp("week"))


@pytest.fixture
def copy(week, tmp_path):
    return shutil.copytree(week, tmp_path / "runs")


@pytest.fixture
def tab(browser):
    """For a page that is meant to meet a refusal."""
    with browser.new_context() as context:
        context.set_default_timeout(15_000)
        yield context.new_page()


def row(page, name):
    return page.locator(f".history tr:has(th b:text-is('{name}'))")


def test_each_run_has_its_commit_note_change_score_and_cost(visit, week):
    header = json.loads((week / "pr/run/run.json").read_text())
    cost = json.loads((week / "pr/run/summary.json").read_text())["usage"]["model"]["cost"]
    with viewed(week) as url:
        page = visit(url)
        when, commit, note, changed, score, spent = (
            row(page, "pr/run").locator("td").all_inner_texts()
        )
        assert when == header["started"][:16].replace("T", " ")
        assert (commit, note, score[:4]) == (header["git"]["commit"][:9], "once more", "0.50")
        assert "nothing in the contract" in changed
        assert float(spent) == pytest.approx(cost, rel=0.01)
        expect(row(page, "cold.zip")).to_contain_text("model: temperature 0.7 → 0")
        expect(row(page, "cold.zip")).to_contain_text("colder")
        expect(row(page, "main/run")).to_contain_text(MARKUP)
        expect(row(page, "retry")).to_contain_text("the failures")
        plotted = page.locator(".contract:has(h2:text-is('test')) circle").all_text_contents()
        assert [said.partition(" [")[0] for said in plotted] == [
            "main/run: 0.75",
            "pr/run: 0.50",
            "cold.zip: 1.00",
        ]
        page.goto("about:blank")


def test_what_is_not_a_whole_run_is_labelled(visit, copy):
    for name in ("main/run", "pr/run"):
        (copy / name / "manifest.json").unlink()
    with viewed(copy) as url, open_writer(copy / "pr/run", Encoder()):
        page = visit(url)
        for name, kind in {
            "pr/run": "under way",
            "main/run": "stopped, not sealed",
            "theirs": "imported",
            "shared": "public export",
            "retry": "rerun",
        }.items():
            expect(row(page, name).locator("th .kind")).to_have_text(kind)
        expect(row(page, "pr/run")).to_contain_text("none yet")
        page.goto("about:blank")


def test_a_long_list_starts_with_the_latest_runs(visit, week, tmp_path):
    for n in range(17):
        shutil.copytree(week / "theirs", tmp_path / f"copy-{n:02}")
    with viewed(tmp_path) as url:
        page = visit(url)
        expect(page.locator(".history tbody tr")).to_have_count(15)
        page.click("text=Show all 17 runs")
        expect(page.locator(".history tbody tr")).to_have_count(17)
        page.goto("about:blank")


def test_any_two_are_compared_with_the_earlier_first(visit, week):
    with viewed(week) as url:
        page = visit(url)
        for name in ("main/run", "cold.zip", "pr/run"):
            row(page, name).locator("input").check()
        page.click("#compare")
        expect(page.locator("h1")).to_have_text("pr/run against cold.zip")
        page.click("#rows a")
        expect(page.locator("#trial")).to_contain_text("six times seven")
        page.click("#close")
        page.click(".pages a:text('All runs')")
        expect(row(page, "cold.zip")).to_contain_text("verified")
        expect(row(page, "main/run")).not_to_contain_text("verified")
        page.goto("about:blank")


def test_a_fix_or_a_break_that_lasts_is_not_flaky():
    named = {"p": "passed", "f": "failed", "m": "mixed"}
    histories = ("p", "ff", "fpp", "ffppp", "ppff", "pf", "pfp", "pfpp", "m", "mpp")
    flaky = [each for each in histories if is_flaky([named[letter] for letter in each])]
    assert flaky == ["pf", "pfp", "pfpp", "m", "mpp"]


def test_a_flaky_task_comes_first_and_leads_to_its_failure(visit, copy):
    shutil.rmtree(copy / "retry")
    with viewed(copy) as url:
        page = visit(url)
        page.click(".contract:has(h2:text-is('test')) header a")
        assert "1 of 4 tasks is flaky, over 3 runs" in words(page, "header")
        assert page.locator(".fared > a").all_inner_texts()[:2] == ["q1", "q2"]
        assert page.locator(".fared").first.locator(".cell").all_inner_texts() == ["✓", "✕", "✓"]
        page.fill("[name=q]", "onerror")
        page.press("[name=q]", "Enter")
        expect(page.locator(".fared")).to_have_count(1)
        page.click(".fared > a")
        expect(page.locator("h1")).to_have_text(MARKUP)
        page.goto(url + "task?contract=test&task=q1")
        assert "1 of 3 runs. It is flaky" in words(page, "header")
        page.click(".cell.failed")
        expect(page.locator("#trial")).to_contain_text("Question 1:")
        expect(page.locator("h1")).to_contain_text("pr/run")
        page.goto("about:blank")


def test_damaged_bundles_are_named_and_the_rest_are_listed(visit, copy):
    summary = copy / "pr/run/summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"score": 0.99}))
    (copy / "theirs/run.json").unlink()
    (copy / "cut.zip").write_bytes((copy / "z/deep/cold.zip").read_bytes()[:999])
    with viewed(copy) as url:
        page = visit(url)
        for said in ("pr/run: summary.json was changed", "theirs: run.json is", "cut.zip: it can"):
            assert said in words(page, "#damaged")
        assert words(page, "h1").startswith("4 runs") and "0.99" not in words(page, "main")
        page.goto("about:blank")


@pytest.mark.parametrize("edited", ["summary", "trials"])
def test_an_edited_run_loses_its_figures_once_it_is_opened(tab, copy, edited):
    run = copy / "pr/run"
    if edited == "summary":
        forged = json.loads((run / "summary.json").read_text()) | {"score": 0.51}
        (run / "summary.json").write_text(json.dumps(forged))
        reseal(run, summary=False)
    else:
        rewrite(run / "trials.jsonl", list.pop)
    with viewed(copy) as url:
        tab.goto(url)
        row(tab, "pr/run").locator("th a").click()
        expect(tab.locator("header")).to_contain_text(f"{edited}.json")
        (run / "summary.json").touch()
        tab.go_back()
        expect(tab.locator("#damaged")).to_contain_text("pr/run")
        assert "pr/run" not in tab.locator(".contract:has(h2:text-is('test'))").text_content()


def test_runs_of_one_contract_have_headings_titles_and_links_of_their_own(visit, week):
    with viewed(week / "main/run", week / "pr/run") as url, viewed(week / "pr/run") as alone:
        page = visit(url)
        assert page.locator(".pages a").all_inner_texts() == ["Comparison", "main/run", "pr/run"]
        for name in ("main/run", "pr/run"):
            page.click(f".pages a:text-is('{name}')")
            expect(page.locator("h1")).to_have_text(f"{name} · test")
            assert page.title().startswith(name)
        page.goto("about:blank")
        page = visit(alone)
        assert page.title().startswith("pr/run")
        page.goto("about:blank")


def test_an_old_tab_is_sent_to_the_new_address_and_shows_no_other_run(tab, week):
    with viewed(week / "main/run") as url:
        tab.goto(url)
    with viewed(week / "pr/run", port=urlsplit(url).port):
        tab.click("#rows a")
        expect(tab.locator("#trial")).to_contain_text("out of date")
        expect(tab.locator("#stale")).to_contain_text("started again", timeout=15_000)
        tab.reload()
        assert "Open the whole address" in words(tab, "body")


def test_only_bundles_are_found_and_each_once(copy):
    (copy / "site").mkdir()
    (copy / "site/manifest.json").write_text("{}")
    shutil.make_archive(copy / "site", "zip", copy / "site")
    (copy / "latest").symlink_to(copy / "pr/run")
    (copy / "loop").symlink_to(copy)
    found = [str(path.relative_to(copy)) for path in find_bundles([copy, copy / "pr"])]
    assert found == ["main/run", "pr/run", "retry", "shared", "theirs", "z/deep/cold.zip"]


def test_the_plot_is_an_svg_of_its_own_in_which_text_stays_text():
    svg = ElementTree.fromstring(score_plot([Point(MARKUP, "\x1b", 0.5, (0.25, 1))], MARKUP))
    assert svg.findtext(".//{*}title") == f"{MARKUP}: 0.50 [0.25, 1.00]"
    rules = [line.get("y1") for line in svg.findall("{*}line[@class='rule']")]
    interval = svg.find("{*}line[@class='interval']")
    assert [interval.get("y1"), svg.find("{*}circle").get("cy")] == rules[1:3]
    assert interval.get("y2") == rules[4]


def test_a_note_is_sealed_with_its_run_and_withheld_from_the_public(week):
    call("verify", week / "main/run")
    call("verify", week / "shared")
    assert json.loads((week / "shared/run.json").read_text())["note"] is None
    with pytest.raises(InputError, match="the note is not a text"):
        run_contract(week.parent / "source", note=7)


def test_a_saved_comparison_leads_to_each_report_after_the_folder_moves(visit, week, tmp_path):
    names = {"main": "a #1?", "pr": "50% é"}
    runs = [shutil.copytree(week / k / "run", tmp_path / "old/runs" / v) for k, v in names.items()]
    call("compare", *runs, "--html", tmp_path / "old/pages/deep/comparison.html")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    page = visit(moved / "pages/deep/comparison.html")
    page.click("#rows a")
    links = page.locator("#trial a[href*='report.html']")
    expect(links).to_have_count(2)
    reached = links.evaluate_all("links => links.map((link) => link.href.split('#')[0])")
    assert reached == [(moved / "runs" / name / "report.html").as_uri() for name in names.values()]
