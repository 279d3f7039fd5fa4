import csv
import gc
import io
import json
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from prtt import PrttError, Result
from prtt.drawing.interactions import draw
from tests.scenes import SceneDetector, scene

MARKUP = "<script>alert(1)</script>"


def predict(source, **options):
    return SceneDetector().predict(source, threshold=0.1, **options)


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene().save("a.png")
    return predict("a.png")


def test_it_prints_as_a_table(result):
    assert str(result).splitlines() == [
        "a.png, 192 x 96: 1 person, 2 interactions",
        "  person  interaction  score  body parts",
        "       1  holds cup     0.90  right hand: hold",
        "       1  stands        0.20",
    ]
    assert repr(Result("", 4, 3, [])) == "<Result photo, 4 x 3: 0 people, no interactions>"


def test_a_result_of_a_file_draws_on_that_file_unless_it_has_changed(result):
    assert result.plot() == draw("a.png", result.interactions) != scene()
    scene(size=(100, 100)).save("a.png")
    with pytest.raises(PrttError, match="the photo is 100 x 100, but"):
        result.plot()


def test_a_photo_in_memory_is_drawn_as_it_was_given(result):
    frame, file = np.array(scene())[..., ::-1].copy(), io.BytesIO()
    scene().save(file, "PNG")
    bare = replace(result, image="")
    assert bare.plot(frame, bgr=True) == result.plot()
    kept = [replace(bare).keep_photo(source, bgr=True) for source in (frame, file, scene())]
    frame[:] = 0
    file.close()
    assert all(each.plot() == result.plot() for each in [*kept, *pickle.loads(pickle.dumps(kept))])
    with pytest.raises(PrttError, match=r"result\.plot\(photo\)"):
        bare.plot()


def test_many_results_hold_few_photos(result):
    photos = [scene() for _ in range(100)]
    results = [replace(result, image="").keep_photo(photo) for photo in photos]
    alive = [weakref.ref(photo) for photo in photos]
    del photos
    assert sum(each() is not None for each in alive) == 16
    assert results[-1].plot() == result.plot()
    del results
    gc.collect()
    assert not any(each() for each in alive)


def test_saving_goes_by_the_suffix_and_spares_the_photo(result):
    assert Image.open(result.save("out/b.png")).tobytes() == result.plot().tobytes()
    assert json.loads(result.save("b.json").read_text()) == result.to_dict()
    assert [row["phrase"] for row in csv.DictReader(result.save("b.csv").read_text().splitlines())] == [
        "holds cup",
        "stands",
    ]
    for name, cause in [("a.png", "would overwrite an input"), ("b.txt", "should end in .jpg")]:
        with pytest.raises(PrttError, match=cause):
            result.save(name)


def test_dataframes_join_with_their_types(result):
    pandas = pytest.importorskip("pandas")
    table = pandas.concat([Result("b.png", 1, 1, []).to_dataframe(), result.to_dataframe()])
    assert table[["verb", "score", "person_x2"]].values.tolist() == [["hold", 0.9, 50], ["stand", 0.2, 50]]
    assert table["object"].isna().tolist() == [False, True]
    assert (table["score"].dtype, table["object_index"].dtype) == ("float64", "Int64")


def test_a_notebook_gets_the_picture_and_text_that_stays_text(result):
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    shown, _ = formatter.format(predict("a.png", verbs=[MARKUP]))
    assert Image.open(io.BytesIO(shown["image/jpeg"])).size == (192, 96)
    assert "data:image/jpeg" in shown["text/html"] and "&lt;script&gt;" in shown["text/html"]
    assert MARKUP not in shown["text/html"] and f"{MARKUP} cup" in shown["text/plain"]
    assert formatter.format([result])[0]["text/plain"] == f"[{result!r}]"

    shown, _ = formatter.format(replace(result, image=""))
    assert "image/jpeg" not in shown and "result.plot(photo)" in shown["text/html"]
