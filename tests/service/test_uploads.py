import io
import json
import zipfile

import httpx
import numpy as np
import pytest
import soundfile
from synthetic_speech import RATE, build_conversation

import duologue
from duologue import demo
from duologue.formats.catalog import SUFFIXES
from duologue.pipeline.options import Options
from duologue.service.config import ServiceConfig
from duologue.service.errors import ServiceError
from duologue.service.request_options import merge_options

AUDIO = (demo.AUDIO.name, demo.AUDIO.read_bytes())
TRANSCRIPT = ("words.json", demo.WORDS.read_bytes())


def encode_wav(samples, subtype="PCM_16", file_format="WAV"):
    soundfile.write(buffer := io.BytesIO(), samples, RATE, subtype, format=file_format)
    return buffer.getvalue()


def post_call(service, files=(), **fields):
    return service.client.post("/v1/diarize", files={"file": AUDIO, **dict(files)}, data=fields)


def test_result_equals_that_of_the_library(service):
    response = post_call(service, speakers="2", first="customer", agent_name="Zoë")
    expected = duologue.diarize(demo.AUDIO, speakers=2, first="customer", agent_name="Zoë")
    assert response.headers["content-type"] == "application/json"
    assert response.text == expected.render("json")
    assert service.list_uploads() == []


@pytest.mark.parametrize("name", [name for name in SUFFIXES if len(SUFFIXES[name]) == 1])
def test_each_text_format_with_a_transcript(service, name):
    response = post_call(service, {"transcript": TRANSCRIPT}, format=name)
    assert response.text == duologue.diarize(demo.AUDIO, transcript=demo.WORDS).render(name)


@pytest.mark.parametrize("name", ["kaldi", "lhotse"])
def test_format_of_several_files_is_an_archive_without_server_paths(service, name):
    response = post_call(service, {"file": ("../a/call.mp3", AUDIO[1])}, format=name)
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        assert archive.namelist() == [f"call{suffix}" for suffix in SUFFIXES[name]]
        source_text = archive.read(archive.namelist()[0]).decode()
    assert "call.mp3" in source_text
    assert "/" not in source_text


def test_legs_raw_audio_and_uploaded_turns(service):
    legs = list(build_conversation(["agent", "customer"] * 2)[0].values())
    first, second = (encode_wav(leg, file_format="RAW") for leg in legs)
    files = {"file": ("a-in.raw", first), "second_leg": ("a-out.raw", second)}
    result = post_call(service, files, raw="s16le:8000", agent_channel="right").json()
    assert result["recording"] == "a"
    assert {s["role"]: s["channel"] for s in result["speakers"]} == {"agent": 1, "customer": 0}
    turns = ("t.rttm", b"SPEAKER x 1 1.0 2.0 <NA> <NA> customer <NA> <NA>\n")
    result = post_call(service, {"turns": turns}, recording="x").json()
    assert [(turn["start"], turn["end"]) for turn in result["turns"]] == [(1, 3)]


@pytest.mark.parametrize(
    ("files", "fields", "status", "text"),
    [
        ({"file": ("a.wav", b"")}, {}, 400, "a.wav: is empty"),
        ({"file": ("a.wav", b"not audio\n")}, {}, 400, "a.wav: holds text"),
        ({"file": ("a.wav", encode_wav(np.full(800, np.nan), "FLOAT"))}, {}, 400, "NaN"),
        ({"file": ("a.ulaw", bytes(101 * RATE))}, {}, 413, "limit of 100 s"),
        ({"file": ("a.ulaw", bytes(4_000_001))}, {}, 413, "limit of 4 MB"),
        ({"transcript": ("words.json", b"{")}, {}, 400, "transcript.json"),
        ({"voices": ("team.npz", b"x")}, {}, 400, "cannot be a file"),
        ({}, {"speakers": "two"}, 400, "speakers is invalid"),
        ({}, {"speakers": "0"}, 400, "speakers is 0"),
        ({}, {"speakers": "1000"}, 400, "speakers exceeds"),
        ({}, {"channels": "both"}, 400, "auto or mix or split"),
        ({}, {"format": "pdf"}, 400, "no format 'pdf'"),
        ({}, {"format": "txt"}, 400, "needs words"),
        ({}, {"transcribe": "true"}, 400, "--whisper"),
        ({}, {"redact": "true"}, 400, "--whisper"),
        ({}, {"redact": "true", "redact_kinds": "names"}, 400, "names"),
        ({}, {"transcript": str(demo.WORDS)}, 400, "reads no path"),
        ({}, {"turns": str(demo.TURNS)}, 400, "reads no path"),
        *(
            ({}, {name: "x"}, 400, "not an option")
            for name in ("model", "voices", "whisper", "redact_patterns")
        ),
    ],
)
def test_bad_request_gets_its_cause(service, files, fields, status, text):
    response = post_call(service, files, **fields)
    assert response.status_code == status
    assert text in response.json()["error"]["message"]
    assert str(service.directory) not in response.text
    assert service.list_uploads() == []


