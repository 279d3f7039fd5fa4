import random
from dataclasses import replace

import numpy as np
import pytest

from prtt import PrttError
from prtt.core.annotations import Instance
from prtt.core.boxes import iou
from prtt.evaluation import compare, evaluate, intervals, matching
from tests.evaluation.cases import ANN, BOB, CUP, MUG, NOWHERE, labelled, predicted

HOLDS, BOB_HOLDS = (ANN, "hold", CUP, "cup"), (BOB, "hold", MUG, "cup")
HIT_MISS_HIT = [(*HOLDS, 0.9), (ANN, "hold", MUG, "cup", 0.8), (*BOB_HOLDS, 0.7)]


def random_case(seed, photos=5):
    """Boxes on a coarse grid, so that overlaps are often equal, and exactly 0.5."""
    rng = random.Random(seed)

    def box():
        x = 10 * rng.randrange(3)
        return x, 0, x + rng.choice([20, 30, 40]), 20

    def pair():
        return box(), rng.choice(["hold", "wash"]), box(), rng.choice(["cup", "bowl"])

    truth = [[pair() for _ in range(rng.randrange(number == 0, 5))] for number in range(photos)]
    return truth, [[(*pair(), rng.random()) for _ in range(rng.randrange(25))] for _ in range(photos)]


def plain_ap(truth, found, verb):
    """The definition, one detection at a time."""
    taken, precisions = set(), []
    ranked = sorted(
        ((at, row) for at, rows in enumerate(found) for row in rows if row[1] == verb), key=lambda r: -r[1][4]
    )
    for rank, (at, (person, _, thing, name, _)) in enumerate(ranked, 1):
        overlaps = [min(iou(person, p), iou(thing, o)) * ((v, n) == (verb, name)) for p, v, o, n in truth[at]]
        if overlaps and max(overlaps) >= 0.5 and (best := (at, overlaps.index(max(overlaps)))) not in taken:
            taken.add(best)
            precisions.append(len(taken) / rank)
    positives = sum(row[1] == verb for rows in truth for row in rows)
    return 100 * sum(max(precisions[k:]) for k in range(len(precisions))) / positives


