import json
import re
import signal
import subprocess
import sys
import threading

import jsonschema
import pytest
from aiohttp import web

from evalpact.errors import InputError
from evalpact.resources import schema
from evalpact_runner.run.sweep import factors_in
from tests.support.commands import call, call_json, questions, write_contract
from tests.support.servers import scripted_route


def number_in(body):
    question = re.search(r"Question (\d+)", str(body["messages"]))
    return question and int(question[1])


def sound(body):
    """The small model misses the first 30 questions, and no model is named `gone`."""
    if body["model"] == "gone":
        return web.json_response({"error": {"message": "no such model"}}, status=404)
    if number := number_in(body):
        return "41" if body["model"] == "small" and number <= 30 else "42"
    return None


def lossy(body):
    if (number_in(body) or 0) > 85:
        return web.json_response({"error": {"message": "out of memory"}}, status=500)
    return sound(body)


def sweep(contract, out, *vary, status=0):
    options = [part for each in vary for part in ("--vary", each)]
    result = call_json("sweep", contract, "--out", out, *options, status=status)
    jsonschema.Draft202012Validator(schema("sweep")).validate(result)
    assert json.loads((out / "sweep.json").read_bytes()) == result
    return result


def test_a_planted_model_effect_and_route_effect_are_recovered(tmp_path):
    with scripted_route(sound) as good, scripted_route(lossy) as bad:
        contract = write_contract(tmp_path, tasks=questions(100), budget={"retries": 0})
        vary = "model.id=small,large", f"route.base_url={good.url},{bad.url}"
        result = sweep(contract, tmp_path / "out", *vary)
    assert [arm["score"] for arm in result["arms"]] == [0.7, 0.55, 1.0, 0.85]
    model, route = result["effects"]
    assert (model["component"], model["difference"], model["significant"]) == ("model", 0.3, True)
    assert (route["component"], route["difference"], route["significant"]) == ("route", -0.15, True)
    assert route["interval"][0] < -0.15 < route["interval"][1] < 0 < model["interval"][0] < 0.3
    assert result["interactions"] == []
    for arm in result["arms"]:
        call("verify", arm["bundle"])


def test_a_refused_arm_is_named_and_the_others_still_run(tmp_path):
    with scripted_route(sound) as route:
        contract = write_contract(tmp_path, route.url)
        vary = "model.id=small,gone,large"
        text = call("sweep", contract, "--vary", vary, "--out", tmp_path / "out", status=3).stdout
    assert re.search(r"arm-2 +model.id=gone +refused: .*no such model", text)
    assert "small → gone\n  unknown" in text
    assert "small → large\n  effect of the model: +1.00" in text
    assert json.loads((tmp_path / "out/arm-2.preflight.json").read_bytes())["verdict"] == "refused"
    assert not any(number_in(body) for body in route.bodies if body["model"] == "gone")


def test_a_value_with_a_comma_reaches_the_route_whole(tmp_path):
    with scripted_route(sound) as route:
        contract = write_contract(tmp_path, route.url)
        sweep(contract, tmp_path / "out", 'scaffold.system="Be brief, please.",Think.')
    sent = {body["messages"][0]["content"] for body in route.bodies if number_in(body)}
    assert sent == {"Be brief, please.", "Think."}


def test_a_varied_grader_is_called_out_and_a_missed_gate_exits_1(tmp_path):
    with scripted_route(sound) as route:
        grader = {"gates": [{"metric": "score", "min": 0.5}]}
        contract = write_contract(tmp_path, route.url, model={"id": "small"}, grader=grader)
        result = sweep(contract, tmp_path / "out", "grader.checks[0].kind=exact,contains", status=1)
    assert [warning["code"] for warning in result["warnings"]] == ["different-graders"]


@pytest.mark.parametrize(
    ("vary", "said"),
    [
        ("model.temperature=0.2,hot", "model.temperature"),
        ("model.temprature=0.2,0.9", "temperature"),
        ("route.api_key_env=null,EVALPACT_UNSET_KEY", "EVALPACT_UNSET_KEY"),
    ],
)
def test_a_mistake_in_any_arm_is_found_before_a_request_is_sent(tmp_path, monkeypatch, vary, said):
    monkeypatch.setenv("EVALPACT_SET_KEY", "a-made-up-key")
    with scripted_route(sound) as route:
        contract = write_contract(tmp_path, route.url, route={"api_key_env": "EVALPACT_SET_KEY"})
        error = call("sweep", contract, "--vary", vary, "--out", tmp_path / "out", status=2).stderr
    assert said in error
    assert (route.bodies, (tmp_path / "out").exists()) == ([], False)


def test_a_folder_in_use_is_left_alone(tmp_path):
    contract = write_contract(tmp_path)
    error = call("sweep", contract, "--vary", "model.id=a,b", "--out", tmp_path, status=2).stderr
    assert "already exists" in error


def test_an_edit_during_the_sweep_is_not_taken_for_an_effect(tmp_path):
    def edit(body):
        if number_in(body):
            write_contract(tmp_path, route.url, budget={"retries": 7})
        return sound(body)

    with scripted_route(edit) as route:
        contract = write_contract(tmp_path, route.url)
        result = sweep(contract, tmp_path / "out", "model.id=small,large", status=3)
    assert "changed during the sweep" in result["arms"][1]["reason"]


def test_a_signal_seals_the_arm_under_way_and_starts_no_other(tmp_path):
    reached = threading.Event()

    def stall(body):
        if body["model"] == "large" and number_in(body):
            reached.set()
            return web.json_response({}, status=429, headers={"Retry-After": "20"})
        return sound(body)

    with scripted_route(stall) as route:
        contract = write_contract(tmp_path, route.url, budget={"retries": 5})
        call_ = ["sweep", contract, "--vary", "model.id=small,large,huge", "--json"]
        command = [sys.executable, "-m", "evalpact_runner", *call_, "--out", tmp_path / "out"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            while process.poll() is None and not reached.wait(0.1):
                pass
            process.send_signal(signal.SIGTERM)
            arms = json.loads(process.communicate()[0])["arms"]
    assert process.returncode == 4
    assert [arm["status"] for arm in arms] == ["complete", "incomplete", "not-run"]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["model.id = a , b"], ("a", "b")),
        (["model.id=a", "model.id=b,c"], ("a", "b", "c")),
        (["model.id=it's,that's"], ("it's", "that's")),
        (['model.id="a\\",b",\'c]\''], ('"a\\",b"', "'c]'")),
        (['model.id=["a", "]"], {b = "}", c = 2}'], ('["a", "]"]', '{b = "}", c = 2}')),
        (["model.id=http://[::1]:80/v1?a=b,null"], ("http://[::1]:80/v1?a=b", "null")),
    ],
)
def test_values_part_at_commas_outside_quotes_and_brackets(texts, values):
    assert [(factor.key, factor.values) for factor in factors_in(texts)] == [("model.id", values)]


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (["model.id"], "no values"),
        (["model.id=a"], "two or more"),
        (["model.id=a,a"], "each given once"),
        (["model.id=a,,b"], "empty value"),
        (["model.id=[a,b"], "brackets"),
        (['model.id="a,b'], "quote"),
        (["name=a,b"], "not a key of a component"),
        (["scaffold.system=Be brief, please"], "belong to the text"),
        (["model.extra={},{a=1}", "model.extra.a=1,2"], "lies inside"),
        ([f"model.extra.k{n}=0,1" for n in range(9)], "512 arms"),
    ],
)
def test_a_grid_that_could_be_misread_is_refused(texts, said):
    with pytest.raises(InputError, match=said):
        factors_in(texts)
