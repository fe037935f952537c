import json
import sys

import pytest

from evalpact.rig import Failure
from tests.support.worlds import graded, texts, world_contract

TOOLS = '''
import random
import uuid
from datetime import datetime

DRAW = random.Random(0)

def _id(state, table):
    style = state["style"]
    if style == "highest":
        return max(map(int, state[table]), default=0) + 1
    if style in ("uuid", "hex"):
        made = uuid.UUID(int=DRAW.getrandbits(128), version=4)
        return str(made) if style == "uuid" else made.hex[:8]
    state["next_id"] += 1
    return state["next_id"] - 1 if style == "counter" else f"T-{state['next_id'] - 1}"


def _find(state, title):
    return next(t["id"] for t in state["tickets"].values() if t["title"] == title)


def make(state: dict, title: str, quantity: int = 1, seats: int = 1) -> str:
    """Make."""
    key = _id(state, "tickets")
    state["tickets"][str(key)] = {"id": key, "title": title, "quantity": quantity, "seats": seats}
    return str(key)


def drop(state: dict, title: str) -> None:
    """Drop."""
    del state["tickets"][str(_find(state, title))]


def note(state: dict, title: str, text: str, field: str = "ticket_id") -> None:
    """Note."""
    state["notes"].append({"id": _id(state, "tickets"), field: _find(state, title), "text": text})


def pin(state: dict, title: str, field: str = "ticket") -> None:
    """Pin."""
    state["desk"][field] = _find(state, title)


def tell(state: dict, title: str) -> None:
    """Tell."""
    state["desk"]["said"] = f"See {_find(state, title)}, please."


def seat(state: dict, row: str, number: int, who: str) -> None:
    """Seat."""
    state["places"][f"{row}{number}"] = {"who": who}


def buy(state: dict, name: str) -> None:
    """Buy."""
    key = next(k for k, product in state["products"].items() if product["name"] == name)
    state["cart"][key] = 1


def tag(state: dict, text: str) -> None:
    """Tag."""
    state["desk"]["tags"].append(text)


def flip(state: dict) -> None:
    """Flip."""
    state["desk"]["tags"].reverse()


def pay(state: dict, amount: float) -> None:
    """Pay."""
    state["desk"]["paid"] += amount


def stamp(state: dict, at: str = "") -> None:
    """Stamp."""
    state["desk"]["at"] = at or datetime.now().isoformat()
'''
NAMES = ("make", "drop", "note", "pin", "tell", "seat", "buy", "tag", "flip", "pay", "stamp")
STYLES = ["counter", "prefixed", "highest", "uuid", "hex"]
X, Y = ("make", {"title": "x"}), ("make", {"title": "y", "quantity": 2, "seats": 2})


@pytest.fixture
def verdict(tmp_path):
    def grade(gold, agent, style="counter", start=(), **keys):
        (tmp_path / "id_desk.py").write_text(TOOLS, encoding="utf-8")
        state = {"style": style, "next_id": 1, "tickets": {}, "notes": [], "places": {}, "cart": {}}
        state |= {"products": {"1": {"name": "pen"}, "2": {"name": "ink"}}}
        state |= {"desk": {"tags": ["a", "b"], "paid": 0}} | dict(start)
        (tmp_path / "state.json").write_text(json.dumps(state), encoding="utf-8")
        tools = [f"id_desk:{name}" for name in NAMES]
        environment = {"kind": "python", "tools": tools, "setup": "state.json"}
        calls = [{"tool": tool, "arguments": arguments} for tool, arguments in gold]
        check = {"kind": "state-diff", **keys}
        return graded(world_contract(tmp_path, environment, check, {"calls": calls}), *agent)

    yield grade
    sys.modules.pop("id_desk", None)


def on(tool, title, **more):
    return tool, {"title": title, **more}


@pytest.mark.parametrize("style", STYLES)
def test_made_ids_are_matched_with_the_links_to_them(verdict, style):
    gold = [X, Y, on("note", "x", text="hi"), on("pin", "y")]
    assert verdict(gold, [Y, X, *gold[2:]], style).passed
    for wrong in ([on("note", "y", text="hi"), gold[3]], [gold[2], on("pin", "x")]):
        found = verdict(gold, [Y, X, *wrong], style)
        assert (found.cause, len(texts(found))) == ("state.wrong-value", 1), texts(found)
    assert verdict([X, Y], [Y], style).cause == "state.missing-change"
    assert verdict([X], [Y, X], style).cause == "state.extra-change"


@pytest.mark.parametrize("style", STYLES)
def test_a_number_that_equals_a_new_id_is_not_renamed(verdict, style):
    for field in ("quantity", "seats"):
        gold = [on("make", "x", **{field: 1}), on("make", "y", **{field: 2})]
        assert verdict(gold, gold[::-1], style).passed
        crossed = [on("make", "y", **{field: 1}), on("make", "x", **{field: 2})]
        assert verdict(gold, crossed, style).cause == "state.wrong-value"


