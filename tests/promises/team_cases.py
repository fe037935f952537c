"""The runs to freeze for what a team brings: its agent, its service, its sheets and its gates."""

import datetime
import shutil
from pathlib import Path

import xlsxwriter
from cases import run, task

from tests.support.commands import ROOT, call, questions, toml, write_contract
from tests.support.servers import script, scripted_route
from tests.support.service import ONE, adder

AGENT = """
import json, os, sys, urllib.request

api, said = sys.argv[1], [{"role": "user", "content": open("style.txt").read() + sys.argv[2]}]
openai, key = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
url, body, path = {
    "chat": (openai + "/chat/completions", {"messages": said}, ("choices", 0, "message", "content")),
    "responses": (openai + "/responses", {"input": said}, ("output", 0, "content", 0, "text")),
    "messages": (
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        {"messages": said, "max_tokens": 32},
        ("content", 0, "text"),
    ),
}[api]
body = json.dumps(body | {"model": "its-own", "temperature": 0.1}).encode()
headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))
for step in path:
    reply = reply[step]
print(reply)
"""  # noqa: E501


def own_agents():
    """On the host, with a model name, a temperature and a file of its own."""
    for api in ("chat", "responses", "messages"):
        run(
            f"agent-{api}",
            [task("right", ["Paris"], answer="Paris"), task("wrong", ["Lyon"], answer="Paris")],
            {"agent.py": AGENT, "style.txt": "Be brief. "},
            scaffold={"kind": "command", "command": ["python3", "agent.py", api, "{{prompt}}"]},
            budget={"trial_timeout_s": 60},
        )


def service():
    with adder() as server:
        request = {"url": f"{server.url}/chat", "body": {"message": "{{prompt}}"}}
        tables = {
            "spec": {"goal": "Add.", "tasks": [*ONE, ONE[0] | {"id": "b", "prompt": "2 and 4"}]},
            "scaffold": {"kind": "http", "answer": "out[0].text", **request},
            "environment": {"kind": "none"},
            "budget": {},
            "grader": {"checks": [{"kind": "number"}]},
        }
        contract = Path("service-source/contract.toml")
        contract.parent.mkdir()
        written = "".join(f"{name} = {toml(table)}\n" for name, table in tables.items())
        contract.write_text(f'format = 1\nname = "test"\n{written}')
        call("run", contract, "--out", "service")


def workbook():
    """Each cell shows something other than what it stores."""
    cells = [(3.14159265, "0.00"), (1 / 3, "0%"), (1234.5, '"$"#,##0.00'), (7, "000")]
    cells.append((datetime.date(1969, 7, 20), "d mmm yyyy"))
    Path("workbook-source").mkdir()
    with xlsxwriter.Workbook("workbook-source/tasks.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["prompt", "answer", "cluster"])
        for n, (value, style) in enumerate(cells, 1):
            row = [f"Do [{n}].", value, f"c{n % 3}"]
            sheet.write_row(n, 0, row, book.add_format({"num_format": style}))
    with scripted_route(script({"Do [": ["3.14159265"]})) as route:
        contract = write_contract("workbook-source", route.url, spec={"tasks": "tasks.xlsx"})
        call("run", contract, "--out", "workbook")


def gated_and_audited():
    with scripted_route(script({"six times seven": ["42"]})) as route:
        call("run", write_contract("audited-source", route.url), "--out", "audited", "--audit")
        contract = write_contract("against-source", route.url, questions(12))
        call("run", contract, "--out", "baseline")
    with scripted_route(script({"six times seven": ["41"]})) as route:
        contract = write_contract("against-source", route.url, questions(12))
        call("run", contract, "--out", "against", "--against", "baseline", status=1)
    shutil.rmtree("baseline")


def lm_eval():
    shutil.copytree(ROOT / "tests/interchange/lm_eval_output", "lm_eval_output")
    call("import", "lm-eval", "lm_eval_output", "--out", "lm-eval")


def chat_tasks():
    city = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": city}}]
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    wanted = [{"tool": "weather", "arguments": {"city": "Oslo"}}]
    tasks = [
        task("right", [[("weather", {"city": "Oslo"})]] * 2, calls=wanted),
        task("wrong", [[("weather", {"city": "Rome"})]] * 2, calls=wanted),
    ]
    tasks = [each | {"history": history, "tools": tools} for each in tasks]
    run("chat-tools", tasks, grader={"checks": [{"kind": "tool-calls", "reference": "ordered"}]})


def math_and_dates():
    tasks = [
        task("same", [r"So it is $\boxed{0.5}$."], answer=r"\frac{1}{2}"),
        task("other", [r"So it is $\boxed{x+2}$."], answer="x+1"),
    ]
    run("math", tasks, grader={"checks": [{"kind": "math"}]})
    tasks = [
        task("iso", ["1969-07-20"], answer="1969-07-20"),
        task("words", ["July 20, 1969"], answer="1969-07-20"),
        task("other", ["21 July 1969"], answer="1969-07-20"),
    ]
    run("dates", tasks)


CASES = (own_agents, service, workbook, gated_and_audited, lm_eval, chat_tasks, math_and_dates)
