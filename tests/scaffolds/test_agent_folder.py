"""Each trial of an agent on the host starts from the same files."""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import time
import venv
from contextlib import closing

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from evalpact import load
from evalpact_runner.scaffolds.command import shared_folders, snapshot, trial_folders
from evalpact_runner.scaffolds.command.gold_files import GoldFiles
from tests.scaffolds.test_own_program import CLIENT, HEAD, PLAY, contract, run
from tests.support.commands import call, call_json, write_contract
from tests.support.sandboxes import write_files
from tests.support.servers import scripted_route

ANSWER = "print(ask(sys.argv[1]))"
THRICE = ("--set", "budget.trials=3", "--concurrency", "1")


def thrice(tmp_path, code, play=PLAY, *, status=0, more=(), **rest):
    with scripted_route(play) as route:
        path = contract(tmp_path / "own", code, route.url, **rest)
        return call_json("run", path, *THRICE, *more, "--out", tmp_path / "run", status=status)


@pytest.mark.parametrize("name", ["agent.py", "client.py", "data/unnamed"])
@pytest.mark.parametrize("removed", [False, True])
def test_an_edit_in_mid_run_reaches_no_trial(tmp_path, name, removed):
    def play(body):
        if "Six times" in json.dumps(body):
            file = tmp_path / "own" / name
            file.unlink(missing_ok=True) if removed else file.write_text("raise SystemExit(3)")
        return PLAY(body)

    code = f"assert open('data/un' + 'named').read() == 'a'\n{ANSWER}"
    assert thrice(tmp_path, code, play, files={"data/unnamed": "a"})["score"] == 1


def test_a_resume_stops_at_data_that_was_edited_and_is_read(tmp_path):
    code = f"open('.e' + 'nv').read()\n{ANSWER}\nassert open('no' + 'tes').read() == 'a'"
    own, bundle = tmp_path / "own", tmp_path / "run"
    with scripted_route(PLAY) as route:
        path = contract(own, code, route.url, {"notes": "a", "README": "", ".env": "A=b"})
        call("run", path, *THRICE, "--set", "budget.run_tokens=1", "--out", bundle, status=4)
        shutil.copy2(own / "notes", tmp_path / "kept")
        time.sleep(1)
        write_files(own, {"notes": "b", "README": "b", ".env": "A=c"})
        resume = ("resume", bundle, "--set", "budget.run_tokens=9999")
        call(*resume, status=4)
        assert "reads notes, edited since" in (bundle / "log.jsonl").read_text()
        shutil.copy2(tmp_path / "kept", own / "notes")
        assert call_json(*resume)["score"] == 1


def test_a_search_of_its_folder_finds_no_gold(tmp_path, monkeypatch):
    code = """import glob
ask(sys.argv[1])
print(sorted(p for p in glob.glob("**", recursive=True) if os.path.isfile(p)))"""
    rows = "question,answer\nSix times seven?,42\n"
    export = '[{"q": "Six times seven?", "a": "42"}]'
    files = {"agent.py": HEAD + code, "client.py": CLIENT, "rows.csv": rows, "old.json": export}
    write_files(tmp_path, files | {"data/facts.md": "Six is 6."})
    monkeypatch.chdir(tmp_path)
    call("init", "evals", "--tasks", "rows.csv", "--agent", f"{sys.executable} agent.py")
    with scripted_route(PLAY) as route:
        sets = ("--set", f"route.base_url={route.url}", "--set", "scaffold.needs=[]")
        for out in ("runs/a", "runs/b"):
            call("run", "evals", *sets, "--out", out)
            shutil.make_archive(out, "zip", out)
    assert (
        "['agent.py', 'client.py', 'data/facts.md', 'old.json']"
        in (tmp_path / "runs/b/traces.jsonl").read_text()
    )
    assert call_json("replay", "runs/a")["identical"]


