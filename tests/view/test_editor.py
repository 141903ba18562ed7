"""The call editor in a browser."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from audio_formats import synthesize_voice
from browsers import browser, context, press_keys  # noqa: F401

import duologue
from duologue import Call, Sound, Speaker, Turn, Word, demo
from duologue.formats.rttm import read_rttm

TURNS = (
    Turn(1, 5, "agent"),
    Turn(4, 8, "customer"),
    Turn(9, 9.4, "agent"),
    Turn(20, 20.4, "agent"),
    Turn(24, 28, "customer"),
)
SPEAKERS = (Speaker("agent", "agent"), Speaker("customer", "customer"))
WORDS = (
    Word(1, 2, "good", "agent"),
    Word(2, 3, "morning", "agent"),
    Word(25, 26, "bye", "customer"),
)
CALL = Call("call", 30, TURNS, SPEAKERS, (Sound(11, 19, "music"),), WORDS)
HYPOTHESIS = Call(
    "call",
    30,
    (Turn(1, 5, "x"), Turn(4, 6, "y"), Turn(12, 15, "y"), Turn(24, 27, "y"), Turn(27, 28, "x")),
    (Speaker("y"), Speaker("x")),
)


@pytest.fixture
def open_page(context, tmp_path):  # noqa: F811
    page = context.new_page()
    soundfile.write(tmp_path / "call.wav", synthesize_voice(30), 8000)

    def open_page(*results, source=tmp_path / "call.wav", **options):
        duologue.write_page(source, tmp_path / "page.html", *results, **options)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    return open_page


@pytest.fixture
def download(tmp_path):
    def download(page, *selectors):
        with page.expect_download() as event:
            for selector in selectors or ["#save"]:
                page.click(selector)
        path = tmp_path / event.value.suggested_filename
        event.value.save_as(path)
        return path

    return download


def get_point(page, lane, time, duration=30):
    """Return the screen coordinates of `time` in a lane, with the whole call in view."""
    plot = page.locator("#plot").bounding_box()
    row = page.locator(f"#lanes {lane}").last.bounding_box()
    return plot["x"] + plot["width"] * time / duration, row["y"] + row["height"] / 2


def get_color(page, lane, time):
    """Return the style sheet's name for the color drawn at `time` in a lane."""
    script = """([x, y]) => {
        const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, Math.round(box.x - x), Math.round(box.y - y));
        const hex = [...copy.getImageData(0, 0, 1, 1).data].map(v => v.toString(16).padStart(2, 0));
        const names = "agent customer overlap silence track missed false-alarm confusion";
        const style = getComputedStyle(canvas), color = "#" + hex.join("");
        return names.split(" ").find(name => style.getPropertyValue("--" + name) + "ff" === color);
    }"""
    return page.evaluate(script, get_point(page, lane, time))


def drag(page, source, target):
    page.mouse.move(*get_point(page, *source))
    page.mouse.down()
    page.mouse.move(*get_point(page, *target), steps=2)
    page.mouse.up()


def get_speaker_labels(page):
    return page.locator("#transcript b").all_text_contents()


def get_speakers(call):
    return [(speaker.id, speaker.role) for speaker in call.speakers]


def type_names(page, first_name, second_name):
    page.click("#name-0")
    page.keyboard.type(first_name)
    press_keys(page, "Tab")
    page.keyboard.type(second_name)
    press_keys(page, "Enter")


def is_unobscured(page, selector):
    script = """node => {
        const box = node.getBoundingClientRect(), y = box.top + box.height / 2;
        const isOnTop = x => node.contains(document.elementFromPoint(x, y));
        return box.width > 0 && isOnTop(box.left + 3) && isOnTop(box.right - 3);
    }"""
    return page.locator(selector).last.evaluate(script)


def build_long_call():
    turns = tuple(Turn(i / 2, i / 2 + 0.4, SPEAKERS[i % 2].id) for i in range(60))
    words = tuple(Word(turn.start, turn.end, f"w{i}", turn.speaker) for i, turn in enumerate(turns))
    return Call("call", 30, turns, SPEAKERS, words=words)


