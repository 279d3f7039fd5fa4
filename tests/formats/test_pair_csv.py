import re

import pytest

from prtt import PrttError
from prtt.formats.datasets import read_dataset
from prtt.formats.pair_csv import write_pair_csv
from tests.formats.samples import CSV, pairs

HEADER = CSV.splitlines()[0]
PERSON, CUP = (10.5, 20, 1200.25, 900), (150, 90, 190, 140)
GERMAN = re.sub(r"(\d)\.(\d)", r"\1,\2", CSV.replace(",", ";"))


def read(folder, text):
    (folder / "labels.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_dataset(folder / "labels.csv")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        GERMAN,
        "sep=;\n" + GERMAN.replace("1200,25", "1.200,25"),
        CSV.replace("1200.25", '"1,200.25"'),
        "My labels, March\n\n" + CSV + ",,,,\n\n",
        CSV.replace(HEADER, HEADER.replace("_", " ").title()),
        CSV.replace("wave,,,,,", "wave,NA,NA,NA,NA,NA") + HEADER,
        CSV.replace("wave,,,,,", "wave").replace("from,cup", "from,Cup."),
        "".join(f"{number or ''},{line}\n" for number, line in enumerate(CSV.splitlines())),
    ],
    ids=range(13),
)
def test_the_ways_people_save_a_sheet_read_the_same(tmp_path, text):
    dataset = read(tmp_path, text)
    assert list(pairs(dataset)) == [
        ("a.jpg", PERSON, "hold", CUP, "cup"),
        ("a.jpg", PERSON, "drink from", CUP, "cup"),
        ("b.jpg", (5, 6, 300, 400), "wave", None, None),
    ]
    assert [len(photo.instances) for photo in dataset.photos] == [2, 1, 0]


def test_boxes_may_have_a_width_and_height(tmp_path):
    dataset = read(tmp_path, "image,verb,person_x,person_y,person_width,person_height\na.jpg,run,10,20,5,6\n")
    assert dataset.photos[0].instances[0].box == (10, 20, 15, 26)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.jpg,1,2,3,x,run", "line 2, person_y2: 'x' is not a number"),
        ('a.jpg,1,2,"1,234",9,run', "line 2, person_x2: '1,234' may have decimals or thousands"),
        ("a.jpg,50,2,3,4,run", "line 2, person_x2: lies before the first corner"),
        ("a.jpg,1,2,3,4,hold,cup", "line 2, object: 'cup' has no box"),
        ("a.jpg,1,2,3,4,hold,,1,2,3,4", "line 2, object: is empty"),
        (",1,2,3,4,run", "line 2, image: is empty"),
        ("Total", "line 2, image: 'Total' is not a file name"),
        ("a.jpg,1,5,2,3,4,hold,cup,1,2,3,4", "line 2: has more cells than the header"),
        ('a.jpg,1,2,3,4,"run\nb.jpg,1,2,3,4,run', "line 2, verb: should be one line"),
        ("a.jpg,0.1,0.2,0.8,0.9,run", "give pixels"),
        ("caf\xe9.jpg", "line 2: not UTF-8"),
    ],
)
def test_a_mistake_is_named_by_line_and_column(tmp_path, row, cause):
    with pytest.raises(PrttError, match=cause):
        read(tmp_path, f"{HEADER}\n{row}\n".encode("latin-1"))


def test_a_formula_is_written_as_text_and_read_back(tmp_path):
    write_pair_csv(read(tmp_path, CSV.replace("wave", "=1+1")), tmp_path / "out.csv")
    assert ",'=1+1," in (tmp_path / "out.csv").read_text("utf-8")
    assert "=1+1" in read_dataset(tmp_path / "out.csv").verbs
