"""A `command` scaffold outside a workspace."""

import asyncio
import gc
import json
import sys
import venv

import psutil
import pytest
from aiohttp import web

from evalpact import load
from tests.support.bundles import Ran
from tests.support.commands import call, call_json, write_contract
from tests.support.sandboxes import write_files
from tests.support.servers import script, scripted_route

CLIENT = """import http.client, json, os

def post(url, body, key=os.environ["OPENAI_API_KEY"]):
    _, _, host, path = url.split("/", 3)
    line = http.client.HTTPConnection(host)
    line.request("POST", "/" + path, json.dumps(body), {"Authorization": "Bearer " + key})
    return json.load(line.getresponse())

def ask(text, **fields):
    body = {"messages": [{"role": "user", "content": text}]} | fields
    reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return reply["choices"][0]["message"]["content"]
"""
HEAD = "import json, os, sys\nfrom client import ask, post\n"
TASK = {"id": "t", "prompt": "Six times seven?", "gold": {"answer": "42"}}
PLAY = script({"Six times": ["42"]})


def contract(folder, code, url="http://127.0.0.1:9/v1", files=None, task=None, **tables):
    write_files(folder, {"agent.py": HEAD + code, "client.py": CLIENT} | (files or {}))
    own = {"kind": "command", "command": [sys.executable, "-S", "agent.py", "{{prompt}}"]}
    tables["scaffold"] = own | {"needs": []} | tables.get("scaffold", {})
    tables["budget"] = {"trial_timeout_s": 60} | tables.get("budget", {})
    return write_contract(folder, url, [TASK | (task or {})], **tables)


def run(folder, code, play=PLAY, status=0, **rest):
    with scripted_route(play) as route:
        path = contract(folder / "own", code, route.url, **rest)
        summary = call_json("run", path, "--out", folder / "run", status=status)
    return Ran(folder / "run", summary, route)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('working', file=sys.stderr); print(ask(sys.argv[1]))", None),
        ("print(ask(sys.stdin.read()))", None),
        (
            "print('I think'); open(os.environ['EVALPACT_ANSWER'], 'w').write(ask(sys.argv[1]))",
            None,
        ),
        ("print('\\x1b[1m' + ask(sys.argv[1]) + '\\x1b[0m')", None),
        ("ask(sys.argv[1]); print('I cannot help with that.')", "scaffold.answer-lost"),
        ("ask(sys.argv[1]); print(41)", "scaffold.answer-lost"),
        ("ask(sys.argv[1])", "scaffold.answer-lost"),
        ("print(ask(sys.argv[1])); sys.exit(2)", "scaffold.agent-failed"),
        ("ask(sys.argv[1])\nwhile True: print('x' * 10**6)", "limit.output"),
    ],
)
def test_the_answer_is_the_agents_and_not_the_models(tmp_path, code, cause):
    assert run(tmp_path, code).trial["cause"] == cause


def test_it_has_the_users_variables_but_no_key_and_prints_no_secret(tmp_path, monkeypatch):
    planted = {"ROUTE_KEY": "planted-route-key", "COPY": "Bearer planted-route-key"}
    for name, value in (planted | {"SEARCH_TOKEN": "search-secret-1"}).items():
        monkeypatch.setenv(name, value)
    code = "ask('Hi.'); print('planted' in str(os.environ), os.environ['SEARCH_TOKEN'])"
    ran = run(tmp_path, code, route={"api_key_env": "ROUTE_KEY"})
    assert ran.events("work")[0]["answer"] == "False [secret]"
    assert b"search-secret" not in (ran.bundle / "traces.jsonl").read_bytes()


def test_no_secret_that_it_can_read_reaches_the_bundle_from_a_request(tmp_path, monkeypatch):
    monkeypatch.setenv("SEARCH_TOKEN", "planted-1")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:planted-2@db/shop")
    code = """known = os.environ["SEARCH_TOKEN"] + os.environ["DATABASE_URL"] + open(".env").read()
ask(known)
sys.exit(known)"""
    ran = run(tmp_path, code, files={".env": 'export MAPS_API_KEY="planted-3"'})
    assert "planted-3" in ran.route.bodies[-1]["messages"][0]["content"]
    files = [path for path in ran.bundle.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"planted" in path.read_bytes()] == []
    assert call_json("replay", ran.bundle)["identical"]