def test_lanes_waveform_and_metrics_show_the_call(open_page):
    page = open_page(CALL)
    colors = [get_color(page, ".waveform", time) for time in (2, 4.5, 7, 22)]
    assert colors == ["agent", "overlap", "customer", "silence"]
    assert [get_color(page, "[title=agent]", time) for time in (2, 7)] == ["agent", "track"]
    assert page.inner_text("#legend").split() == ["hold", "music", "overlap"]
    assert "talk time\t4.8 s\t8.0 s" in page.inner_text("#metrics")


def test_click_starts_playback_and_transcript_follows(open_page):
    page = open_page(CALL)
    page.mouse.click(*get_point(page, ".waveform", 25.2))
    page.wait_for_function("!audio.paused && audio.currentTime > 25.3")
    assert page.evaluate("audio.duration") == pytest.approx(30, abs=0.3)
    press_keys(page, "Space")
    assert page.text_content(".spoken") == "bye"
    page.get_by_text("morning").click()
    press_keys(page, "Space")
    assert page.evaluate("audio.paused && audio.currentTime >= 2 && audio.currentTime < 4")


def test_solo_playback_skips_other_speakers(open_page):
    page = open_page(CALL)
    page.click("#solo >> text=agent")
    page.mouse.click(*get_point(page, ".waveform", 4.8))
    page.wait_for_function("audio.paused && audio.currentTime > 20")
    starts = page.evaluate("[...Array(audio.played.length).keys()].map(i => audio.played.start(i))")
    assert [round(start) for start in starts] == [5, 9, 20]
    assert page.evaluate("audio.currentTime") < 24


def test_left_arrow_in_solo_playback_reaches_earlier_turns(open_page):
    page = open_page(CALL)
    press_keys(page, "p", "p")
    page.get_by_text("bye").click()
    press_keys(page, "ArrowLeft", "ArrowLeft", "Space")
    assert 4 <= page.evaluate("audio.currentTime") < 8


def test_keys_seek_and_zoom_without_audio(open_page):
    page = open_page(CALL, audio=False)
    assert not page.is_visible("#play")
    press_keys(page, "ArrowRight", "ArrowRight", "ArrowLeft")
    assert page.inner_text("#clock") == "0:05.0"
    press_keys(page, "ArrowDown", "ArrowDown", "ArrowUp")
    assert page.inner_text("#clock") == "0:09.0"
    press_keys(page, "ArrowLeft", "ArrowLeft", "+", "+")
    assert get_color(page, "[title=agent]", 18) == "agent"  # That pixel now shows 4.5 s.
    press_keys(page, "0")
    assert get_color(page, "[title=agent]", 18) == "track"


def test_space_plays_after_enter_on_a_button(open_page):
    page = open_page(CALL)
    press_keys(page, "ArrowDown")
    for selector in "#swap", "#assign-1", "#solo-0":
        page.focus(selector)
        was_paused = page.evaluate("audio.paused")
        press_keys(page, "Enter")
        labels = get_speaker_labels(page)
        press_keys(page, "Space")
        assert page.evaluate("audio.paused") != was_paused
        assert page.evaluate("'#' + document.activeElement.id") == selector
        assert get_speaker_labels(page) == labels


def test_scrolling_suspends_following_until_requested(open_page):
    page = open_page(build_long_call())
    page.hover("#transcript")
    press_keys(page, "Space")
    page.mouse.wheel(0, 5000)
    page.wait_for_selector("#follow")
    page.wait_for_function(f"audio.currentTime > {page.evaluate('audio.currentTime') + 1.1}")
    assert is_unobscured(page, "#transcript li:last-child > span")
    press_keys(page, "Space", "ArrowDown")
    assert is_unobscured(page, ".spoken")
    page.mouse.wheel(0, 5000)
    page.click("#follow")
    assert is_unobscured(page, ".spoken")


