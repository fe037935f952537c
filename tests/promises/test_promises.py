"""What a release has promised. A later one may add to these files, and take nothing from them."""

import json
from pathlib import Path

import evalpact
from tests.promises.surface import FORMAT_1, surface
from tests.support.commands import call, call_json

BUNDLE = FORMAT_1 / "bundle"
DIGEST = "03d26b6080a941336f385b99be47efe49acc0dc103dbc4377f50546c89c8f7a4"


def pairs(found):
    return {(name, word) for name, words in found.items() for word in ["", *words]}


def test_every_name_flag_and_field_that_the_released_docs_show_is_still_there():
    lines = Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines()
    pinned = pairs({line.partition(":")[0]: line.partition(":")[2].split() for line in lines})
    assert not pinned - pairs(surface()), "break one only with an upgrade step in CHANGELOG.md"


def test_a_contract_of_format_1_keeps_its_digests():
    contract = evalpact.load(FORMAT_1 / "contract" / "contract.toml")
    recorded = json.loads((BUNDLE / "run.json").read_text())
    assert (contract.digest, contract.digests) == (recorded["digest"], recorded["digests"])


def test_a_bundle_of_format_1_opens_verifies_and_replays(tmp_path):
    assert call_json("verify", BUNDLE, "--digest", DIGEST)["verified"]
    replayed = call_json("replay", BUNDLE)
    assert (replayed["identical"], replayed["trials"]) == (True, 6)
    summary = call_json("report", BUNDLE, "--html", tmp_path / "report.html")
    assert summary["score"] == 0.5
    assert summary["causes"] == {"state.wrong-value": 2, "route.server-error": 1}
    assert 'expected "on_hold"' in call("show", BUNDLE, "hold").stdout
    again = call_json("regrade", BUNDLE, "--out", tmp_path / "regraded")
    assert again["counts"] == summary["counts"]
