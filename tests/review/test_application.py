"""The review application over HTTP, without a browser."""

import html
import io
import json
import re
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
import soundfile
from audio_formats import synthesize_voice
from click.testing import CliRunner
from review_helpers import DIALOGUE, build_call, parse_csv, run_review, store_call

from duologue import Call
from duologue.cli.main import cli
from duologue.core.types import Redaction
from duologue.review.library import CallLibrary
from duologue.review.results import ResultDirectory

RELEASED_DIRECTORY = Path(__file__).parents[1] / "data" / "release-0.1.0" / "output_directory"
ESCALATION = (*DIALOGUE[:1], (5, "customer", "Get me your manager."), *DIALOGUE[2:])
LIST_PATHS = (
    "/",
    "/listen",
    "/calls",
    "/compare",
    "/compare?show=checks",
    "/search?q=a",
    "/checks",
)


@pytest.fixture
def results(tmp_path):
    directory = tmp_path / "results"
    calls = [
        (build_call("a", agent_name="Ana"), "2027-01-04", "9"),
        (build_call("b", ESCALATION, 20, agent_name="Ana"), "2027-01-05", "10"),
        (build_call("c", duration=35, agent_name="Bo", words=None), "2027-01-05", "10"),
        (build_call("d", agent_name="Bo", interruptions_null_reason="mono"), "2027-01-06", ""),
    ]
    for call, day, queue in calls:
        store_call(directory, call, with_audio=call.recording == "a", date=day, queue=queue)
    return directory


@pytest.fixture
def open_client(library):
    client_type = library("fastapi.testclient").TestClient
    create_app = library("duologue.review.web.app").create_app

    def open_client(directory, *audio_directories, **options):
        calls = CallLibrary(
            ResultDirectory(directory, audio_directories), directory / "checks.toml"
        )
        calls.refresh()
        return client_type(create_app(calls, **options), base_url="http://127.0.0.1")

    return open_client


@pytest.fixture
def client(open_client, results):
    return open_client(results)


def export_rows(client, url):
    return parse_csv(client.get(url + ("&" if "?" in url else "?") + "format=csv").content)


def list_names(client, url):
    return "".join(row["recording"] for row in export_rows(client, url))


def find_links(client, url, prefix):
    links = map(html.unescape, re.findall(r'href="([^"]*)"', client.get(url).text))
    return [link for link in links if link.startswith(prefix)]


def read_editor_content(client, name):
    url = find_links(client, f"/calls?name={name}", "/call?")[0]
    match = re.search(r'<script id="content"[^>]*>(.*?)</script>', client.get(url).text)
    return json.loads(match[1])


def build_swap(content):
    """Return the body of a save request that exchanges the two speakers' turns and words."""
    document, opposite = (
        content["results"][0]["document"],
        {"agent": "customer", "customer": "agent"},
    )
    return {
        "version": content["version"],
        "agent_name": "Cy",
        "speakers": document["speakers"],
        "turns": [turn | {"speaker": opposite[turn["speaker"]]} for turn in document["turns"]],
        "word_speakers": [opposite[word["speaker"]] for word in document.get("words", ())],
    }


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/calls", "dbca"),
        ("/calls?sort=-duration", "cbad"),
        ("/calls?sort=-name&column.agent_name=Bo", "dc"),
        ("/calls?sort=-column.queue", "bcad"),
        ("/calls?sort=interruptions", "abcd"),
        ("/calls?sort=-interruptions", "abcd"),
        ("/calls?column.queue=", "d"),
        ("/calls?column.queue=99", ""),
        ("/calls?from=2027-01-05&to=2027-01-05", "bc"),
        ("/calls?min.duration=20&below.duration=35", "b"),
        ("/calls?name=C", "c"),
        ("/calls?q=refund&role=customer", "da"),
        ("/listen", "bc"),
        ("/listen?failed=Dead air", "c"),
    ],
)
def test_lists_filter_and_sort(client, url, expected):
    assert list_names(client, url) == expected
    assert client.get(url).status_code == 200


def test_calls_to_listen_to_have_reasons_and_start_at_them(client):
    rows = export_rows(client, "/listen")
    assert [row["reasons"] for row in rows] == ["Escalation: said", "Dead air: 22.0 s"]
    assert [row["check: Greeting"] for row in rows] == ["passed", ""]
    first_url = find_links(client, "/listen", "/call?")[0]
    assert '"startTime":6.5' in client.get(first_url).text
    (next_url,) = find_links(client, first_url, "/call?")
    assert '"startTime":11' in client.get(next_url).text


def test_overview_bars_link_to_exactly_their_calls(client):
    bars = re.findall(r'<a href="([^"]*)" aria-label="[^"]*: (\d+) call', client.get("/").text)
    assert len(bars) > 9
    for url, count in bars:
        assert len(export_rows(client, html.unescape(url))) == int(count)


