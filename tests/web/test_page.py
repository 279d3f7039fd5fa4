"""The page, in headless Chromium. PRTT_CHROMIUM names the browser if it is not on the PATH."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.web.serving import png

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("PRTT_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser, client):
    """The open page. It must raise no error, break no policy and ask nothing of another server."""
    page, faults, home = browser.new_page(), [], str(client.base_url)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith((home, "data:", "blob:")) or faults.append(request.url))
    page.goto(home)
    expect(page.locator("#limits")).to_contain_text("50 MB")
    yield page
    page.close()
    assert not faults


def choose(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": content})


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return Path(download.value.path()).read_text()


def test_a_dropped_photo_is_explored_with_one_run_of_the_model(page, client, fake):
    page.evaluate(
        """(bytes) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], "cup.png"));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        list(png()),
    )
    expect(page.locator(".interaction bdi")).to_have_text(["holds cup"])
    page.get_by_label("Threshold").fill("95")
    expect(page.locator(".box")).to_have_count(0)
    page.get_by_label("Threshold").fill("15")
    expect(page.locator(".interaction bdi")).to_have_text(["holds cup", "stands"])

    page.locator(".box", has_text="cup").click()
    expect(page.locator(".details li")).to_contain_text(["right hand: hold"])
    picture, mark = (page.locator(name).bounding_box() for name in ("#picture", "#overlay .mark"))
    scale = picture["width"] / 192
    centre = (mark["x"] + mark["width"] / 2 - picture["x"], mark["y"] + mark["height"] / 2 - picture["y"])
    assert centre == pytest.approx((50 * scale, 40 * scale), abs=1)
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

    saved = json.loads(downloaded(page, "Download JSON"))
    assert len(fake.calls) == 1
    assert saved == client.post("/predict", files={"file": ("cup.png", png())}, data={"threshold": 0.15}).json()


def test_names_and_verbs_stay_text_and_a_phone_needs_no_sideways_scrolling(page, fake):
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_label("Vocabulary").select_option("vcoco")
    choose(page, name := f"{MARKUP}{'long' * 30}.png", png())
    expect(page.locator(".interaction")).to_have_count(1)
    page.get_by_label("your own verbs").fill(verb := MARKUP + "w" * 50)
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".interaction bdi")).to_have_text([f"{verb} cup"])
    expect(page.locator("#name")).to_have_text(name)
    assert [(call["vocabulary"], call["verbs"]) for call in fake.calls] == [("vcoco", None), (None, [verb])]
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    choose(page, f"{MARKUP}.mp4", b"not a clip")
    expect(page.get_by_role("alert")).to_contain_text(f"cannot read {MARKUP}.mp4")
    expect(page.locator(".interaction")).to_have_count(0)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_a_clip_shows_events_that_follow_the_threshold(page, fake, clip):
    page.get_by_label("your own verbs").fill("=1+1")
    choose(page, "@walk.mp4", clip.read_bytes())
    expect(page.locator(".event")).to_contain_text(["=1+1 cup2.0\N{EN DASH}4.0 s"], timeout=30_000)
    page.locator(".event").click()
    expect(page.locator("#time")).to_have_text("2.0 s")
    expect(page.locator(".details li")).to_contain_text(["right hand: hold"])
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#time")).to_have_text("3.5 s")

    (row,) = csv.DictReader(downloaded(page, "Download CSV").splitlines())
    assert (row["video"], row["verb"], row["start"]) == ("'@walk.mp4", "'=1+1", "2.0")
    saved = json.loads(downloaded(page, "Download JSON"))
    assert [len(frame["interactions"]) for frame in saved["frames"]] == [0] * 4 + [1] * 4
    assert [event["verb"] for event in saved["events"]] == ["=1+1"]
    page.get_by_label("Threshold").fill("95")
    expect(page.locator("#events")).to_have_text("No event reaches this threshold.")
    assert len(fake.calls) == 8


def test_the_reference_is_written_from_the_schema(page):
    page.get_by_role("link", name="HTTP API").click()
    expect(page.locator("section").first).to_contain_text("POST /predict")
    expect(page.locator("section").first).to_contain_text("top_k")
