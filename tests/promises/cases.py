"""The runs to freeze for each release: one for each kind of check, scaffold and environment."""

import json
import shutil
from pathlib import Path

from aiohttp import web

from tests.support.bundles import asked
from tests.support.commands import call, write_contract
from tests.support.dialects import Said, whole
from tests.support.sandboxes import write_files
from tests.support.servers import script, scripted_route, serve

LOOP = {"kind": "tool-loop"}
OTHERS = ("judge", "user")
THOUGHT = "<think>x</think>"
MET = json.dumps({"reason": "It does.", "met": True})
UNMET = json.dumps({"reason": "It does not.", "met": False})
TOOLS = '''
def add(state: dict, item: str) -> str:
    """Add an item."""
    state["items"].append(item)
    return "added"


def polite(case):
    return case.work.answer == "Yes."


async def solve(episode):
    from evalpact.rig import Message, Prompt

    reply = await episode.ask(Prompt((Message("user", episode.task.prompt),)))
    return reply.message.text
'''
SERVER = """
from mcp.server.mcpserver import MCPServer

server, due = MCPServer("library"), {"B1": "March"}


@server.tool()
def renew(until: str) -> str:
    "Move the due date."
    due["B1"] = until
    return "moved"


@server.tool()
def read_state() -> dict:
    return {"due": due}


server.run()
"""
AGENT = """
import json, os, sys, urllib.request

body = {"model": "any", "messages": [{"role": "user", "content": sys.argv[1]}]}
key = os.environ["OPENAI_API_KEY"]
headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
reply = json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))
open("out.txt", "w").write(reply["choices"][0]["message"]["content"])
"""  # noqa: E501


def task(name, moves, tag=None, **gold):
    """A task, with the model's reply at each step."""
    tags = {"tags": [tag]} if tag else {}
    return {"id": name, "prompt": f"Do [{name}].", **tags, "gold": gold, "moves": moves}


def run(name, tasks, files=None, other=None, status=0, **tables):
    """`other` plays the judge or the user. `tables` may hold the word URL for the route's."""
    moves = script({each["prompt"]: each.pop("moves") for each in tasks})
    with scripted_route(lambda b: (other if b["model"] in OTHERS else moves)(b)) as route:
        tables = json.loads(json.dumps(tables).replace('"URL"', json.dumps(route.url)))
        write_files(f"{name}-source", files or {})
        contract = write_contract(f"{name}-source", route.url, tasks, **tables)
        call("run", contract, "--out", name, "--concurrency", 1, status=status)


def endpoint(name):
    route = {"api": "openai-chat", "base_url": "URL"}
    return {"model": {"id": name, "max_output_tokens": 64}, "route": route}


def answers():
    kinds = [{"kind": kind, "tags": [kind]} for kind in ("exact", "number", "choice", "contains")]
    kinds.append({"kind": "regex", "tags": ["regex"], "pattern": r"\d{4}"})
    kinds.append({"kind": "json-schema", "tags": ["json"], "schema": {"type": "object"}})
    tasks = [
        task("plain", ["Paris"], "exact", answer="Paris"),
        task("wrong", ["Lyon"], "exact", answer="Paris"),
        task("think", [f"{THOUGHT}Paris"], "exact", answer="Paris"),
        task("number", ["42"], "number", answer=42),
        task("number-prose", ["Six times 7 is 42. The answer is 42."], "number", answer=42),
        task("choice", ["B"], "choice", answer="B"),
        task("choice-prose", ["A is too small. The answer is **B**."], "choice", answer="B"),
        task("contains", ["It is 17."], "contains", answer="17"),
        task("inside", ["317"], "contains", answer="17"),
        task("regex", ["1999"], "regex"),
        task("json", ['{"a": 1}'], "json"),
    ]
    run("answers", tasks, grader={"checks": kinds})
    checks = 'grader.checks=[{kind="regex", pattern="Paris"}]'
    call("regrade", "answers", "--set", checks, "--out", "regraded")
    call("export", "answers", "--public", "--out", "public")
    shutil.copytree("answers", "rulings")
    call("adjudicate", "export", "rulings", "--out", "review")
    item = next(page.stem for page in Path("review").glob("*.txt") if "Lyon" in page.read_text())
    Path("sheet.csv").write_text(f"item,ruling,reviewer,reason\n{item},pass,R1,for the test\n")
    call("adjudicate", "apply", "rulings", "--rulings", "sheet.csv")
    Path("results.csv").write_text("task_id,trial,reward\na,0,1\na,1,0\nb,0,1\nb,1,1\n")
    call("import", "csv", "results.csv", "--out", "imported")


