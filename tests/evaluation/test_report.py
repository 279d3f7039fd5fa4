import pytest

from prtt.evaluation import evaluate
from prtt.evaluation.diagnosis import diagnose
from prtt.evaluation.report import write_report
from tests.evaluation.cases import ANN, BOB, CUP, MUG, NOWHERE, labelled, predicted

TRUTH = [(ANN, "hold", CUP, "cup"), (BOB, "hold", MUG, "cup"), (BOB, "wash", MUG, "cup")]


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ((ANN, "hold", CUP, "cup"), "duplicate"),
        ((NOWHERE, "hold", CUP, "cup"), "wrong person"),
        ((ANN, "wash", CUP, "cup"), "wrong verb"),
        ((ANN, "wash", None, None), "wrong verb"),
        ((ANN, "hold", NOWHERE, "cup"), "wrong object"),
        ((ANN, "hold", CUP, "vase"), "wrong object"),
        ((ANN, "hold", None, None), "wrong object"),
        ((ANN, "hold", MUG, "cup"), "wrong pairing"),
    ],
)
def test_each_error_gets_its_kind(row, kind):
    tail = (NOWHERE, "hold", NOWHERE, "cup", 0.01)
    errors = diagnose(evaluate(labelled(TRUTH), predicted([(*TRUTH[0], 0.9), (*row, 0.8), tail, tail])))
    expected = {kind: 1} if row[1] == "hold" else {kind: 1, "wrong person": 1}  # then a tail row is among the best two
    assert {name: len(rows) for name, rows in errors.items() if len(rows)} == expected


def test_the_report_is_one_file_that_keeps_names_as_text(tmp_path):
    verb = "<script>x</script>"
    result = evaluate(labelled([(ANN, verb, CUP, "cup")]), predicted([(BOB, verb, CUP, "cup", 0.9)]))
    write_report(result, tmp_path / "r.html", "<i>title")
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "<i>" not in page and "&lt;script&gt;x" in page
    assert page.count("src=") == page.count('src="data:image/jpeg') == 2
