"""Headless Chromium, what it complains of, and a user's moves in the page."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

CHROMIUM = shutil.which("chromium")
_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@contextmanager
def browsing(**options):
    """A page. Its `faults` are scripts' errors and breaches of the content policy."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)
        page = browser.new_page(
            **{"viewport": {"width": 1600, "height": 860}, "reduced_motion": "reduce", **options}
        )
        page.set_default_timeout(60_000)
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        page.on("console", lambda said: "Content Security" in said.text and page.faults.append(said.text))
        yield page
        browser.close()


def started(ebbtide, *arguments, command="ui"):
    """The running command, and the address that it has printed."""
    process = ebbtide.start(command, *arguments)
    line = next(line for line in process.stdout if line.startswith("http://127.0.0.1:"))
    return process, line.strip()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def buttons(page):
    """What the heading offers."""
    return page.locator("header .actions :is(button, label)").all_inner_texts()


def box(page, name, state):
    return page.locator(f".box[aria-label$='/{name}: {state}']")


def row(page, name):
    return page.locator(f"tr:has(td:first-child a:text-is('{name}'))")


def says(page, where, words):
    (page.locator(where) if isinstance(where, str) else where).filter(has_text=words).first.wait_for()


def flaws(page):
    """Each text that is cut off, and each pair of things that overlap."""
    return page.evaluate(Path(__file__).with_name("flaws.js").read_text("utf-8"))


def check_layout(page, name):
    """At a phone's width and a laptop's. With EBBTIDE_SCREENSHOTS set to a folder, pictures go there."""
    before = page.viewport_size
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        if folder := os.environ.get("EBBTIDE_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{width}.png")
        found = flaws(page)
        assert not found, f"{name}, at {width} pixels: {found}"
    page.set_viewport_size(before)