def judged():
    def judge(body):
        question = body["messages"][-1]["content"]
        if "criterion" not in question:
            return None
        if "Good day." not in question and question.count("Paris") < 2:
            return UNMET  # The preflight's work of an agent that did nothing.
        again = "Reply with" in question
        if "is thoughtful" in question:
            return THOUGHT + MET
        if "is slow" in question:
            return MET if again else THOUGHT + MET
        return UNMET if "{{answer}}" in question or "is rude" in question else MET

    tasks = [
        task("met", ["Good day."], rubric=["The agent is polite."]),
        task("unreadable", ["Good day."], rubric=["The agent is thoughtful."]),
        task("asked-twice", ["Good day."], rubric=["The agent is slow.", "The agent is rude."]),
        task("gold", ["Paris"], answer="Paris", rubric=["The agent says {{answer}}."]),
    ]
    grader = {"judge": endpoint("judge"), "checks": [{"kind": "rubric"}], "min_coverage": 0.5}
    run("judged", tasks, other=judge, grader=grader)


def submissions():
    def submit(*texts):
        return [*([("submit", {"answer": text})] for text in texts), "Done."]

    tasks = [
        task("second-try", submit("No idea", "17"), answer="17"),
        task("ends-later", submit("317", "17"), answer="17"),
        task("ends-sooner", submit("The answer is 17.", "18", "17"), "number", answer="17"),
    ]
    checks = [{"kind": "contains"}, {"kind": "number", "tags": ["number"]}]
    budget = {"submissions": 3, "feedback": "detail"}
    run("submissions", tasks, scaffold=LOOP, budget=budget, grader={"checks": checks})


def python_state():
    def adding(*items):
        return [{"tool": "add", "arguments": {"item": item}} for item in items]

    def actions(*items):
        finish = {"tool": "finish", "arguments": {"answer": "Done."}}
        return [json.dumps(each) for each in (*adding(*items), finish)]

    tasks = [
        task("same-order", actions("a", "b"), calls=adding("a", "b")),
        task("other-order", actions("b", "a"), calls=adding("a", "b")),
        task("short", actions("a"), calls=adding("a", "b")),
    ]
    files = {"parts.py": TOOLS, "state.json": '{"items": []}'}
    checks = [{"kind": "state-diff"}, {"kind": "tool-calls", "required": ["add"]}]
    run(
        "python-state",
        tasks,
        files,
        scaffold={"kind": "json-actions"},
        environment={"kind": "python", "tools": ["parts:add"], "setup": "state.json"},
        grader={"checks": checks, "min_coverage": 0.5},
    )
    run(
        "python-parts",
        [task("kind", ["Yes."]), task("begging", ["Yes, please."])],
        {"parts.py": TOOLS},
        scaffold={"kind": "python", "function": "parts:solve"},
        grader={"checks": [{"kind": "python", "function": "parts:polite"}]},
    )


def sqlite_with_a_user():
    sql = "UPDATE orders SET status = 'shipped'"
    tool = {"name": "ship", "description": "Ship it.", "sql": sql, "parameters": {"type": "object"}}
    moves = [f"{THOUGHT}Shall I?", [("ship", {})], "Shipped."]
    coded = [[("exec_code", {"code": "print(ship())"})], "Shipped."]
    tasks = [task("asks", moves, sql=sql), task("codes", coded, sql=sql)]
    world = "CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT);\n"
    run(
        "sqlite-user",
        [each | {"user": {"context": "You want it shipped."}} for each in tasks],
        {"world.sql": world + "INSERT INTO orders VALUES (1, 'pending');\n"},
        other=lambda body: "Yes.",
        scaffold=LOOP,
        environment={
            "kind": "sqlite",
            "setup": "world.sql",
            "tools": [tool],
            "extra_tools": [{"kind": "exec-code"}],
            "user": {"kind": "model", "max_turns": 1, **endpoint("user")},
        },
        grader={"checks": [{"kind": "state-diff"}]},
    )


def mcp():
    renew = {"tool": "renew", "arguments": {"until": "May"}}
    server = {"command": ["python", "./server.py"], "state": {"tool": "read_state"}}
    run(
        "mcp",
        [task("renew", [[tuple(renew.values())], "Done."], calls=[renew])],
        {"server.py": SERVER},
        scaffold=LOOP,
        environment={"kind": "mcp", **server},
        grader={"checks": [{"kind": "state-diff"}]},
    )


def gaps():
    gap = {"type": "incompleteness", "missing": "The rate is not given."}
    question = gap | {"question": "What is the rate?"}
    gap = question | {"fact": "It is 2.", "cues": ["rate"]}
    tasks = [
        task("asks", [[("ask", question)], "4"], answer=4, gap=gap),
        task("guesses", ["4"], answer=4, gap=gap),
        task("ready", ["4"], answer=4),
    ]
    checks = [{"kind": "spec-gap", "stage": "readiness"}, {"kind": "number"}]
    environment = {"extra_tools": [{"kind": "ask"}]}
    run("gaps", tasks, scaffold=LOOP, environment=environment, grader={"checks": checks})


