"""The page, in a headless browser. PRTT_CHROMIUM and PRTT_FIREFOX name browsers that are not on the PATH.

PRTT_BROWSERS=firefox runs it in Firefox. ESR 153 needs Playwright 1.60, since 1.66 sends a command that it lacks.
"""

import csv
import itertools
import json
import os
import shutil

import pytest

pytest.importorskip("playwright")

from playwright.sync_api import expect, sync_playwright

from prtt import Instance, Interaction, PartState, PrttError
from prtt.core.body import PARTS
from prtt.core.boxes import iou
from tests.scenes import scene, write_clip
from tests.web.browsing import apply, choose, downloaded, drop, rectangles, start
from tests.web.serving import png, served

MARKUP = "<img src=x onerror=alert(1)>"
PHOTO = {"a.png": png()}
PHONE = {"width": 390, "height": 740}
ROWS = ".interaction bdi"


@pytest.fixture(scope="module")
def driver():
    with sync_playwright() as driver:
        yield driver


def installed(variable, *names):
    path = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    return path or pytest.skip(f"{names[0]} is not installed")


@pytest.fixture(scope="module", params=os.environ.get("PRTT_BROWSERS", "chromium").split(","))
def browser(driver, request, tmp_path_factory):
    if request.param == "firefox":  # a stock one, through WebDriver BiDi
        path = installed("PRTT_FIREFOX", "firefox-esr", "firefox")
        folder = tmp_path_factory.mktemp("downloads")
        browser = driver.firefox.launch(channel="moz-firefox", executable_path=path, downloads_path=folder)
        browser.download_folder = folder
    else:
        path = installed("PRTT_CHROMIUM", "chromium", "chromium-browser", "google-chrome")
        browser = driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
    yield browser
    browser.close()


