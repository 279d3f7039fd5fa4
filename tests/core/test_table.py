from prtt import Instance, Interaction, PartState, Result
from prtt.core.instances import person_numbers, statements
from prtt.core.table import COLUMNS, rows

ANN, BOB, IDLE, CUP = (0, 0, 100, 200), (300, 0, 400, 200), (200, 0, 250, 90), (90, 90, 110.126, 110)
INSTANCES = [Instance("cup", CUP, 1), *(Instance("Person", box, 1) for box in (IDLE, ANN, BOB))]
HAND = PartState("right_hand", "hold", 0.8, (0, 0))
INTERACTIONS = [
    Interaction(BOB, ANN, "Person", "hug", 0.9, person_index=3, object_index=2),
    Interaction(ANN, CUP, "cup", "hold", 0.75, (HAND,), person_index=2, object_index=0),
    Interaction(ANN, None, None, "smile", 0.25, person_index=2),
]


def test_people_are_numbered_by_their_place_among_the_people():
    expected = [(3, "hugs Person 2"), (2, "holds cup"), (2, "smiles")]
    assert [each[:2] for each in statements(INTERACTIONS, INSTANCES)] == expected
    assert [each[:2] for each in statements(INTERACTIONS)] == expected


def test_an_id_is_the_number_and_nobody_else_gets_it():
    people = [Instance("person", ANN, 1, id) for id in (None, 0, 1, 5)]
    assert person_numbers(people) == {0: 6, 1: 0, 2: 1, 3: 5}


def test_each_interaction_is_a_row():
    table = rows(Result("a.jpg", 400, 200, INTERACTIONS, instances=INSTANCES))
    hug, hold, smile = (dict(zip(COLUMNS, row, strict=True)) for row in table)
    assert (hug["image"], hug["person"], hug["phrase"], hug["person_x1"]) == ("a.jpg", 3, "hugs Person 2", 300)
    assert (hold["verb"], hold["object"], hold["score"], hold["object_x2"]) == ("hold", "cup", 0.75, 110.13)
    assert (hold["parts"], hold["object_index"], hold["width"]) == ("right_hand: hold", 0, 400)
    assert {smile[name] for name in ("object", "object_x1", "object_index", "parts", "frame")} == {None}
    assert rows(Result("a.jpg", 1, 1, [])) == []
