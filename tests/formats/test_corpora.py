"""Each segment that Lhotse or wav.scp loads holds its speaker, a sine of a distinct frequency."""

import io
import subprocess
import wave
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import av
import numpy as np
import pytest
import soundfile
from audio_formats import save_audio, write_with_ffmpeg
from click.testing import CliRunner

import duologue
from duologue import Turn
from duologue.audio import Legs, open_audio
from duologue.cli.main import cli
from duologue.formats.rttm import format_rttm

FREQUENCIES = {"agent": 400, "customer": 1000}
TURNS = [
    Turn(0.5, 1.5, "agent"),
    Turn(2, 3, "customer"),
    Turn(3.5, 4.5, "agent"),
    Turn(5, 6, "customer"),
]
TIME = np.arange(6 * 8000) / 8000
AGENT, CUSTOMER = (
    np.float32(
        sum((t.start <= TIME) & (t.end > TIME) for t in TURNS if t.speaker == speaker)
        * np.sin(2 * np.pi * frequency * TIME)
        / 4
    )
    for speaker, frequency in FREQUENCIES.items()
)
STEREO = np.c_[AGENT, CUSTOMER]


def write_wav(directory, samples, stem="call"):
    return save_audio("WAV, 16-bit", directory, samples, stem)


def write_stale_header(directory):
    path = write_wav(directory, AGENT + CUSTOMER)
    data = path.read_bytes()
    path.write_bytes(data[:40] + (16000).to_bytes(4, "little") + data[44:])
    return path


def write_two_tracks(directory):
    with av.open(path := directory / "call.mka", "w") as container:
        tracks = [container.add_stream("flac", 8000, layout="mono") for _ in range(2)]
        for track, samples in zip(tracks, (AGENT, CUSTOMER), strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux(track.encode(frame) + track.encode(None))
    return path


def write_webm(directory):
    write_with_ffmpeg(path := directory / "call.webm", STEREO, muxer="webm", codec="libopus")
    return path


def write_headerless(directory):
    soundfile.write(path := directory / "call.raw", STEREO, 8000, "PCM_16")
    return open_audio(path, raw="s16le:8000:2")


# Name: (writer, whether Lhotse reads the files directly).
SOURCES = {
    "mono": (lambda d: write_wav(d, AGENT + CUSTOMER), True),
    "opened": (lambda d: open_audio(write_wav(d, AGENT + CUSTOMER)), True),
    "stereo": (lambda d: write_wav(d, STEREO), True),
    "right channel only": (lambda d: write_wav(d, np.c_[0 * AGENT, AGENT + CUSTOMER]), True),
    "equal legs": (lambda d: Legs(write_wav(d, AGENT, "a"), write_wav(d, CUSTOMER, "b")), True),
    "unequal legs": (
        lambda d: Legs(write_wav(d, AGENT[:36000], "a"), write_wav(d, CUSTOMER, "it's $b |")),
        False,
    ),
    "legs of two rates": (
        lambda d: Legs(save_audio("WAV, 16-bit, 16 kHz", d, AGENT), write_wav(d, CUSTOMER, "b")),
        False,
    ),
    "GSM": (lambda d: save_audio("WAV, GSM", d, AGENT + CUSTOMER), False),
    "WebM": (write_webm, False),
    "two tracks": (write_two_tracks, False),
    "stale header": (write_stale_header, False),
    "headerless": (write_headerless, False),
}

pytestmark = pytest.mark.filterwarnings("ignore::duologue.DuologueWarning")


def diarize_source(name, directory, **options):
    (turns_path := directory / "call.rttm").write_text(format_rttm("call", TURNS))
    source = SOURCES[name][0](directory)
    return duologue.diarize(source, recording="call", turns=turns_path, **options)


def assert_holds_speaker(samples, rate, speaker_id):
    spectrum = np.abs(np.fft.rfft(samples)) / len(samples)
    frequency = spectrum.argmax() * rate / len(samples)
    assert frequency == pytest.approx(FREQUENCIES[speaker_id.removeprefix("call-")], abs=2)
    assert spectrum.max() > 0.05


@pytest.mark.parametrize(
    ("name", "channels"), [*((name, "auto") for name in SOURCES), ("stereo", "mix")]
)
def test_lhotse_loads_each_segment(name, channels, tmp_path, library):
    lhotse = library("lhotse")
    lhotse.set_caching_enabled(True)  # Runs a command once instead of once per segment.
    diarize_source(name, tmp_path, channels=channels).write(tmp_path / "call.recordings.jsonl")
    recordings = lhotse.load_manifest(tmp_path / "call.recordings.jsonl")
    supervisions = lhotse.load_manifest(tmp_path / "call.supervisions.jsonl")
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    assert (recordings["call"].sources[0].type == "file") == SOURCES[name][1]
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions).trim_to_supervisions().to_eager()
    assert len(cuts) == len(TURNS)
    for cut in cuts:
        samples = cut.load_audio().sum(axis=0)
        assert_holds_speaker(samples, cut.sampling_rate, cut.supervisions[0].speaker)


@pytest.mark.parametrize("name", SOURCES)
def test_wav_scp_gives_each_segment(name, tmp_path):
    files = diarize_source(name, tmp_path).render_files("kaldi")
    source = files[".kaldi/wav.scp"].rstrip("\n").split(" ", 1)[1]
    assert source.endswith("|") == (name not in ("mono", "opened"))
    if source.endswith("|"):
        source = io.BytesIO(subprocess.check_output(source[:-1], shell=True))
    with wave.open(source) as file:
        assert (file.getnchannels(), file.getsampwidth()) == (1, 2)
        rate, data = file.getframerate(), file.readframes(file.getnframes())
    samples = np.frombuffer(data, "<i2") / 2**15
    segments = [line.split() for line in files[".kaldi/segments"].splitlines()]
    assert len(segments) == len(TURNS)
    for utterance_id, _, start, end in segments:
        segment = samples[round(float(start) * rate) : round(float(end) * rate)]
        assert_holds_speaker(segment, rate, utterance_id.partition("!")[0])


@pytest.mark.parametrize(("suffix", "source_type"), [(".wav", "url"), (".webm", "command")])
def test_remote_audio_is_judged_by_its_suffix(suffix, source_type, tmp_path):
    call = diarize_source("mono", tmp_path)
    call = replace(call, audio=call.audio._replace(locations=(f"s3://calls/a{suffix}",)))
    assert f'"type": "{source_type}"' in call.render_files("lhotse")[".recordings.jsonl"]


def test_decode_command_fetches_a_url(tmp_path):
    path = write_webm(tmp_path)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{path.name}"
        remote, local = (CliRunner().invoke(cli, ["decode", source]) for source in (url, str(path)))
        server.shutdown()
    assert remote.stdout_bytes == local.stdout_bytes
    assert soundfile.info(io.BytesIO(remote.stdout_bytes)).duration == pytest.approx(6, abs=0.05)