@pytest.fixture
def page(browser, client, fake):
    """The open page. It must raise no error, break no policy and ask nothing of another server."""
    page, faults, home = browser.new_page(), [], str(client.base_url)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security" in line.text and "Policy" in line.text and faults.append(line.text))
    ours = ("http://127.0.0.1:", "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
    page.goto(home)
    expect(page.locator("#limits")).to_contain_text("50 MB")
    yield page
    fake.open.set()
    page.close()
    assert not faults


@pytest.fixture
def crowd(fake):
    """Ten people. The first is idle, the last hugs the second, and the rest hold a cup with every part at once."""
    people = [Instance("person", (5 + 18 * n, 20 + n % 2, 25 + 18 * n, 90), 0.9) for n in range(10)]
    cups = [Instance("wine glass", (x + 2, 20, x + 9, 28), 0.8) for x, *_ in (each.box for each in people[1:9])]

    def relate(image, instances, verb):
        for n, cup in enumerate(cups, 1):
            parts = tuple(PartState(part.name, "hold", 0.9, (cup.box[0], 21 + k / 3)) for k, part in enumerate(PARTS))
            yield Interaction(people[n].box, cup.box, cup.name, verb, 0.9, parts, person_index=n, object_index=9 + n)
        yield Interaction(people[9].box, people[1].box, "person", "hug", 0.95, person_index=9, object_index=1)

    fake.detect, fake.relate = lambda *_: people + cups, relate


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    """Forty seconds of someone who holds a cup for four seconds in every eight."""
    frames = [scene(20 + number % 60, holding=number % 16 < 8) for number in range(80)]
    path = write_clip(tmp_path_factory.mktemp("clips") / "long.mp4", frames, [number / 2 for number in range(80)])
    return {"long.mp4": path.read_bytes()}


def test_a_photo_is_explored_with_one_run_of_the_model(page, client, fake):
    drop(page, **PHOTO)
    expect(page.locator(ROWS)).to_have_text(["holds cup"])
    page.get_by_role("slider", name="Threshold").fill("15")
    expect(page.locator(ROWS)).to_have_text(["holds cup", "stands"])

    page.locator(".box.object").click()
    expect(page.locator(".details li")).to_contain_text(["right hand: hold"])
    (left, top, right, _), (x1, y1, x2, y2) = rectangles(page, "#picture, #overlay .mark")
    scale = (right - left) / 192
    assert ((x1 + x2) / 2 - left, (y1 + y2) / 2 - top) == pytest.approx((50 * scale, 40 * scale), abs=1.5)
    opacities = page.locator(".attention").evaluate(
        """async (image) => {
            await image.decode();
            const pen = new OffscreenCanvas(2, 2).getContext("2d");
            pen.drawImage(image, 0, 0);
            return [...pen.getImageData(0, 0, 2, 2).data].filter((_, index) => index % 4 === 3);
        }"""
    )
    assert [opacity == 0 for opacity in opacities] == [False, True, False, False]
    page.get_by_role("switch").click()
    expect(page.locator(".attention")).to_have_count(0)
    assert len(fake.calls) == 1


def test_the_slider_shows_and_saves_what_the_command_gives_at_that_threshold(page, client, fake):
    def relate(image, instances, verb):
        person, cup = instances
        for name, score in [("hold", 0.85), ("drink_with", 0.5), ("wash", 0.1)]:
            yield Interaction(person.box, cup.box, "cup", name, score, person_index=0, object_index=1)

    fake.relate = relate
    choose(page, **PHOTO)
    for percent, rows in [(5, ["drinks from cup", "washes cup"]), (60, ["holds cup"]), (85, ["holds cup"]), (86, [])]:
        page.get_by_role("slider", name="Threshold").fill(str(percent))
        expect(page.locator(ROWS)).to_have_text(rows)
        answer = client.post("/predict", files={"file": ("a.png", png())}, data={"threshold": percent / 100})
        assert json.loads(downloaded(page, "Download JSON")) == answer.json()
    expect(page.locator("#people")).to_have_text("Person 1Nothing reaches the threshold")


def test_each_verb_has_its_own_threshold_until_the_slider_is_moved(page, fake):
    fake.config.scoring.verb_thresholds = {"hold": 0.95, "stand": 0.03}
    page.reload()
    expect(page.locator("#threshold-value")).to_have_text("each verb's own")
    choose(page, **PHOTO)
    expect(page.locator(ROWS)).to_have_text(["stands"])
    page.get_by_role("slider", name="Threshold").fill("50")
    expect(page.locator(ROWS)).to_have_text(["holds cup"])
    page.get_by_role("button", name="Reset").click()
    expect(page.locator(ROWS)).to_have_text(["stands"])


def test_what_is_shown_belongs_to_the_choices_shown(page, fake, monkeypatch):
    def nothing_is_shown(reason):
        expect(page.locator("#people")).to_contain_text(reason)
        expect(page.locator(f"{ROWS}, .box")).to_have_count(0)
        expect(page.get_by_role("button", name="Download JSON")).to_be_disabled()

    choose(page, **PHOTO)
    apply(page, "wash")
    expect(page.locator(ROWS)).to_have_text(["washes cup"])
    page.locator("#verbs").fill("")
    expect(page.locator(ROWS)).to_have_text(["holds cup"])
    assert json.loads(downloaded(page, "Download JSON"))["interactions"][0]["verb"] == "hold"
    page.locator("#objects").fill("helmet")
    nothing_is_shown("Press Apply")

    fake.open.clear()
    page.get_by_label("Vocabulary").select_option("vcoco")
    page.get_by_role("button", name="Stop").click()
    fake.open.set()
    nothing_is_shown("no answer for these choices")
    page.get_by_role("button", name="Analyse").click()
    expect(page.locator(ROWS)).to_have_text(["holds helmet"])
    assert (fake.calls[-1]["vocabulary"], fake.calls[-1]["objects"]) == ("vcoco", ["helmet"])

    def refuse(*_, **__):
        raise PrttError("that phrase is too long")

    monkeypatch.setattr(fake, "predict", refuse)
    apply(page, "dry")
    expect(page.get_by_role("alert")).to_have_text("that phrase is too long")
    nothing_is_shown("no answer for these choices")


def test_several_photos_are_all_analysed_and_ranked_by_the_typed_phrase(page, fake):
    def relate(image, instances, verb):
        box = instances[0].box  # scores that are all below the slider's reach
        yield Interaction(box, None, None, "wave", box[0] / 2000, person_index=0)
        yield Interaction(box, None, None, "dance", (100 - box[0]) / 2000, person_index=0)

    fake.relate = relate
    drop(page, **{"20.png": png(scene(20)), "broken.png": b"no", "80.png": png(scene(80)), "40.png": png(scene(40))})
    expect(page.locator(".file .said")).to_have_text(["Nothing found", "Failed", "Nothing found", "Nothing found"])
    apply(page, "wave, dance")
    expect(page.locator(".file")).to_have_text(["80.png0.04", "40.png0.02", "20.png0.01", "broken.pngFailed"])
    expect(page.locator("#name")).to_have_text("80.png")
    page.get_by_label("Ranked by").select_option("dance")
    expect(page.locator(".file bdi")).to_have_text(["20.png", "40.png", "80.png", "broken.png"])
    page.locator(".file").last.click()
    expect(page.get_by_role("alert")).to_contain_text("cannot read broken.png")
    expect(page.locator("#picture")).to_be_hidden()


def test_everyone_is_listed_and_a_person_as_object_has_their_number(page, crowd):
    choose(page, **PHOTO)
    expect(page.locator("#people .who")).to_have_text([f"Person {number}" for number in range(1, 11)])
    expect(page.get_by_role("group", name="Person 1", exact=True)).to_contain_text("Nothing reaches")
    page.get_by_role("group", name="Person 10").get_by_role("button", name="hugs Person 2").click()
    expect(page.locator(".tag")).to_have_text(["Person 2", "Person 10"])


def test_a_doubtful_person_is_listed_only_beside_an_interaction_as_in_the_command(page, fake):
    fake.detect = lambda *_: [Instance("person", (5, 5, 40, 90), 0.9), Instance("person", (60, 5, 99, 90), 0.3)]
    choose(page, **PHOTO)
    expect(page.locator("#people .who")).to_have_text(["Person 1"])
    assert len(json.loads(downloaded(page, "Download JSON"))["instances"]) == 1
    page.get_by_role("slider", name="Threshold").fill("15")
    expect(page.locator("#people .who")).to_have_text(["Person 1", "Person 2"])


def test_on_a_phone_a_box_brings_its_row_into_view_and_no_label_hides_another(page, crowd):
    def labels_are_apart(count):
        labels, (frame,) = rectangles(page, "#overlay .label"), rectangles(page, "#frame")
        assert len(labels) == count
        assert not any(iou(a, b) for a, b in itertools.combinations(labels, 2))
        assert all(frame[0] - 1 <= x1 and x2 <= frame[2] + 1 and frame[1] - 1 <= y1 for x1, y1, x2, _ in labels)

    page.set_viewport_size(PHONE)
    choose(page, **PHOTO)
    labels_are_apart(10 + 8)
    expect(page.get_by_role("group", name="Person 9")).not_to_be_in_viewport()
    page.locator(".tag.person", has_text="9").click()
    expect(page.get_by_role("group", name="Person 9").locator(".interaction")).to_be_in_viewport(ratio=0.9)
    labels_are_apart(len(PARTS) + 2)


def test_names_and_verbs_stay_text_and_a_phone_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 360, "height": 740})
    name = f'{MARKUP} "100%22" {"long" * 30}.png'
    drop(page, **{name: png(), "b.png": png()})
    apply(page, verb := MARKUP + "w" * 50)
    expect(page.locator(ROWS)).to_have_text([f"{verb} cup"])
    expect(page.locator("#name")).to_have_text(name)
    assert json.loads(downloaded(page, "Download JSON"))["image"] == name
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")

    drop(page, **{f"{MARKUP}.mp4": b"not a clip"})
    expect(page.get_by_role("alert")).to_contain_text(f"cannot read {MARKUP}.mp4")
    expect(page.locator(f"{ROWS}, img[src=x]")).to_have_count(0)
    drop(page, **{"cut.png": png()[:150]})
    expect(page.get_by_role("alert")).to_have_text("cannot read cut.png: the file is truncated or damaged")


