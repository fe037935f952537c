"""A few bundles with their pages, and Chromium to open them."""

import csv
import json
import sys
from pathlib import Path

import pytest
from aiohttp import web
from playwright.sync_api import sync_playwright

from tests.support.browser import MARKUP
from tests.support.bundles import asked
from tests.support.commands import ROOT, call, toml, write_contract
from tests.support.order_run import order_run
from tests.support.programs import program
from tests.support.servers import script, scripted_route

LONG = "w" * 300
SUITE = "suite." + "a-long-name." * 8
AGENT = """import json, os, sys, urllib.request

def send(messages):
    tools = [{"type": "function", "function": {"name": "clock", "parameters": {"type": "object"}}}]
    body = json.dumps({"model": "mock", "messages": messages, "tools": tools}).encode()
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, key)))
    return [*messages, reply["choices"][0]["message"]]

said = send([{"role": "user", "content": sys.stdin.read()}])
call = said[-1]["tool_calls"][0]["id"]
send([*said, {"role": "tool", "tool_call_id": call, "content": "12:00"}])
print("NOON")
"""
CHECK = """from evalpact.rig import Verdict

def check(case):
    lines = [{"text": f"line {n} differs {'.' * 90} end {n}"} for n in range(300)]
    right = case.work.is_reference or None
    return right or Verdict("wrong-lines", "it differs", share=0.5, data=lines)
"""


def imported(folder, rows):
    """Rows are of task, trial, reward and tag."""
    table = folder.with_suffix(".csv")
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("task_id", "trial", "reward", "tag"), *rows])
    call("import", "csv", table, "--out", folder, "--column", "tags=tag")
    return folder


def ran(out, play, *flags, files=(), **tables):
    with scripted_route(play) as route:
        contract = write_contract(out.with_suffix(".in"), route.url, **tables)
        for name, text in dict(files).items():
            (contract.parent / name).write_text(text)
        call("run", contract, "--out", out, *flags)
    return out


def quiz(folder):
    """`good` is wrong on every seventh question, and the route of `broken` errs on even ones."""

    def good(body):
        return (n := asked(body)) and f"The answer is {n if n % 7 else 1}."

    def broken(body):
        if (n := asked(body)) and n % 2 == 0:
            return web.json_response({"error": {"message": f"down, at request {n}"}}, status=500)
        return n and f"The answer is {n}."

    tasks = [
        {"id": f"q{n}", "prompt": f"Question {n}: say it.", "gold": {"answer": n}, "tags": [tag]}
        for n, tag in enumerate(["odd", "even"] * 15, 1)
    ]
    tables = {"tasks": tasks, "grader": {"checks": [{"kind": "number"}]}, "budget": {"retries": 0}}
    ran(folder / "better", lambda body: (n := asked(body)) and f"The answer is {n}.", **tables)
    return ran(folder / "good", good, "--audit", **tables), ran(folder / "broken", broken, **tables)


def pull_request(folder):
    """It edits the prompt and four tasks, and breaks the tag `odd`."""
    tasks = [
        {"id": f"q{n}", "prompt": f"Question {n}: say it.", "gold": {"answer": n}, "tags": [tag]}
        for n, tag in enumerate(["odd", "even"] * 16, 1)
    ]
    changed = [tasks[0] | {"id": "one"}, tasks[1] | {"prompt": "Question 2: again."}]
    grader = {"checks": [{"kind": "number"}]}
    main = ran(
        folder / "main",
        lambda body: (n := asked(body)) and str(n),
        tasks=tasks[:-1],
        scaffold={"system": "Be kind.\nBe exact."},
        grader=grader,
    )
    return main, ran(
        folder / "pr",
        lambda body: (n := asked(body)) and str(n + n % 2),
        tasks=[*changed, *tasks[3:]],
        scaffold={"system": f"Be kind.\n{MARKUP}"},
        grader=grader,
    )


