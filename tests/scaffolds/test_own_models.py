"""An agent's own models and settings, from the preflight to a comparison."""

import json
from pathlib import Path

import pytest
from aiohttp import web

from evalpact import ContractError, load
from tests.scaffolds.test_own_program import TASK, contract
from tests.support.commands import call, call_json
from tests.support.every_api import every_api

UNSTATED = dict.fromkeys(("id", "max_output_tokens", "temperature"))
ASKS = "print(ask(sys.argv[1], model=os.environ['MODEL'], temperature=float(os.environ['HEAT'])))"
EMBEDS = """url = os.environ["OPENAI_BASE_URL"] + "/embeddings"
assert len(post(url, {"model": "embedder", "input": sys.argv[1]})["data"][0]["embedding"]) == 2
"""


def answers(body):
    return "42" if "Six times" in json.dumps(body) else None


def own(folder, code, url, **tables):
    tables["scaffold"] = {"own_settings": True} | tables.get("scaffold", {})
    return contract(folder / "own", code, url, **{"model": UNSTATED} | tables)


def findings(path, status=0):
    report = call_json("preflight", path, status=status)
    return {each["capability"]: each for each in report["findings"]}


def test_each_model_is_named_and_costed(tmp_path):
    code = (
        EMBEDS + "ask('Route this', model='cheap')\nprint(ask(sys.argv[1], model='main', top_p=1))"
    )
    prices = {name: {"input": 1e6, "output": 0} for name in ("embedder", "cheap", "main")}
    with every_api(answers) as route:
        path = own(tmp_path, code, route.url, route={"prices": prices})
        said = call("run", path, "--out", tmp_path / "run").output
    models = call_json("report", tmp_path / "run")["models"]
    assert models.keys() == prices.keys()
    assert all(each["cost"] == each["input_tokens"] > 0 for each in models.values())
    assert models["main"]["settings"] == {"top_p": [1]}
    assert f"cost {models['main']['cost']:g}; top_p = 1" in said
    call("report", tmp_path / "run", "--html", tmp_path / "page.html")
    assert "cheap, embedder, main" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("model", "heat", "keys"),
    [("a", "0", []), ("b", "0", ["observed.models"]), ("a", "1", ["observed.a.temperature"])],
)
def test_compare_sees_what_the_agent_changed(tmp_path, monkeypatch, model, heat, keys):
    with every_api(answers) as route:
        path = own(tmp_path, ASKS, route.url)
        for out, values in (("first", ("a", "0")), ("second", (model, heat))):
            monkeypatch.setenv("MODEL", values[0])
            monkeypatch.setenv("HEAT", values[1])
            call("run", path, "--out", tmp_path / out)
    assert json.loads((tmp_path / "second/run.json").read_text())["model"] == model
    compared = call_json("compare", tmp_path / "first", tmp_path / "second")
    assert [each["key"] for each in compared["differences"]] == keys
    assert compared["attributable_to"] == ("model" if keys else None)
    assert compared["warnings"] == []


SHAPES = {
    "stop": "stop=['END']",
    "unknown": "vendor_knob=1",
    "later system": "messages=[{'role': r, 'content': sys.argv[1]} for r in ('user', 'system')]",
}


def rejects_shapes(body):
    roles = [each["role"] for each in body["messages"]]
    if "stop" in body or "vendor_knob" in body or "system" in roles[1:]:
        return web.json_response({"error": {"message": "not that shape"}}, status=400)
    return answers(body)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_that_would_fail_every_trial_is_refused_with_no_task_sent(tmp_path, shape):
    code = f"print(ask(sys.argv[1], model='main', metadata={{'q': sys.argv[1]}}, {SHAPES[shape]}))"
    with every_api(rejects_shapes) as route:
        found = findings(own(tmp_path, code, route.url), status=3)
    assert found["agent-request"]["verdict"] == "unsupported"
    assert "not that shape" in found["agent-request"]["evidence"]
    assert TASK["prompt"] not in json.dumps(route.seen)
    assert route.seen[0][1]["model"] == "main"


def test_an_agent_that_asks_again_another_way_is_not_refused(tmp_path):
    code = """try:
    print(ask(sys.argv[1], model="main", vendor_knob=1))
except KeyError:
    print(ask(sys.argv[1], model="main"))"""
    with every_api(rejects_shapes) as route:
        assert call_json("run", own(tmp_path, code, route.url))["score"] == 1


def test_the_rehearsal_gets_past_an_embedding_with_no_task_sent(tmp_path):
    code = EMBEDS + "print(ask(sys.argv[1], model='main', stop=['END']))"
    with every_api(rejects_shapes) as route:
        found = findings(own(tmp_path, code, route.url), status=3)
    assert "first request" in found["agent-request"]["evidence"]
    assert route.seen[0][0] == "embeddings"
    assert TASK["prompt"] not in json.dumps(route.seen)


def test_a_cap_that_the_agent_never_sends_does_not_refuse_it(tmp_path):
    def play(body):
        refusal = {"error": {"message": "Unsupported parameter: 'max_tokens'"}}
        return web.json_response(refusal, status=400) if "max_tokens" in body else answers(body)

    with every_api(play) as route:
        path = own(tmp_path, "print(ask(sys.argv[1], model='main'))", route.url)
        assert call_json("run", path)["score"] == 1


def test_an_answer_from_a_cache_is_named(tmp_path):
    code = "print(42 if 'Six' in sys.argv[1] else ask(sys.argv[1], model='main'))"
    with every_api(answers) as route:
        found = findings(own(tmp_path, code, route.url))
    assert "a cache may hold its answers" in found["agent"]["evidence"]
    assert found["answers"]["verdict"] == "supported"


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        (["scaffold.under_test=main"], "scaffold.under_test"),
        (["route.price={input=1,output=1}"], "route.price"),
        (["model.revision=abc"], "model.revision"),
        (['scaffold.command=["echo","{{model}}"]'], "scaffold.command[1]"),
        (["model.id=a", "route.prices.a={input=1,output=1}"], "route.prices.a"),
        (["model.id=a", "scaffold.own_settings=false"], "model.max_output_tokens"),
    ],
)
def test_keys_that_need_a_named_model_are_refused(tmp_path, overrides, key):
    path = Path(own(tmp_path, "", "http://127.0.0.1:9/v1"))
    assert load(path).model.id == ""
    with pytest.raises(ContractError) as error:
        load(path, overrides)
    assert [each.key for each in error.value.diagnostics] == [key]


def test_an_agent_that_uses_its_folders_whole_path_replays(tmp_path):
    def play(body):
        said = body["messages"][-1]["content"]
        return said.removeprefix("I am in ") + "/note.txt" if said.startswith("I am in") else None

    code = "print(open(ask('I am in ' + os.getcwd(), model='main')).read())"
    with every_api(play) as route:
        path = own(tmp_path, code, route.url, files={"note.txt": "42"})
        assert call_json("run", path, "--out", tmp_path / "run")["score"] == 1
    assert call_json("replay", tmp_path / "run")["identical"]