def test_the_keyboard_opens_the_sample_and_never_loses_its_place(page, fake):
    def focused():
        return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")

    fake.detect = lambda *_: [Instance("person", (10, 10, 400, 500), 0.9), Instance("cup", (20, 20, 90, 90), 0.9)]
    fake.open.clear()
    page.get_by_role("button", name="Try a sample").press("Enter")
    assert focused() == "Picture"
    page.keyboard.press("Tab")
    assert focused() == "Stop"
    fake.open.set()
    expect(page.locator("#status")).to_have_text("512 \N{MULTIPLICATION SIGN} 600")
    assert focused() == "Picture"
    page.locator(".interaction").press("Enter")
    expect(page.locator(".interaction")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(page.get_by_role("switch", checked=False)).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".details")).to_have_count(0)
    assert page.evaluate("document.activeElement.closest('section').querySelector('h2').textContent") == "People"


def test_a_clip_has_events_and_totals_that_follow_the_threshold(page, client, clip):
    page.locator("#verbs").fill("=1+1")
    choose(page, **{"@walk.mp4": clip.read_bytes()})
    expect(page.locator(".event")).to_contain_text(["=1+1 cup2.0\N{EN DASH}4.0 s"])
    expect(page.locator(".total li")).to_have_text(["in view4.0 s", "=1+1 cuponce2.0 s"])

    (row,) = csv.DictReader(downloaded(page, "Download CSV").splitlines())
    assert (row["video"], row["verb"], row["start"]) == ("'@walk.mp4", "'=1+1", "2.0")
    (row,) = csv.DictReader(downloaded(page, "Download totals").splitlines())
    assert (row["verb"], row["seconds"], row["seconds_without"]) == ("'=1+1", "2.0", "2.0")
    saved, options = json.loads(downloaded(page, "Download JSON")), {"verbs": "=1+1", "fps": 2}
    assert saved == client.post("/predict/video", files={"file": ("@walk.mp4", clip.read_bytes())}, data=options).json()

    page.get_by_role("slider", name="Threshold").fill("95")
    expect(page.locator("#events")).to_have_text("No event reaches this threshold.")
    expect(page.locator(".total li")).to_have_text(["in view4.0 s", "=1+1never0.0 s"])