def test_git_diff_shows_it_no_gold_and_its_commits_stay_in_its_copy(tmp_path):
    commit = "git add . && git -c user.name=a -c user.email=a@example.org commit -qm a"
    code = f"""import subprocess
assert subprocess.check_output("git diff HEAD; git log --format=%s", shell=True) == b"a\\n"
open("note", "w").write("x")
subprocess.check_call({commit!r}, shell=True)
{ANSWER}"""
    own = tmp_path / "own"
    with scripted_route(PLAY) as route:
        path = contract(own, code, route.url, {"old.csv": "Six times seven?,42"})
        subprocess.check_call(f"git init -q && {commit}", shell=True, cwd=own)
        before = sorted((own / ".git/objects").rglob("*"))
        assert call_json("run", path, *THRICE, "--out", tmp_path / "run")["score"] == 1
    assert sorted((own / ".git/objects").rglob("*")) == before


def test_the_answers_are_known_in_any_format(tmp_path):
    gold = GoldFiles(load(contract(tmp_path / "own", "")))
    for answer in ("42", "unknown"):
        folder, row = tmp_path / answer, ["Six times seven?", answer]
        write_files(folder, {"cases.py": f"CASES = {row}"})
        (folder / "rows.txt").write_text(str(row), "utf-16")
        (folder / "rows.gz").write_bytes(gzip.compress(str(row).encode()))
        parquet.write_table(pa.table({"cells": row}), folder / "rows.parquet", compression="zstd")
        found = {gold.has_answers(path) for path in folder.iterdir()}
        assert found == {answer == "42"}
    book = openpyxl.Workbook()
    book.active.append(["Six times seven?", 42])
    book.save(tmp_path / "rows.xlsx")
    assert gold.has_answers(tmp_path / "rows.xlsx")


@pytest.mark.parametrize("is_listed", [False, True])
def test_an_agent_is_not_scored_without_documents_that_it_reads(tmp_path, is_listed):
    code = """ask("Plan.")
notes = [open(each.path).read() for each in os.scandir("k" + "b")]
print(ask(sys.argv[1] if "42" in notes[0] else "Nothing found."))"""
    files, own = {"kb/faq.md": "Six times seven? It is 42."}, {"files": ["kb"]} if is_listed else {}
    with scripted_route(PLAY) as route:
        path = contract(tmp_path / "own", code, route.url, files, scaffold=own)
        call("run", path, "--out", tmp_path / "run", status=0 if is_listed else 4)
    assert ("reads kb/faq.md" in (tmp_path / "run/log.jsonl").read_text()) != is_listed
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["score"] == (1 if is_listed else None)


def test_the_preflight_names_a_withheld_file_and_does_not_blame_the_command(tmp_path):
    code = f"[open(each.path).read() for each in os.scandir('k' + 'b')]\n{ANSWER}"
    files = {"kb/faq.md": "Six times seven? It is 42."}
    with scripted_route(PLAY) as route:
        path = contract(tmp_path / "own", code, route.url, files)
        report = call_json("preflight", path, status=3)
    (found,) = (each for each in report["findings"] if each["capability"] == "agent")
    assert found["evidence"].startswith("the agent reads kb/faq.md")
    assert not found.get("fix")


WRITES = f"""import sqlite3
assert not os.path.exists("note.txt") and os.listdir("data") == ["a"]
open("note.txt", "w").write("x")
os.rename("data/a", "data/b")
for name in ("linked/log", "../shared/log", os.environ["LOG"]):
    assert open(name).read() == ""
    open(name, "a").write("x")
with sqlite3.connect("shop.db") as shop:
    assert shop.execute("delete from orders").rowcount == 1
{ANSWER}"""


@pytest.mark.parametrize("more", [(), ("--workers", "1")])
def test_what_it_writes_reaches_neither_another_trial_nor_the_user(tmp_path, monkeypatch, more):
    logs = ("elsewhere/log", "shared/log", "own/log")
    write_files(tmp_path, dict.fromkeys((*logs, "own/data/a"), ""))
    (tmp_path / "own/linked").symlink_to(tmp_path / "elsewhere")
    monkeypatch.setenv("LOG", str(tmp_path / "own/log"))
    with closing(sqlite3.connect(tmp_path / "own/shop.db")) as shop:
        shop.executescript("create table orders (id); insert into orders values (1)")
    before = (tmp_path / "own/shop.db").read_bytes()
    assert thrice(tmp_path, WRITES, more=more)["score"] == 1
    assert call_json("replay", tmp_path / "run")["identical"]
    assert (tmp_path / "own/shop.db").read_bytes() == before
    assert [(tmp_path / name).read_text() for name in (*logs, "own/data/a")] == [""] * 4
    assert not (tmp_path / "own/note.txt").exists()


