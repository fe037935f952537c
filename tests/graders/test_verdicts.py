"""What a verdict records, and what it does not depend on."""

import asyncio
import random

import pytest

import evalpact
from evalpact.rig import Case, Work
from evalpact_runner.assemble import assemble
from tests.support.commands import write_contract

EXACT = {"kind": "exact", "normalize": ["trim", "spaces", "case", "punctuation", "articles"]}
NUMBER, CHOICE = {"kind": "number"}, {"kind": "choice"}
OBJECT = {"kind": "json-schema", "schema": {"type": "object"}}
UNRELATED = [
    *("Use a friendly style.", "Today is in 2026.", "We sell minifigures.", "Dates use ISO 8601."),
    *("The forest is 100% pine.", "Sorry for the 2 typos.", "Thus the other 6 go to Bob."),
    *("Keep the keys sorted.", "Have a nice day!", "Can I help you further?", "Mind the format."),
]


def verdicts(folder, check, gold, asked, system=None):
    """The verdict on each pair of a prompt and a reply."""
    tasks = [
        {"id": f"t{n}", "prompt": prompt, "gold": {"answer": gold}}
        for n, (prompt, _) in enumerate(asked)
    ]
    tables = {"grader": {"checks": [check]}, "scaffold": {"system": system}}
    contract = evalpact.load(write_contract(folder, tasks=tasks, **tables))

    async def grade():
        async with assemble(contract) as rig:
            return [
                await rig.grade(Case(task, contract.gold[task.id], Work(reply), rig.environment))
                for task, (_, reply) in zip(contract.tasks, asked, strict=True)
            ]

    return [each[check["kind"]] for each in asyncio.run(grade())]


@pytest.mark.parametrize(
    ("check", "gold", "rights", "wrongs"),
    [
        (EXACT, "Kenya", ["Kenya", "It was in Kenya in 1952."], ["Answer: Chad", "Kenya or Chad"]),
        (EXACT, "1969-07-20", ["July 20, 1969"], ["Answer: July 21, 1969"]),
        (EXACT | {"literal": True}, "1969-07-20", ["1969-07-20"], ["July 20, 1969"]),
        (EXACT, '{"a": 1, "b": 2}', ['{"b":2,"a":1}'], ['{"b":1,"a":2}']),
        (EXACT, "} >", ["} >", "Answer: } >"], ["Answer: } } >"]),
        ({"kind": "contains"}, "1969-07-20", ["It was on 20 July 1969."], ["It was in 1969."]),
        (NUMBER, 18, ["18", "Answer: 18", "#### 18", "A: 18"], ["6", "Answer: at least 18"]),
        (NUMBER, 0.5, ["50%"], ["The answer is 5%."]),
        (CHOICE, "B", ["B", "The answer is (B).", "I think B is correct."], ["Answer: C"]),
        ({"kind": "math"}, "1/2", [r"\boxed{0.5}", "1/2"], ["Answer: $6$"]),
        (OBJECT, "x", ['{"a": 1}', '```json\n{"a": 1}\n```'], ["[1]"]),
        ({"kind": "regex"}, "colou?r", ["A color."], ["A collar."]),
    ],
)
def test_unrelated_words_move_no_verdict(tmp_path, check, gold, rights, wrongs):
    chance = random.Random(25)

    def words():
        return " ".join(chance.sample(UNRELATED, chance.randint(1, 3)))

    replies = [*rights, *wrongs] * 8
    for _ in range(3):
        asked = [(f"{words()} What is it? {words()}", f"{each}\n\n{words()}") for each in replies]
        found = verdicts(tmp_path, check, gold, asked, system=words())
        moved = [
            pair
            for pair, reply, verdict in zip(asked, replies, found, strict=True)
            if verdict.passed != (reply in rights)
        ]
        assert moved == []


@pytest.mark.parametrize(
    ("check", "gold", "reply", "found", "decided_by"),
    [
        (EXACT, "Paris", "**Paris**", "alone", "rules"),
        (EXACT, "Paris", "It lies in Paris, on the Seine.", "prose", "rules"),
        (EXACT, "John F. Kennedy", "JFK", "alone", "wording"),
        (EXACT, "John F. Kennedy", "Answer: JFK", "marked", "wording"),
        (EXACT, "Paris", " ", None, "rules"),
        (EXACT | {"judge": False}, "Paris", "Lyon", "alone", "rules"),
        (EXACT | {"whole_reply": True}, "Paris", "It is Paris", "alone", "rules"),
        (EXACT | {"extract": "City: (.+)"}, "Paris", "Paris", None, "rules"),
        (EXACT | {"literal": True}, "1969-07-20", "20 July 1969", "alone", "rules"),
        (EXACT, "} >", "Answer: } ]", "marked", "rules"),
        (EXACT, "B", "C", "alone", "rules"),
        (EXACT, "B", "It is the second one.", "prose", "wording"),
        (EXACT, '{"a": 1}', '{"a": 2, "b": 3, "c": 4}', "alone", "rules"),
        (NUMBER, 18, "18", "alone", None),
        (NUMBER, 18, "She has 18 left.", "prose", None),
        (CHOICE, "B", "Answer: C", "marked", None),
        ({"kind": "math"}, "2", r"So it is \boxed{2}.", "marked", None),
        (OBJECT, "x", 'Here it is: {"a": 1}', "prose", None),
    ],
)
def test_a_verdict_says_how_it_was_reached(tmp_path, check, gold, reply, found, decided_by):
    [verdict] = verdicts(tmp_path, check, gold, [("What is it?", reply)])
    assert (verdict.found, verdict.decided_by) == (found, decided_by)
