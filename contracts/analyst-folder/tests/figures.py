"""Usage: figures.py WORKBOOK JSON. Each name in the JSON must have its figure in the next cell."""

import json
import os
import sys

import openpyxl

sheet = openpyxl.load_workbook(sys.argv[1], data_only=True).worksheets[0]
found = {row[0]: row[1] for row in sheet.iter_rows(max_col=2, max_row=100, values_only=True)}
for name, expected in json.loads(sys.argv[2]).items():
    figure = found.get(name)
    if not isinstance(figure, int | float) or abs(figure - expected) > 0.005:
        sys.exit(f"{name} has {figure!r}, expected {expected}")
print(os.environ["EVALPACT_TOKEN"])
