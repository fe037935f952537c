"""Input at a stated limit is read, and input past it is refused."""

import gzip
import json
import re

import pytest

from evalpact import ContractError, load
from evalpact.contract import limits
from evalpact.resources import SPEC
from tests.support.commands import questions, write_contract


def codes(path, *overrides):
    try:
        load(path, overrides)
    except ContractError as error:
        return [each.code for each in error.diagnostics]
    return []


def test_the_specification_states_the_limits_that_the_loader_keeps():
    section = (SPEC / "contract.md").read_text(encoding="utf-8").partition("## Limits")[2]
    stated = re.findall(r"^\|[^|]+\| ([\d,]+)( MiB)? \|", section, re.MULTILINE)
    numbers = [int(n.replace(",", "")) * (limits.MIB if unit else 1) for n, unit in stated]
    kept = [v for k, v in vars(limits).items() if k.isupper() and k not in ("MIB", "INTEGER")]
    assert numbers == kept


@pytest.mark.parametrize(("over", "wanted"), [(0, []), (1, ["too-large"])])
def test_the_size_of_a_contract(over, wanted, tmp_path):
    path = write_contract(tmp_path)
    path.write_bytes(path.read_bytes().ljust(limits.CONTRACT_BYTES + over, b"#"))
    assert codes(path) == wanted


@pytest.mark.parametrize(("depth", "wanted"), [(0, []), (1, ["too-deep"]), (100_000, ["too-deep"])])
@pytest.mark.parametrize("where", ["contract", "task", "override"])
def test_nesting(where, depth, wanted, tmp_path):
    path, overrides = write_contract(tmp_path), []
    around = 2 if where == "task" else 3
    lists = limits.NESTING - around + depth
    nested = "[" * lists + "1" + "]" * lists
    if where == "task":
        (tmp_path / "tasks.jsonl").write_text(json.dumps(questions(1)[0]).replace('"42"', nested))
    elif where == "contract":
        path.write_text(f"{path.read_text()}\n[model.extra]\na = {nested}")
    else:
        overrides = [f"model.extra.a={nested}"]
    assert codes(path, *overrides) == wanted


@pytest.mark.parametrize(("over", "wanted"), [(0, []), (1, ["too-deep"])])
def test_the_depth_of_bases(over, wanted, tmp_path):
    path = write_contract(tmp_path)
    for number in range(limits.EXTENDS_DEPTH + over):
        (tmp_path / f"{number}.toml").write_text(f'extends = "{path.name}"')
        path = tmp_path / f"{number}.toml"
    assert codes(path) == wanted


def test_bases_that_multiply_are_refused(tmp_path):
    path = write_contract(tmp_path)
    for number in range(12):
        (tmp_path / f"{number}.toml").write_text(f"extends = {json.dumps([path.name] * 10)}")
        path = tmp_path / f"{number}.toml"
    assert codes(path) == ["too-deep"]


@pytest.mark.parametrize(("over", "wanted"), [(-100, []), (1, ["too-large"])])
@pytest.mark.parametrize("name", ["t.jsonl.gz", "t.json.gz", "t.csv.gz"])
def test_the_size_of_a_task_counts_once_unpacked(name, over, wanted, tmp_path):
    prompt = "a" * (limits.TASK_BYTES + over)
    as_json = json.dumps(questions(1)[0] | {"prompt": prompt})
    text = f"prompt,answer\n{prompt},1\n" if "csv" in name else as_json
    (tmp_path / name).write_bytes(gzip.compress(text.encode(), 1))
    assert codes(write_contract(tmp_path, spec={"tasks": name})) == wanted


# These three limits are lowered, since reaching them takes minutes.
@pytest.mark.parametrize("limit", ["TASKS", "TASK_FILE_BYTES", "FOLDER_FILES"])
def test_the_limits_on_many_things(limit, tmp_path, monkeypatch):
    (tmp_path / "notes").mkdir()
    for name in "abc":
        (tmp_path / "notes" / name).write_text(name)
    path = write_contract(tmp_path, tasks=[task | {"files": ["notes"]} for task in questions(3)])
    size = (tmp_path / "tasks.jsonl").stat().st_size if limit == "TASK_FILE_BYTES" else 3
    monkeypatch.setattr(limits, limit, size)
    assert codes(path) == []
    monkeypatch.setattr(limits, limit, size - 1)
    assert set(codes(path)) == {"too-large"}


def test_a_file_of_nothing_but_mistakes_is_not_read_to_its_end(tmp_path):
    path = write_contract(tmp_path)
    (tmp_path / "tasks.jsonl").write_text("oops\n" * 50_000)
    with pytest.raises(ContractError, match="at least 997 more like it"):
        load(path)
