"""A real Ollama with a context of 512 tokens."""

import pytest

from tests.support.commands import call, call_json, lines, write_contract
from tests.support.ollama import MODEL, ollama_server
from tests.support.routes import every_api

pytestmark = [pytest.mark.real_model, pytest.mark.xdist_group("ollama")]


@pytest.fixture(scope="module")
def url():
    with ollama_server() as url:
        yield url


def trials(folder, url, api, tasks, cap, extra=None, **tables):
    model = {"id": MODEL, "max_output_tokens": cap, "temperature": 0.0, "extra": extra}
    tables |= {"model": model, "route": {"api": api}, "budget": {"request_timeout_s": 120}}
    call("run", write_contract(folder, url, tasks, **tables), "--out", folder / "out")
    assert call_json("replay", folder / "out")["identical"]
    return {each["task"]: each for each in lines(folder / "out" / "trials.jsonl")}


@every_api
def test_a_reply_that_is_cut_at_the_cap_is_the_budgets_failure(tmp_path, url, api):
    task = {"id": "a", "prompt": "Write a long story about the sea.", "gold": {"answer": "x"}}
    assert trials(tmp_path, url, api, [task], 20)["a"]["cause"] == "budget.output-tokens"


def test_a_conversation_that_outgrows_the_context_is_the_routes_failure(tmp_path, url):
    def task(name, words):
        turn = f"{'cat dog sea sky ' * (words // 4)}\nIs the sky blue? Reply with Yes or No."
        return {
            "id": name,
            "prompt": f"Is the word {name} English? Reply with Yes or No.",
            "user": {"script": [turn] * 4},
            "gold": {"answer": "x"},
        }

    tasks, user = [task("long", 160), task("short", 4)], {"user": {"kind": "scripted"}}
    tables = {"environment": user, "scaffold": {"kind": "tool-loop"}}
    done = trials(tmp_path, url, "openai-chat", tasks, 32, {"stop": [".", ",", "?", ":"]}, **tables)
    assert (done["long"]["cause"], done["short"]["cause"]) == ("route.history-cut", "answer.wrong")
