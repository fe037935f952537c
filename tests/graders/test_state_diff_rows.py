import itertools
import random

import pytest

from evalpact.rig import Failure
from evalpact.rig.tables import Table
from evalpact_runner.graders.state_diff import rows
from tests.support.worlds import graded, sqlite_contract, texts

WORLD = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, status, note, last_ticket REFERENCES Tickets);
CREATE TABLE tickets (id INTEGER PRIMARY KEY, subject);
CREATE TABLE replies (ticket REFERENCES tickets (id), n, body, PRIMARY KEY (ticket, n));
CREATE TABLE flags (id INTEGER PRIMARY KEY REFERENCES orders);
CREATE TABLE codes (id INTEGER PRIMARY KEY, name);
CREATE TABLE log (who, what);
INSERT INTO orders (id, status) VALUES (16, 'pending'), (17, 'pending');
INSERT INTO log VALUES ('a', 1), ('a', 1);
"""
TOOLS = {
    "set": "UPDATE orders SET status = :b, note = :c WHERE id = :a",
    "drop": "DELETE FROM orders WHERE id = :a",
    "open": "INSERT INTO tickets (subject) VALUES (:a)",
    "reply": "INSERT INTO replies VALUES (:a, 1, :b)",
    "link": "UPDATE orders SET last_ticket = :b WHERE id = :a",
    "flag": "INSERT INTO flags VALUES (:a)",
    "code": 'INSERT INTO "codes" (name, [ID]) VALUES (:b, :a)',
    "log": "INSERT INTO log VALUES (:a, :b)",
    "unlog": "DELETE FROM log WHERE rowid = :a",
}
HOLD = ("set", 16, "on_hold")
TWO_TICKETS = [("open", "x"), ("open", "y"), ("reply", 1, "to x"), ("link", 16, 2)]


def verdict(tmp_path, gold, agent, **keys):
    gold, agent = (
        [(tool, dict(zip("abc", values, strict=False))) for tool, *values in side]
        for side in (gold, agent)
    )
    calls = [{"tool": tool, "arguments": arguments} for tool, arguments in gold]
    check = {"kind": "state-diff", **keys}
    path = sqlite_contract(tmp_path, WORLD, TOOLS, check=check, gold=calls and {"calls": calls})
    return graded(path, *agent)


@pytest.mark.parametrize(
    ("gold", "agent"),
    [
        ([], [HOLD, ("set", 16, "pending")]),
        ([HOLD, ("drop", 17)], [("drop", 17), ("set", 16, "x"), HOLD]),
        ([("log", "b", 1), ("log", "c", 2)], [("log", "c", 2.0), ("log", "b", 1)]),
        ([("unlog", 1)], [("unlog", 2)]),
        ([], [("unlog", 1), ("log", "a", 1)]),
        (TWO_TICKETS, [("open", "y"), ("open", "x"), ("reply", 2, "to x"), ("link", 16, 1)]),
        (
            [("open", "x"), ("open", "x"), ("reply", 1, "one"), ("reply", 2, "two")],
            [("open", "x"), ("open", "x"), ("reply", 2, "one"), ("reply", 1, "two")],
        ),
    ],
)
def test_an_equal_change_passes_however_it_was_made(tmp_path, gold, agent):
    assert verdict(tmp_path, gold, agent).passed


@pytest.mark.parametrize(
    ("gold", "agent", "cause", "lines"),
    [
        (
            [HOLD],
            [("set", 16, "cancelled")],
            "wrong-value",
            ['orders[16].status is "cancelled", expected "on_hold"'],
        ),
        (
            [HOLD],
            [],
            "missing-change",
            ['orders[16].status is still "pending", expected "on_hold"'],
        ),
        (
            [HOLD],
            [(*HOLD, "hi")],
            "extra-change",
            ['orders[16].note was changed to "hi", expected to stay null'],
        ),
        ([HOLD], [("drop", 16)], "wrong-value", ["orders[16] was removed, expected to be changed"]),
        ([("drop", 16)], [], "missing-change", ["orders[16] was not removed"]),
        (
            [("open", "x")],
            [],
            "missing-change",
            ['tickets[new] was not added: {"id": 1, "subject": "x"}'],
        ),
        (
            [("open", "x")],
            [("open", "x")] * 2,
            "extra-change",
            ['tickets[2] should not have been added: {"id": 2, "subject": "x"}'],
        ),
        ([("log", "b", 1)], [("log", "b", "1")], "wrong-value", ['log[].what is "1", expected 1']),
        (
            [("log", "b", 1)] * 2,
            [("log", "b", 1)],
            "missing-change",
            ['log[] was not added: {"who": "b", "what": 1}'],
        ),
        (
            TWO_TICKETS,
            [("open", "y"), ("open", "x"), ("reply", 2, "oops"), ("link", 16, 1)],
            "wrong-value",
            ['replies[2, 1].body is "oops", expected "to x"'],
        ),
        (
            TWO_TICKETS,
            [("open", "y"), ("open", "x"), ("reply", 2, "to x"), ("link", 16, 2)],
            "wrong-value",
            ["orders[16].last_ticket is 2, expected 1"],
        ),
    ],
)
def test_each_difference_is_named(tmp_path, gold, agent, cause, lines):
    found = verdict(tmp_path, gold, agent)
    assert (found.cause, found.detail, texts(found)) == (f"state.{cause}", lines[0], lines)


@pytest.mark.parametrize("tool", ["flag", "code"])
def test_an_id_that_the_agent_chooses_is_not_renamed(tmp_path, tool):
    found = verdict(tmp_path, [(tool, 16)], [(tool, 17)])
    assert found.data["counts"] == {"wrong": 0, "missing": 1, "extra": 1}
    assert found.detail.endswith("(and 1 more)")


def test_a_chosen_id_may_be_declared_generated(tmp_path):
    assert verdict(tmp_path, [("code", 1, "x")], [("code", 5, "x")], generated=["codes.id"]).passed


@pytest.mark.parametrize("entry", ["orders.note", "ORDERS.Note", "*.note", "orders.*"])
def test_an_ignored_column_may_differ(tmp_path, entry):
    agent = [(*HOLD, "hi"), ("set", 17, "pending", "hi")]
    assert verdict(tmp_path, [HOLD], agent, ignore=[entry]).passed


def test_an_ignored_key_still_counts_rows_and_links(tmp_path):
    ignore = ["*.id"]
    assert verdict(tmp_path, [("code", 1, "x")], [("code", 5, "x")], ignore=ignore).passed
    crossed = [("open", "y"), ("open", "x"), ("reply", 1, "to x"), ("link", 16, 2)]
    assert not verdict(tmp_path, TWO_TICKETS, crossed, ignore=["tickets.id"]).passed


def test_a_misspelt_ignore_entry_is_an_error(tmp_path):
    with pytest.raises(Failure, match=r"orders\.nte.*did you mean orders\.note"):
        verdict(tmp_path, [HOLD], [HOLD], ignore=["orders.nte"])


NODES = {"node": Table(("id", "label", "next"), ("id",), {"next": ("node", "id")}, generated=True)}


def graph(nodes):
    added = [{"id": key, "label": label, "next": link} for key, label, link in nodes]
    return {"node": {"removed": [], "added": added}}


def renamed(nodes, names):
    return sorted(
        (names[key], label, None if to is None else names[to]) for key, label, to in nodes
    )


def test_ids_match_exactly_when_some_renaming_makes_the_rows_equal():
    draw, outcomes = random.Random(0), set()
    for _ in range(600):
        size = draw.randint(1, 5)
        keys = range(size)
        one, other = (
            [(key, draw.choice("aaab"), draw.choice([None, *keys])) for key in keys] for _ in "12"
        )
        if draw.random() < 0.5:
            other = renamed(one, draw.sample(keys, size))
        equal = any(renamed(one, names) == other for names in itertools.permutations(keys))
        assert equal == (not list(rows.differences(NODES, graph(one), graph(other)))), (one, other)
        outcomes.add(equal)
    assert outcomes == {True, False}


@pytest.mark.parametrize("link", [lambda n: None, lambda n: 0, lambda n: n // 2 * 2])
def test_thousands_of_identical_rows_are_matched(link):
    nodes = [(n, "same", link(n)) for n in range(3000)]
    shuffled = renamed(nodes, random.Random(0).sample(range(3000), 3000))
    assert not list(rows.differences(NODES, graph(nodes), graph(shuffled)))


ADD, DROP_LAST, DROP_FIRST = ("add", {"a": "z"}), ("drop", {"a": 2}), ("drop", {"a": 1})


@pytest.mark.parametrize(
    ("gold", "agent", "passes"),
    [
        ([ADD, DROP_LAST], [DROP_LAST, ADD], True),
        ([("edit", {"a": "z", "b": 2})], [ADD, DROP_LAST], False),
        ([ADD, DROP_LAST], [DROP_LAST, ("add", {"a": "w"})], False),
        ([ADD, DROP_LAST], [DROP_LAST], False),
        ([ADD, DROP_FIRST], [("edit", {"a": "z", "b": 1})], False),
    ],
)
def test_a_new_row_is_new_even_with_the_id_of_one_just_deleted(tmp_path, gold, agent, passes):
    world = "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t (v) VALUES ('x'), ('y')"
    tools = {
        "add": "INSERT INTO t (v) VALUES (:a)",
        "drop": "DELETE FROM t WHERE id = :a",
        "edit": "UPDATE t SET v = :a WHERE id = :b",
    }
    calls = [{"tool": tool, "arguments": arguments} for tool, arguments in gold]
    path = sqlite_contract(tmp_path, world, tools, gold={"calls": calls})
    assert graded(path, *agent).passed == passes