@pytest.mark.parametrize(
    ("name", "value", "gold"),
    [
        ("POSTGRES_PASSWORD", "postgres", "42"),
        ("TOKENIZER", "cl100k_base", "42"),
        ("CANARY_TOKEN", "canary-1234", "canary-1234"),
    ],
)
def test_masking_changes_no_ordinary_word_and_no_gold(tmp_path, monkeypatch, name, value, gold):
    monkeypatch.setenv(name, value)
    ran = run(tmp_path, f"ask('Hi.'); print({value!r})", task={"gold": {"answer": gold}})
    assert ran.events("work")[0]["answer"] == value


def test_a_refusal_that_the_agent_swallows_is_in_the_summary(tmp_path):
    deep = "[" * 150 + "]" * 150
    code = f"ask('Hi.')\ntry: ask(sys.argv[1], n={deep})\nexcept KeyError: print('Sorry.')"
    (told,) = run(tmp_path, code, status=4).summary["failures"]
    assert "cannot carry JSON that nests" in told["example"]["detail"]


def test_a_trial_that_is_cut_short_leaves_no_task_behind(tmp_path, caplog):
    ran = run(tmp_path, "while True: ask('Hi.')", budget={"max_steps": 2})
    gc.collect()
    assert (ran.trial["cause"], caplog.messages) == ("budget.steps", [])


def test_a_tasks_tool_with_no_implementation_ends_the_trial_after_its_reply(tmp_path):
    code = """for _ in range(2):
    ask(sys.argv[1])
    for city in ("Oslo", "Rome"):
        params = {"name": "weather", "arguments": {"city": city}}
        post(os.environ["EVALPACT_MCP_URL"], {"id": 1, "method": "tools/call", "params": params})"""
    calls = [{"tool": "weather", "arguments": {"city": city}} for city in ("Oslo", "Rome")]
    checks = [{"kind": "tool-calls", "reference": "unordered", "extra_calls": False}]
    task = {"tools": [{"name": "weather"}], "gold": {"calls": calls}}
    ran = run(tmp_path, code, task=task, grader={"checks": checks})
    assert (ran.trial["outcome"], ran.trial["steps"]) == ("passed", 1)


def test_both_addresses_need_the_trials_own_key(tmp_path):
    code = """ask("Hi.")
base, mcp = os.environ["OPENAI_BASE_URL"], os.environ["EVALPACT_MCP_URL"]
other = mcp.replace(os.environ["OPENAI_API_KEY"], "0" * 32)
for url in (base + "/responses", other) * 15:
    assert post(url, {"id": 1, "method": "ping"}, "0" * 32)["error"]["code"] == "invalid_api_key"
assert post(mcp, {"id": 1, "method": "ping"}, "")["result"] == {}
print(42)"""
    ran = run(tmp_path, code, status=4)
    assert (ran.trial["cause"], ran.events("work")[0]["answer"]) == ("run.request-refused", "42")


def test_no_process_outlives_its_trial(tmp_path):
    code = "import subprocess; ask('Hi.'); print(subprocess.Popen(['sleep', '60']).pid)"
    pid = int(run(tmp_path, code).events("work")[0]["answer"])
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"


AT_ONCE = """from concurrent.futures import ThreadPoolExecutor
import time
def one(n):
    time.sleep(0.1 * (2 - n if os.environ.get("BACKWARDS") else n))
    return ask(f"Part {n}{os.environ.get('WORD', '') if n == 1 else ''}.")
print("".join(ThreadPoolExecutor(3).map(one, range(3))))"""