def test_a_slow_click_on_an_event_during_playback_pauses_there(page, long_clip):
    choose(page, **long_clip)
    page.get_by_role("button", name="Play").click()
    page.locator(".event").nth(2).click(delay=700)  # a frame goes by while the button is down
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    expect(page.locator("#time")).to_have_text("16.0 s")
    expect(page.locator(".event[aria-current=true]")).to_contain_text("16.0")
    expect(page.locator(".details li")).to_contain_text(["right hand: hold"])


def keeps_what_it_had(page):
    expect(page.get_by_role("alert")).to_contain_text("was stopped at")
    expect(page.locator("#status")).to_have_text("Stopped")
    saved = json.loads(downloaded(page, "Download JSON"))
    assert "stopped" in saved["warning"] and 0 < saved["duration"] < 40
    rows = list(csv.DictReader(downloaded(page, "Download CSV").splitlines()))
    assert len(rows) == len(saved["events"]) == page.locator(".event").count() > 0


def test_a_stopped_clip_is_marked_and_keeps_its_events(page, fake, long_clip):
    fake.seconds = 0.3
    start(page, **long_clip)
    expect(page.locator(".event").first).to_be_visible(timeout=30_000)
    page.get_by_role("button", name="Stop").click()
    keeps_what_it_had(page)


def test_so_is_one_whose_server_goes_away(page, fake, long_clip):
    fake.seconds = 0.3
    with served(fake) as other:
        page.goto(str(other.base_url))
        expect(page.locator("#limits")).to_contain_text("50 MB")
        start(page, **long_clip)
        expect(page.locator(".event").first).to_be_visible(timeout=30_000)
    keeps_what_it_had(page)
    page.get_by_role("button", name="Analyse").click()
    expect(page.get_by_role("alert")).to_contain_text("the server did not answer")


def test_the_reference_gives_fields_and_limits_and_going_back_loses_nothing(page, client, fake):
    choose(page, **PHOTO)
    page.get_by_role("link", name="HTTP API").click()
    expect(page.locator("#reference .row", has_text="top_k").first).to_contain_text("at least 1 and at most 1000")
    expect(page.locator("#reference .row", has_text="upload_mb").first).to_contain_text("50")
    expect(page.locator(ROWS)).to_be_hidden()
    page.evaluate("history.back()")
    expect(page.locator(ROWS)).to_be_visible()
    assert len(fake.calls) == 1
    page.goto(str(client.base_url.join("/docs")))
    expect(page.get_by_role("heading", name="POST /predict/video")).to_be_visible()
