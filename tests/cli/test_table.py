import base64
import csv
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import jsonschema
import pytest
from aiohttp import web

import evalpact_runner
from evalpact import load
from evalpact.resources import schema
from tests.support.bundles import asked, reseal
from tests.support.commands import ROOT, call, call_json, questions, write_contract
from tests.support.programs import program
from tests.support.servers import scripted_route

RIGHT = {"step-500": 4, "step-1k": 17, "step-2k": 18}
BOTH = "[aggregates.Both]\nsums = 3\nwords = 1\n"
HOSTILE = '[=1+1 <img src=x> | a_b & 5% $x$ \\input{no} #^~"`é模'


def play(body):
    if number := asked(body):
        return "42" if number <= RIGHT[body["model"]] else "41"
    return None


def contract_for(folder, url, name, tasks, declared=BOTH):
    route = {"price": {"input": 1, "output": 2}}
    path = write_contract(folder, url, questions(tasks), route=route)
    path.write_text(path.read_text().replace('"test"', f'"{name}"') + declared)
    return path


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    with scripted_route(play) as route:

        def run(out, *options, name="sums", tasks=20, model="step-1k", declared=BOTH):
            contract = contract_for(folder / "in" / out, route.url, name, tasks, declared)
            call("run", contract, "--out", folder / out, "--set", f"model.id={model}", *options)

        for model in RIGHT:
            run(f"runs/{model}/sums", model=model)
            run(f"runs/{model}/more/words", name="words", tasks=40, model=model)
        run("limited", "--limit", 5)
        run("shorter", "--limit", 3)
        run("lenient", "--set", "grader.checks[0].kind=contains")
        run("longer", tasks=22)
        run("hotter", "--set", "model.temperature=1", "--set", "route.precision=int4")
        run("reweighed", declared=BOTH.replace("3", "2"))
    return folder


@pytest.fixture
def runs(made, tmp_path):
    return shutil.copytree(made / "runs", tmp_path / "runs")


def table(*arguments, status=0):
    found = call_json("table", *arguments, status=status)
    jsonschema.validate(found, schema("table"))
    cells = {(c["name"], cell["system"]): cell for c in found["columns"] for cell in c["cells"]}
    return found, cells


def replace(runs, bundle):
    shutil.rmtree(runs / "step-1k/sums")
    shutil.copytree(bundle, runs / "step-1k/sums")


def test_systems_are_set_against_benchmarks_and_their_aggregate(runs):
    found, cells = table(runs)
    assert [each["name"] for each in found["systems"]] == list(RIGHT)
    assert [each["name"] for each in found["columns"]] == ["Both", "sums", "words"]
    assert cells["Both", "step-2k"]["score"] == pytest.approx((3 * 18 / 20 + 18 / 40) / 4)
    for column in ("Both", "sums", "words"):
        assert [cells[column, system]["best"] for system in RIGHT] == [False, True, True]
    assert found["notes"] == []
    assert table(*sorted(runs.iterdir()))[0] == found == evalpact_runner.table(runs).to_json()
    printed = call("table", runs, "--cost", "--currency", "USD", "--tokens").stdout
    assert "90.0* [68.7, 98.4]" in printed
    assert "USD per 1,000 trials" in printed and "Tokens per trial" in printed


def test_one_system_s_sub_folders_are_not_systems(runs):
    assert [each["name"] for each in table(runs / "step-1k")[0]["systems"]] == ["step-1k"]


@pytest.mark.parametrize("place", ["sums", "mine/sums"])
def test_a_table_of_one_folder_and_one_model_names_the_model(runs, tmp_path, place):
    shutil.copytree(runs / "step-1k/sums", tmp_path / "results" / place)
    assert [each["name"] for each in table(tmp_path / "results")[0]["systems"]] == ["step-1k"]