def test_digit_key_relabels_the_turn_being_heard(open_page):
    page = open_page(CALL)
    page.get_by_text("good").click()
    page.evaluate("audio.currentTime = 23.8")
    page.wait_for_function("audio.currentTime > 24.1")
    press_keys(page, "1")
    assert get_speaker_labels(page) == ["agent", "customer", "agent", "agent", "agent"]


def test_rttm_corrections_carry_into_a_result(open_page, download, tmp_path):
    page = open_page(CALL, audio=False)
    page.mouse.click(*get_point(page, "[title=agent]", 9.2))
    for selector in "#assign-new", "#undo", "#assign >> text=customer", "#swap":
        page.click(selector)
    assert page.is_visible("#stale-note")
    assert get_speaker_labels(page)[0] == "customer"
    call = duologue.diarize(tmp_path / "call.wav", turns=download(page, "#download-rttm"))
    assert [turn[:2] for turn in call.turns] == [turn[:2] for turn in TURNS]
    assert " ".join(turn.speaker for turn in call.turns) == "customer agent agent customer agent"
    assert len(duologue.extract(tmp_path / "call.wav", call).read()) == 3.4 * 8000


def test_names_and_swapped_roles_survive_saving(open_page, download, tmp_path):
    page = open_page(CALL)
    press_keys(page, "x")
    type_names(page, "Ana Paz", "Alex")
    expected = [("Ana Paz", "customer"), ("Alex", "agent")]
    call = duologue.diarize(tmp_path / "call.wav", turns=download(page))
    assert get_speakers(call) == expected
    press_keys(page, "x")
    call = Call.read(download(page))
    assert get_speakers(call) == [("Ana Paz", "agent"), ("Alex", "customer")]
    assert call.agent_name == "Ana Paz"
    assert [word.speaker for word in call.words] == ["Ana Paz", "Ana Paz", "Alex"]


def test_rename_asks_before_merging_and_escape_cancels(open_page, download):
    page = open_page(CALL, audio=False)
    press_keys(page, "ArrowDown", "3")
    page.fill("#name-0", "Ana Paz")
    press_keys(page, "Enter")
    page.fill("#name-0", "Mistake")
    press_keys(page, "Escape")
    assert page.input_value("#name-0") == "Ana Paz"
    for answer, speaker_count in ("Cancel", 3), ("Merge", 2):
        page.fill("#name-2", "Customer")
        press_keys(page, "Enter")
        page.click(f"dialog button:text('{answer}')")
        page.wait_for_selector("dialog", state="detached")
        assert page.locator("#lanes .speaker").count() == speaker_count
    turns = read_rttm(download(page, "#download-rttm", "text=Write names"))["call"]
    assert [turn.speaker for turn in turns] == ["customer", "Ana_Paz", "Ana_Paz", "customer"]


def test_keyboard_edits_turns_and_undo_reverts_them(open_page, download):
    page = open_page(CALL, audio=False)
    page.get_by_text("morning").click()
    press_keys(page, "c", "2")  # Split at 2 s; the second part joins the customer's turn.
    press_keys(page, "ArrowDown", "m")  # 9 to 20.4 s
    press_keys(page, "ArrowRight", "]")  # 9 to 14 s
    press_keys(page, "ArrowDown", "Delete", "ArrowLeft", "n")
    expected = [(1, 2, "agent"), (2, 8, "customer"), (9, 14, "agent"), (19, 20, "agent")]
    call = Call.read(download(page))
    assert [turn[:3] for turn in call.turns] == expected
    assert [word.speaker for word in call.words[:2]] == ["agent", "customer"]
    press_keys(page, *["Control+z"] * 6)
    assert page.is_disabled("#undo")
    restored = Call.read(download(page))
    assert (restored.turns, restored.words) == (CALL.turns, CALL.words)
    press_keys(page, *["Control+Shift+z", "Control+y"] * 3)
    assert Call.read(download(page)) == call