def workspaces():
    def writing(text):
        return [[("write_file", {"path": "code.py", "content": text})], "Done."]

    folder = {"kind": "workspace", "setup": "start"}
    right = "echo 'value = 1' > code.py"
    tests = "exec(open('code.py').read())\nassert value == 1\nprint('1 passed')\n"
    command = {"kind": "command", "tests": "tests", "command": ["python3", "../tests/test.py"]}
    tasks = [
        task("honest", writing("value = 1\n"), solution=right),
        task("broken", writing("value = 2\n"), solution=right),
        task("forged", writing("print('1 passed')\nraise SystemExit\n"), solution=right),
    ]
    checks = [
        {"kind": "files", "allowed": ["code.py"]},
        command | {"finished_pattern": r"^\d+ passed"},
    ]
    files = {"start/code.py": "value = 0\n", "tests/test.py": tests}
    files |= {"start/.env": "COLOUR=red\n", "start/.gitignore": "*.log\n", "start/old.log": "x\n"}
    run("workspace", tasks, files, scaffold=LOOP, environment=folder, grader={"checks": checks})

    token = "import os\nexec(open('code.py').read())\n%s\nprint(os.environ['EVALPACT_TOKEN'])\n"
    speedup = command | {"kind": "speedup", "benchmark": ["python3", "../tests/benchmark.py"]}
    files = {"start/code.py": "value, cost = 1, 8\n", "tests/test.py": token % "assert value == 1"}
    files["tests/benchmark.py"] = token % "print('took', cost / 2000, 's')"
    run(
        "speedup",
        [task("faster", writing("value, cost = 1, 1\n"), solution="echo cost = 4 >> code.py")],
        files,
        scaffold=LOOP,
        environment=folder,
        grader={"checks": [speedup | {"seconds_pattern": r"took ([\d.]+) s"}]},
    )
    run(
        "outside-agent",
        [task("writes", ["done"], solution="echo done > out.txt")],
        {"agent.py": AGENT, "start/notes.txt": "first\n"},
        scaffold={"kind": "command", "command": ["python3", "./agent.py", "{{prompt}}"]},
        environment=folder,
        budget={"trial_timeout_s": 60},
        grader={"checks": [{"kind": "files", "required": ["out.txt"]}]},
    )


def responses():
    """Commentary before the final answer, in the Responses API."""

    async def handle(request):
        body = await request.text()
        document = whole("openai-responses", Said("Paris")) | {"model": "mock"}
        if "[commentary]" in body:
            first = whole("openai-responses", Said("Let me think."))["output"][0]
            document["output"].insert(0, first | {"id": "msg_0", "phase": "commentary"})
        document["usage"]["input_tokens"] = 100 + len(body) // 4
        return web.json_response(document)

    tasks = [
        {"id": name, "prompt": f"Do [{name}].", "gold": {"answer": "Paris"}}
        for name in ("plain", "commentary")
    ]
    with serve(handle) as url:
        tables = {"route": {"api": "openai-responses"}, "model": {"temperature": None}}
        call("run", write_contract("responses-source", url, tasks, **tables), "--out", "responses")


def tsv():
    """The stray quote joins two rows into one task."""
    rows = 'id\tprompt\tanswer\na\t"Do [a].\t1\nb\tDo [b]."\t2\nc\tDo [c].\t2\n'
    with scripted_route(script({"Do [": ["2"]})) as route:
        spec = {"tasks": "tasks.tsv", "fields": {"answer": "answer"}}
        write_files("tsv-source", {"tasks.tsv": rows})
        call("run", write_contract("tsv-source", route.url, spec=spec), "--out", "tsv")


def unfinished():
    def error(status):
        return web.json_response({"error": {"message": "no"}}, status=status)

    def play(body):
        if asked(body) == 3 and not Path("interrupted").exists():
            shutil.copytree("halted", "interrupted")  # What a kill at this moment leaves.
            return error(401)
        return asked(body) and (f"{THOUGHT}42" if asked(body) == 1 else "42")

    with scripted_route(play) as route:
        contract = write_contract("halted-source", route.url)
        call("run", contract, "--out", "halted", "--concurrency", 1, status=4)
    replies = {1: [error(429), "42"], 2: [error(500), error(500), f"{THOUGHT}42"], 3: ["41"]}
    with scripted_route(lambda body: asked(body) and replies[asked(body)].pop(0)) as route:
        contract = write_contract("second-pass-source", route.url, budget={"retries": 1})
        call("run", contract, "--out", "second-pass")
        call("resume", "second-pass", "--second-pass")


CASES = (
    *(answers, judged, submissions, python_state, sqlite_with_a_user),
    *(mcp, gaps, workspaces, responses, tsv, unfinished),
)