def test_requests_overlap_and_replay_in_any_order_up_to_a_difference(tmp_path, monkeypatch):
    waiting = []

    async def reply(text):
        waiting.append(text)
        while len(waiting) < 3:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05 * (2 - int(text[5])))
        return text[5]

    def play(body):
        text = body["messages"][-1]["content"]
        return reply(text) if text.startswith("Part") else None

    ran = run(tmp_path, AT_ONCE, play, task={"gold": {"answer": "012"}})
    assert (ran.trial["outcome"], ran.trial["steps"]) == ("passed", 3)
    monkeypatch.setenv("BACKWARDS", "1")
    assert call_json("replay", ran.bundle)["identical"]
    monkeypatch.setenv("WORD", " again")
    (found,) = call_json("replay", ran.bundle, status=1)["differences"]
    told = found["step"], found["what"], found["recorded"], found["replayed"]
    assert told == (2, "request.messages.0.text", '"Part 1."', '"Part 1 again."')


@pytest.mark.parametrize("cause", ["budget.steps", "route.rejected"])
def test_a_trial_that_ended_among_overlapping_requests_replays(tmp_path, monkeypatch, cause):
    waiting, at_once = [], 2 if cause == "budget.steps" else 3

    async def reply(text):
        waiting.append(text)
        while len(waiting) < at_once:
            await asyncio.sleep(0.01)
        is_refused = (cause, text) == ("route.rejected", "Part 2.")
        return web.json_response({"error": {"message": "no"}}, status=400) if is_refused else "1"

    def play(body):
        text = body["messages"][-1]["content"]
        return reply(text) if text.startswith("Part") else None

    ran = run(tmp_path, AT_ONCE, play, budget={"max_steps": at_once})
    assert ran.trial["cause"] == cause
    monkeypatch.setenv("BACKWARDS", "1")
    assert call_json("replay", ran.bundle)["identical"]


def test_a_replay_runs_the_recorded_files_on_the_users_packages(tmp_path):
    venv.create(tmp_path / "own/.venv", symlinks=True)
    (packages,) = (tmp_path / "own/.venv").glob("lib/*/site-packages")
    (packages / "library.py").write_text("END = ''")
    code = "import library; print(ask(open('lead.txt').read() + sys.argv[1] + library.END))"
    scaffold = {"command": [".venv/bin/python", "agent.py", "{{prompt}}"]}
    ran = run(tmp_path, code, files={"lead.txt": "Now: "}, scaffold=scaffold)
    (tmp_path / "own/lead.txt").write_text("Please: ")
    assert call_json("replay", ran.bundle)["identical"]
    edited = call_json("replay", ran.bundle, tmp_path / "own", status=1)
    assert edited["differences"][0]["replayed"] == '"Please: Six times seven?"'


def test_the_digest_covers_what_the_agent_is_made_of_and_not_what_it_writes(tmp_path):
    code = """from pathlib import Path
lead = (Path(__file__).parent / "prompts" / "lead.md").read_text()
load_dotenv(".env")
open("calls.txt", "a").write("x")
cache = "cache.json"
"""
    files = {"prompts/lead.md": "a", ".env": "A=b", "calls.txt": "", "cache.json": "{}"}
    path = contract(tmp_path, code, files=files | {".gitignore": "cache.json", "notes.txt": ""})
    first = load(path)
    assert set(first.inputs) == {"agent.py", "client.py", "prompts/lead.md", "tasks.jsonl"}
    assert not first.warnings
    for name in ("agent.py", "client.py", "prompts/lead.md"):
        before = load(path).digests
        (tmp_path / name).write_text((tmp_path / name).read_text() + "\n# more\n")
        assert [k for k, digest in load(path).digests.items() if digest != before[k]] == [
            "scaffold"
        ]


@pytest.mark.parametrize(
    ("command", "made_of"),
    [
        (["python", "-m", "shop.main"], {"shop/main.py", "shop/tools/stock.py"}),
        (["node", "main.mjs", "--config=bot.yaml"], {"main.mjs", "lib/tools.js", "bot.yaml"}),
        (["./start.sh"], {"start.sh", "bot.yaml"}),
    ],
)
def test_other_forms_of_program_are_found_too(tmp_path, command, made_of):
    files = dict.fromkeys(("shop/main.py", "shop/tools/stock.py", "lib/tools.js", "bot.yaml"), "")
    files |= {"main.mjs": "import x from './lib/tools'", "start.sh": 'bot --config "bot.yaml"'}
    path = contract(tmp_path, "", files=files, scaffold={"command": command})
    assert set(load(path).inputs) - {"tasks.jsonl"} == made_of