@pytest.mark.parametrize("form", ["absolute", "module", "editable", "parent", "npm"])
def test_other_ways_to_start_it_run_the_copy(tmp_path, form):
    own = tmp_path / "own"
    main = f"{HEAD}assert not __file__.startswith({str(tmp_path)!r})\n{ANSWER}"
    files = {"shop/__main__.py": main, "src/bot.py": main, "../common/bot.py": main}
    files |= {"../.env": "A=b", "package.json": '{"scripts": {"start": "bot"}}'}
    tool = f'#!/bin/sh\nexec {sys.executable} -m shop "$1"'
    write_files(own, {"node_modules/.bin/bot": tool})
    (own / "node_modules/.bin/bot").chmod(0o755)
    venv.create(own / ".venv", symlinks=True)
    (packages,) = (own / ".venv").glob("lib/*/site-packages")
    (packages / "bot.pth").write_text(str(own / "src"))
    command, code = {
        "absolute": ([str(own / ".venv/bin/python"), str(own / "agent.py")], main),
        "module": ([sys.executable, "-m", "shop"], ""),
        "editable": ([".venv/bin/python", "agent.py"], "import bot"),
        "parent": (
            [sys.executable, "agent.py"],
            "open('../.env'); sys.path.append(os.path.abspath('../common')); import bot",
        ),
        "npm": (["npm", "--offline", "--no-update-notifier", "start", "--silent", "--"], ""),
    }[form]
    ran = run(tmp_path, code, files=files, scaffold={"command": [*command, "{{prompt}}"]})
    assert ran.trial["outcome"] == "passed"


def test_a_large_file_may_be_written_to(tmp_path, monkeypatch):
    monkeypatch.setattr(trial_folders, "LARGEST_OWN", 9)
    code = f"index = open('in' + 'dex', 'r+')\nassert len(index.read()) == 10\n{ANSWER}"
    assert thrice(tmp_path, f"{code}\nindex.write('x')", files={"index": "0" * 10})["score"] == 1


@pytest.mark.parametrize("writes", [False, True])
def test_with_no_room_a_large_file_is_shared_and_a_write_halts(tmp_path, monkeypatch, writes):
    monkeypatch.setattr(trial_folders, "ROOM_FOR_LARGE", 0)
    monkeypatch.setattr(trial_folders, "LARGEST_OWN", 9)
    code = f"{ANSWER}\nopen('in' + 'dex', 'a').write('x' * {writes})"
    thrice(tmp_path, code, files={"index": "0123456789"}, status=4 if writes else 0)
    assert ("scaffold.files-changed" in (tmp_path / "run/log.jsonl").read_text()) == writes
    assert (tmp_path / "own/index").read_text() == "0123456789"


@pytest.mark.parametrize(
    "use",
    [
        "pass",
        "open('pages/' + str(0), 'a').write('x')",
        "open(os.environ['PAGES'] + '/new', 'w')",
        "assert '42' in open('pages/go' + 'ld.csv').read()",
        "os.path.exists('pages/' + str(0))",
    ],
)
def test_a_folder_past_the_limit_is_left_out_and_its_use_halts(tmp_path, monkeypatch, use):
    monkeypatch.setattr(snapshot, "MOST_FILES", 50)
    monkeypatch.setenv("PAGES", str(tmp_path / "own/pages"))
    files = {f"pages/{n}": "" for n in range(60)} | {"pages/gold.csv": "Six times seven?,42"}
    thrice(tmp_path, f"{ANSWER}\n{use}", files=files, status=0 if use == "pass" else 4)
    assert ("reads pages, which" in (tmp_path / "run/log.jsonl").read_text()) == (use != "pass")
    assert {f"pages/{p.name}": p.read_text() for p in (tmp_path / "own/pages").iterdir()} == files