def test_request_can_turn_redaction_on(service):
    response = post_call(service, {"transcript": TRANSCRIPT}, redact="true", format="txt")
    expected = duologue.diarize(demo.AUDIO, transcript=demo.WORDS, redact=True)
    assert expected.redactions
    assert response.text == expected.render("txt")


def test_request_cannot_weaken_the_servers_redaction():
    config = ServiceConfig(options={"redact": True, "whisper": "tiny"})
    assert merge_options(config, {"transcribe": False})["whisper"] == "tiny"
    options = Options(**merge_options(config, {"transcript": demo.WORDS}))
    assert (options.redact, options.uses_recognizer) == (True, False)
    for requested in ({"redact": False}, {"redact_kinds": "keypad"}):
        with pytest.raises(ServiceError, match="redacts every request"):
            merge_options(config, requested)


def test_malformed_bodies_are_rejected(service):
    assert service.client.post("/v1/diarize", json={}).json()["error"]["param"] == "file"
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert service.client.post("/v1/diarize", content=b"xyz", headers=headers).status_code == 400
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    chunks = iter([part, *[bytes(10**6)] * 5])  # Chunked, so that it states no length.
    assert service.client.post("/v1/diarize", content=chunks, headers=headers).status_code == 413


def test_key_guards_every_path_but_health(service):
    with httpx.Client(base_url=service.url, trust_env=False) as client:
        assert client.get("/health").json() == {"status": "ok"}
        for path in ("/", "/metrics", "/openapi.json", "/missing"):
            assert client.get(path).status_code == 401
        assert client.post("/v1/diarize", files={"file": AUDIO}).status_code == 401
    assert service.client.get("/", headers={"Origin": "http://other.example"}).status_code == 403


def test_metrics_and_logs_count_requests_and_hold_no_content(service):
    name = 'duologue_requests_total{route="/v1/diarize",status="200"}'
    count = service.get_metric(name)
    files = {"file": ("private-name.flac", AUDIO[1]), "transcript": TRANSCRIPT}
    request_id = post_call(service, files, agent_name="private-agent").headers["x-request-id"]
    assert service.get_metric(name) == count + 1
    entries = [json.loads(line) for line in service.read_log().splitlines()]
    assert [entry["status"] for entry in entries if entry.get("id") == request_id] == [200]
    assert not any(word in service.read_log() for word in ("private", "internet", "test-key"))


def test_openapi_schema_describes_the_form_and_the_result(service):
    schema = service.client.get("/openapi.json").json()
    operation = schema["paths"]["/v1/diarize"]["post"]
    fields = operation["requestBody"]["content"]["multipart/form-data"]["schema"]["properties"]
    assert {"file", "transcript", "speakers", "format"} <= fields.keys()
    reference = operation["responses"]["200"]["content"]["application/json"]["schema"]["$ref"]
    assert "turns" in schema["components"]["schemas"][reference.split("/")[-1]]["properties"]


def test_drop_page_shows_the_call_with_no_outside_request(service, library, program):
    with library("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(http_credentials={"username": "any", "password": "test-key"})
        urls, errors = [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(service.url)
        page.set_input_files(
            "#files", {"name": "a.wav", "mimeType": "audio/wav", "buffer": b"a b\n"}
        )
        assert "holds text" in page.locator("#status.error").inner_text()
        page.set_input_files("#files", [demo.AUDIO, demo.WORDS])
        page.frame_locator("iframe").get_by_text("internet").first.wait_for()
        assert page.locator("#save").get_attribute("download") == f"{demo.AUDIO.stem}.html"
    assert not errors
    assert all(url.startswith((service.url, "blob:", "data:")) for url in urls)
