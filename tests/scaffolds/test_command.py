import json

import pytest
from aiohttp import web

from tests.support.commands import call_json
from tests.support.sandboxes import notes_of, nothing_left, run_trials, workspace_contract
from tests.support.servers import script, scripted_route

AGENT = """import http.client, json, os, subprocess, sys, threading

def send(path="/v1/chat/completions", key=os.environ["OPENAI_API_KEY"], **fields):
    line = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
    body = {"model": "mock", "messages": [{"role": "user", "content": sys.argv[1]}]} | fields
    line.request("POST", path, json.dumps(body), {"Authorization": "Bearer " + key})
    response = line.getresponse()
    return response.status, response.read().decode()

def deliver():
    open("out.txt", "w").write("x")
"""
SCAFFOLD = {"kind": "command", "command": ["python3", "./agent.py", "{{prompt}}"], "needs": []}
TIMED = {"trial_timeout_s": 120}


def run(folder, code, move="Hello there.", status=0, **tables):
    tables["scaffold"] = SCAFFOLD | tables.get("scaffold", {})
    tables["budget"] = TIMED | tables.get("budget", {})
    with scripted_route(script({"out.txt": [move]})) as route, nothing_left():
        path = workspace_contract(folder, route.url, {"agent.py": AGENT + code}, **tables)
        _, trials = run_trials(path, folder / "run", status=status)
    return trials["t"], [body for body in route.bodies if "out.txt" in json.dumps(body)]


def printed(folder):
    return notes_of(folder / "run", "t", "agent-ended")[0]["output"]


@pytest.mark.parametrize("engine", ["bubblewrap", "none"])
def test_the_contracts_model_and_key_stand_whatever_the_agent_asks(tmp_path, engine, monkeypatch):
    monkeypatch.setenv("ROUTE_KEY", "planted-route-key")
    code = """
_, text = send(model="bigger", temperature=2, max_tokens=64, top_k=3)
print(json.loads(text)["choices"][0]["message"]["content"], "planted" in str(os.environ))
deliver()"""
    tables = {"route": {"api_key_env": "ROUTE_KEY"}, "environment": {"sandbox": {"engine": engine}}}
    trial, (sent,) = run(tmp_path, code, **tables)
    assert (trial["outcome"], trial["usage"]["requests"]) == ("passed", 1)
    assert (sent["model"], sent["temperature"], "top_k" in sent) == ("mock", 0.7, False)
    assert notes_of(tmp_path / "run", "t", "overridden") == [
        {"asked": {"model": "bigger", "temperature": 2, "top_k": 3}}
    ]
    assert printed(tmp_path) == "Hello there. False\n"


def test_an_outside_agent_is_replayed_with_no_route(tmp_path):
    code = 'open("out.txt", "w").write(json.loads(send()[1])["choices"][0]["message"]["content"])'
    assert run(tmp_path, code)[0]["outcome"] == "passed"
    replayed = call_json("replay", tmp_path / "run")
    assert (replayed["identical"], replayed["trials"]) == (True, 1)


def test_requests_sent_at_once_cannot_outrun_the_budget(tmp_path):
    code = "for _ in range(8): threading.Thread(target=send).start()"
    trial, sent = run(tmp_path, code, budget={"max_steps": 3})
    assert (trial["cause"], len(sent)) == ("budget.steps", 3)


def test_a_route_fault_ends_the_trial_and_the_agent_cannot_retry(tmp_path):
    def play():
        return web.json_response({"error": {"message": "down"}}, status=500)

    trial, sent = run(tmp_path, "for _ in range(5): send()", play())
    assert (trial["cause"], len(sent)) == ("route.server-error", 1)


def test_an_overflow_is_shown_to_the_agent_and_stands_if_it_gives_up(tmp_path):
    error = {"error": {"message": "too long", "code": "context_length_exceeded"}}
    trial, _ = run(tmp_path, "print(send()); sys.exit(1)", web.json_response(error, status=400))
    assert trial["cause"] == "route.context-overflow"
    assert "context_length_exceeded" in printed(tmp_path)


def test_bad_requests_are_refused_and_not_for_ever(tmp_path):
    code = """
send(); send(key="other"); send("/v1/files"); send("/v1/messages", messages=[{"content": 5}])
for _ in range(50): send("/v1/messages", messages=[])"""
    trial, sent = run(tmp_path, code, status=4)
    refused = notes_of(tmp_path / "run", "t", "refused-request")
    assert [note["status"] for note in refused] == [401, 404] + [400] * 19
    assert (trial["cause"], len(sent)) == ("run.request-refused", 1)


@pytest.mark.parametrize(
    ("code", "tables", "cause"),
    [
        ("send(); deliver(); sys.exit(3)", {}, "scaffold.agent-failed"),
        ("send(); import time; time.sleep(30)", {"budget": {"trial_timeout_s": 2}}, "budget.time"),
        ("send()", {"budget": {"trial_tokens": 5}}, "budget.tokens"),
    ],
)
def test_each_bad_end_has_its_cause(tmp_path, code, tables, cause):
    assert run(tmp_path, code, **tables)[0]["cause"] == cause


def test_the_agent_submits_from_its_shell(tmp_path):
    code = """
send()
said = subprocess.getoutput("submit --help; submit")
if said.startswith("usage: submit 'JSON'") and "1 of 16 was received.\\nIt failed" in said:
    deliver()
subprocess.run(["submit"])"""
    trial, _ = run(tmp_path, code, budget={"submissions": 16, "feedback": "verdict"})
    assert (trial["outcome"], trial["submissions"]) == ("passed", [0, 1])


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (None, "no-such-agent is not on the PATH"),
        ("import no_such", "exit status 1: ModuleNotFoundError"),
        ("send('/v1/files'); sys.exit(1)", "'/v1/files' is not served"),
        ("send('/v1/messages', n=2)", "the gateway cannot carry the field n"),
    ],
)
def test_an_agent_that_could_not_work_is_refused_before_any_task_is_sent(tmp_path, code, words):
    scaffold = SCAFFOLD if code else SCAFFOLD | {"command": ["no-such-agent"]}
    with scripted_route(script({})) as route, nothing_left():
        files = {"agent.py": AGENT + (code or "")}
        path = workspace_contract(tmp_path, route.url, files, scaffold=scaffold, budget=TIMED)
        report = call_json("preflight", path, status=3)
    (finding,) = (each for each in report["findings"] if each["verdict"] == "unsupported")
    assert words in finding["evidence"] + finding["fix"]
    assert "out.txt" not in json.dumps(route.bodies)


def test_in_a_workspace_the_answer_is_what_it_prints_and_the_tools_are_at_the_mcp_url(tmp_path):
    code = """
import urllib.request
send()
call = {"name": "run_command", "arguments": {"command": "echo 42 > out.txt"}}
body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
urllib.request.urlopen(os.environ["EVALPACT_MCP_URL"], body.encode())
print("a log line", file=sys.stderr)
print(open("out.txt").read())"""
    tasks = [{"id": "t", "prompt": "Write out.txt.", "gold": {"answer": "42"}}]
    trial, _ = run(tmp_path, code, tasks=tasks, grader={"checks": [{"kind": "exact"}]})
    assert (trial["outcome"], trial["checks"][0]["answer"]) == ("passed", "42")
