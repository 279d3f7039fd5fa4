import pickle

import numpy as np
from scipy.io import loadmat

from prtt.evaluation.arrays import Scene
from prtt.evaluation.official_files import write_hico_mat, write_vcoco_pickle
from tests.evaluation.cases import ANN, BOB, CUP, labelled, predicted


def test_the_mat_file_has_a_cell_for_each_class_and_photo(tmp_path):
    rows = [(ANN, "board", CUP, "airplane", 0.5), (BOB, "board", CUP, "airplane", 0.25), (ANN, "board", CUP, "cup", 1)]
    results = predicted([(ANN, "direct", CUP, "airplane", 0.75)], [], rows)
    write_hico_mat(Scene(labelled([rows[0][:4]], [], []), results), tmp_path / "detections.mat")
    cells = loadmat(tmp_path / "detections.mat")["all_boxes"]
    assert cells.shape == (600, 3)
    assert {at: cell.tolist() for at, cell in np.ndenumerate(cells) if cell.size} == {
        (1, 0): [[0, 0, 99, 199, 50, 50, 89, 89, 0.75]],
        (0, 2): [[0, 0, 99, 199, 50, 50, 89, 89, 0.5], [300, 0, 399, 199, 50, 50, 89, 89, 0.25]],
    }


def test_the_pickle_has_every_key_and_each_detection_once(tmp_path):
    rows = [(ANN, "cut_obj", CUP, "cake", 0.9), (ANN, "cut_instr", None, None, 0.8), (ANN, "smile", None, None, 0.7)]
    write_vcoco_pickle(Scene(labelled([rows[0][:4]]), predicted(rows)), tmp_path / "d.pkl")
    records = pickle.loads((tmp_path / "d.pkl").read_bytes())
    assert [len(record) for record in records] == [2 + 26 + 25] * 2
    common = {"image_id": 0, "person_box": list(ANN)}
    np.testing.assert_equal(
        [{key: value for key, value in record.items() if not np.isnan(value).all()} for record in records],
        [
            common | {"cut_agent": 0.9, "cut_obj": [*CUP, 0.9], "smile_agent": 0.7},
            common | {"cut_agent": 0.8, "cut_instr": [np.nan] * 4 + [0.8]},
        ],
    )
