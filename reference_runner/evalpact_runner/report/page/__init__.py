"""One self-contained HTML page for a run, or for a comparison."""

from evalpact_runner.report.page.render import comparison_page, run_page

__all__ = ["comparison_page", "run_page"]