def long_run(out, opening, spacing, order):
    """Runs of this word step 1 and lay out their JSON in their own ways, and part at step 3."""

    def play(body):
        prompt = next(m["content"] for m in body["messages"] if m["role"] == "user")
        if "Hold it" not in str(prompt):
            return None
        step = sum(message["role"] == "assistant" for message in body["messages"])
        if step == 3:
            return "".join(f"Thought {n}\n" for n in range(60)) + f"Done: {prompt[-1]}"
        name, arguments = "get_order", {"order_id": 16}
        if step == 2:
            name, arguments = "set_status", {"order_id": order, "status": "on_hold"}
        function = {"name": name, "arguments": json.dumps(arguments, indent=spacing)}
        calls = [{"id": f"c{step}", "type": "function", "function": function}]
        message = {"role": "assistant", "content": "" if step else opening, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        return web.json_response({"model": body["model"], "choices": [choice]})

    sql = "UPDATE orders SET status = 'on_hold' WHERE id = 16"
    tasks = [{"id": SUITE + end, "prompt": f"Hold it {end}", "gold": {"sql": sql}} for end in "xy"]
    with scripted_route(play) as route:
        settings = (
            "--set",
            f"route.base_url={toml(route.url)}",
            "--set",
            f"spec.tasks={toml(tasks)}",
        )
        call("run", ROOT / "tests/examples/orders/contract.toml", "--out", out, *settings)
    return out


def outside(folder):
    return ran(
        folder / "outside",
        script({"What time": [[("clock", {})], "It is twelve."]}),
        files={"agent.py": AGENT, "check.py": CHECK},
        tasks=[{"id": "time", "prompt": "What time is it?"}],
        scaffold={"kind": "command", "command": [sys.executable, "agent.py"]},
        budget={"trial_timeout_s": 120},
        grader={"checks": [{"kind": "python", "function": "check:check"}]},
    )


@pytest.fixture(scope="session")
def pages(tmp_path_factory):
    """By name. A run's page lies in its bundle."""
    folder = tmp_path_factory.mktemp("pages")
    gates = f"grader.gates={toml([{'metric': 'score', 'min': 0.5}])}"
    system = f"scaffold.system={toml(MARKUP + LONG)}"
    hold = ("set_status", {"order_id": 16, "status": "on_hold"})
    moves = {"Put order 16": [[("get_order", {"order_id": 16})], [hold], "It is on hold."]}
    first = order_run(folder / "first", "--set", gates, status=1)
    second = order_run(folder / "second", "--set", gates, "--set", system, moves=moves)
    odd = [(name, 0, 0, name) for name in (MARKUP, LONG)]
    names = imported(folder / "names", [*odd, ("ship", 0, 1, "")])
    mended = imported(folder / f"<b>{LONG[:200]}", [(name, 0, 1, name) for name, *_ in odd])
    good, broken = quiz(folder)
    compared = {"pair": (first, second), "many": (first, second, names, mended)}
    compared["three"] = (good, folder / "better", broken)
    compared["change"] = pull_request(folder)
    compared["long"] = (
        long_run(folder / "long-a", "Let me look.", None, 17),
        long_run(folder / "long-b", "I will check.", 2, 16),
    )
    compared["long-runs"] = [
        imported(
            folder / f"{'nightly-' * 25}{n}", [(f"t{k}", 0, int(k == n), "") for k in range(3)]
        )
        for n in range(3)
    ]
    for name, bundles in (compared | {"flips": (good, broken)}).items():
        call("compare", *bundles, "--html", folder / f"{name}.html")
    lenient = ("--set", 'grader.checks=[{kind = "regex", pattern = "."}]')
    call("audit", folder / "good.in", *lenient, "--html", folder / "lenient.html", status=1)
    call("export", first, "--public", "--out", folder / "public")
    log = ROOT / "tests/interchange/inspect_logs/stopped.eval"
    call("import", "inspect", log, "--out", folder / "incomplete", status=4)
    ran(folder / "leaky", lambda body: "[/INST] Hello.")
    outside(folder)
    found = {page.parent.name: page for page in folder.glob("*/report.html")}
    found |= {page.stem: page for page in folder.glob("*.html")}
    return found | {"run": found["first"], "imported": found["names"]}


@pytest.fixture(scope="module")
def browser(pages):
    """Playwright keeps an event loop going in this thread, so it must not outlast its tests."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Open a file or an address. The test fails if the page errs, or asks for anything else."""
    opened, trouble = [], []

    def visit(place, fragment="", width=1200, **options):
        is_file = isinstance(place, Path)
        url = place.as_uri() if is_file else place
        page = browser.new_page(
            viewport={"width": width, "height": 800}, offline=is_file, **options
        )

        def is_expected(request):
            is_report = request.is_navigation_request() and request.url.startswith("file:")
            return request.url.startswith(url) or is_report

        page.set_default_timeout(15_000)
        page.on("request", lambda r: is_expected(r) or trouble.append(r.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.goto(url + fragment)
        opened.append(page)
        return page

    yield visit
    for page in opened:
        page.close()
    assert trouble == []
