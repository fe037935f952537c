"""A harness that exits 0 although some of its samples got no reply, or no score."""

from pathlib import Path

import pytest

from tests.harness.test_driver import (
    INCOMPLETE,
    asked,
    causes,
    cuts,
    doubles,
    error,
    init,
    paid,
    run,
    summary,
)
from tests.support.commands import call_json
from tests.support.servers import scripted_route


def rejects_2(body):
    return error(400) if asked(body) == 2 else doubles(body)


def edit(old, new):
    script = Path("harness.py")
    assert old in script.read_text()
    script.write_text(script.read_text().replace(old, new))


@pytest.mark.parametrize("ways", ["drops", "drops csv", "drops csv prompt", "csv reply_ids"])
def test_a_failed_request_that_no_sample_has_leaves_no_score_until_it_is_answered(ways):
    with scripted_route(rejects_2) as route:
        init(route, *ways.split())
        assert "route.rejected" in run(status=INCOMPLETE)
        route.play = doubles
        assert call_json("resume", "../run")["score"] == 0.8
    assert paid(route) == [1, 2, 4, 5, 6, 2]


def test_a_sample_that_was_dropped_for_a_cut_reply_leaves_no_score():
    with scripted_route(cuts(2)) as route:
        init(route, "drops")
        assert "route.output-cut" in run(status=INCOMPLETE)


def test_a_lower_coverage_allows_it():
    with scripted_route(rejects_2) as route:
        init(route, "drops")
        assert "leaves out" in run("--set", "grader.min_coverage=0.8")
    assert summary()["score"] == 1
    assert call_json("replay", "../run")["identical"]


def test_a_request_with_no_reply_is_tied_by_the_reply_before_it():
    def play(body):
        first = {"messages": body["messages"][:1]}
        return error(400) if asked(first) == 4 and not asked(body) else doubles(first)

    with scripted_route(play) as route:
        init(route, "talks", "csv", "reply_ids")
        edit('= document["id"]', '= ids.get(question, "") + " " + document["id"]')
        run()
    assert causes() == [None, "check.failed", "route.rejected", None, None]


def test_a_first_request_with_no_reply_is_tied_by_its_prompt_in_any_letter_case():
    with scripted_route(rejects_2) as route:
        init(route, "csv", "reply_ids", "prompt")
        edit('f",{way}"', 'f",{way.title()}"')
        run()
    assert causes() == [None, "route.rejected", None, None, None]


def test_an_empty_reward_is_unscored():
    with scripted_route(rejects_2) as route:
        init(route, "csv", "prompt")
        edit("str(scores[n])", 'str(scores[n] or "")')
        assert "1 unscored" in run(status=INCOMPLETE)
    assert summary()["score"] is None


def test_requests_that_no_sample_has_are_counted_as_spent():
    with scripted_route(doubles) as route:
        init(route, "csv")
        said = run()
    assert f"spent: outside any sample {len(paid(route))} requests" in said