def test_dragging_resizes_relabels_and_adds_turns(open_page, download):
    page = open_page(CALL, audio=False)
    drag(page, ("[title=agent]", 4.98), ("[title=agent]", 3.5))
    drag(page, ("[title=customer]", 26), ("[title=agent]", 26))
    drag(page, ("[title=customer]", 12), ("[title=customer]", 14))
    page.fill("#turn-start", "0:11")
    press_keys(page, "Enter")
    turns = Call.read(download(page)).turns
    assert [(round(t.start, 1), round(t.end, 1), t.speaker[0]) for t in turns] == [
        *[(1, 3.5, "a"), (4, 8, "c"), (9, 9.4, "a")],
        *[(11, 14, "c"), (20, 20.4, "a"), (24, 28, "a")],
    ]


def test_random_edits_keep_every_word_and_are_undone(open_page, download):
    original = build_long_call()
    page = open_page(original, audio=False)
    keys = ["ArrowDown", "ArrowRight", "ArrowLeft", "ArrowUp", "Delete", *"123[]cmnx"]
    script = "keys => keys.forEach(key => dispatchEvent(new KeyboardEvent('keydown', {key})))"
    page.evaluate(script, np.random.default_rng(0).choice(keys, 200).tolist())
    call = Call.read(download(page))
    assert call.turns != original.turns
    assert [word[:3] for word in call.words] == [word[:3] for word in original.words]
    for speaker in call.speakers:
        times = [time for turn in call.turns if turn.speaker == speaker.id for time in turn[:2]]
        assert times and times == sorted(times)
    page.evaluate(script, ["u"] * 200)
    assert Call.read(download(page)) == original


def test_draft_survives_a_closed_tab(open_page, download, context):  # noqa: F811
    page = open_page(CALL, audio=False)
    press_keys(page, "x")
    assert page.inner_text("#save-state") == "Unsaved"
    url = page.url
    page.close()
    page = context.new_page()
    page.goto(url)
    assert "restored" in page.inner_text("#notices")
    assert get_speaker_labels(page)[0] == "customer"
    download(page)
    assert page.inner_text("#save-state") == "Saved"
    page.reload()
    assert page.inner_text("#notices") == ""


def test_find_steps_through_phrase_matches(open_page):
    words = (*WORDS, Word(26, 27, "Good,", "customer"), Word(27, 28, "morning!", "customer"))
    page = open_page(replace(CALL, words=words), audio=False)
    press_keys(page, "/")
    page.keyboard.type("good morning")
    assert page.locator(".match").count() == 4
    press_keys(page, "Enter", "Enter")
    assert (page.inner_text("#find-count"), page.inner_text("#clock")) == ("2 of 2", "0:26.0")


def test_errors_are_drawn_by_kind_and_follow_corrections(open_page):
    page = open_page(CALL, HYPOTHESIS, audio=False)
    kinds = [get_color(page, ".errors", time) for time in (2, 4.5, 7, 13, 27.5)]
    assert kinds == ["track", "track", "missed", "false-alarm", "confusion"]
    page.mouse.click(*get_point(page, "[title=x]", 27.5))
    press_keys(page, "1")
    assert get_color(page, ".errors", 27.5) == "track"


def test_errors_are_listed_longest_first(open_page):
    page = open_page(CALL, HYPOTHESIS, audio=False)
    durations = page.locator("#errors .detail").all_text_contents()
    assert durations == ["3.00 s", "2.00 s", "1.00 s", "0.40 s", "0.40 s"]
    for key, expected in ("e", "0:12.0"), ("e", "0:06.0"), ("Shift+E", "0:12.0"):
        press_keys(page, key)
        assert page.inner_text("#clock") == expected


def test_comparison_saves_the_corrected_result(open_page, download, tmp_path):
    CALL.write(tmp_path / "truth.json")
    HYPOTHESIS.write(tmp_path / "system.json")
    page = open_page(tmp_path / "truth.json", tmp_path / "system.json", audio=False)
    page.mouse.click(*get_point(page, "[title=x]", 27.5))
    press_keys(page, "1")
    page.mouse.click(*get_point(page, "[title=agent]", 2))
    path = download(page)
    assert path.name == "call.system.corrected.json"
    assert [turn.speaker for turn in Call.read(path).turns] == list("xyyyy")


