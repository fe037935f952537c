"""A gold whose day and month could change places."""

import pytest

from tests.graders.test_answers import cause_of
from tests.support.commands import call_json, lines, write_contract
from tests.support.servers import scripted_route


@pytest.mark.parametrize(
    ("order", "reply", "cause"),
    [
        ("day-first", "1 February 2024", None),
        ("day-first", "2 January 2024", "answer.wrong"),
        ("month-first", "2 January 2024", None),
        (None, "1 February 2024", "grader.date-undecided"),
        (None, "3 March 2024", "answer.wrong"),
        (None, "01/02/2024", None),
    ],
)
def test_date_order_settles_it_and_other_golds_do_not(tmp_path, order, reply, cause):
    tasks = [
        {"id": f"t{n}", "prompt": f"When was event {n}?", "gold": {"answer": gold}}
        for n, gold in enumerate(["01/02/2024", "20/07/1969"])
    ]
    grader = {"checks": [{"kind": "exact", "date_order": order}]}
    with scripted_route(lambda body: reply if "When was" in str(body) else None) as route:
        contract = write_contract(tmp_path, route.url, tasks, grader=grader)
        status = 4 if cause == "grader.date-undecided" else 0
        call_json("run", contract, "--task", "t0", "--out", tmp_path / "run", status=status)
    [trial] = lines(tmp_path / "run/trials.jsonl")
    assert trial["cause"] == cause
    assert ("2024-01-02 or 2024-02-01" in (trial["detail"] or "")) == bool(status)


WHEN, DAY, PAIR = "When did it land?", "1969-07-20", '{"a": 1, "b": 2}'


@pytest.mark.parametrize(
    ("kind", "prompt", "gold", "right", "wrongs"),
    [
        (
            "exact",
            WHEN,
            DAY,
            "It landed on July 20, 1969.",
            ["It landed before July 20, 1969."],
        ),
        (
            "contains",
            WHEN,
            DAY,
            "It landed after four days, on 20 July 1969.",
            ["Before July 20, 1969", "16-20 July 1969", "20 July 1969 BC"],
        ),
        (
            "exact",
            "Give the pair.",
            PAIR,
            'Here it is:\n```json\n{"b":2,"a":1}\n```\nI hope that helps.',
            [
                '{"b":2,"a":5,"a":1}',
                '{"b":2,"a":1} is wrong.',
                'Input: {"b":2,"a":1}\nOutput: null',
                '{"b":2,"a":1}\nAnswer: none',
            ],
        ),
        ("exact", "Sort.", "[1, 2]", "It is [1,2].", ["x[1,2]", "[1,2] + 3", "It is 7 [1,2]."]),
        ("exact", "Sort.", "[1, 2]", "Swap [2,1].\nAnswer: [1,2]", ["[1,2]?\nAnswer: [2,1]"]),
    ],
)
def test_another_spelling_passes_no_wrong_reply(tmp_path, kind, prompt, gold, right, wrongs):
    def passes(reply):
        return cause_of(tmp_path, kind, {}, gold, reply, prompt=prompt) is None

    assert [reply for reply in (right, *wrongs) if passes(reply)] == [right]
