import itertools
import random

import pytest

from evalpact_runner.graders.state_diff.forms import NewId, Rules, form
from evalpact_runner.graders.state_diff.renaming import renaming


def document(nodes, name, shape):
    """Each node is a label and two links."""
    records = [{"label": label, "to": [name(a), name(b)]} for label, a, b in nodes]
    if shape == "keys":
        return {name(n): record for n, record in enumerate(records)}
    return [record | {"id": name(n)} for n, record in enumerate(records)]


def matched(one, other, shape, rules):
    def facts(nodes, side):
        return (form(rules, document(nodes, lambda n: (int, NewId(side, "t", n)), shape)),)

    names = renaming([facts(one, "a"), facts(other, "b")], "a", ["t"])
    renamed = document(one, lambda n: names[NewId("a", "t", n)].value, shape)
    return form(rules, renamed) == form(rules, document(other, int, shape))


def shuffled(nodes, draw):
    names = draw.sample(range(len(nodes)), len(nodes))
    moved = {names[n]: (label, names[a], names[b]) for n, (label, a, b) in enumerate(nodes)}
    return [moved[n] for n in range(len(nodes))]


@pytest.mark.parametrize("shape", ["keys", "values"])
@pytest.mark.parametrize("rules", [Rules(unordered=frozenset({()})), Rules(loose=True)])
def test_a_renaming_is_found_exactly_when_one_exists(shape, rules):
    draw, outcomes = random.Random(0), set()
    for _ in range(120):
        keys, labels = range(draw.randint(1, 5)), draw.choice(["a", "aaab"])
        # Links that are permutations leave every node looking the same, which is the hard case.
        pick = draw.choice([draw.sample, draw.sample, draw.choices])
        one, other = (
            [
                (draw.choice(labels), *to)
                for to in zip(*(pick(keys, k=len(keys)) for _ in "ab"), strict=True)
            ]
            for _ in "12"
        )
        other = shuffled(one, draw) if draw.random() < 0.6 else other
        wanted = form(rules, document(other, int, shape))
        equal = any(
            form(rules, document(one, names.__getitem__, shape)) == wanted
            for names in itertools.permutations(keys)
        )
        assert matched(one, other, shape, rules) == equal, (one, other)
        outcomes.add(equal)
    assert outcomes == {True, False}


def test_a_long_chain_of_identical_records_is_matched():
    chain = [("a", max(n - 1, 0), n) for n in range(1000)]
    assert matched(chain, shuffled(chain, random.Random(0)), "keys", Rules())
