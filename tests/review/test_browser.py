"""An analyst's tasks in a browser, against the running command."""

import pytest
from browsers import browser, context, press_keys  # noqa: F401
from review_helpers import DIALOGUE, build_call, parse_csv, run_review, store_call

from duologue import Call


@pytest.fixture
def results(tmp_path, library):
    library("fastapi")
    directory = tmp_path / "results"
    escalation = (*DIALOGUE[:1], (5, "customer", "Get me your manager."), *DIALOGUE[2:])
    store_call(directory, build_call("a", agent_name="Ana"), with_audio=True, queue="sales")
    store_call(directory, build_call("b", escalation, agent_name="Bo"), with_audio=True)
    store_call(directory, build_call("c", duration=35, agent_name="Bo"), queue="billing")
    return directory


def list_names(page):
    return page.locator("tbody th").all_inner_texts()


def wait_for_playback(page, selector, start):
    """Wait until the audio element has played, and assert that it began at `start`."""
    script = """async audio => {
        while (!audio.played.length) await new Promise(done => setTimeout(done, 20));
        return audio.played.start(0);
    }"""
    assert page.locator(selector).evaluate(script) == pytest.approx(start, abs=0.05)


def test_lists_keep_their_state_in_the_url_and_fit_a_phone(context, results):  # noqa: F811
    with run_review(results) as url:
        page = context.new_page()
        page.goto(f"{url}/calls")
        with page.expect_navigation():
            page.select_option("#agent-filter", "Bo")
        with page.expect_navigation():
            page.click("th >> text=Duration")
        page.reload()
        assert list_names(page) == ["c", "b"]
        page.click("#add-filter")
        page.fill("dialog input", "20")
        with page.expect_navigation():
            press_keys(page, "Enter")
        assert list_names(page) == ["c"]
        with page.expect_download() as download:
            page.click("#export")
        assert [row["queue"] for row in parse_csv(download.value.path().read_bytes())] == [
            "billing"
        ]
        with page.expect_navigation():
            page.click("#clear-filters")
        assert list_names(page) == ["c", "a", "b"]

        page.set_viewport_size({"width": 390, "height": 720})
        for path in "", "listen", "calls", "compare", "search?q=refund", "checks":
            page.goto(f"{url}/{path}")
            assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.fill("#checks-text", '[[check]]\nname = "Coffee"\nforbid = "café"')
        page.click("#save-checks")
        assert "checks.toml:3" in page.locator("#checks-error:visible").inner_text()
        page.fill("#checks-text", '[[check]]\nname = "Coffee"\nforbid = ["café"]')
        page.click("#save-checks")
        assert page.inner_text("td a[href*=Coffee]") == "2"


def test_hits_and_reasons_play_from_their_time(context, results):  # noqa: F811
    with run_review(results) as url:
        page = context.new_page()
        page.goto(f"{url}/search")
        page.keyboard.type("café order")
        press_keys(page, "Enter")
        page.click(".result:has(.who a:text-is('a')) .play")
        wait_for_playback(page, "#hit-audio", 8)
        page.click(".result:has(.who a:text-is('c')) .play")
        assert "was moved or deleted" in page.inner_text("#notices .notice")
        page.goto(url)
        page.click("text=Escalation said")
        wait_for_playback(page, "#audio", 6.5)
        page.click("#next-call")
        assert "No audio" in page.inner_text("#notices .notice")
        page.click("#call-header a")
        assert page.inner_text(".tiles b") == "3"
        store_call(results, build_call("d"))
        with page.expect_navigation():
            page.click("#refresh")
        assert page.inner_text(".tiles b") == "4"


def test_two_tabs_cannot_overwrite_each_other_silently(context, results):  # noqa: F811
    with run_review(results) as url:
        first, second = context.new_page(), context.new_page()
        for page in first, second:
            page.goto(f"{url}/calls")
            page.click("tbody th a:text-is('a')")
            page.wait_for_selector("#transcript li")
        press_keys(first, "x", "Control+s")
        first.wait_for_selector("#save-state:text-is('Saved')")
        assert not first.is_visible("#stale-note")
        assert Call.read(results / "a.json").turns[0].speaker == "customer"
        press_keys(second, "ArrowDown", "Delete", "Control+s")
        second.click("dialog >> text=Cancel")
        assert len(Call.read(results / "a.json").turns) == 3
        second.wait_for_selector("#save-state:text-is('Unsaved')")
        second.click("#save")
        second.click("text=Overwrite with mine")
        second.wait_for_selector("#save-state:text-is('Saved')")
    call = Call.read(results / "a.json")
    assert [turn.speaker for turn in call.turns] == ["customer", "agent"]
    row = parse_csv((results / "calls.csv").read_bytes())[0]
    assert float(row["agent_talk_time"]) == call.row()["agent_talk_time"] == 3