def test_two_folders_of_one_model_id_are_two_systems(runs, tmp_path):
    for name in ("a", "b"):
        shutil.copytree(runs / "step-1k", tmp_path / "same" / name)
    assert [each["name"] for each in table(tmp_path / "same")[0]["systems"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("bundle", "mark"),
    [("limited", "subset"), ("lenient", "other-grader"), ("longer", "other-tasks")],
)
def test_an_unlike_cell_is_marked_and_neither_ranked_nor_averaged(made, runs, bundle, mark):
    replace(runs, made / bundle)
    found, cells = table(runs)
    cell, both = cells["sums", "step-1k"], cells["Both", "step-1k"]
    assert (cell["marks"], cell["ranked"], cell["best"]) == ([mark], False, False)
    assert (both["score"], both["marks"]) == (None, ["lacks-part"])
    assert found["shared_benchmarks"] == ["words"]


def test_a_subset_gives_no_aggregate_even_if_every_system_ran_it(made, runs):
    replace(runs, made / "limited")
    assert table(runs / "step-1k")[1]["Both", "step-1k"]["score"] is None


def test_a_subset_that_is_unlike_the_others_is_said_not_to_be_ranked(made, tmp_path):
    for system, bundle in {"a": "limited", "b": "limited", "c": "shorter"}.items():
        shutil.copytree(made / bundle, tmp_path / system / "sums")
    _, cells = table(tmp_path)
    assert [cells["sums", system]["ranked"] for system in "abc"] == [True, True, False]
    assert "sums, for c: it is not ranked" in call("table", tmp_path).stdout


def test_a_score_that_an_outage_lowered_is_marked_and_so_is_its_aggregate(runs, tmp_path):
    def outage(body):
        return web.json_response({}, status=500) if asked(body) in (3, 7, 11) else play(body)

    with scripted_route(outage) as route:
        contract = contract_for(tmp_path / "in", route.url, "sums", 20)
        sets = {"model.id": "step-1k", "budget.retries": 0}
        evalpact_runner.run_contract(contract, tmp_path / "outage", set=sets, progress=False)
    replace(runs, tmp_path / "outage")
    _, cells = table(runs)
    cell = cells["sums", "step-1k"]
    assert (cell["score"], cell["note"]) == (14 / 20, "the route failed 3 trials")
    assert cell["marks"] == cells["Both", "step-1k"]["marks"] == ["route-failed"]
    assert cells["Both", "step-2k"]["marks"] == []
    assert "r: the route failed some trials" in call("table", runs).stdout


def test_missing_incomplete_and_damaged_cells_are_marked(runs):
    shutil.rmtree(runs / "step-500/sums")
    (runs / "step-1k/sums/manifest.json").unlink()
    trials = runs / "step-2k/sums/trials.jsonl"
    trials.write_text(trials.read_text().replace('"q1"', '"q0"'))
    (runs / "step-2k/more/words/manifest.json").write_text("{")
    found, cells = table(runs, status=4)
    assert [cells["sums", s]["marks"] for s in RIGHT] == [["missing"], ["incomplete"], ["damaged"]]
    assert [cells["Both", s]["score"] for s in RIGHT] == [None] * 3
    assert "words is left out: manifest.json is not JSON" in found["notes"][0]


def test_a_note_says_what_differs_beside_the_model(made, runs):
    replace(runs, made / "hotter")
    assert table(runs)[0]["notes"] == [
        "On sums, model.temperature is 1 for step-1k; 0.7 for the rest.",
        'On sums, route.precision is "int4" for step-1k; not set for the rest.',
    ]


def test_a_note_gives_the_settings_that_an_agent_chose(runs):
    for system, top_p in zip(RIGHT, (1, 1, 0.5), strict=True):
        path = runs / system / "sums/summary.json"
        used = {"requests": 20, "input_tokens": 1, "output_tokens": 1, "cost": None}
        models = {system: used | {"settings": {"top_p": [top_p]}}}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"models": models}))
        reseal(path.parent, summary=False)
    assert table(runs)[0]["notes"] == ["On sums, model.top_p is 0.5 for step-2k; 1 for the rest."]


def test_an_aggregate_that_is_declared_in_two_ways_is_not_given(made, runs):
    replace(runs, made / "reweighed")
    found, cells = table(runs)
    assert ("Both", "step-2k") not in cells and "Both is not given" in found["notes"][0]


