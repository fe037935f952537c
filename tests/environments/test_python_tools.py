import asyncio

import pytest

from evalpact.errors import InputError
from evalpact.rig import Failure
from tests.support.worlds import graded, played, with_rig, work_of, world_contract

HEAD = "import asyncio, datetime, time\nfrom typing import Literal\n"
ADD = '''
def go(state, item: str, copy: int = 1, size: Literal["s", "l"] | None = None):
    """Add to the stock."""
    state["stock"][item] += copy
    return state["stock"]
'''


def contract(tmp_path, source, keys=None, **rest):
    (tmp_path / "shop.py").write_text(HEAD + source)
    (tmp_path / "state.json").write_text('\ufeff{"stock": {"tea": 1, "jam": 1}}', encoding="utf-8")
    environment = {"kind": "python", "tools": ["shop:go"], "setup": "state.json"}
    return world_contract(tmp_path, environment | (keys or {}), **rest)


def one_line(body, head="def go(state)"):
    return f'{head}:\n    """Go."""\n    {body}\n'


def test_the_schema_comes_from_the_type_hints(tmp_path):
    (tool,) = with_rig(contract(tmp_path, ADD), lambda rig, _: rig.environment.tools())
    assert (tool.name, tool.description, tool.parameters["required"]) == (
        "go",
        "Add to the stock.",
        ["item"],
    )
    assert list(tool.parameters["properties"]) == ["item", "copy", "size"]
    assert tool.parameters["properties"]["copy"] == {"type": "integer", "default": 1}


def test_each_trial_starts_from_the_state_with_its_tasks_setup(tmp_path):
    path, calls = contract(tmp_path, ADD, setup={"stock": {"tea": 5}}), [("go", {"item": "tea"})]
    for work in with_rig(
        path, lambda *both: asyncio.gather(*(work_of(*both, calls) for _ in "ab"))
    ):
        assert (work.calls[0].result, work.calls[0].wrote) == ('{"tea":6,"jam":1}', True)


def test_state_diff_reads_the_state(tmp_path):
    path = contract(tmp_path, ADD, gold={"calls": [{"tool": "go", "arguments": {"item": "tea"}}]})
    assert graded(path, ("go", {"item": "tea"})).passed
    assert graded(path, ("go", {"item": "tea", "copy": 2})).detail == "stock.tea is 3, expected 2"


def test_a_tool_gets_the_clock_and_typed_arguments(tmp_path):
    source = one_line("return (day - now.date()).days", "async def go(now, day: datetime.date)")
    path = contract(tmp_path, source, {"clock": "2030-01-01T08:00:00Z"})
    good, bad = played(path, ("go", {"day": "2030-01-31"}), ("go", {"day": "soon"})).calls
    assert (good.result, good.wrote, bad.status) == ("30", False, "error")
    assert bad.result.startswith("bad arguments: day")


@pytest.mark.parametrize(
    ("body", "text"), [("raise ValueError('no')", "no"), ("state['ale']", "not found: 'ale'")]
)
def test_a_value_or_lookup_error_goes_back_to_the_model(tmp_path, body, text):
    (call,) = played(contract(tmp_path, one_line(body)), "go").calls
    assert (call.status, call.result) == ("error", text)


@pytest.mark.parametrize(
    ("source", "seconds", "code"),
    [
        (one_line("1 / 0"), 60, "environment.crashed"),
        (one_line("raise SystemExit"), 60, "environment.crashed"),
        (one_line("raise TimeoutError"), 60, "environment.crashed"),
        (one_line("next(iter(()))"), 60, "environment.crashed"),
        (one_line("state['x'] = {1}"), 60, "environment.crashed"),
        (one_line("return chr(0xD800)"), 60, "environment.crashed"),
        (one_line("return 'x' * 1_000_001"), 60, "limit.output"),
        (one_line("time.sleep(5)"), 0.05, "environment.crashed"),
        (one_line("await asyncio.sleep(5)", "async def go()"), 0.05, "environment.crashed"),
    ],
)
def test_any_other_trouble_ends_the_trial(tmp_path, source, seconds, code):
    with pytest.raises(Failure) as raised:
        played(contract(tmp_path, source, {"call_timeout_s": seconds}), "go")
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def go(): pass", "docstring"),
        (one_line("pass", "def go(x)"), "x has no type hint"),
        (one_line("pass", "def go(*x: int)"), "cannot be passed by name"),
        (one_line("pass", "def go(x: 'Nowhere')"), "Nowhere"),
        (one_line("pass", "def go(x: asyncio.Lock)"), "cannot be a tool"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        played(contract(tmp_path, source))


def test_a_reference_call_that_no_agent_could_make_is_unsound(tmp_path):
    gold = {"calls": [{"tool": "go", "arguments": {"item": "tea", "copy": "2"}}]}
    with pytest.raises(Failure, match=r"unsound-task.*call 1 to go has bad arguments: copy: '2'"):
        graded(contract(tmp_path, ADD, gold=gold))