@pytest.mark.parametrize(
    ("held", "mode", "said"),
    [("", "r", None), ("", "a", "was written to"), ("Six times seven?,42", "r", "holds gold")],
)
def test_a_linked_neighbour_may_only_be_read_and_must_hold_no_gold(tmp_path, held, mode, said):
    write_files(tmp_path, {"beside/deep/notes": held, "unused/gold.csv": "Six times seven?,42"})
    code = f"{ANSWER}\nfile = open('../bes' + 'ide/deep/notes', {mode!r})"
    thrice(tmp_path, code + "\nfile.writable() and file.write('x')", status=4 if said else 0)
    assert not said or f"beside/deep/notes {said}" in (tmp_path / "run/log.jsonl").read_text()


def test_any_part_of_the_gold_is_known(tmp_path):
    passage = "The long road to the northern harbour was closed all winter."
    rows = [(f"{passage}\nHow many carts left on day {n}?", f"{n * 7}") for n in range(100, 200)]
    tasks = [{"id": a, "prompt": q, "gold": {"answer": a}} for q, a in rows]
    gold = GoldFiles(load(write_contract(tmp_path / "own", "http://127.0.0.1:9/v1", tasks)))
    held = {
        "first.json": json.dumps(rows[:5]),
        "last.csv": "\n".join(f'"{q}",{a}' for q, a in rows[90:]),
        "one.json": json.dumps(rows[57]),
    }
    others = {
        "questions.json": json.dumps([q for q, _ in rows[90:]]),
        "notes.md": f"{passage} 700 carts, then 707.",
    }
    write_files(tmp_path, held | others)
    assert [name for name in held | others if gold.has_answers(tmp_path / name)] == list(held)


def test_a_document_that_happens_to_have_a_question_is_no_gold(tmp_path):
    rows = [(f"How many days do I have to return item {n}?", "30") for n in range(20)]
    tasks = [{"id": f"t{n}", "prompt": q, "gold": {"answer": a}} for n, (q, a) in enumerate(rows)]
    gold = GoldFiles(load(write_contract(tmp_path / "own", "http://127.0.0.1:9/v1", tasks)))
    asked = rows[0][0]
    held = {"shard.txt": "".join(f"{q}\t{a}\n" for q, a in rows[3:9])}
    others = {
        "README.md": f'Try `agent.py "{asked}"`, with `--timeout=30`.',
        "faq.md": "".join(f"## {q}\nYou have 30 days.\n" for q, _ in rows[:8]),
        "faq.json": json.dumps({asked: "You have 30 days."}),
        "settings.json": json.dumps({"example": asked, "about": "A desk. " * 200, "timeout": 30}),
    }
    write_files(tmp_path, held | others)
    assert [name for name in held | others if gold.has_answers(tmp_path / name)] == list(held)


@pytest.mark.parametrize("written", ["notes/new", "pages/new", "pages/a/0"])
def test_trials_share_one_copy_of_a_folder_of_many_files(tmp_path, monkeypatch, written):
    monkeypatch.setattr(shared_folders, "MOST_OWN_FILES", 50)
    files = {f"pages/a/{n}": "" for n in range(60)} | {"notes/old": ""}
    code = "assert os.path.islink('pages') and len(os.listdir('pages/a')) == 60\n"
    code += f"assert os.listdir('notes') == ['old']\n{ANSWER}\nopen({written!r}, 'a').write('x')"
    is_shared = written.startswith("pages")
    summary = thrice(tmp_path, code, files=files, status=4 if is_shared else 0)
    assert ("too many files to copy" in (tmp_path / "run/log.jsonl").read_text()) == is_shared
    assert is_shared or summary["score"] == 1
    assert not any(p.read_text() for p in (tmp_path / "own/pages").rglob("*") if p.is_file())
