"""The pages' addresses and Back, in Firefox."""

import pytest

from tests.support.browser import MARKUP
from tests.support.firefox import firefox

pytestmark = pytest.mark.xdist_group("chromium")  # For the bundles that it shares.

TITLE = "document.querySelector('dialog[open] h2')?.textContent ?? 'closed'"
SHOWN = "document.getElementById('shown').textContent"
CAUSE = "document.querySelector('[name=cause]').value"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


def test_back_forward_and_reload_keep_the_list_and_the_trial(tab, pages):
    tab.goto(pages["run"].as_uri())
    tab.click("#failures a[href='#cause=budget.steps']")
    tab.click("#rows a")
    tab.click("#next")
    tab.click("#next")
    tab.reload()
    tab.expect(TITLE, "loop #2")
    tab.travel(-1)
    for expression, value in ((TITLE, "closed"), (SHOWN, "3 trials"), (CAUSE, "budget.steps")):
        tab.expect(expression, value)
    tab.travel(-1)
    tab.expect(SHOWN, "10 trials")
    tab.expect(CAUSE, "")
    tab.travel(2)
    tab.expect(TITLE, "loop #2")


def test_an_address_opens_a_trial_whatever_its_name(tab, pages):
    tab.goto(pages["imported"].as_uri())
    tab.click("#rows a[href*=onerror]")
    tab.reload()
    tab.expect(TITLE, f"{MARKUP} #0")


def test_back_from_a_runs_report_finds_the_flipped_task(tab, pages):
    tab.goto(pages["flips"].as_uri() + "#change=lost&task=q4")
    tab.click(".why .beside > :last-child p > a")
    tab.expect(TITLE, "q4 #0")
    tab.click("#back")
    tab.expect(TITLE, "q4: lost")
    tab.expect("document.getElementById('place').textContent", "2 of 13")
