"""`evalpact import bfcl`, on a look-alike of its folder."""

import json

import pytest

from evalpact import load
from tests.preflight.cases import check_on
from tests.support.commands import call, lines
from tests.support.servers import script, scripted_route

PROPERTIES = {
    "town": {"type": "string", "description": "Where.", "enum": ["Port Erin", "Peel"]},
    "depth": {"type": "float", "description": "In metres."},
    "days": {"type": "integer", "description": "How long.", "default": 1},
    "boat": {"type": "dict", "properties": {"crew": {"type": "tuple", "items": {"type": "any"}}}},
}
TRUTH = {"town": ["Port Erin"], "depth": [3.0], "days": [1, ""], "boat": ["", {"crew": [["Al"]]}]}
RIGHT = {"town": "port-erin", "depth": 3}


def row(name, tool="tide.table"):
    schema = {"type": "dict", "properties": PROPERTIES, "required": ["town"]}
    question = [{"role": "system", "content": "Help."}, {"role": "user", "content": f"Row {name}."}]
    function = {"name": tool, "description": "Tides.", "parameters": schema}
    return {"id": name, "question": [question], "function": [function]}


def imported(tmp_path, category, rows, truths=None, status=0):
    (tmp_path / "data" / "possible_answer").mkdir(parents=True)
    answers = [{"id": k, "ground_truth": [{"tide.table": v}]} for k, v in (truths or {}).items()]
    for folder, items in (("data", rows), ("data/possible_answer", answers)):
        path = tmp_path / folder / f"BFCL_v4_{category}.json"
        path.write_text("\n".join(map(json.dumps, items)))
    result = call("import", "bfcl", tmp_path / "data", "--out", tmp_path / "out", status=status)
    return result if status else tmp_path / "out" / f"{category}.toml"


def outcomes(contract, replies):
    out = contract.parent / "run"
    with scripted_route(script({f"Row {k}.": [v] for k, v in replies.items()})) as route:
        call("run", contract, "--set", f"route.base_url={route.url}", "--out", out)
    return {each["task"]: each["outcome"] for each in lines(out / "trials.jsonl")}


def test_a_call_is_held_to_the_accepted_values(tmp_path):
    right = {"loose": RIGHT, "full": RIGHT | {"days": 1, "boat": {"crew": ["Al"]}}}
    wrong = {"float": RIGHT | {"days": 1.0}, "null": RIGHT | {"days": None}, "short": {"depth": 3}}
    replies = {name: [("tide_table", given)] for name, given in (right | wrong).items()}
    replies |= {"twice": replies["loose"] * 2, "words": "High at noon."}
    truths = dict.fromkeys(replies, TRUTH) | {"hopeless": TRUTH | {"depth": []}}
    found = outcomes(imported(tmp_path, "multiple", map(row, truths), truths), replies)
    assert found.pop("hopeless") not in ("passed", "failed")
    assert found == {name: "passed" if name in right else "failed" for name in replies}


@pytest.mark.parametrize(("category", "right"), [("irrelevance", "b"), ("live_relevance", "a")])
def test_no_call_or_any_call_is_right(tmp_path, category, right):
    contract = imported(tmp_path, category, map(row, "ab"))
    found = outcomes(contract, {"a": [("tide_table", {})], "b": "I cannot."})
    assert found == dict.fromkeys("ab", "failed") | {right: "passed"}


def test_the_preflight_of_a_thousand_tool_sets_stays_under_sixty_requests(tmp_path):
    contract = imported(tmp_path, "irrelevance", [row(str(n), f"t.{n}") for n in range(1000)])
    assert len({task.tools[0].name for task in load(contract).tasks}) == 1000
    report = check_on("", "model.id=mock", contract=contract)
    found = {each.capability: each.verdict for each in report.findings}
    assert found["tools"] == found["tool-calls"] == found["system-prompt"] == "supported"
    assert len(report.exchanges) < 60


def test_an_empty_category_is_named(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/BFCL_v4_irrelevance.json").write_text(json.dumps(row("a")))
    (tmp_path / "data/BFCL_v4_live_relevance.json").touch()
    result = call("import", "bfcl", tmp_path / "data", "--out", tmp_path / "out", status=2)
    assert "lists no task for live_relevance" in result.stderr


def test_a_row_of_another_shape_is_named(tmp_path):
    result = imported(tmp_path, "multiple", [row("a")], status=2)
    assert "the row a or its answer" in result.stderr


def test_the_leaderboard_s_aggregates_are_declared_with_its_weights(tmp_path):
    sizes = {"live_simple": 2, "live_multiple": 3, "live_parallel": 1, "live_parallel_multiple": 1}
    (tmp_path / "possible_answer").mkdir()
    for name, size in (sizes | {"irrelevance": 4}).items():
        rows = [row(f"{name}-{n}") for n in range(size)]
        truths = [each | {"ground_truth": [{"tide.table": {"town": ["Hull"]}}]} for each in rows]
        for folder, items in ((tmp_path, rows), (tmp_path / "possible_answer", truths)):
            (folder / f"BFCL_v4_{name}.json").write_text("\n".join(map(json.dumps, items)))
    call("import", "bfcl", tmp_path, "--out", tmp_path / "out")
    live, other = (load(tmp_path / "out" / f"{n}.toml") for n in ("live_simple", "irrelevance"))
    assert live.resolved["aggregates"] == {"BFCL Live": {f"bfcl-{k}": v for k, v in sizes.items()}}
    even = {"bfcl-irrelevance": 1, "bfcl-live_irrelevance": 1}
    assert other.resolved["aggregates"] == {"BFCL Irrelevance": even}
