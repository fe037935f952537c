"""What we write by default passes the preflight on routes with the hosted APIs' rules."""

import json

import pytest
from attrs import evolve

from tests.support.commands import call, call_json, write_contract
from tests.support.dialects import Said
from tests.support.strict import strict_route

TOOL = {"name": "look", "description": "Look.", "parameters": {"type": "object"}}


def verdicts(report):
    return {each["capability"]: each["verdict"] for each in report["findings"]}


def test_tool_use_passes_where_thinking_is_bound_to_its_conversation(tmp_path):
    def say(body):
        read = len(json.dumps([body.get(key) for key in ("system", "tools", "messages")])) // 4
        said = Said("hello", reasoning="I should think about it first.")
        if "tools" in body and len(body["messages"]) == 1:
            note = json.dumps({"note": {"text": "Zürich"}})
            said = Said("", calls=(("call_1", "record_note", note),), reasoning=said.reasoning)
        return evolve(said, read=read)

    (tmp_path / "world.sql").write_text("CREATE TABLE t (id INTEGER);")
    environment = {"kind": "sqlite", "setup": "world.sql", "tools": [TOOL | {"sql": "SELECT 1"}]}
    with strict_route(say) as (url, got):
        tables = {"route": {"api": "anthropic-messages"}, "model": {"temperature": None}}
        path = write_contract(
            tmp_path, url, scaffold={"kind": "tool-loop"}, environment=environment, **tables
        )
        found = verdicts(call_json("preflight", path))
    for capability in ("second-turn", "tool-results", "earlier-calls", "replayed-reasoning"):
        assert found[capability] == "supported", capability
    assert any(b'"signature"' in each.data for each in got)


@pytest.mark.parametrize(("model", "sent"), [("gpt-5", None), ("gpt-4o", 0)])
def test_an_optional_temperature_is_sent_to_a_model_that_takes_it(tmp_path, model, sent):
    def say(body):
        return Said("42", read=len(json.dumps(body["messages"])) // 4)

    with strict_route(say) as (url, got):
        keys = {"id": model, "temperature": 0, "temperature_optional": True}
        said = call("run", write_contract(tmp_path, url, model=keys), "--out", tmp_path / "run")
    assert "3 of 3 trials passed" in said.stdout
    assert got[-1].body.get("temperature") == sent
    assert ("runs without one" in said.stdout) == (sent is None)