def test_comparison_excludes_null_metrics_and_skipped_checks(client):
    ana, bo = export_rows(client, "/compare?sort=name")
    assert (ana["duration_mean"], bo["calls"], bo["interruptions_call_count"]) == ("17.5", "2", "1")
    assert bo["interruptions_low"] == ""
    ana, bo = export_rows(client, "/compare?sort=name&show=checks")
    assert (ana["failed.Escalation_mean"], bo["failed.Escalation_call_count"]) == ("0.5", "1")
    assert [row["calls"] for row in export_rows(client, "/compare?by=queue")] == ["2", "1", "1"]


def test_search_exports_every_hit(client):
    rows = export_rows(client, "/search?q=refund&column.agent_name=Ana")
    assert [(row["recording"], row["start"]) for row in rows] == [
        *[("b", "10.5"), ("a", "6.5"), ("a", "10.5")]
    ]


def test_correction_updates_files_metrics_and_index(client, results):
    content = read_editor_content(client, "a")
    response = client.put(content["saveUrl"], json=build_swap(content))
    assert response.json()["version"] == read_editor_content(client, "a")["version"]
    call = Call.read(results / "a.json")
    assert [turn.speaker for turn in call.turns] == ["customer", "agent", "customer"]
    assert (results / "a.txt").read_text("utf-8").startswith("Customer: Hello")
    (row,) = export_rows(client, "/calls?q=café&role=agent&status=corrected")
    assert (row["agent_name"], row["agent_talk_time"]) == ("Cy", "4")


@pytest.mark.parametrize("name", ["a", "loose"])
def test_outdated_correction_is_a_conflict(open_client, results, name):
    build_call("loose").write(results / "loose.json")
    client = open_client(results)
    content = read_editor_content(client, name)
    version = client.put(content["saveUrl"], json=build_swap(content)).json()["version"]
    expected = (results / f"{name}.json").read_bytes()
    response = client.put(content["saveUrl"], json=build_swap(content) | {"agent_name": "Di"})
    assert (response.status_code, response.json()["version"]) == (409, version)
    assert (results / f"{name}.json").read_bytes() == expected


@pytest.mark.parametrize(
    "change",
    [
        {"speakers": []},
        {"turns": [{"start": 1, "end": 99, "speaker": "agent"}]},
        {"turns": [{"start": 2, "end": 1, "speaker": "agent"}]},
        {"version": None},
    ],
)
def test_invalid_correction_changes_nothing(client, change):
    content = read_editor_content(client, "a")
    assert client.put(content["saveUrl"], json=build_swap(content) | change).status_code == 422
    assert read_editor_content(client, "a") == content


def test_audio_ranges_make_up_the_recording(client, results):
    url = read_editor_content(client, "a")["peaksUrl"]
    assert len(client.get(url).content) == 1500
    url = url.replace("/api/peaks", "/audio")
    parts = [client.get(url, headers={"Range": f"bytes={r}"}) for r in ("0-99999", "100000-")]
    assert [part.status_code for part in parts] == [206, 206]
    samples, _ = soundfile.read(io.BytesIO(parts[0].content + parts[1].content))
    np.testing.assert_array_equal(samples, soundfile.read(results.parent / "a.wav")[0])
    assert client.get(url, headers={"Range": "bytes=9999999-"}).status_code == 416


def test_redacted_intervals_are_silent(open_client, tmp_path):
    soundfile.write(tmp_path / "a.flac", synthesize_voice(15), 8000)
    build_call("a", redactions=(Redaction(2, 4, "card"),)).write(tmp_path / "a.json")
    content = open_client(tmp_path).get("/audio?key=file:a.json&native=1").content
    samples, rate = soundfile.read(io.BytesIO(content))
    assert [samples[i * rate : (i + 1) * rate].any() for i in range(1, 5)] == [1, 0, 0, 1]


def test_moved_audio_is_reported_and_can_be_located(open_client, client, results, tmp_path):
    (tmp_path / "moved").mkdir()
    (tmp_path / "a.wav").rename(tmp_path / "moved" / "a.wav")
    shutil.copy(tmp_path / "moved" / "a.wav", tmp_path / "moved" / "c.wav")
    assert "audio missing" in client.get("/calls?name=a").text
    url = find_links(client, "/calls?name=a", "/call?")[0]
    assert "was moved or deleted" in client.get(url).text
    client = open_client(results, tmp_path / "moved")
    assert read_editor_content(client, "a")["peaksUrl"]
    assert not read_editor_content(client, "c")["peaksUrl"]  # Its duration differs.


def test_command_stops_silently_during_an_audio_download(tmp_path, library):
    library("fastapi")
    soundfile.write(tmp_path / "a.wav", np.zeros(1800 * 8000, np.int16), 8000)
    build_call("a", duration=1800).write(tmp_path / "a.json")
    with ExitStack() as stack, run_review(tmp_path) as url:
        while json.load(urlopen(f"{url}/api/status"))["progress"]:
            time.sleep(0.05)
        assert stack.enter_context(urlopen(f"{url}/audio?key=file:a.json")).read(4) == b"RIFF"


