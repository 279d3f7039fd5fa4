import itertools

import numpy as np
import pytest
from PIL import Image

from prtt.core.boxes import iou
from prtt.core.interactions import Interaction, PartState
from prtt.drawing.captions import pair_caption, part_captions
from prtt.drawing.interactions import draw
from prtt.drawing.placement import LabelPlacer
from prtt.drawing.style import PAPER, person_colour

GREY = (90, 90, 90)
PERSON, CUP = (100, 100, 200, 400), (300, 220, 360, 280)


def test_boxes_link_and_parts_are_drawn_where_they_are_on_a_copy():
    photo = Image.new("RGB", (640, 480), GREY)
    hand = PartState("right_hand", "hold", 0.9, (180, 330))
    picture = draw(photo, [Interaction(PERSON, CUP, "cup", "hold", 0.8, (hand,))])
    for point in [(100, 380), (330, 279), (240, 250)]:  # the person's edge, the cup's edge, the link
        assert picture.getpixel(point) == person_colour(1)
    assert picture.getpixel((180, 330)) == PAPER
    assert picture.getpixel((600, 20)) == GREY
    assert photo.getcolors() == [(640 * 480, GREY)]


def test_a_tracked_person_keeps_a_colour_whatever_the_ranking():
    picture = draw(Image.new("RGB", (640, 480)), [Interaction(PERSON, None, None, "run", 0.8, person_id=3)])
    assert picture.getpixel((100, 380)) == person_colour(3)


def test_a_pair_has_one_caption():
    both = [Interaction(PERSON, CUP, "cell phone", verb, 0.5) for verb in ("hold_obj", "talk_on_phone_instr", "hold")]
    assert pair_caption(both) == "holds, talks on cell phone"
    states = [("left_foot", "stand on", 0.7), ("right_foot", "stand on", 0.8), ("left_foot", "kick", 0.1)]
    parts = [PartState(*state, (0, 0)) for state in [*states, ("left_hand", "hold", 0.9)]]
    assert part_captions(parts) == ["left hand: hold", "feet: stand on"]


def test_labels_stay_inside_and_apart_until_there_is_no_room():
    placer = LabelPlacer((400, 200), [], gap=2)
    boxes = [placer.place(120, 30, (200, 100)) for _ in range(30)]
    placed = [box for box in boxes if box]
    assert 8 <= len(placed) <= 18
    assert all(iou(a, b) == 0 for a, b in itertools.combinations(placed, 2))
    assert np.min(placed) >= 0 and (np.max(placed, 0)[2:] <= (400, 200)).all()


def test_a_label_steps_off_what_it_describes():
    assert iou(LabelPlacer((640, 480), [(CUP, 0.4)], gap=2).place(120, 30, (330, 250)), CUP) < 0.02


@pytest.mark.parametrize("size", [(1, 1), (3, 90), (40, 40), (2000, 100), (2100, 1500)])
@pytest.mark.parametrize("verb", ["洗う مرحبا 🙂", "a\nb\0\udcff", "", "long " * 400], ids=range(4))
def test_any_size_and_any_text(size, verb):
    wild = Interaction((-9, -9, 5000, 5000), (30, 30, 30, 30), "cup", verb, 1.0, (PartState("x", verb, 1, (-4, 9e4)),))
    picture = draw(Image.new("RGB", size, GREY), [wild])
    assert picture.size == size
    assert picture.getpixel((0, size[1] // 2)) != GREY
