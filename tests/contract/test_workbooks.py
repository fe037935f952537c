"""A sheet gives what its author saw, and what is no task is not taken for one."""

import datetime
from pathlib import Path

import pytest
import xlsxwriter

from evalpact.contract.starter.layout import read_rows
from evalpact.contract.tasks.datasets import Dataset
from evalpact.contract.text import Unreadable
from tests.support.commands import call, lines, write_contract
from tests.support.servers import script, scripted_route

MOON = datetime.datetime.fromisoformat("1969-07-20 20:17:40")
ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
SHOWN = [
    (3.14159265, "0.00", "3.14"),
    (2.675, "0.00", "2.68"),
    (2.5, "0", "3"),
    (-0.001, "0.00", "0.00"),
    (0.5, "0.0#", "0.5"),
    (1 / 3, "0%", "33%"),
    (-0.1234, "0.0%", "-12.3%"),
    (1234.5, '"$"#,##0.00', "$1,234.50"),
    (-1234.5, "$#,##0", "-$1,235"),
    (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
    (1234.5, ACCOUNTING, "$1,234.50"),
    (-5, "0.0;[Red](0.0)", "(5.0)"),
    (1234567, '0.0,,"M"', "1.2M"),
    (12, '0 "days"', "12 days"),
    (12.5, 'General" kg"', "12.5 kg"),
    (501, "00000", "00501"),
    (5551234, "[<=9999999]###-####;(###) ###-####", "555-1234"),
    (123456, "0.00E+00", "1.23E+05"),
    (0.0009999, "0.0E+00", "1.0E-03"),
    (1.75, "# ?/?", "1 3/4"),
    (0.3, "?/8", "2/8"),
    (7, "@", "7"),
    (MOON, "d/m/yy", "1969-07-20"),
    (MOON, "d mmmm yyyy", "20 July 1969"),
    (MOON, "[$-409]mmm d, yyyy;@", "Jul 20, 1969"),
    (MOON, "mmmm yyyy", "July 1969"),
    (MOON, "m/d/yyyy h:mm", "1969-07-20 20:17"),
    (MOON, "h:mm AM/PM", "8:17 PM"),
    (datetime.time(0, 3, 5), "mm:ss", "03:05"),
    (1.5, "[h]:mm", "36:00"),
]


def workbook(folder, cells, stray=None):
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 0, ["question", "answer"])
        for n, (value, style, *_) in enumerate(cells, 3):
            sheet.write_row(n, 0, [f"{n}?", value], book.add_format({"num_format": style}))
        if stray:
            sheet.write(stray, "x")
    return folder / "t.xlsx"


def text(folder, content, name="t.csv"):
    Path(folder, name).write_text(content)
    return read_rows(folder / name, {})


def test_a_cell_gives_what_it_shows(tmp_path):
    rows = Dataset(workbook(tmp_path, SHOWN), ["answer"])
    assert [row["answer"] for row in rows] == [shown for *_, shown in SHOWN]


@pytest.mark.parametrize("kind", ["number", "exact"])
def test_a_rounded_gold_is_right_as_shown_and_as_stored(tmp_path, kind):
    cells = [
        (3.14159, "0.00", "3.14159", "passed"),
        (3.14159, "0.00", "3.14", "passed"),
        (1 / 3, "0.00", "0.33", "passed"),
        (0.125, "0%", "12.5%", "passed"),
        (1234.5, "#,##0", "1234.5", "passed"),
        (3.14159, "0.00", "3.144", "failed"),
    ]
    play = script({f"{n}?": [cell[2]] for n, cell in enumerate(cells, 3)})
    sets = [f"spec.tasks={workbook(tmp_path, cells)}", "spec.fields.prompt=question"]
    with scripted_route(play) as route:
        task = {"id": "t", "prompt": "?", "gold": {"answer": "1"}}
        path = write_contract(tmp_path, route.url, [task], grader={"checks": [{"kind": kind}]})
        more = [f"--set={each}" for each in sets]
        call("run", path, *more, "--concurrency=1", "--out", tmp_path / "run")
    found = [trial["outcome"] for trial in lines(tmp_path / "run/trials.jsonl")]
    assert found == [cell[3] for cell in cells]


def test_stored_cells_keep_every_digit(tmp_path):
    rows = Dataset(workbook(tmp_path, [SHOWN[0], SHOWN[-5]]), ["answer"], {"cells": "stored"})
    assert [row["answer"] for row in rows] == ["3.14159265", "1969-07-20 20:17:40"]


def test_a_stray_cell_is_named_and_rows_keep_their_numbers(tmp_path):
    sheet = Dataset(workbook(tmp_path, SHOWN[:1], "XFD1048576"), ["answer"]).sheet
    (first, _), (last, fault) = sheet
    assert (sheet.header_line, first, last) == (2, 4, 1048576)
    assert "XFD1048576" in fault.message


def test_a_last_row_of_totals_is_left_out_and_a_task_never_is(tmp_path):
    survey = text(tmp_path, "n,question,answer\n1,A?,2\n2,B?,3\n,Total:,5\n")
    assert ([row["answer"] for row in survey.rows], survey.fields) == (
        ["2", "3"],
        {"footer": 1},
    )
    assert "is a total" in survey.notes[0]
    (tmp_path / "t.csv").write_text("n,question,answer\n1,A?,2\n2,B?,3\n")
    assert "footer" in list(Dataset(tmp_path / "t.csv", ["answer"], survey.fields))[-1].message


@pytest.mark.parametrize(
    "content",
    [
        "question,answer\nWhen did Apollo 11 land?,25404\n",
        "question,answer\nApollo 11?,25404\nApollo 12?,1969-11-19\n",
        "question,Landing date\nApollo 11?,25404\n",
    ],
)
def test_a_date_that_is_a_count_of_days_stops_init(content, tmp_path):
    with pytest.raises(Unreadable, match="1969-07-20"):
        text(tmp_path, content)


def test_a_large_number_is_no_date(tmp_path):
    assert text(tmp_path, "question,answer\nWhen Al sells it all what does he get?,25404\n").rows


@pytest.mark.parametrize(("title", "line"), [("", "{}\t{}\n"), ("Quiz\n\n", "{1}\t{0}\n")])
def test_two_columns_need_no_header(title, line, tmp_path):
    pairs = [("Well, the capital of Peru?", "Lima"), ("And, of Cuba?", "Havana")]
    survey = text(tmp_path, title + "".join(line.format(*pair) for pair in pairs), "t.tsv")
    assert [(row["question"], row["answer"]) for row in survey.rows] == pairs
    assert "no header" in survey.notes[0]
