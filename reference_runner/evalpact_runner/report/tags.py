"""A summary's tags in the order in which every report lists them."""

from evalpact_runner.shapes import Figures, Summary

CREDIT = {"partial_share": "share", "partial_reward": "reward"}


def tags_shown(summary: Summary) -> list[tuple[str, Figures]]:
    """Those with no score come first, so that a long list cannot hide them, and then the lowest."""
    if summary["counts"]["pending"] or "rerun" in summary:
        return []
    return sorted(
        summary["tags"].items(),
        key=lambda row: (-1 if row[1]["score"] is None else row[1]["score"], row[0]),
    )
