import copy
import hashlib
import json

import jsonschema
import pytest
import rfc8785

from evalpact import ContractError
from evalpact.diagnostics import explanations
from evalpact.resources import schema
from tests.spec.cases import SUITE, cases, load_case, outcome


def each_case(name):
    return pytest.mark.parametrize("case", cases(name), ids=lambda case: case["name"])


def expected(name):
    return json.loads((SUITE / "expected" / name).read_bytes())


@each_case("valid")
def test_a_valid_contract_resolves_as_the_suite_says(case, tmp_path):
    contract = load_case(case, tmp_path)
    assert contract.warnings == ()
    jsonschema.validate(contract.resolved, schema("contract"))
    if "expect" in case:
        assert outcome(contract) == expected(case["expect"])
    else:
        assert contract.digests == expected(case["digests_of"])["digests"]
        assert contract.digest == expected(case["digests_of"])["digest"]


@each_case("diagnosed")
def test_a_faulty_contract_gets_exactly_its_diagnostics(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        found, valid = load_case(case, tmp_path).warnings, True
    except ContractError as error:
        found, valid = error.diagnostics, False
    wanted = case["expect"]
    assert sorted((d.code, d.key) for d in found) == sorted((w["code"], w["key"]) for w in wanted)
    assert valid == all(explanations()[w["code"]].severity == "warning" for w in wanted)
    places = {d.key: str(d.place) for d in found}
    assert all(places[w["key"]] == w["at"] for w in wanted if "at" in w), places
    assert all(d.message and d.help for d in found)


def test_every_diagnostic_has_a_case():
    covered = {each["code"] for case in cases("diagnosed") for each in case["expect"]}
    assert covered == set(explanations())


def sha(data):
    return hashlib.sha256(data).hexdigest()


def set_digest(records):
    return sha(b"".join(sorted(hashlib.sha256(rfc8785.dumps(r)).digest() for r in records)))


@pytest.mark.parametrize("name", sorted(path.name for path in (SUITE / "expected").iterdir()))
def test_the_expected_digests_follow_from_the_text_of_the_specification(name):
    """A second implementation, which shares no code with the loader."""
    wanted = expected(name)
    tables, tasks = copy.deepcopy((wanted["resolved"], wanted["tasks"]))
    if name == "paths.json":
        tasks[0]["images"] = [{"name": "dot.png", "sha256": sha(b"\x89PNG\r\n\x1a\n\0")}]
        tasks[0]["files"] = [{"name": "notes", "files": {"one.txt": sha(b"one\n")}}]
        tables["grader"]["checks"][0]["function"] = {
            "name": "grade",
            "sha256": sha(b"import json\nimport rules\n"),
            "imports": {"rules.py": sha(b"LIMIT = 3\n")},
        }
    route = tables["route"]
    for table, key in [("spec", "fields"), ("spec", "subset"), ("route", "price")]:
        tables[table].pop(key, None)
    route.pop("api_key_env", None)
    if "headers_env" in route:
        route["headers_env"] = dict.fromkeys(route["headers_env"])
    if "base_url" in route:
        route["base_url"] = route["base_url"].replace("127.0.0.1:8000", "127.0.0.1")
    tables["grader"]["gold"] = set_digest([{"id": t["id"], "gold": t.pop("gold")} for t in tasks])
    tables["spec"]["tasks"] = set_digest(tasks)
    digests = {part: sha(rfc8785.dumps(tables[part])) for part in wanted["digests"]}
    assert len(digests) == 7
    assert digests == wanted["digests"]
    assert sha(rfc8785.dumps(digests)) == wanted["digest"]
