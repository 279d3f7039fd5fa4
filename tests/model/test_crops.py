import pytest
import torch

from prtt.model.classes import ClassEmbedding, Classes
from prtt.model.crops import Crops, choose_windows, mosaic, on_photo
from prtt.model.locator import Located
from prtt.nn.boxes import areas, shared_area
from prtt.nn.roi import roi_align

SIZE = torch.tensor([[1000.0, 600]])


@pytest.mark.parametrize("seed", range(30))
def test_every_sure_person_lies_in_a_crop_inside_the_photo_with_or_without_padding(seed):
    generator = torch.Generator().manual_seed(seed)
    size = (0.03 + 0.6 * torch.rand(1, seed + 1, 2, generator=generator) ** 2) * SIZE
    corner = torch.rand(size.shape, generator=generator) * (SIZE - size)
    people, scores = torch.cat([corner, corner + size], -1), 0.2 + 0.8 * torch.rand(1, seed + 1, generator=generator)
    windows, owners = choose_windows(people, scores, SIZE, 4, trim=True)
    assert windows.shape[1] <= 4 and windows.min() >= -0.01 and (windows[..., 2:] <= SIZE + 0.01).all()
    held = shared_area(people[0], windows[0, owners[0]]) / areas(people[0])
    assert (held[scores[0] >= 0.5] > 0.899).all()
    padded, same_owners = choose_windows(people, scores, SIZE, 4, trim=False)
    assert padded[:, : windows.shape[1]].equal(windows) and same_owners.equal(owners)


def test_neighbours_share_a_crop_and_people_apart_do_not():
    people = torch.tensor([[[100.0, 100, 180, 400], [170, 120, 250, 400], [800, 100, 880, 390]]])
    assert choose_windows(people, torch.ones(1, 3), SIZE, 8, trim=True)[1].tolist() == [[0, 0, 1]]


def test_a_box_is_read_from_its_persons_crop_in_the_mosaic():
    crops = Crops(torch.tensor([[[0.0, 0, 140, 140], [500, 0, 640, 140]]]), torch.tensor([[1, 0]]), torch.zeros(0))
    maps = torch.arange(2 * 196.0).reshape(1, 2, 1, 14, 14)
    shares = crops.in_mosaic(torch.tensor([[[530.0, 20, 540, 30], [30, 20, 40, 30]]]), torch.tensor([[0, 1]]))
    assert roi_align(mosaic(maps), shares, 1, 1).flatten().tolist() == pytest.approx([196 + 31, 31], abs=1e-3)


def test_attention_to_a_patch_lands_at_its_place_in_the_photo():
    grid = on_photo(torch.eye(196)[None, 13:14], torch.tensor([[[500.0, 300, 780, 580]]]), SIZE, (30, 50))[0, 0]
    assert divmod(grid.argmax().item(), 50) == (15, 38) and grid.sum() == pytest.approx(1)


def test_a_class_without_a_row_is_the_average_object_plus_its_name():
    embedding = ClassEmbedding(2, 1, by_name=True)
    with torch.no_grad():
        embedding.weight.copy_(torch.tensor([[2.0], [4], [100]]))
        embedding.by_name.weight.fill_(1 / 64)
    classes = Classes(torch.tensor([0, 1, 2, 3]), torch.tensor([0.0, 1, 0, 10])[:, None].expand(-1, 64))
    assert embedding(torch.tensor([1, 2, 3]), classes).flatten().tolist() == pytest.approx([5, 100, 13])


def test_a_located_box_is_the_one_most_patches_agree_on_or_a_detectors_like_it():
    boxes = torch.tensor([0.1, 0.1, 0.3, 0.3]).repeat(1, 196, 1)
    boxes[0, 0], logits = torch.tensor([0.7, 0.7, 0.9, 0.9]), torch.full((1, 196), -20.0)
    logits[0, :4] = torch.tensor([2.0, 1, 1, 1]).log()
    box, agreement = Located(logits, boxes).best()
    assert box[0].tolist() == pytest.approx([0.1, 0.1, 0.3, 0.3]) and agreement.item() == pytest.approx(0.6)
    proposals = torch.tensor([[[0.5, 0.5, 1, 1], [0.1, 0.1, 0.3, 0.33]]])
    assert Located(logits, boxes).best(proposals)[0].equal(proposals[:, 1])
