import shutil
import subprocess
import sys

import pytest

from tests.support.commands import ROOT, call_json, lines

WITHOUT_A_MODEL = """
import sys
sys.modules |= {"mistralrs": None, "huggingface_hub": None}
from evalpact_runner.cli import main
main()
"""


@pytest.mark.real_model
@pytest.mark.xdist_group("real_model")
@pytest.mark.timeout(900)
def test_the_demo_scores_every_trial_and_replays_with_no_model(tmp_path):
    contract = ROOT / "contracts" / "order-desk" / "contract.toml"
    summary = call_json("run", contract, "--set", "budget.trials=1", "--out", tmp_path / "demo")
    assert summary["counts"]["passed"] + summary["counts"]["failed"] == 6
    assert "route" not in summary["components"]
    for trial in lines(tmp_path / "demo" / "trials.jsonl"):
        assert trial["outcome"] == "passed" or (trial["cause"] and trial["detail"])
    copy = shutil.copytree(tmp_path / "demo", tmp_path / "elsewhere" / "copy")
    command = [sys.executable, "-c", WITHOUT_A_MODEL, "replay", copy]
    replayed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert replayed.stdout.startswith("identical: 6 trials")