def test_neither_of_two_bundles_for_a_cell_is_chosen_and_a_copy_counts_once(made, runs):
    shutil.make_archive(runs / "step-2k/sums", "zip", runs / "step-2k/sums")
    shutil.copytree(made / "hotter", runs / "step-1k/again")
    _, cells = table(runs)
    assert cells["sums", "step-1k"]["marks"] == ["several"]
    assert cells["sums", "again"]["score"] == cells["sums", "step-1k/sums"]["score"] == 0.85
    assert cells["sums", "step-2k"]["score"] == 0.9


def test_aggregates_change_no_digest_and_reach_a_public_export(runs, tmp_path):
    url = "http://127.0.0.1:9/v1"
    with_it, without = (load(contract_for(tmp_path, url, "sums", 3, each)) for each in (BOTH, ""))
    assert with_it.digests == without.digests
    for part in ("sums", "more/words"):
        call("export", runs / "step-2k" / part, "--public", "--out", tmp_path / "public" / part)
    exported = table(tmp_path / "public")[1]["Both", "step-2k"]
    assert exported["interval"] == table(runs)[1]["Both", "step-2k"]["interval"]


def test_imported_results_are_shown_and_not_ranked_with_runs(runs, tmp_path):
    rows = "".join(f"q{n},1\n" for n in range(1, 21))
    (tmp_path / "sums.csv").write_text(f"task_id,reward\n{rows}")
    call("import", "csv", tmp_path / "sums.csv", "--out", runs / "theirs/sums")
    found, cells = table(runs)
    assert [bool(each["cost_per_trial"]) for each in found["systems"]] == [True] * 3 + [False]
    cell = cells["sums", "theirs"]
    assert (cell["score"], cell["marks"], cell["best"]) == (1, ["other-grader"], False)


def test_other_tools_results_go_under_their_task_and_model(tmp_path):
    logs = ROOT / "tests/interchange"
    for system in ("a", "b"):
        out = tmp_path / system / "sums"
        call("import", "inspect", logs / "inspect_logs/sums.eval", "--out", out)
    call("import", "lm-eval", logs / "lm_eval_output", "--out", tmp_path / "c/sums")
    _, cells = table(tmp_path)
    assert [cells["sums", system]["best"] for system in "abc"] == [True, True, False]
    assert "other-grader" in cells["sums", "c"]["marks"]


def test_no_file_is_written_inside_a_bundle(runs):
    inside = runs / "step-1k/sums/table.csv"
    assert "inside the bundle" in call("table", runs, "--csv", inside, status=2).stderr


def test_names_stay_text_in_every_format(runs, tmp_path):
    shutil.copytree(runs / "step-2k", runs / HOSTILE)
    (runs / "step-500").rename(runs / "=cmd()")
    files = {form: tmp_path / f"table.{form}" for form in ("markdown", "csv", "html")}
    call("table", runs, *(f"--{form}={path}" for form, path in files.items()))
    lines = files["markdown"].read_text().splitlines()
    assert {line.count("|") for line in lines if line.startswith("|")} == {5}
    with files["csv"].open(newline="") as file:
        assert {"'=cmd()", HOSTILE} < {row["system"] for row in csv.DictReader(file)}
    page = files["html"].read_text()
    assert "<img" not in page
    saved = re.findall(r'href="data:image/svg\+xml;base64,([^"]+)"', page)
    plots = [ElementTree.fromstring(base64.b64decode(each)) for each in saved]
    assert len(plots) == 9 and HOSTILE in "".join(plots[0].itertext())
    assert "already exists" in call("table", runs, "--csv", files["csv"], status=2).stderr


def test_the_latex_compiles(runs, tmp_path):
    (runs / "step-2k").rename(runs / HOSTILE)
    shutil.rmtree(runs / "step-500/sums")
    call("table", runs, "--cost", "--tokens", "--latex", tmp_path / "table.tex")
    paper = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = [program("pdflatex"), "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_a_folder_without_bundles_is_named(tmp_path):
    assert "holds no bundle" in call("table", tmp_path, status=2).stderr
    assert "does not exist" in call("table", tmp_path / "nothing", status=2).stderr
