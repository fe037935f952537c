"""A table and its plots, as one page with no script."""

import base64

from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.report.page.table_plots import plots_of
from evalpact_runner.report.page.templating import asset, new_environment, source_hash
from evalpact_runner.report.table_text import Sheet, one_line


def table_page(table: Json, sheet: Sheet, currency: str | None) -> str:
    environment = new_environment()
    environment.filters["base64"] = lambda svg: base64.b64encode(svg.encode()).decode()
    style = asset("page.css") + asset("table.css")
    policy = "default-src 'none'; base-uri 'none'; form-action 'none'; "
    plots = [(one_line(c["name"]), list(plots_of(c, currency))) for c in table["columns"]]
    benchmarks = sum(column["parts"] is None for column in table["columns"])
    return environment.get_template("table.html").render(
        title=f"{plural(len(sheet.systems), 'system')} on {plural(benchmarks, 'benchmark')}",
        sheet=sheet,
        plots=[(name, each) for name, each in plots if each],
        style=style,
        policy=f"{policy}style-src {source_hash(style)}",
    )
