"""`evalpact preflight`: a contract, a plan and a card."""

import pytest

from tests.preflight.cases import ORDERS
from tests.preflight.fault_server import fault_server
from tests.support.commands import call, call_json


def on(server):
    return ORDERS, "--set", f"route.base_url={server.url}"


def test_a_refusal_exits_with_3_and_gives_evidence_and_a_fix():
    with fault_server("drops-tools") as server:
        output = call("preflight", *on(server), status=3).stdout
    assert output.startswith("preflight refused: no task was sent")
    assert output.count("✓ route") == 1
    assert "3 tool definitions added 0 input tokens" in output
    assert "fix: serve a chat template that renders tools" in output


def test_a_refused_run_says_only_why_sends_no_task_and_writes_no_bundle(tmp_path):
    with fault_server("drops-system-prompt") as server:
        said = call("run", *on(server), "--out", tmp_path / "out", status=3).stdout
    assert "✗ route  system-prompt" in said and "✓" not in said
    assert "order 17" not in str(server.bodies) and not (tmp_path / "out").exists()


def test_a_plan_sends_nothing_needs_no_key_and_foretells_the_requests():
    price = ("--set", "route.price={input=2.0, output=10.0}")
    with fault_server() as server:
        key = ("--set", "route.api_key_env=EVALPACT_UNSET_KEY")
        plan = call_json("preflight", *on(server), "--plan", *price, *key)
        assert "nothing was sent" in call("preflight", *on(server), "--plan").stdout
        assert server.bodies == []
        spent = call_json("preflight", *on(server), *price)["routes"]["model"]
    assert plan["requests"] == spent["requests"] + 11  # This route gives no log-probabilities.
    assert plan["input_tokens"] == pytest.approx(spent["input_tokens"], rel=0.25)
    assert plan["output_tokens"] >= spent["output_tokens"]
    assert plan["cost"] == pytest.approx(spent["cost"], rel=0.25)


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic-messages"])
def test_a_card_lists_what_a_route_lacks_without_refusing_it(api):
    with fault_server("drops-images", "ignores-tool-choice", "cuts-input-at-the-start") as server:
        card = call_json("preflight", "--base-url", server.url, "--model", "mock", "--api", api)
    lacking = {each["capability"] for each in card["findings"] if each["verdict"] == "unsupported"}
    assert lacking == {"images", "tool-choice", "context"}


def test_a_card_tries_an_object_behind_a_reference():
    with fault_server("references-become-strings") as server:
        card = call_json("preflight", "--base-url", server.url, "--model", "mock")
    lacking = {each["capability"] for each in card["findings"] if each["verdict"] == "unsupported"}
    assert lacking == {"nested-arguments"}


def test_a_card_of_a_route_that_does_not_answer_exits_with_3():
    with fault_server() as server:
        result = call("preflight", "--base-url", server.url, "--model", "misspelt", status=3)
    assert "No such model" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "give a contract, or both"),
        (("--model", "mock"), "give a contract, or both"),
        ((ORDERS, "--model", "mock"), "not both"),
        (("--model", "mock", "--base-url", "127.0.0.1:9"), "base_url"),
    ],
)
def test_a_bad_call_says_what_to_give(arguments, words):
    assert words in call("preflight", *arguments, status=2).stderr
