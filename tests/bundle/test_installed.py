"""A bundle on another machine: its programs and data lie elsewhere, or are not there."""

import json
import shlex
import shutil
import sys
import venv

import pytest

import evalpact
from evalpact.contract import load as loading
from evalpact.contract.in_memory import load_file
from tests.support.commands import call, call_json, questions, write_contract
from tests.support.servers import scripted_route

AGENT = """
import json, os, sys, urllib.request
body = {"model": "mock", "messages": [{"role": "user", "content": sys.argv[1]}]}
headers = {"Content-Type": "application/json"}
headers["Authorization"] = "Bearer " + os.environ["OPENAI_API_KEY"]
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
asked = urllib.request.Request(url, json.dumps(body).encode(), headers)
print(json.load(urllib.request.urlopen(asked))["choices"][0]["message"]["content"])
"""
LOOP = {"kind": "tool-loop"}


def install(folder, version="1"):
    """A program, a script, a data set, and a Python with one package and that package's script."""
    package = folder / f"lib/python3.12/site-packages/desk-{version}.dist-info"
    files = {
        folder / "bin/program": f'#!/bin/sh\n# {version}\nexec {sys.executable} "$@"\n',
        folder / "bin/python": f"a build of its own, in {folder}",
        folder / "bin/desk": f"#!{folder}/bin/python\nfrom desk import main\n",
        folder / "server.js": f"// {version}",
        folder / "data/rows.csv": f"rows {version}",
        package / "RECORD": "desk/__init__.py,,\n",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    return folder


def mcp(*command, **more):
    return {"scaffold": LOOP, "environment": {"kind": "mcp", "command": command, **more}}


def agent(*command, **more):
    scaffold = {"kind": "command", "command": [*command, "{{prompt}}"], **more}
    return {"scaffold": scaffold, "budget": {"trial_timeout_s": 60}}


KINDS = {
    "a server's program": lambda at: mcp(f"{at}/bin/program"),
    "a server's script": lambda at: mcp("node", f"{at}/server.js"),
    "a server's module": lambda at: mcp(f"{at}/bin/python", "-m", "desk.server"),
    "a package's script": lambda at: mcp(f"{at}/bin/desk"),
    "a data set": lambda at: mcp("node", env={"DATA": f"{at}/data"}),
    "an agent's program": lambda at: agent(f"{at}/bin/program"),
    "an agent's interpreter": lambda at: agent(f"{at}/bin/python", "./agent.py"),
    "a launched server": lambda at: {"route": {"launch": [f"{at}/bin/program"]}},
    "a sandbox's program": lambda at: {
        "scaffold": LOOP,
        "environment": {"kind": "workspace", "sandbox": {"programs": ["sh", f"{at}/bin/program"]}},
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_digest_counts_what_is_installed_and_not_where(tmp_path, kind):
    def digest(name, version):
        path = write_contract(tmp_path / "work", **KINDS[kind](install(tmp_path / name, version)))
        (path.parent / "agent.py").write_text("import desk")
        listed = {'installed."environment.env.DATA"': {}} if kind == "a data set" else {}
        return load_file(path, listed).digest

    assert digest("here", "1") == digest("there", "1") != digest("newer", "2")


SITE = "lib/python3.12/site-packages/desk-1.dist-info"
MODULE = ("AT/bin/python", "-m", "desk")
# A command, and files of which only the one with VERSION in it changes.
BEHIND = {
    "an imported module": (
        ("python", "AT/main.py"),
        {"main.py": "import rules", "rules.py": "# VERSION"},
    ),
    "a required file": (
        ("node", "AT/node_modules/desk/index.js"),
        {
            "node_modules/desk/index.js": "require('./lib/rules')",
            "node_modules/desk/lib/rules.js": "// VERSION",
        },
    ),
    "a wrapper's script": (
        ("AT/start",),
        {"start": '#!/bin/sh\nexec python "$(dirname "$0")/main.py"', "main.py": "# VERSION"},
    ),
    "a package of the same version": (MODULE, {f"{SITE}/RECORD": "desk/a.py,sha256=VERSION,9"}),
    "an editable package": (
        MODULE,
        {
            f"{SITE}/RECORD": "__editable__.desk.pth,,",
            f"{SITE}/direct_url.json": '{"url": "file://AT/desk", "dir_info": {"editable": true}}',
            "desk/src/desk/__init__.py": "# VERSION",
        },
    ),
}


@pytest.mark.parametrize("kind", BEHIND)
def test_a_digest_counts_the_code_behind_an_unchanged_entry_point(tmp_path, kind):
    def digest(name, version):
        at, (command, files) = install(tmp_path / name), BEHIND[kind]
        for file, text in files.items():
            (at / file).parent.mkdir(parents=True, exist_ok=True)
            (at / file).write_text(text.replace("VERSION", version).replace("//AT", f"//{at}"))
        words = [word.replace("AT", str(at)) for word in command]
        return evalpact.load(write_contract(tmp_path / "work", **mcp(*words))).digest

    assert digest("here", "1") == digest("there", "1") != digest("newer", "2")


@pytest.mark.parametrize("key", ["environment", "scaffold"])
def test_setting_one_word_leaves_the_other_paths_where_they_were(tmp_path, monkeypatch, key):
    tables = {"environment": mcp, "scaffold": agent}[key]("python", "./main.py")
    path = write_contract(tmp_path / "work", **tables)
    (path.parent / "main.py").write_text("")
    monkeypatch.chdir(tmp_path)
    contract = evalpact.load(path, [f"{key}.command[0]=/other/python"])
    assert contract.resolved[key]["command"][:2] == ["/other/python", "./main.py"]
    assert (contract.root, "main.py" in contract.inputs) == (path.parent, True)


def test_a_listed_key_that_is_not_there_is_refused(tmp_path):
    path = write_contract(tmp_path)
    said = call("validate", path, "--set", 'installed."environment.env.X"={}', status=2).output
    assert "installed names environment.env.X" in said


@pytest.fixture
def route():
    with scripted_route(lambda body: "42" if "six times" in json.dumps(body) else None) as served:
        yield served


def authors_run(tmp_path, route):
    program = install(tmp_path / "author") / "bin/program"
    tables = agent(str(program), "./agent.py")
    path = write_contract(tmp_path / "author/work", route.url, questions(3), **tables)
    (path.parent / "agent.py").write_text(AGENT)
    call("run", path, "--out", tmp_path / "first")
    return path


def digests(bundle):
    return json.loads((bundle / "run.json").read_text())["digests"]


def test_a_reviewer_pastes_the_flag_and_checks_some_tasks(tmp_path, route):
    authors_run(tmp_path, route)
    shutil.rmtree(tmp_path / "author")
    first, mine = tmp_path / "first", install(tmp_path / "mine") / "bin"
    call("verify", first)
    said = call("replay", first, status=2).output
    assert "--set 'scaffold.command[0]=/path/to/program'" in said
    assert said == call("run", first, status=2).output
    flag = shlex.split(said[said.index("--set") :].replace("/path/to", str(mine)))[:2]

    found = call_json("replay", first, *flag, "--task", "q2")
    assert (found["identical"], found["trials"], found["tasks_left_out"]) == (True, 1, 2)
    assert found["other_installs"] == []
    assert "has no task 'q9'" in call("replay", first, *flag, "--task", "q9", status=2).output

    call("run", first, *flag, "--limit", 2, "--out", tmp_path / "spot")
    assert digests(tmp_path / "spot") == digests(first)
    compared = call_json("compare", first, tmp_path / "spot")
    assert compared["differing_components"] == []
    assert (compared["pairs"][0]["tasks"], compared["pairs"][0]["difference"]) == (2, 0)
    call("run", first, *flag, "--task", "q3", "--out", tmp_path / "one")
    said = call("compare", first, tmp_path / "one").output
    assert "a spot check of first, in which the score did not move on 1 of 3 tasks" in said


def test_an_agents_own_script_and_environment_are_named_again(tmp_path, route):
    work, first = tmp_path / "author", tmp_path / "first"
    for folder in (work, tmp_path / "mine"):
        venv.create(folder / ".venv", symlinks=True)
        (folder / "agent.py").write_text(AGENT)
    path = write_contract(work, route.url, **agent(".venv/bin/python", f"{work}/agent.py"))
    call("run", path, "--limit", 1, "--out", first)
    (work / "agent.py").write_text("raise SystemExit('edited since')")
    call("replay", first)
    shutil.rmtree(work)
    said = call("replay", first, status=2).output
    flags = ["scaffold.command[0]=/path/to/python", "scaffold.command[1]=/path/to/agent.py"]
    assert all(flag in said for flag in flags)
    flags = [
        f"--set=scaffold.command[{n}]={tmp_path}/mine/{name}"
        for n, name in enumerate([".venv/bin/python", "agent.py"])
    ]
    call("run", first, *flags, "--out", tmp_path / "again")
    assert digests(tmp_path / "again") == digests(first)
    call("replay", first, *flags)


def test_another_program_at_the_same_path_is_told_apart(tmp_path, route):
    authors_run(tmp_path, route)
    install(tmp_path / "author", "2")
    first = tmp_path / "first"
    assert call_json("replay", first)["other_installs"] == ["scaffold.command[0]"]
    assert "scaffold changed" in call("resume", first, status=2).output
    call("run", first, "--out", tmp_path / "again")
    assert call_json("compare", first, tmp_path / "again")["differing_components"] == ["scaffold"]


def test_a_bundle_whose_digest_holds_the_path_is_still_a_run_of_its_contract(
    tmp_path, route, monkeypatch
):
    with monkeypatch.context() as earlier:
        earlier.setattr(loading, "record_installed", lambda *_: None)
        path = authors_run(tmp_path, route)
    first, today = tmp_path / "first", tmp_path / "today"
    call("verify", first)
    said = call("run", path, "--out", today, "--against", first, status=5).output
    assert "The contracts are the same." in said
    assert digests(first)["scaffold"] != digests(today)["scaffold"]
    assert call_json("compare", first, today)["differing_components"] == []
    call("regrade", first, path, "--out", tmp_path / "regraded")
    assert not any("scaffold" in note for note in call_json("table", first, today)["notes"])
    suite = tmp_path / "suite"
    path.rename(path.with_name("first.toml"))
    shutil.copy(path.with_name("first.toml"), path.with_name("second.toml"))
    call("run", path.parent, "--out", suite)
    member = suite / "first"
    shutil.rmtree(member)
    shutil.copytree(first, member)
    call("run", path.parent, "--out", suite)
    assert digests(member) == digests(first)
    (tmp_path / "author/bin/program").unlink()
    assert "--set 'scaffold.command[0]=" in call("replay", first, status=2).output
