import io
import sys
import zipfile

import docx
import openpyxl
import pptx
import pypdf
import pytest
import xlsxwriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from evalpact.errors import InputError
from evalpact.rig import Failure
from evalpact_runner.sandbox.documents import MAX_BYTES, text_of


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_word_file_gives_paragraphs_tables_and_headers_in_order():
    document = docx.Document()
    document.add_paragraph("Before")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "North", "5 €"
    document.add_paragraph("After")
    document.sections[0].header.paragraphs[0].text = "Draft"
    assert text_of("a.DOCX", saved(document.save)) == "Before\nNorth | 5 €\nAfter\nDraft"


def test_a_workbook_gives_each_formula_with_its_stored_result():
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet("Sums")
        sheet.write_row("B2", ["North", 0])
        sheet.write_formula("C4", "=C2+7", None, 7)
    assert text_of("a.xlsx", buffer.getvalue()) == "# Sheet Sums\nB2: North | C2: 0\nC4: 7 (=C2+7)"
    book = openpyxl.Workbook()
    book.active["A1"] = "=1+1"
    assert text_of("a.xlsx", saved(book.save)).endswith("A1: not calculated (=1+1)")


def test_a_deck_gives_grouped_text_tables_and_notes():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Title"
    slide.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "Cell"
    slide.notes_slide.notes_text_frame.text = "Say this"
    assert text_of("a.pptx", saved(deck.save)) == "# Slide 1\nTitle\nCell\nNotes: Say this"


def test_a_pdf_gives_its_text_by_page():
    def table(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, drawing = pypdf.PdfWriter(), DecodedStreamObject()
    drawing.set_data(b"BT /F 12 Tf 9 9 Td (Total 42) Tj ET")
    page = writer.add_blank_page(99, 99)
    font = table(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page.update(table(Resources=table(Font=table(F=font))))
    page.replace_contents(drawing)
    assert text_of("a.pdf", saved(writer.write)) == "# Page 1\nTotal 42"


def test_other_files_are_text_or_are_said_to_be_binary():
    assert text_of("a.csv", b"\xef\xbb\xbfa\r\nb") == "a\nb"
    assert text_of("a.png", b"\x89PNG\0") == "(a binary file of 5 bytes)"


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.pptx", "a.pdf"])
@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", b"PK\x05\x06" + bytes(18)])
def test_a_file_that_only_has_the_suffix_is_unreadable(name, data):
    with pytest.raises(Failure, match=rf"files\.unreadable: {name} cannot be read"):
        text_of(name, data)


def test_files_that_are_small_only_when_packed_are_refused():
    with zipfile.ZipFile(
        buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as file:
        file.writestr("word/document.xml", bytes(MAX_BYTES + 1))
    with pytest.raises(Failure, match="unpacks to more than 64 MiB"):
        text_of("a.docx", buffer.getvalue())
    book = openpyxl.Workbook()
    for row in range(1, 400):
        book.active.cell(row, 16384, 1)
    with pytest.raises(Failure, match="spans more than"):
        text_of("a.xlsx", saved(book.save))


def test_a_missing_reader_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(InputError, match=r"\.\[documents\]"):
        text_of("a.pdf", b"%PDF")
