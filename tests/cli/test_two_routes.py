"""The same weights behind two real llama.cpp servers, one with another model's chat template."""

import pytest

from tests.support.commands import ROOT, call, call_json
from tests.support.llama import llama_server

CAPITALS = ROOT / "tests" / "examples" / "capitals" / "contract.toml"


@pytest.mark.real_model
def test_the_gap_is_found_real_and_traced_to_the_chat_template(tmp_path):
    for name, flags in {"own": (), "wrong": ("--no-jinja", "--chat-template", "llama2")}.items():
        with llama_server(*flags) as url:
            where = "--set", f"route.base_url={url}", "--out", tmp_path / name
            call("run", CAPITALS, *where, "--limit", 8)
    runs = tmp_path / "own", tmp_path / "wrong"
    result = call_json("compare", *runs, "--fail-on-regression", status=1)
    assert (result["attributable_to"], result["warnings"]) == ("route", [])
    assert [each["key"] for each in result["differences"]] == ["route.base_url"]
    assert "37 in own and 14 in wrong" in result["clues"][0]["message"]
