import subprocess

import pytest

from evalpact.contract.load import load
from tests.support.commands import call, call_json, lines
from tests.support.programs import program
from tests.support.sandboxes import command, workspace_contract, write_files
from tests.support.servers import script, scripted_route

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nHUSHb3BlbnNzaC1rZXktdjEAAAAA\n"
SECRETS = {
    ".env": "KEY=HUSH",
    "deep/.env.local": "KEY=HUSH",
    "prod.ENV": "KEY=HUSH",
    "deploy_key": KEY,
    "account.json": '{"private_key": "' + KEY.replace("\n", "\\n") + '"}',
    **dict.fromkeys([".env~", ".env copy", "prod.env.bak", ".flaskenv"], "KEY=HUSH"),
    "age.txt": "AGE-SECRET-KEY-1HUSHQQQQQQQQQQQQQQQQQQQQ",
    "deep/.docker/config.json": "HUSH",
    "deep/mirror.git/config": "url = https://me:HUSH@a.example/r.git",
    "mine.txt": "HUSH",
    "client.p12": "HUSH",
    ".netrc": "machine a password HUSH",
    ".npmrc": "//a.example/:_authToken=HUSH",
    ".git/config": '[remote "origin"]\n\turl = https://me:HUSH@a.example/r.git\n',
    ".git/modules/m/config": "[http]\n\textraheader = AUTHORIZATION: basic HUSH\n",
    ".git/FETCH_HEAD": "abc\t\tbranch 'main' of https://HUSH@a.example/r\n",
    "build/out.txt": "HUSH",
    "deep/local.ini": "HUSH",
}
KEPT = {
    ".gitignore": "\ufeffbuild/\r\n*.log\r\nlogs\r\n",
    "deep/.gitignore": "local.ini\n!kept.log\n",
    "deep/kept.log": "",
    "local.ini": "",
    ".env.example": "KEY=",
    "env.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"',
    ".git/logs/HEAD": "",
    ".git/info/exclude": "mine.txt",
    "other/.git/config": '[remote "origin"]\n\turl = git@a.example:r.git\n',
}


def contract(folder, url="http://127.0.0.1:9/v1", **keys):
    files = {f"start/{name}": text for name, text in (SECRETS | KEPT).items()}
    return workspace_contract(folder, url, files, **keys)


def test_secrets_reach_neither_the_agent_nor_the_bundle(tmp_path):
    play = script({"Write": [command("grep -rl HUS[H] . > out.txt; ls -A >> out.txt"), "Done."]})
    with scripted_route(play) as route:
        path = contract(tmp_path, route.url)
        (tmp_path / "start/settings").symlink_to(".env")
        said = call("run", path, "--out", tmp_path / "run")
    assert ".env (a file of variables)" in said.output
    assert set(load(path).inputs) >= {f"start/{name}" for name in KEPT}
    held = [file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file()]
    assert not [data for data in held if b"HUSH" in data]
    [logged] = [e["paths"] for e in lines(tmp_path / "run/log.jsonl") if e["event"] == "left-out"]
    assert logged["start/build"] == "named by .gitignore"
    call("show", tmp_path / "run", "t", "--files", tmp_path / "work")
    seen = (tmp_path / "work/out.txt").read_text().split()
    assert seen == [
        ".env.example",
        ".git",
        ".gitignore",
        "deep",
        "env.py",
        "local.ini",
        "notes.txt",
        "other",
        "out.txt",
    ]
    assert call_json("verify", tmp_path / "run")["verified"]
    assert call_json("replay", tmp_path / "run")["identical"]


@pytest.mark.parametrize("by", ["include", "task"])
def test_what_the_contract_names_is_taken(tmp_path, by):
    names = ["start/.env", "start/build/out.txt"]
    task = {"id": "t", "prompt": "Write out.txt.", "gold": {"solution": "cp .env out.txt"}}
    with scripted_route(script({"Write": [command("cp .env out.txt"), "Done."]})) as route:
        path = contract(
            tmp_path, route.url, tasks=[task | ({"files": names} if by == "task" else {})]
        )

        if by == "include":
            path.write_text(f"include = {names}\n{path.read_text()}")
        assert call_json("run", path, "--out", tmp_path / "run")["score"] == 1
    assert all((tmp_path / "run/inputs" / name).exists() for name in names)
    assert not (tmp_path / "run/inputs/start/prod.ENV").exists()
    assert call_json("replay", tmp_path / "run")["identical"]


def test_a_secret_is_in_no_digest(tmp_path):
    before = load(path := contract(tmp_path)).digest
    write_files(tmp_path, {"start/.env": "KEY=other"})
    assert load(path).digest == before


def test_ignored_files_are_those_that_git_ignores(tmp_path):
    git = program("git")
    names = [
        "a.o",
        "keep.o",
        "top",
        "s/top",
        "s/b.o",
        "d/x",
        "d/y",
        "e/f/g.tmp",
        "s/d",
        "# c",
        "w/v",
    ]
    rules = {
        ".gitignore": "*.o\n!keep.o\n/top\nd/\n!d/y\ne/**/*.tmp\n\\# c\nw/*\n!w/v\n",
        "s/.gitignore": "!b.o\n",
    }
    path = workspace_contract(
        tmp_path, files={f"start/{n}": rules.get(n, "") for n in [*names, *rules]}
    )
    taken = {name.removeprefix("start/") for name in load(path).inputs} - {"tasks.jsonl"}
    subprocess.run([git, "init", "-q"], cwd=tmp_path / "start", check=True)
    listing = [git, "ls-files", "-zo", "--exclude-per-directory=.gitignore"]
    listed = subprocess.check_output(listing, cwd=tmp_path / "start", text=True)
    assert taken == set(listed.split("\0")[:-1])


@pytest.mark.parametrize(("committed", "kept"), [("deep/.env", False), ("deep/main.py", True)])
def test_a_history_that_holds_a_secret_is_left_out_with_it(tmp_path, committed, kept):
    files = {"start/deep/.env": "KEY=HUSH", "start/deep/main.py": ""}
    path = workspace_contract(tmp_path, "http://127.0.0.1:9/v1", files)
    for words in (["init", "-q"], ["add", committed]):
        subprocess.run([program("git"), *words], cwd=tmp_path / "start", check=True)
    assert ("start/.git/index" in load(path).inputs) is kept
