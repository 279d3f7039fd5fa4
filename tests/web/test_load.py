import gc

from starlette.datastructures import UploadFile

from benchmarks.serving import load
from prtt.result import Result
from tests.scenes import scene
from tests.web.serving import WebDetector, served


def test_eight_clients_each_get_their_own_answer_and_nothing_is_kept(tmp_path):
    photos = [tmp_path / f"{x}.png" for x in range(100)]
    for x, path in enumerate(photos):
        scene(x).save(path)

    def alive():
        gc.collect()
        return sum(type(each) in (Result, UploadFile) for each in gc.get_objects())

    before = alive()
    with served(WebDetector(seconds=0.01)) as client:
        run = load(str(client.base_url), photos * 2, clients=8)
        kept = alive() - before
    assert run.busy == 0
    assert [(each["image"], each["interactions"][0]["person_box"]) for each in run.answers] == [
        (f"{x}.png", [x, 10, x + 30, 80]) for x in range(100)
    ] * 2
    assert kept <= 8
