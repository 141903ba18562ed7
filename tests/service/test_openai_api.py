"""The OpenAI-compatible endpoint, through the official Python and Node.js clients."""

import base64
import io
import json
import os
import subprocess

import numpy as np
import pytest
import soundfile
from service_process import run_service

import duologue
from duologue import demo
from duologue.audio import open_audio
from duologue.formats.rttm import read_rttm

DIARIZED = {"model": "gpt-4o-transcribe-diarize", "response_format": "diarized_json"}
NODE_SCRIPT = """
const OpenAI = require("openai"), fs = require("node:fs");
const [baseURL, path, reference] = JSON.parse(fs.readFileSync(0, "utf8"));
const client = new OpenAI({ baseURL, apiKey: "test-key", maxRetries: 0 });
const create = (fields) => client.audio.transcriptions.create({
  file: fs.createReadStream(path), model: "gpt-4o-transcribe-diarize",
  response_format: "diarized_json", chunking_strategy: "auto", ...fields,
});
(async () => {
  const known = { known_speaker_names: ["Ann"], known_speaker_references: [reference] };
  const result = await create(known);
  const events = await Array.fromAsync(await create({ stream: true }));
  const error = await create({ response_format: "xml" }).catch((error) => error);
  console.log(JSON.stringify({ result, events, error: [error.constructor.name, error.param] }));
})();
"""


@pytest.fixture(scope="module")
def openai(library):
    return library("openai")


def create_transcription(openai, service, api_key="test-key", file=demo.AUDIO, **fields):
    with openai.OpenAI(base_url=f"{service.url}/v1", api_key=api_key, max_retries=0) as client:
        response = client.audio.transcriptions.create(file=file, **fields)
        return list(response) if fields.get("stream") else response


def build_reference(role, seconds=4):
    """Return a data URL of the first `seconds` of a party's speech in the demo call."""
    samples, (turns,) = open_audio(demo.AUDIO).read(), read_rttm(demo.TURNS).values()
    parts = [samples[int(t.start * 8000) : int(t.end * 8000)] for t in turns if t.speaker == role]
    soundfile.write(buffer := io.BytesIO(), np.vstack(parts)[: seconds * 8000], 8000, format="WAV")
    return "data:audio/wav;base64," + base64.b64encode(buffer.getvalue()).decode()


def test_diarized_json_without_a_recognizer_gives_the_turns(openai, service):
    result = create_transcription(
        openai, service, **DIARIZED, chunking_strategy={"type": "server_vad"}
    )
    type(result).model_validate(result.model_dump())
    labels = {"agent": "A", "customer": "B"}
    expected = [(t.start, t.end, labels[t.speaker]) for t in duologue.diarize(demo.AUDIO).turns]
    assert [(s.start, s.end, s.speaker) for s in result.segments] == expected
    assert result.warnings[-1]["code"] == "transcription_unavailable"


@pytest.mark.parametrize(
    ("roles_by_name", "expected"),
    [
        ({"Bob": "customer", "agent": "agent"}, {("agent", "agent"), ("Bob", "customer")}),
        ({"A": "customer"}, {("B", "agent"), ("A", "customer")}),
    ],
)
def test_known_speakers_are_named(openai, service, roles_by_name, expected):
    result = create_transcription(
        openai,
        service,
        **DIARIZED,
        known_speaker_names=list(roles_by_name),
        known_speaker_references=list(map(build_reference, roles_by_name.values())),
    )
    assert {(segment.speaker, segment.role) for segment in result.segments} == expected


def test_errors_become_the_clients_exceptions(openai, service):
    with pytest.raises(openai.AuthenticationError) as raised:
        create_transcription(openai, service, api_key="wrong", **DIARIZED)
    assert raised.value.code == "invalid_api_key"
    references_field = "known_speaker_references"
    for fields, param in [
        ({"response_format": "json"}, "response_format"),
        ({"known_speaker_names": ["Ann"]}, "known_speaker_names"),
        ({"known_speaker_names": ["Ann"], references_field: [service.url]}, references_field),
        (
            {"known_speaker_names": ["Ann"], references_field: ["data:;base64,AAAA"]},
            references_field,
        ),
        ({"file": ("a.wav", b"not audio\n")}, None),
    ]:
        with pytest.raises(openai.BadRequestError) as raised:
            create_transcription(openai, service, **DIARIZED | fields)
        assert (raised.value.type, raised.value.param) == ("invalid_request_error", param)


def test_node_client(service, program):
    node = program("node")
    lookup = subprocess.run([node, "-e", "require.resolve('openai')"], capture_output=True)
    if lookup.returncode and not os.environ.get("CI"):
        pytest.skip("needs the npm package openai on NODE_PATH")
    arguments = json.dumps([f"{service.url}/v1", str(demo.AUDIO), build_reference("customer")])
    output = json.loads(
        subprocess.check_output([node, "-e", NODE_SCRIPT], input=arguments, text=True)
    )
    segments = output["result"]["segments"]
    assert {(s["speaker"], s["role"]) for s in segments} == {("A", "agent"), ("Ann", "customer")}
    expected_types = ["transcript.text.segment"] * len(segments) + ["transcript.text.done"]
    assert [event["type"] for event in output["events"]] == expected_types
    assert output["error"] == ["BadRequestError", "response_format"]


def test_each_response_format_with_whisper(openai, library, tmp_path):
    for name in ("faster_whisper", "transformers"):
        library(name)
    soundfile.write(path := tmp_path / "call.wav", open_audio(demo.AUDIO).read()[:84_000], 8000)
    with run_service(tmp_path, "--whisper=openai/whisper-tiny") as service:

        def transcribe(response_format, **fields):
            fields |= {"model": "whisper-1", "language": "en", "response_format": response_format}
            return create_transcription(openai, service, file=path, **fields)

        diarized = transcribe("diarized_json")
        texts = {s: " ".join(x.text for x in diarized.segments if x.speaker == s) for s in "AB"}
        assert "help you" in texts["A"]
        assert "internet" in texts["B"]
        verbose = transcribe("verbose_json", timestamp_granularities=["word", "segment"])
        type(verbose).model_validate(verbose.model_dump())
        assert " ".join(word.word for word in verbose.words) == verbose.text == diarized.text
        assert transcribe("text").strip() == verbose.text
        assert transcribe("vtt").startswith("WEBVTT")
        assert transcribe("json", stream=True)[-1].text == verbose.text
        files = {"file": path.read_bytes()}
        assert "words" not in service.client.post("/v1/diarize", files=files).json()
