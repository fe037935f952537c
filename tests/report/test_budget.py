"""What a page spends its bytes on."""

import json
import re

import pytest

from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page import run_page, stories
from evalpact_runner.report.page.reading import Reading
from evalpact_runner.report.page.trials import Ranking

pytestmark = pytest.mark.xdist_group("chromium")  # For the bundles that it shares.


def embedded(html):
    return json.loads(re.search('id="stories">(.*?)</script>', html)[1])


def test_an_error_that_repeats_comes_after_every_failure_that_differs(pages):
    good, broken = (StoredBundle(pages[name].parent) for name in ("good", "broken"))
    ranking = Ranking(Reading(good))
    for trial in (*broken.trials(), *good.trials()):
        ranking.add(trial)
    rows = ranking.ranked(())
    assert sorted(row.cause for row in rows.distinct) == [
        *["answer.wrong"] * 4,
        "route.server-error",
    ]
    assert [row.cause for row in rows.repeats] == ["route.server-error"] * 14


def test_a_text_that_trials_share_is_held_once(pages):
    html = pages["run"].read_text()
    assert len(embedded(html)["told"]) == 15
    assert json.dumps(embedded(html)).count("You run an order desk") == 1


def test_a_text_too_long_for_a_file_loses_whole_lines_from_its_middle(pages, monkeypatch):
    monkeypatch.setattr(stories, "MOST_ROOM", 0)
    monkeypatch.setattr(stories, "REASON_ROOM", 1000)
    bundle = StoredBundle(pages["outside"].parent)
    values = embedded(run_page(bundle, bundle.summary()))["values"]
    lines = next(text for kind, _, text, *_ in values[:-1] if kind == "fault").splitlines()[1:]
    (cut,) = [line for line in lines if not re.fullmatch(r"line (\d+) differs \.+ end \1", line)]
    assert "evalpact view shows them" in cut and lines[-1].endswith("end 299")


def test_throttling_is_told_beside_the_score(pages):
    bundle = StoredBundle(pages["good"].parent)
    summary = bundle.summary()
    summary["metrics"] |= {"throttled_requests": 12, "throttled_s": 3.5}
    assert "12 requests had to be sent again, in case of overload. That took 3.5 s" in run_page(
        bundle, summary
    )
