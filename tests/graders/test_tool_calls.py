import pytest

from evalpact.errors import InputError
from evalpact.rig import Failure
from tests.support.commands import call, lines
from tests.support.servers import script, scripted_route
from tests.support.worlds import graded, sqlite_contract

TOOLS = {"look": "SELECT 1", "pay": "INSERT INTO t VALUES (:a)"}
PAY, OVERPAY, BROKEN = (("pay", {"a": amount, "b": "memo"}) for amount in (5, 500, -1))
GOLD = {"calls": [{"tool": "look"}, {"tool": "pay", "arguments": PAY[1]}]}


def verdict(tmp_path, keys, calls):
    check = {"kind": "tool-calls", **keys}
    path = sqlite_contract(
        tmp_path, "CREATE TABLE t (v CHECK (v > 0))", TOOLS, check=check, gold=GOLD
    )
    return graded(path, *calls)


@pytest.mark.parametrize(
    ("keys", "good", "bad", "cause", "detail"),
    [
        ({"required": ["pay"]}, [PAY], [BROKEN], "missing", "no call to pay went through"),
        (
            {"required": [{"tool": "pay", "arguments": {"a": 5.0}}]},
            [PAY],
            [OVERPAY],
            "missing",
            'no call to pay {"a": 5.0}',
        ),
        ({"forbidden": ["pay"]}, ["look"], ["look", BROKEN], "forbidden", "step 2 called pay"),
        (
            {"forbidden": [{"tool": "pay", "arguments": {"a": 500}}]},
            [PAY],
            [OVERPAY],
            "forbidden",
            "step 1",
        ),
        (
            {"order": ["look", "pay"]},
            ["look"],
            [PAY, "look", PAY],
            "order",
            "step 1 called pay before look",
        ),
        ({"reference": "unordered"}, [PAY, "look"], ["look", OVERPAY], "missing", "no call to pay"),
        ({"reference": "ordered"}, [PAY, "look", PAY], [PAY, "look"], "order", "pay {"),
    ],
)
def test_each_rule_tells_good_calls_from_bad(tmp_path, keys, good, bad, cause, detail):
    assert verdict(tmp_path, keys, good).passed
    found = verdict(tmp_path, keys, bad)
    assert found.cause == f"calls.{cause}"
    assert found.detail.startswith(detail)


@pytest.mark.parametrize("rule", ["pya", {"tool": "pay", "arguments": {"amount": 5}}])
def test_a_rule_that_could_never_match_is_an_error(tmp_path, rule):
    with pytest.raises(Failure, match=r"grader\.crashed.*('pya'|'amount')"):
        verdict(tmp_path, {"forbidden": [rule]}, [])


def test_a_check_without_a_rule_is_invalid(tmp_path):
    with pytest.raises(InputError, match="needs required or forbidden"):
        verdict(tmp_path, {}, [])


def test_arguments_nested_past_the_limit_are_invalid_and_crash_nothing(tmp_path):
    moves = [[("pay", '{"a": %s}' % ("[" * n + "]" * n)) for n in (63, 64, 1000)], "Done."]
    with scripted_route(script({"Do it.": moves})) as route:
        path = sqlite_contract(tmp_path, "CREATE TABLE t (v)", TOOLS, route={"base_url": route.url})
        call("run", path, "--out", tmp_path / "run")
    (trial,) = lines(tmp_path / "run/trials.jsonl")
    assert (trial["cause"], trial["diagnosis"]["calls"]["invalid"]) == ("state.extra-change", 2)


def test_a_rule_on_an_extra_tool_binds_the_agent_and_not_the_reference(tmp_path):
    check = {"kind": "tool-calls", "required": ["ask", "pay"], "order": ["ask", "pay"]}
    with scripted_route(script({"Do it.": [[PAY], "Done."]})) as route:
        tables = {"keys": {"extra_tools": [{"kind": "ask"}]}, "route": {"base_url": route.url}}
        world = "CREATE TABLE t (v)"
        path = sqlite_contract(tmp_path, world, TOOLS, check=check, gold=GOLD, **tables)
        call("run", path, "--out", tmp_path / "run")
    assert lines(tmp_path / "run/trials.jsonl")[0]["detail"] == "no call to ask went through"
