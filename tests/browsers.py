"""Playwright fixtures and helpers for the editor and the review application."""

import pytest


@pytest.fixture(scope="module")
def browser(library, program):
    with library("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def context(browser):
    """A browser context; the test fails on a script error or a request to another host."""
    context = browser.new_context()
    context.set_default_timeout(120_000)  # A busy machine must not fail a test.
    errors = []
    local_prefixes = ("file:", "blob:", "data:", "http://127.0.0.1:")
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("console", lambda log: "Content Security" in log.text and errors.append(log.text))
    context.on("request", lambda r: r.url.startswith(local_prefixes) or errors.append(r.url))
    yield context
    context.close()
    assert not errors


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
