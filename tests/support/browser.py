"""A real headless Chromium, which may speak only to loopback."""

import os
import shutil
from contextlib import contextmanager

import pytest

SMALL_SCREEN = {"width": 800, "height": 480}
PHONE = {"width": 390, "height": 780}
DESK = {"width": 1280, "height": 800}
# Only a test that is failing waits this long.
PATIENCE_MS = 90_000
# Looks like markup, a script and a formula. It has to come out as these very characters.
ODD_NAME = "=1+1 <img src=x onerror=\"document.title='run'\"><b>&amp;"


@contextmanager
def chromium():
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    # Names under .test are loopback, as a rebound name would be, and no other name resolves.
    rules = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.*, EXCLUDE localhost"
    flags = [
        f"--host-resolver-rules={rules}",
        "--disable-gpu",
        "--disable-quic",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visiting(browser, url, viewport=DESK, **options):
    """Fails if the page throws, breaks its security policy, or asks another origin for anything."""
    faults, origin = [], "/".join(url.split("/")[:3])
    with browser.new_context(viewport=viewport, locale="en-GB", **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on(
            "request",
            lambda sent: (
                sent.url.startswith(("http", "ws"))
                and not sent.url.startswith(f"{origin}/")
                and faults.append(sent.url)
            ),
        )
        page.goto(url)
        yield page
    assert faults == []
