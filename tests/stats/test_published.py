"""Results that Sierra published with tau-bench and tau2-bench, through the commands."""

import pytest

from tests.support.commands import ROOT, call, call_json


def published(name):
    return ROOT / "tests" / "stats" / "data" / name


def test_tau_bench_published_values_are_reproduced(tmp_path):
    table = published("taubench_gpt-4o_airline.csv")
    summary = call_json("import", "csv", table, "--out", tmp_path / "tau")
    metrics = summary["metrics"]
    assert [round(v, 3) for v in metrics["pass_all_k"].values()] == [0.420, 0.273, 0.220, 0.200]
    assert [*metrics["pass_all_k_plugin"].values()] == pytest.approx([0.42, 0.31, 0.2625, 0.23875])
    assert [*metrics["pass_at_k"].values()] == pytest.approx([0.42, 0.566667, 0.66, 0.72], abs=1e-6)
    assert metrics["score_by_pass"] == pytest.approx([0.42, 0.44, 0.40, 0.42])
    assert summary["standard_error"] == pytest.approx(0.052216, abs=1e-6)
    assert summary["interval"] == pytest.approx([0.32, 0.52], abs=0.01)
    assert summary["components"] == {"unknown": 116}
    assert call_json("report", tmp_path / "tau") == summary
    call("verify", tmp_path / "tau")


@pytest.mark.parametrize(
    ("domain", "passed", "flipped", "p_value"),
    [
        ("airline", [10, 13], (3, 6), 0.5078125),
        ("retail", [34, 34], (6, 6), 1.0),
        ("telecom", [18, 30], (0, 12), 0.00048828125),
    ],
)
def test_tau2_split_by_system_and_domain_compares(tmp_path, domain, passed, flipped, p_value):
    table, systems = published("tau2_paired_1trial.csv"), ("gpt-4.1", "gpt-4.1-sft")
    for system in systems:
        where = ("--where", f"system={system}", "--where", f"domain={domain}")
        call("import", "csv", table, "--out", tmp_path / system, *where)
    comparison = call_json("compare", *(tmp_path / system for system in systems))
    [pair] = comparison["pairs"]
    assert [system["counts"]["passed"] for system in comparison["systems"]] == passed
    assert (len(pair["lost"]), len(pair["gained"])) == flipped
    assert pair["p_value"] == pytest.approx(p_value)
    assert comparison["attributable_to"] is None
