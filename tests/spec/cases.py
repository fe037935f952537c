"""The contract cases of the conformance suite.

After a deliberate change to the format, `python -m tests.spec.cases` rewrites `expected/`.
"""

import json
import shutil
import tempfile
import tomllib
from pathlib import Path

import cattrs

import evalpact
from evalpact.resources import SPEC

SUITE = SPEC / "conformance" / "contracts"


def cases(name):
    return tomllib.loads((SUITE / f"{name}.toml").read_text(encoding="utf-8"))["case"]


def load_case(case, folder):
    shutil.copytree(SUITE / "shared", folder, dirs_exist_ok=True)
    texts = {"contract.toml": case["contract"], **case.get("files", {})}
    files = {name: text.encode() for name, text in texts.items()}
    files |= {name: bytes.fromhex(text) for name, text in case.get("hex", {}).items()}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content * case.get("repeat", {}).get(name, 1))
    return evalpact.load(folder / "contract.toml", case.get("overrides", ()))


def outcome(contract):
    as_json = cattrs.Converter(omit_if_default=True).unstructure
    tasks = [as_json(task) | {"gold": as_json(contract.gold[task.id])} for task in contract.tasks]
    return {
        "resolved": contract.resolved,
        "tasks": json.loads(json.dumps(tasks)),
        "inputs": contract.inputs,
        "digests": contract.digests,
        "digest": contract.digest,
    }


if __name__ == "__main__":
    for each in cases("valid"):
        if "expect" in each:
            with tempfile.TemporaryDirectory() as scratch:
                found = outcome(load_case(each, Path(scratch)))
            text = json.dumps(found, indent=2, ensure_ascii=False)
            (SUITE / "expected" / each["expect"]).write_text(f"{text}\n", encoding="utf-8")