@pytest.mark.parametrize("seed", range(25))
def test_array_matching_equals_the_definition(seed, monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_AT_ONCE", 7)
    truth, found = random_case(seed)
    result = evaluate(labelled(*truth), reversed(predicted(*found)))
    assert result.per_class == pytest.approx({verb: plain_ap(truth, found, verb) for verb in labelled(*truth).verbs})


def test_all_point_and_eleven_point_ap():
    dataset, results = labelled([HOLDS, BOB_HOLDS]), predicted(HIT_MISS_HIT)
    result = evaluate(dataset, results)
    assert (result.protocol, result.metrics) == ("generic", {"map": pytest.approx(100 * (1 + 2 / 3) / 2)})
    assert [values.tolist() for values in result.outcomes.of("hold")] == [[0.9, 0.8, 0.7], [True, False, True]]
    assert result.outcomes.positives == {"hold": 2}
    assert evaluate(dataset, results, "hico").per_class["hold cup"] == pytest.approx(100 * (6 + 5 * 2 / 3) / 11)


def test_a_tie_in_scores_never_helps():
    rows = [(*HOLDS, 0.5), (ANN, "hold", MUG, "cup", 0.5)]
    assert [evaluate(labelled([HOLDS]), predicted(order)).headline for order in (rows, rows[::-1])] == [50, 50]


@pytest.mark.parametrize(("protocol", "verb"), [("generic", "hold"), ("sample", "hold"), ("vcoco", "hold_obj")])
@pytest.mark.parametrize(("known", "ap"), [(True, 50), (False, 100)])
def test_only_labelled_people_give_false_positives(protocol, verb, known, ap):
    dataset = labelled([(ANN, verb, CUP, "cup")])
    dataset.photos[0].instances.append(Instance(BOB, "person", interactions_labelled=known))
    results = predicted([(BOB, verb, MUG, "cup", 0.9), (ANN, verb, CUP, "cup", 0.5)])
    assert evaluate(dataset, results, protocol).per_class[verb] == ap


def test_vcoco_scenarios_differ_on_an_unfilled_role_and_ignore_the_objects_name():
    dataset = labelled([(ANN, "sit_instr", None, None), (ANN, "hold_obj", CUP, "cup")], benchmark="vcoco")
    result = evaluate(dataset, predicted([(ANN, "sit_instr", MUG, "chair", 0.9), (ANN, "hold_obj", CUP, "vase", 0.9)]))
    assert [result.per_ranking[name]["sit_instr"] for name in ("role_s1", "role_s2")] == [0, 100]
    expected = {"role_s1": 1 / 24, "role_s2": 2 / 24, "role_s1_with_point": 1 / 25, "role_s2_with_point": 2 / 25}
    assert result.metrics == pytest.approx({name: 100 * ap for name, ap in (expected | {"agent": 2 / 26}).items()})


@pytest.mark.parametrize(("protocol", "ap"), [("hico", 50), ("known-object", 100), ("qpic", 100)])
def test_hico_protocols_differ_on_a_photo_without_pairs(protocol, ap):
    result = evaluate(labelled([HOLDS], []), predicted([(*HOLDS, 0.5)], [(*HOLDS, 0.9)]), protocol)
    assert result.per_class["hold cup"] == pytest.approx(ap)


@pytest.mark.parametrize(("protocol", "ap"), [("hico", 100 / 101), ("generic", 100 / 101), ("qpic", 0), ("sample", 0)])
def test_only_some_protocols_cut_at_100_detections(protocol, ap):
    results = predicted([(ANN, "hold", NOWHERE, "cup", 0.9)] * 100 + [(*HOLDS, 0.1)])
    assert max(evaluate(labelled([HOLDS]), results, protocol).per_class.values()) == pytest.approx(ap)


@pytest.mark.parametrize(
    ("split", "size"), [("rare-first", 120), ("non-rare-first", 120), ("unseen-object", 100), ("unseen-verb", 84)]
)
def test_zero_shot_splits_divide_the_600_classes(split, size):
    rows = [(ANN, "feed", CUP, "dog"), (ANN, "no_interaction", CUP, "apple")]
    result = evaluate(labelled(rows), predicted([(*row, 1.0) for row in rows]), split)
    assert result.metrics["unseen"] * size + result.metrics["seen"] * (600 - size) == pytest.approx(200)
    if split.startswith("unseen"):  # both dog and feed are held out
        assert result.metrics["unseen"] == pytest.approx(100 / size)


def test_predictions_find_their_photo_by_the_end_of_its_path():
    dataset, results = labelled([HOLDS], [BOB_HOLDS]), predicted([(*HOLDS, 1)], [(*BOB_HOLDS, 1)])
    dataset.photos[0].file_name, dataset.photos[1].file_name = "x/a.jpg", "y/a.jpg"
    results[0].image, results[1].image = "/data/x/a.jpg", "C:\\data\\y\\a.jpg"
    assert evaluate(dataset, results).headline == 100
    assert "without a line of predictions" in evaluate(dataset, results[:1]).notes[0]


@pytest.mark.parametrize(
    ("results", "protocol", "cause"),
    [
        ([replace(predicted([])[0], image="other.jpg")], None, "no prediction is for a photo of the labels"),
        (predicted([(ANN, "hold_obj", CUP, "cup", 1)]), None, "none in common"),
        (predicted([]) * 2, None, "list 0.jpg twice"),
        (predicted([]), "vcoco", "none of V-COCO's verbs"),
        (predicted([]), "coco", "no protocol 'coco'"),
    ],
)
def test_a_mismatch_is_an_error_and_not_a_score_of_zero(results, protocol, cause):
    with pytest.raises(PrttError, match=cause):
        evaluate(labelled([HOLDS]), results, protocol)


@pytest.mark.parametrize("protocol", ["generic", "hico", "qpic", "known-object", "sample", "vcoco"])
def test_no_detections_score_zero(protocol):
    assert evaluate(labelled([HOLDS, (ANN, "hold_obj", CUP, "cup")], []), predicted([], []), protocol).headline == 0


@pytest.mark.parametrize("seed", range(5))
def test_a_weighted_photo_scores_like_its_copies(seed):
    truth, found = random_case(seed, 4)
    copies = [0, 0, 0, 2, 3, 3]
    expected = evaluate(labelled(*(truth[at] for at in copies)), predicted(*(found[at] for at in copies))).headline
    weighted = evaluate(labelled(*truth), predicted(*found)).resampled(np.array([[3, 0, 1, 2]]))
    assert weighted["map"] == pytest.approx([expected])


def test_intervals_have_the_width_of_a_proportion_and_pairing_narrows_them():
    dataset = labelled(*[[HOLDS]] * 400)
    half, more = (evaluate(dataset, predicted(*[[(*HOLDS, 1)]] * hits, *[[]] * (400 - hits))) for hits in (200, 216))
    assert intervals(half)["map"] == pytest.approx((50, 50 - 4.9, 50 + 4.9), abs=0.6)  # 1.96 x sqrt(0.25 / 400)
    assert compare(more, half)["map"] == pytest.approx((4, 4 - 1.92, 4 + 1.92), abs=0.4)
    with pytest.raises(PrttError, match="same photos"):
        compare(half, evaluate(labelled([HOLDS]), predicted([])))
