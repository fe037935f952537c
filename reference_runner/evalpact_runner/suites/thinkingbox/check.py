"""The benchmark's own verdict: its server's two hashes are equal."""

from collections.abc import Iterator

from evalpact.resources import Json
from evalpact.rig import Case, Verdict
from evalpact_runner.graders.state_diff.differences import Difference, of_value, verdict

STATE_KEYS = ["result_db_hash", "golden_db_hash", "diff"]


async def hashes_match(case: Case) -> Verdict:
    state = case.work.observed.state
    if state["result_db_hash"] == state["golden_db_hash"]:
        return Verdict()
    unexplained = Difference("wrong", "", "the hashes differ, and the server names no difference")
    return verdict([*_differences(state["diff"])] or [unexplained])


def _differences(diff: list[Json]) -> Iterator[Difference]:
    for entry in diff:
        path, kind = entry["path"], entry["type"]
        if kind.startswith("missing in result"):
            yield Difference("missing", path, f"{path} is missing")
        elif kind.startswith("present in result"):
            yield Difference("extra", path, f"{path} should not be there")
        elif kind == "value mismatch":
            yield of_value(path, entry["result"], entry["golden"], untouched=False, kept=False)
        elif kind != "length mismatch":  # The items that make up the length follow it.
            yield Difference("wrong", path, f"{path}: {kind}")
