import pytest

from prtt.core.text import printable, spreadsheet_cell


def test_controls_are_spelled_out_and_other_scripts_kept():
    assert printable("\x1b[2J写真 é\n\udcff\u202e") == r"\x1b[2J写真 é\n\udcff\u202e"


@pytest.mark.parametrize(("text", "cell"), [("=1+1", "'=1+1"), (" @x", "' @x"), ("\t-1", r"\t-1"), ("a=b", "a=b")])
def test_a_cell_is_never_a_formula(text, cell):
    assert spreadsheet_cell(text) == cell
