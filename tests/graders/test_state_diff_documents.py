import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalpact.rig import Failure
from evalpact_runner.graders.state_diff import documents, forms
from evalpact_runner.graders.values import comparable


def compare(began, actual, expected, ignore=(), unordered=()):
    rules = forms.Rules(*(frozenset(map(forms.pattern, each)) for each in (ignore, unordered)))
    found = documents.differences(rules, "", began, actual, expected)
    return [(each.kind, each.text) for each in found]


def card(number, balance):
    return {"id": number, "kind": "gift", "balance": balance}


def test_a_field_is_wrong_missing_or_extra_by_how_it_began():
    began = {"a": 0, "b": 0, "c": 0, "T-1": 0}
    assert compare(began, {"a": 2, "b": 0, "c": 1, "d": 1}, {"a": 1, "b": 1, "c": 0, "T-1": 0}) == [
        ("wrong", "a is 2, expected 1"),
        ("missing", "b is still 0, expected 1"),
        ("extra", "c was changed to 1, expected to stay 0"),
        ("extra", '["T-1"] should not have been removed'),
        ("extra", "d should not have been added: 1"),
    ]


def test_a_list_is_ordered_unless_its_path_says_otherwise():
    one, other = ({"u": {"cards": [card(n, 5) for n in order]}} for order in ([1, 2], [2, 1]))
    assert compare({}, one, other) == [
        ("wrong", "u.cards holds the right items in the wrong order")
    ]
    assert compare({}, one, other, unordered=["*.cards"]) == []


def test_records_in_an_unordered_list_are_paired_before_they_are_compared():
    began, expected = [card(1, 5), card(2, 7)], [card(1, 0), card(2, 7), "x", "x"]
    assert compare(began, ["x", card(2, 7), card(1, 5)], expected, unordered=["."]) == [
        ("missing", "[2].balance is still 5, expected 0"),
        ("missing", '[3] was not added: "x"'),
    ]


def test_one_missing_item_does_not_make_the_later_ones_wrong():
    assert compare([], [2, 3], [1, 2, 3]) == [("missing", "[0] was not added: 1")]


def test_an_ignored_path_may_differ_or_be_absent():
    one, other = [{"at": 1, "v": 1}, {"v": 2}], [{"at": 2, "v": 2}, {"at": 3, "v": 1}]
    assert compare([], one, other, ignore=["*.at"], unordered=["."]) == []


def test_one_is_one_point_zero_and_neither_true_nor_text():
    assert [len(compare(0, value, 1)) for value in (1.0, True, "1", None)] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("key", "path"), [("ignore", "cards.*.balanse"), ("unordered", "cards.*.id")]
)
def test_a_path_that_leads_nowhere_is_an_error(key, path):
    documents.check_paths(key, [path, "cards.*.tags"], [{"cards": []}, {"cards": [{"x": 1}]}])
    with pytest.raises(Failure, match=f"{key} names cards"):
        documents.check_paths(key, [path], [{"cards": []}, {"cards": [card(1, 5)]}])


VALUES = st.recursive(
    st.sampled_from([None, True, 1, 2]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(VALUES, VALUES, VALUES)
def test_there_is_a_difference_to_show_exactly_when_the_states_differ(began, actual, expected):
    assert bool(compare(began, actual, expected)) == (comparable(actual) != comparable(expected))
    assert compare(began, [actual, expected], [expected, actual], unordered=["."]) == []
    found = compare([began], [actual], [expected], unordered=["."])
    assert bool(found) == (comparable(actual) != comparable(expected))
