"""What a user does on the page, for its tests."""

from pathlib import Path

from playwright.sync_api import expect

from tests.web.serving import wait_until


def choose(page, **files):
    """Open files, given by name, and wait until they are all analysed."""
    start(page, **files)
    expect(page.locator("#name")).not_to_be_empty()
    expect(page.locator("#stop")).to_be_hidden(timeout=30_000)


def start(page, **files):
    kind = "application/octet-stream"
    page.set_input_files("#file", [{"name": name, "mimeType": kind, "buffer": data} for name, data in files.items()])


def drop(page, **files):
    page.evaluate(
        """(files) => {
            const dataTransfer = new DataTransfer();
            for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(Object.assign(new Event("drop", {bubbles: true}), {dataTransfer}));
        }""",
        [(name, list(data)) for name, data in files.items()],
    )


def apply(page, verbs):
    page.locator("#verbs").fill(verbs)
    page.get_by_role("button", name="Apply").click()


def downloaded(page, button):
    if folder := getattr(page.context.browser, "download_folder", None):  # Firefox does not announce its downloads
        page.get_by_role("button", name=button).click()
        wait_until(lambda: [path.suffix != ".part" and path.stat().st_size > 0 for path in folder.iterdir()] == [True])
        (path,) = folder.iterdir()
        text = path.read_text()
        path.unlink()
        return text
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return Path(download.value.path()).read_text()


def rectangles(page, selector):
    """Each as x1, y1, x2, y2 in the window."""
    return page.locator(selector).evaluate_all(
        "(all) => all.map((node) => node.getBoundingClientRect()).map((r) => [r.left, r.top, r.right, r.bottom])"
    )