HISTORY = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
FIRST = "User: Hi.\n\nAssistant: Hello.\n\nUser: Six times seven?"
LOOP = "print('Welcome.')\nwhile True: ask(said := input('You: ')); print('You: said', len(said))"


@pytest.mark.parametrize(
    ("code", "more", "keys", "last"),
    [
        ("ask(sys.argv[1]); print(42)", [], {}, f"{FIRST}\n\nAssistant: 42\n\nUser: Sure?"),
        ("ask(sys.argv[1]); print(42)", ["{{session}}"], {}, "Sure?"),
        (
            "ask('', messages=json.load(open(sys.argv[2]))); print(42)",
            ["{{messages}}"],
            {},
            "Sure?",
        ),
        (LOOP, [], {"input_prompt": "You: "}, "Sure?"),
    ],
)
def test_a_user_talks_to_it_and_nothing_that_was_said_is_lost(tmp_path, code, more, keys, last):
    scaffold = keys | {"command": [sys.executable, "agent.py", "{{prompt}}", *more]}
    task = {"history": HISTORY, "user": {"script": ["Sure?"]}}
    user = {"user": {"kind": "scripted"}}
    ran = run(tmp_path, code, scaffold=scaffold, task=task, environment=user)
    first, second = ran.route.bodies[-2:]
    assert "Hello." in json.dumps(first)
    assert second["messages"][-1]["content"] == last
    assert len(second["messages"]) == (5 if more == ["{{messages}}"] else 1)
    assert ran.events("work")[0]["answer"] == ("You: said 5" if keys else "42")
    assert call_json("replay", ran.bundle)["identical"]


def test_a_call_with_no_result_was_made_and_a_misspelt_name_is_reported(tmp_path):
    code = "ask(sys.argv[1], tools=[{'type': 'function', 'function': {'name': 'refund'}}])"
    checks = [{"kind": "tool-calls", "required": ["refund"], "forbidden": ["refnud"]}]
    ran = run(tmp_path, code, script({"Six": [[("refund", {})]]}), grader={"checks": checks})
    assert (ran.trial["cause"], ran.events("call")[0]["status"]) == (None, "unanswered")
    findings = json.loads((ran.bundle / "preflight.json").read_text())["findings"]
    (finding,) = (each for each in findings if each["capability"] == "agent-tools")
    assert "'refnud'" in finding["evidence"]


def test_the_run_says_what_the_agent_asked_for_in_vain(tmp_path):
    ran = run(tmp_path, "print(ask(sys.argv[1], model='big', temperature=0.7))")
    assert 'the agent asked for model = "big" in 1 trial' in call("report", ran.bundle).output
    call("verify", ran.bundle)


def test_a_task_is_never_run_as_a_shell_command(tmp_path):
    path = contract(tmp_path, "", scaffold={"command": ["bash", "-lc", "bot {{prompt}}"]})
    assert "run as code" in call("preflight", path, status=2).output


def test_init_writes_a_contract_that_runs_the_agent_from_where_it_is(tmp_path, monkeypatch):
    code = HEAD + "print(ask(sys.argv[1]), os.environ['UNIT'])"
    rows = "question,answer\nSix times seven?,42\n"
    write_files(tmp_path, {"agent.py": code, "client.py": CLIENT, "rows.csv": rows})
    monkeypatch.chdir(tmp_path)
    call("init", "evals", "--tasks", "rows.csv", "--agent", f"UNIT=cm {sys.executable} agent.py")
    monkeypatch.chdir("evals")
    with scripted_route(PLAY) as route:
        sets = ("--set", f"route.base_url={route.url}", "--set", "scaffold.needs=[]")
        assert call_json("run", ".", *sets, "--out", "run")["score"] == 1
    assert call_json("replay", "run")["identical"]
    assert "not run by a shell" in call("init", "x", "--agent", "cd a && b", status=2).output
    assert "not run by a shell" in call("init", "x", "--agent", "$VENV/bin/bot", status=2).output
    monkeypatch.setenv("HOME", str(tmp_path))
    call("init", "y", "--agent", "python ~/agent.py")
    assert load("y/contract.toml").scaffold.options["command"][1] == str(tmp_path / "agent.py")