def test_replaced_audio_is_reported(client, results):
    soundfile.write(results.parent / "a.wav", synthesize_voice(5), 8000)
    response = client.get(read_editor_content(client, "a")["peaksUrl"])
    assert "not the recording of this result" in response.json()["error"]


def test_only_audio_of_a_result_is_served(client, results):
    build_call("outside").write(results.parent / "outside.json")
    shutil.copy(results.parent / "a.wav", results / "other.wav")
    for key in "file:../outside.json", "file:other.wav", str(results / "other.wav"), "":
        for path in "/audio", "/api/peaks", "/call":
            assert client.get(path, params={"key": key}).status_code == 404
    assert client.get("/other.wav").status_code == 404


def test_other_hosts_origins_and_missing_keys_are_refused(open_client, client, results):
    assert client.get("/", headers={"Host": "example.test"}).status_code == 403
    assert client.put("/api/checks", headers={"Origin": "http://example.test"}).status_code == 403
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    protected = open_client(results, api_key="secret")
    assert protected.get("/").status_code == 401
    assert protected.get("/", auth=("", "secret")).status_code == 200


def test_damaged_result_is_shown_and_the_rest_works(client, results):
    (results / "b.json").write_text('{"format": 1, "turns": 3}')
    client.app.state.library.refresh()
    assert "1 damaged result" in client.get("/").text
    assert list_names(client, "/calls?status=damaged") == "b"
    response = client.get(find_links(client, "/calls?name=b", "/call?")[0])
    assert (response.status_code, "b.json" in response.text) == (422, True)
    assert {client.get(path).status_code for path in LIST_PATHS} == {200}
    assert sum(int(row["calls"]) for row in export_rows(client, "/compare")) == 3


def test_deleted_index_is_rebuilt_while_serving(client, results):
    (results / ".duologue" / "review.sqlite3").unlink()
    assert list_names(client, "/calls?q=manager") == "b"
    store_call(results, build_call("e", ESCALATION))
    client.app.state.library.refresh()
    assert list_names(client, "/calls?q=manager&sort=name") == "be"


def test_changed_checks_apply_and_invalid_ones_do_not(client, results):
    version = re.search(r'data-version="(\w+)"', client.get("/checks").text)[1]
    text = '[[check]]\nname = "Coffee"\nforbid = ["café"]\n'
    response = client.put("/api/checks", json={"text": text + "max = 1", "version": version})
    assert (response.status_code, response.json()["line"]) == (422, 4)
    assert client.put("/api/checks", json={"text": text, "version": version}).status_code == 200
    assert client.put("/api/checks", json={"text": "", "version": version}).status_code == 409
    client.app.state.library.refresh()
    assert list_names(client, "/listen") == "ad"
    (results / "checks.toml").write_text("[[check]\n")
    client.app.state.library.refresh()
    assert "checks.toml:1" in client.get("/").text
    assert list_names(client, "/listen") == "ad"
    result = CliRunner().invoke(cli, ["review", str(results)])
    assert (result.exit_code, "checks.toml:1" in result.stderr) == (1, True)


def test_user_text_stays_text_in_pages_and_csv(open_client, tmp_path):
    markup = "=<img src=x>{{7*7}}'\"&"
    call = build_call("=1+1", [(1, "customer", "a <img/src=x> manager")], agent_name=markup)
    store_call(tmp_path, call, **{markup: markup})
    client = open_client(tmp_path)
    urls = [*LIST_PATHS, "/search?q=<img/src=x>", *find_links(client, "/calls", "/call")]
    for response in (client.get(url) for url in urls if "format=csv" not in url):
        assert (response.status_code, "<img src=x" in response.text) == (200, False)
        assert "<img/" not in response.text
    (row,) = export_rows(client, "/calls")
    assert (row["recording"], row["agent_name"], row[f"'{markup}"]) == (
        "'=1+1",
        *[f"'{markup}"] * 2,
    )


@pytest.mark.parametrize(
    "query", ["sort=x", "min.x=1", "min.duration=nan", "from=x", "failed=x", "status=x", "q=!"]
)
def test_invalid_parameter_is_a_bad_request(client, query):
    assert client.get(f"/calls?{query}").status_code == 400


def test_empty_directory_has_pages(open_client, tmp_path):
    client = open_client(tmp_path)
    assert {client.get(path).status_code for path in LIST_PATHS} == {200}
    assert "No results in this directory" in client.get("/").text


def test_released_directory_opens_and_takes_corrections(open_client, tmp_path):
    client = open_client(shutil.copytree(RELEASED_DIRECTORY, tmp_path / "released"))
    rows = export_rows(client, "/calls?sort=name")
    assert [(row["agent_name"], row["queue"]) for row in rows] == [
        ("Maria", "billing"),
        ("", "sales"),
    ]
    assert "--transcribe" in client.get("/search?q=hello").text
    content = read_editor_content(client, "first")
    assert client.put(content["saveUrl"], json=build_swap(content)).status_code == 200
    assert export_rows(client, "/calls?name=first")[0]["agent_talk_time"] == "19.42"
