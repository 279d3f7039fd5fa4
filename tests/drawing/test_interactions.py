import itertools

import numpy as np
import pytest
from PIL import Image

from prtt.core.boxes import iou
from prtt.core.interactions import Instance, Interaction, PartState
from prtt.drawing.captions import part_captions
from prtt.drawing.interactions import draw
from prtt.drawing.labels import Card
from prtt.drawing.placement import LabelPlacer
from prtt.drawing.style import PAPER, person_colour

GREY = (90, 90, 90)
PERSON, CUP = (100, 100, 200, 400), (300, 220, 360, 280)


def coloured(picture, points, number=1):
    return [picture.getpixel(point) == person_colour(number) for point in points]


def test_a_person_is_solid_an_object_dashed_and_an_arrow_joins_them_on_a_copy():
    photo = Image.new("RGB", (640, 480), GREY)
    hand = PartState("right_hand", "hold", 0.9, (180, 250))
    picture = draw(photo, [Interaction(PERSON, CUP, "cup", "hold", 0.8, (hand,))])
    assert all(coloured(picture, [(101, y) for y in range(300, 390)]))
    assert 0.3 < np.mean(coloured(picture, [(x, 280) for x in range(300, 360)])) < 0.8
    assert all(coloured(picture, [(x, 250) for x in range(190, 290)]))
    assert picture.getpixel((180, 250)) == PAPER
    assert picture.getpixel((600, 20)) == GREY
    assert photo.getcolors() == [(640 * 480, GREY)]


def test_no_label_covers_a_hand_or_the_held_thing():
    random = np.random.default_rng(0)
    for x, y in random.integers((60, 60), (520, 380), (12, 2)).tolist():
        hand = PartState("right_hand", "hold", 0.9, (x - 10, y + 25))
        held = Interaction((20, 10, 620, 470), (x, y, x + 60, y + 50), "cup", "drink_with", 0.8, (hand,))
        picture = draw(Image.new("RGB", (640, 480), GREY), [held])
        assert picture.crop((x + 4, y + 4, x + 56, y + 46)).getcolors() == [(52 * 42, GREY)]
        assert picture.getpixel(hand.point) == PAPER


def test_cards_fold_and_number_people_as_tables_do(monkeypatch):
    cards = []
    monkeypatch.setattr(Card, "paint", lambda card, *_: cards.append([line.text for line in card._lines]))
    other = (400, 100, 500, 400)
    instances = [Instance("cup", CUP, 1), Instance("person", other, 1), Instance("person", PERSON, 1)]
    rows = [("cup", CUP, "drink_with", 0), ("cup", CUP, "hold", 0), ("person", other, "hug", 1)]
    found = [Interaction(PERSON, box, name, verb, 0.8, person_index=2, object_index=n) for name, box, verb, n in rows]
    picture = draw(Image.new("RGB", (640, 480), GREY), found, instances=instances)
    assert cards == [["drinks from cup", "hugs Person 1"]]
    assert coloured(picture, [(101, 380)], 2) == coloured(picture, [(401, 380)], 1) == [True]


def test_a_tracked_person_keeps_a_colour_whatever_the_ranking():
    picture = draw(Image.new("RGB", (640, 480)), [Interaction(PERSON, None, None, "run", 0.8, person_id=3)])
    assert picture.getpixel((101, 380)) == person_colour(3)


def test_left_and_right_parts_share_a_caption():
    states = [("left_foot", "stand on", 0.7), ("right_foot", "stand on", 0.8), ("left_foot", "kick", 0.1)]
    parts = [PartState(*state, (0, 0)) for state in [*states, ("left_hand", "hold", 0.9)]]
    assert part_captions(parts) == ["left hand: hold", "feet: stand on"]


def test_labels_stay_inside_and_apart_until_there_is_no_room():
    placer = LabelPlacer((400, 200), [], gap=2)
    boxes = [placer.place(120, 30, (190, 90, 210, 110)) for _ in range(30)]
    placed = [box for box in boxes if box]
    assert 8 <= len(placed) <= 18
    assert all(iou(a, b) == 0 for a, b in itertools.combinations(placed, 2))
    assert np.min(placed) >= 0 and (np.max(placed, 0)[2:] <= (400, 200)).all()


def test_a_label_steps_off_what_it_describes():
    assert iou(LabelPlacer((640, 480), [(CUP, 0.4)], gap=2).place(120, 30, CUP), CUP) < 0.02


@pytest.mark.parametrize("size", [(1, 1), (3, 90), (40, 40), (2000, 100), (2100, 1500)])
@pytest.mark.parametrize("verb", ["洗う مرحبا 🙂", "a\nb\0\udcff", "", "long " * 400], ids=range(4))
def test_any_size_and_any_text(size, verb):
    wild = Interaction((-9, -9, 5000, 5000), (30, 30, 30, 30), "cup", verb, 1.0, (PartState("x", verb, 1, (-4, 9e4)),))
    picture = draw(Image.new("RGB", size, GREY), [wild])
    assert picture.size == size
    assert picture.getpixel((0, size[1] // 2)) != GREY
