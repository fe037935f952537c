"""lm-eval itself, on task files of our own."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.commands import call, call_json, lines
from tests.support.llama import MODEL, llama_server
from tests.support.makers_agents import installed
from tests.support.servers import ScriptedRoute, scripted_route, serve

GENERATIVE = {
    "output_type": "generate_until",
    "doc_to_target": "{{answer}}",
    "generation_kwargs": {"until": ["\n"], "max_gen_toks": 40},
    "metric_list": [{"metric": "exact_match"}],
}
LIKELIHOOD = {
    "output_type": "multiple_choice",
    "doc_to_choice": "{{options}}",
    "doc_to_target": "{{options.index(answer)}}",
    "metric_list": [{"metric": "acc"}],
}
CHAT = "--model local-chat-completions --apply_chat_template --model_args "
CHAT += "base_url={{base_url}}/chat/completions,model={{model}}"
PLAIN = "--model local-completions --model_args base_url={{base_url}}/completions,"
PLAIN += "model={{model}},tokenizer_backend=remote,auth_token={{api_key}}"


def command(model, task, numbers=range(1, 7)):
    rows = [
        {"question": f"Double {n}.", "answer": str(2 * n), "options": [str(n), str(2 * n)]}
        for n in numbers
    ]
    Path("tasks").mkdir(exist_ok=True)
    Path("tasks/rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "tasks/rows.jsonl"}}}
    rest = {"task": "doubles", "test_split": "test", "doc_to_text": "{{question}}"}
    Path("tasks/doubles.yaml").write_text(json.dumps(data | rest | task))
    program = installed("lm-eval/bin/lm_eval")
    return f"{program} {model} --tasks tasks/doubles.yaml --log_samples --output_path {{{{out}}}}"


def init(harness, url, model="m"):
    flags = ("--results", "lm-eval", "--model", model, "--base-url", url)
    call("init", "evals", "--harness", harness, *flags)


def alone(harness, url, metric, model="m"):
    """Return the figure that it gives with no gateway."""
    for name, value in {"base_url": url, "model": model, "out": "../alone", "api_key": "k"}.items():
        harness = harness.replace(f"{{{{{name}}}}}", value)
    subprocess.run(shlex.split(harness), check=True, capture_output=True)
    [results] = Path("../alone").rglob("results_*.json")
    return json.loads(results.read_text())["results"]["doubles"][f"{metric},none"]


def doubles(body):
    """Wrong on 2, and cut short by the route on 3."""
    if not (asked := re.fullmatch(r"Double (\d)\.", str(body["messages"][-1]["content"]))):
        return None
    if asked[1] == "3":
        reply = ScriptedRoute(None).completion(body, "The answer")
        reply["choices"][0]["finish_reason"] = "length"
        return web.json_response(reply)
    return "5" if asked[1] == "2" else str(2 * int(asked[1]))


def test_a_generative_task_has_its_own_score_and_a_cause_for_each_failure():
    harness = command(CHAT, GENERATIVE)
    with scripted_route(doubles) as route:
        init(harness, route.url)
        summary = call_json("run", "evals", "--out", "../run")
    assert summary["score"] == 4 / 6
    assert summary["metrics"]["score_without_route_failures"] == 4 / 5
    causes = {each["task"]: each["cause"] for each in lines("../run/trials.jsonl") if each["cause"]}
    assert causes == {"1": "check.failed", "2": "route.output-cut"}
    assert call_json("replay", "../run")["identical"]


@pytest.mark.real_model
def test_a_real_model_gets_the_score_that_it_gets_alone():
    found = [{"function": "regex", "regex_pattern": r"(\d+)\D*$"}, {"function": "take_first"}]
    task = GENERATIVE | {"filter_list": [{"name": "none", "filter": found}]}
    task["doc_to_text"] = "What is {{options[0]}} + {{options[0]}}?"
    harness = command(CHAT, task, (1, 2, 3, 478))
    with llama_server() as url:
        init(harness, url, MODEL)
        summary = call_json("run", "evals", "--out", "../run")
        assert 0 < summary["score"] == alone(harness, url, "exact_match", MODEL)
    assert all(each["usage"]["output_tokens"] for each in lines("../run/trials.jsonl"))


def base_model(echoes=True):
    """A server with no chat, whose tokens are characters. It finds the digit 4 unlikely."""

    async def handle(request):
        if request.path == "/tokenizer_info":
            return web.json_response({"eos_token": "\0"})
        if request.path == "/tokenize":
            return web.json_response({"tokens": list(map(ord, (await request.json())["prompt"]))})
        if request.path != "/v1/completions":
            return web.json_response({"error": {"message": "not found"}}, status=404)
        given = (await request.json())["prompt"]
        text = given if isinstance(given, str) else "".join(map(chr, given[0]))
        tokens = [*text, "!"] if echoes else ["!"]
        odds = [{"4": -9.0, "1": -2.0, "3": -3.0, "5": -5.0}.get(each, -1.0) for each in tokens]
        top = [{each: odd} for each, odd in zip(tokens, odds, strict=True)]
        logprobs = {"tokens": tokens, "token_logprobs": odds, "top_logprobs": top}
        choice = {"index": 0, "text": "".join(tokens), "logprobs": logprobs}
        usage = {"prompt_tokens": len(text), "completion_tokens": 1}
        return web.json_response({"model": "m", "choices": [choice], "usage": usage})

    return serve(handle)


def test_a_likelihood_task_runs_on_a_base_model():
    with base_model() as url:
        init(command(PLAIN, LIKELIHOOD), url)
        assert call_json("run", "evals", "--out", "../run")["score"] == 4 / 6
    assert [each["usage"]["requests"] for each in lines("../run/trials.jsonl")] == [2] * 6


def test_a_route_that_ignores_echo_is_refused():
    with base_model(echoes=False) as url:
        init(command(PLAIN, LIKELIHOOD), url)
        assert "log-probabilities of the prompt" in call("run", "evals", status=3).output