@pytest.mark.parametrize("style", STYLES)
def test_a_record_made_and_removed_leaves_no_trace(verdict, style):
    assert verdict([X], [Y, X, on("drop", "y")], style).passed


def test_an_ignored_id_still_tells_where_a_link_leads(verdict):
    note = on("note", "x", text="p")
    keys = {"ignore": ["notes.*.id", "tickets.*.id"], "unordered": ["notes"]}
    assert verdict([X, Y, note], [Y, X, note], **keys).passed
    crossed = [Y, X, on("note", "y", text="p")]
    assert not verdict([X, Y, note], crossed, **keys).passed


def test_the_id_of_a_removed_record_may_be_given_again(verdict):
    start = {"tickets": {"1": {"id": 1, "title": "a"}, "2": {"id": 2, "title": "b"}}}
    calls = [X, on("drop", "b")]
    assert verdict(calls, calls[::-1], "highest", start).passed
    assert verdict(calls[::-1], calls, "highest", start).passed
    assert not verdict(calls[::-1], [X], "highest", start).passed


@pytest.mark.parametrize("style", ["prefixed", "uuid"])
def test_an_id_is_followed_into_a_sentence(verdict, style):
    assert verdict([X, Y, on("tell", "x")], [Y, X, on("tell", "x")], style).passed
    assert not verdict([X, Y, on("tell", "x")], [Y, X, on("tell", "y")], style).passed


def test_a_key_that_the_agent_chooses_is_not_renamed(verdict):
    def seats(*numbers):
        pairs = zip(numbers, "pq", strict=True)
        return [("seat", {"row": "A", "number": n, "who": who}) for n, who in pairs]

    assert not verdict(seats(1, 2), seats(2, 1)).passed
    pen, ink = (("buy", {"name": name}) for name in ("pen", "ink"))
    assert not verdict([pen], [X, on("drop", "x"), ink], "highest").passed


def test_a_field_that_may_be_a_link_is_left_to_the_contract_when_it_matters(verdict):
    pin = on("pin", "x", field="case_id")
    assert verdict([X, Y, pin], [X, Y, pin]).passed
    with pytest.raises(Failure, match=r'link-undecided.*"desk.case_id" = "tickets"'):
        verdict([X, Y, pin], [Y, X, pin])
    assert verdict([X, Y, pin], [Y, X, pin], links={"desk.case_id": "tickets"}).passed
    assert not verdict([X, Y, pin], [Y, X, pin], links={"desk.case_id": ""}).passed


def test_order_alone_is_undecided_until_the_contract_says(verdict):
    gold = [("tag", {"text": text}) for text in "cd"]
    with pytest.raises(Failure, match=r'order-undecided.* unordered = \["desk.tags"\]'):
        verdict(gold, gold[::-1])
    assert verdict(gold, gold[::-1], unordered=["desk.tags"]).passed
    assert verdict(gold, gold[::-1], ordered=["desk.tags"]).cause == "state.wrong-value"
    assert verdict(gold, [*gold[::-1], X]).cause == "state.extra-change"
    assert verdict([("flip", {})], []).cause == "state.missing-change"


@pytest.mark.parametrize("style", ["counter", "uuid"])
def test_records_in_a_list_are_matched_by_what_they_hold(verdict, style):
    notes = [on("note", "x", text="p"), on("note", "y", text="q")]
    crossed = [on("note", "y", text="p"), on("note", "x", text="q")]
    assert verdict([X, Y, *notes], [Y, X, *notes], style).passed
    with pytest.raises(Failure, match=r"only the order of notes differs"):
        verdict([X, Y, *notes], [Y, X, *notes[::-1]], style)
    assert verdict([X, Y, *notes], [Y, X, *notes[::-1]], style, unordered=["notes"]).passed
    assert not verdict([X, Y, *notes], [Y, X, *crossed], style).passed


@pytest.mark.parametrize(
    ("gold", "agent", "passes"),
    [
        ([0.1, 0.2, 0.3], [0.3, 0.2, 0.1], True),
        ([0.1, 0.2], [0.3], True),
        ([0.1, 0.2, -0.3], [-0.3, 0.2, 0.1], True),
        ([1e6, 0.1, -1e6], [0.1], True),
        ([1e9 + 0.01], [1e9 + 0.02], False),
        ([1e13, 0.01], [1e13, 0.02], False),
        ([1e-15], [2e-15], False),
        ([0.1, 0.2], [0.3000001], False),
    ],
)
def test_a_sum_is_equal_in_any_order_and_a_cent_is_a_difference(verdict, gold, agent, passes):
    gold, agent = ([("pay", {"amount": amount}) for amount in side] for side in (gold, agent))
    assert verdict(gold, agent).passed == passes


def test_the_real_time_of_a_change_is_not_compared(verdict):
    now, chosen = ("stamp", {}), ("stamp", {"at": "2020-01-01T00:00:00"})
    assert verdict([now], [now]).passed
    assert not verdict([now], []).passed
    assert not verdict([now], [chosen]).passed
    assert not verdict([chosen], [now]).passed
