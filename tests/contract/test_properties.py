"""No input crashes the loader, it agrees with the schemas, and no reformatting changes a digest."""

import copy
import csv
import json
import os
import shutil
import tomllib
from contextlib import suppress

import jsonschema
import pytest
import rfc8785
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from evalpact import ContractError, load
from evalpact.contract.describe.bounds import bounds
from evalpact.contract.describe.permissions import permissions
from evalpact.contract.describe.questions import six_questions
from evalpact.contract.digests import canonical
from evalpact.contract.load import load_resolved
from evalpact.contract.positions import Positions
from evalpact.contract.problems import TASKS, Problems
from evalpact.contract.schema.nodes import task_schema
from evalpact.contract.schema.resolve import Resolver
from evalpact.contract.tasks.task_set import is_resolved
from evalpact.diagnostics import Place
from evalpact.resources import schema
from tests.support.commands import ROOT, toml, write_contract

quick = settings(
    max_examples=int(os.environ.get("EXAMPLES", "60")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

ORDERS = ROOT / "tests/examples/orders"
TEXT = (ORDERS / "contract.toml").read_text()
ENDPOINT = {
    "model": {"id": "other", "max_output_tokens": 9},
    "route": {"api": "anthropic-messages", "base_url": "https://a.example", "api_key_env": "K"},
}
CALL = {"tool": "get_order", "arguments": {"order_id": 1}}
TASK = {
    "id": "a",
    "prompt": "Look.",
    "tags": ["x"],
    "files": ["world.sql"],
    "user": {"script": ["Yes."]},
    "requires": {"images": 0},
    "gold": {"answer": 1, "calls": [CALL], "rubric": ["Polite."], "data": {"k": [1]}},
}
RICH = tomllib.loads(TEXT) | {"waive": [{"code": "self-judge", "reason": "None."}]}
RICH["spec"] |= {"tasks": [TASK], "subset": {"tags": ["x"], "size": 1}}
RICH["route"]["price"] = {"input": 1, "output": 2}
RICH["budget"]["run_cost"] = 5
RICH["scaffold"] |= {
    "tools": ["get_order"],
    "stop_on_tools": ["get_order"],
    "examples": [{"prompt": "Hi.", "calls": [CALL]}],
}
RICH["environment"] |= {
    "user": ENDPOINT | {"route": ENDPOINT["route"] | {"price": {"input": 1, "output": 1}}},
    "faults": [{"rate": 0.1, "tools": ["get_order"]}],
    "extra_tools": [{"kind": "ask"}],
}
RICH["grader"] |= {
    "judge": copy.deepcopy(RICH["environment"]["user"]),
    "gates": [{"metric": "pass_at_k", "k": 2, "min": 0.5, "tag": "x"}],
    "checks": [{"kind": "state-diff"}, {"kind": "rubric", "tags": ["x"]}, {"kind": "exact"}],
}


def words_in(node):
    """Every key and choice in a schema, so that changes reach other kinds too."""
    if isinstance(node, dict):
        yield from node.get("properties", ())
        yield from (each for each in node.get("enum", ()) if isinstance(each, str))
    if isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from words_in(inner)


ODD = ["", ".", "..", "a:b", "a.py:b", "\0", "\ud800", "{{x}}", "http://[", "x" * 300, "world.sql"]
WORDS = sorted(set(words_in(schema("contract"))))
texts = st.sampled_from(WORDS) | st.sampled_from(ODD) | st.text(max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


def places(value):
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield value, step
            yield from places(value[step])


@st.composite
def changed(draw, original):
    document = json.loads(json.dumps(original))
    for _ in range(draw(st.integers(1, 2))):
        holder, step = draw(st.randoms(use_true_random=True)).choice(list(places(document)))
        action = draw(st.sampled_from(["replace", "replace", "remove", "add"]))
        if action == "remove":
            del holder[step]
        else:
            holder[draw(texts) if action == "add" and isinstance(holder, dict) else step] = draw(
                values
            )
    return document


@st.composite
def damaged(draw, original):
    marks = [b'"', b"'", b"[", b"]", b"{", b"}", b",", b"\n", b"\r", b"\\", b"#", b"=", b".", b";"]
    data = bytearray(original.encode())
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.randoms(use_true_random=True)).randrange(len(data) + 1)
        data[at : at + draw(st.integers(0, 9))] = draw(
            st.sampled_from(marks) | st.binary(max_size=2)
        )
    return bytes(data)


def use(contract):
    return six_questions(contract.resolved), permissions(contract.resolved), bounds(contract)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(ORDERS, tmp_path_factory.mktemp("properties") / "orders")


def test_the_contract_that_is_changed_starts_out_sound(folder):
    assert load_resolved(RICH, folder).warnings == ()


@quick
@given(document=changed(RICH))
def test_a_changed_contract_is_refused_or_meets_the_schema(document, folder):
    with suppress(ContractError):
        contract = load_resolved(document, folder)
        assert jsonschema.Draft202012Validator(schema("contract")).is_valid(document)
        assert load_resolved(contract.resolved, folder).digest == contract.digest
        use(contract)


@quick
@given(task=changed(TASK))
def test_the_walk_and_a_json_schema_validator_agree_on_a_task(task):
    problems = Problems(lambda *_: Place(""))
    Resolver(problems, lambda value, *_: value).resolve(task, task_schema(), (*TASKS, 0))
    if "not-json" not in {each.code for each in problems.diagnostics()}:
        valid = jsonschema.Draft202012Validator(schema("task")).is_valid(task)
        assert valid == (problems.errors == 0)


PLAIN_TASK = {name: value for name, value in TASK.items() if name not in ("files", "requires")}


@quick
@given(task=changed(PLAIN_TASK))
@example(PLAIN_TASK)
@example(PLAIN_TASK | {"setup": [float("inf")]})
@example(PLAIN_TASK | {"setup": -(2**53)})
@example(PLAIN_TASK | {"setup": {"\ud800": 1}})
@example(PLAIN_TASK | {"gold": {"calls": [{"tool": "a"}]}})
@example(TASK)
def test_the_walk_would_change_nothing_in_a_task_that_skips_it(task):
    problems = Problems(lambda *_: Place(""))
    walked = Resolver(problems, lambda *_: "linked").resolve(task, task_schema(), (*TASKS, 0))
    assert is_resolved(PLAIN_TASK)
    if is_resolved(task):
        assert (json.dumps(walked), problems.errors) == (json.dumps(task), 0)


@quick
@given(data=damaged(TEXT), key=st.lists(texts, min_size=1, max_size=3), value=texts)
def test_damaged_toml_or_any_override_never_crashes(data, key, value, folder):
    (folder / "damaged.toml").write_bytes(data)
    with suppress(ContractError):
        use(load(folder / "damaged.toml"))
    with suppress(ContractError):
        use(load(folder, [f"{'.'.join(key)}={value}"]))


SAMPLES = {
    "t.jsonl": f"{json.dumps(TASK)}\n{json.dumps(TASK | {'id': 'b'})}\n",
    "t.json": json.dumps([TASK, TASK | {"id": "b"}], indent=1),
    "t.csv": 'Title\nid,prompt,answer,tags\na,"One,\ntwo?",1,"[""x""]"\nb,Three?,3,y\n',
}


@pytest.mark.parametrize("name", SAMPLES)
@quick
@given(data=st.data(), mapped=st.booleans())
def test_a_damaged_task_file_never_crashes(name, data, mapped, folder):
    rows = changed([TASK, TASK]).map(lambda rows: "\n".join(map(json.dumps, rows)).encode())
    (folder / name).write_bytes(data.draw(damaged(SAMPLES[name]) | rows))
    fields = {"template": "{{prompt}} {{id}}", "answer": "id", "rubric": "tags", "data": ["tags"]}
    spec = {"tasks": name, "fields": fields if mapped else None}
    with suppress(ContractError):
        assert load(write_contract(folder / "own", spec=spec | {"tasks": f"../{name}"})).tasks


def written(table, random, prefix=()):
    """The same TOML in another order and style."""
    lines = []
    for name, value in random.sample(list(table.items()), len(table)):
        key = (*prefix, random.choice([name, f'"{name}"', f"'{name}'"]))
        if isinstance(value, dict) and value and random.random() < 0.7:
            lines += written(value, random, key)
        else:
            text = random.choice([f"{value}", f"{value}.0"]) if type(value) is int else toml(value)
            comment = random.choice(["", '  # a = "[x', "\n"])
            lines.append(f"{random.choice(['.', ' . ']).join(key)} = {text}{comment}")
    return lines


@quick
@given(random=st.randoms(use_true_random=True))
def test_no_reformatting_of_a_contract_or_its_files_changes_a_digest(random, folder):
    def save(name, lines):
        text = random.choice(["", "\ufeff"]) + "\n".join(lines)
        (folder / "again" / name).write_text(text, "utf-8", newline=random.choice(["\n", "\r\n"]))

    (folder / "again").mkdir(exist_ok=True)
    tasks = [json.loads(line) for line in (ORDERS / "tasks.jsonl").read_text().splitlines()]
    random.shuffle(tasks)
    save("tasks.jsonl", [json.dumps(t, sort_keys=random.random() < 0.5) + "\n" for t in tasks])
    save("world.sql", (ORDERS / "world.sql").read_text().split("\n"))
    lines = written(tomllib.loads(TEXT), random)
    save("contract.toml", lines)
    assert load(folder / "again").digests == load(ORDERS).digests
    text = "\n".join(lines)
    assert text[slice(*Positions(text).values["model", "id"])] == '"mock"'


cells = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), min_size=1, max_size=9)


@quick
@given(
    rows=st.lists(st.tuples(cells, cells), min_size=1, max_size=3),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_a_sheet_gives_back_the_text_that_was_saved(rows, separator, quoting, folder):
    rows = [(f" {prompt}?", f"0{answer}7") for prompt, answer in rows]
    contract = write_contract(folder / "sheet", spec={"tasks": "t.csv"})
    with (folder / "sheet/t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(
            [("prompt", "answer"), *rows]
        )
    read = load(contract)
    assert [(task.prompt, read.gold[task.id].answer) for task in read.tasks] == rows


@quick
@given(
    st.recursive(
        st.none() | st.integers(-(2**53) + 1, 2**53 - 1) | st.floats(-1e30, 1e30) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=6,
    )
)
def test_the_quick_canonical_form_is_rfc_8785(value):
    assert canonical(value) == rfc8785.dumps(value)