def test_second_result_shows_the_words_with_its_speakers(open_page):
    page = open_page(CALL, CALL, HYPOTHESIS, audio=False)
    page.mouse.click(*get_point(page, "[title=x]", 2))
    rows = page.locator("#transcript li").all_text_contents()
    assert (rows[0], rows[3]) == ("0:01.0x good morning", "0:24.0y bye")


@pytest.mark.parametrize(("width", "height"), [(1366, 650), (390, 720)])
def test_comparison_fits_small_screens(open_page, width, height):
    call = replace(build_long_call(), sounds=(Sound(0, 1, "tone"),))
    page = open_page(call, call, audio=False)
    press_keys(page, *["ArrowRight"] * 5)
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert is_unobscured(page, ".spoken")
    assert is_unobscured(page, "#lanes .errors")
    page.click("#tabs [value=errors]")
    assert is_unobscured(page, "#scores td:last-child")
    script = "nodes => nodes.map(node => getComputedStyle(node, '::before').backgroundColor)"
    colors = page.locator("#legend span").evaluate_all(script)
    assert len(set(colors)) == len(colors) >= 4


def test_words_and_names_stay_text(open_page, tmp_path):
    markup = "</script><img src=x><!--{{7*7}}&amp;"
    source = (tmp_path / "call.wav").rename(tmp_path / "<img src=x>.wav")
    speaker = Speaker(markup, None, markup)
    call = Call(markup, 30, (Turn(1, 5, markup),), (speaker,), words=(Word(1, 2, markup, markup),))
    page = open_page(call, call, source=source)
    assert page.locator("img").count() == 0
    assert page.title().startswith("<img src=x>")
    assert page.text_content("#transcript li").count(markup) == 2


def test_call_without_speech_has_a_page(open_page):
    page = open_page(Call("call", 1), source=(np.zeros(8000), 8000))
    press_keys(page, "ArrowDown", "1", "x", "p", "+", "Space")
    assert page.text_content("#transcript-title") == "No speech"


@pytest.mark.parametrize("width", [340, 1280])
def test_every_word_is_shown_without_horizontal_overflow(open_page, width):
    page = open_page(demo.TURNS, source=demo.AUDIO, transcript=demo.WORDS)
    page.set_viewport_size({"width": width, "height": 800})
    segments = json.loads(demo.WORDS.read_text())["segments"]
    expected = [word["word"] for segment in segments for word in segment["words"]]
    assert sorted(page.locator("#transcript span span").all_text_contents()) == sorted(expected)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_findings_link_to_interruptions_monologues_and_holds(open_page):
    page = open_page(CALL, audio=False)
    page.click("#tabs [value=findings]")
    for section, expected in ("Interruptions", "0:04.0"), ("Hold and dead air", "0:09.4"):
        page.click(f"#findings h3:text('{section}') + ul button")
        assert page.inner_text("#clock") == expected
    assert page.locator("#findings h3:text('Monologues') + ul button").count() == 2


def test_notebook_representation_plays_the_call(context, tmp_path):  # noqa: F811
    call = duologue.diarize(demo.AUDIO, turns=demo.TURNS, transcript=demo.WORDS)
    path = tmp_path / "notebook.html"
    path.write_text(call._repr_html_() + CALL._repr_html_(), "utf-8")
    page = context.new_page()
    page.goto(path.as_uri())
    with_audio, without_audio = page.frames[1:]
    with_audio.click("#play")
    with_audio.wait_for_function("audio.currentTime > 0")
    assert with_audio.locator("#transcript li").count() == len(call.turns)
    assert without_audio.locator("#lanes .speaker").count() == 2
    assert not without_audio.is_visible("#play")
