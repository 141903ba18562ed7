"""Decoding returns the encoded signal with its timing and level, for every encoding."""

import hashlib
import io
import os
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile
from audio_formats import (
    ENCODINGS,
    save_audio,
    synthesize_voice,
    write_with_ffmpeg,
    write_with_sndfile,
)
from scipy.signal import correlate

from duologue.audio import AUDIO_SUFFIXES, open_audio
from duologue.core.errors import DuologueWarning, InputError, UsageError

pytestmark = pytest.mark.filterwarnings("error")

VOICE = synthesize_voice(6)
# These do not state their full encoder delay, so no decoder can remove it.
DELAYED_ENCODINGS = {
    "WAV, MP3",
    "MP3, 16 kb/s",
    "MP3, variable rate, no Xing header",
    "AAC, 24 kb/s",
}


def measure_delay_and_error(decoded, original):
    delay = correlate(decoded, original).argmax() - (len(original) - 1)
    aligned = decoded[max(delay, 0) :][: len(original)]
    return delay, np.linalg.norm(aligned - original[: len(aligned)]) / np.linalg.norm(original)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_decoding_keeps_duration_timing_and_level(encoding, tmp_path):
    path = save_audio(encoding, tmp_path, VOICE)
    recording = open_audio(path)
    samples = recording.read()
    delay, error = measure_delay_and_error(samples[:, 0], VOICE)
    assert (recording.rate, recording.channels) == (ENCODINGS[encoding].rate, 1)
    assert samples.dtype == np.float32
    assert 0 <= delay <= (1105 if encoding in DELAYED_ENCODINGS else 12)
    assert len(VOICE) <= len(samples) < len(VOICE) + delay + 1024
    assert error < 0.25
    assert path.suffix.lower() in AUDIO_SUFFIXES
    with path.open("rb") as file:
        assert np.array_equal(open_audio(file).read(), samples)
    in_memory = open_audio(io.BytesIO(path.read_bytes()), name=path.name)
    assert np.array_equal(in_memory.read(), samples)
    assert in_memory.digest() == recording.digest() == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("suffix", "subtype"), [(".ul", "ULAW"), (".ULAW", "ULAW"), (".al", "ALAW"), (".alaw", "ALAW")]
)
def test_g711_table_matches_libsndfile(suffix, subtype, tmp_path):
    path = tmp_path / f"all{suffix}"
    path.write_bytes(bytes(range(256)))
    expected, _ = soundfile.read(path, samplerate=8000, channels=1, format="RAW", subtype=subtype)
    assert np.array_equal(open_audio(path).read()[:, 0], expected)


@pytest.mark.parametrize(
    ("raw", "subtype", "endian"),
    [
        ("s16le:16000:2", "PCM_16", "LITTLE"),
        ("S16BE:16000:2", "PCM_16", "BIG"),
        ("pcm_s24le:16000:2", "PCM_24", "LITTLE"),
        ("s32le:16000:2", "PCM_32", "LITTLE"),
        ("f32le:16000:2", "FLOAT", "LITTLE"),
        ("u8:16000:2", "PCM_U8", "FILE"),
        ("s8:16000:2", "PCM_S8", "FILE"),
        ("mulaw:16000:2", "ULAW", "FILE"),
        ("alaw:16000:2", "ALAW", "FILE"),
        ("vox:6000", "VOX_ADPCM", "FILE"),
        ("gsm:16000:1", "GSM610", "FILE"),
    ],
)
def test_raw_option_decodes_headerless_audio(raw, subtype, endian, tmp_path):
    rate, channels = int(raw.split(":")[1]), 2 if raw.endswith(":2") else 1
    path = tmp_path / "call.raw"
    options = {"format": "RAW", "subtype": subtype, "endian": endian}
    write_with_sndfile(path, np.c_[VOICE, VOICE[::-1]][:, :channels].copy(), rate=rate, **options)
    expected, _ = soundfile.read(path, 6 * rate, samplerate=rate, channels=channels, **options)
    recording = open_audio(path, raw=raw)
    assert (recording.rate, recording.stated_duration) == (rate, pytest.approx(6, abs=0.02))
    np.testing.assert_allclose(recording.read(rate).squeeze(), expected, atol=1e-6)
    with pytest.raises(InputError, match=r"call\.raw: .*raw="):
        open_audio(path)


@pytest.mark.parametrize("raw", ["ulaw", "mp3:8000:1", "s16le:0:1", "s16le:8000:0", "gsm:8000:2"])
def test_invalid_raw_option_raises_usage_error(raw, tmp_path):
    with pytest.raises(UsageError, match="raw="):
        open_audio(save_audio(".sln", tmp_path, VOICE), raw=raw)


@pytest.mark.parametrize("encoding", ["WAV, 16-bit", "FLAC", "MP3, variable rate, no Xing header"])
def test_header_overrides_raw_option(encoding, tmp_path):
    path = save_audio(encoding, tmp_path, VOICE)
    assert np.array_equal(open_audio(path, raw="alaw:16000:2").read(), open_audio(path).read())


@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [
        *[("WAV", subtype, "FILE") for subtype in ("G721_32", "NMS_ADPCM_32", "PCM_U8", "PCM_32")],
        *[(kind, "PCM_16", "BIG") for kind in ("WAV", "NIST", "AU", "AIFF", "CAF")],
        *[(kind, "PCM_24", "FILE") for kind in ("RF64", "W64", "FLAC")],
    ],
)
def test_uncommon_containers_and_encodings(container, subtype, endian, tmp_path):
    write_with_sndfile(tmp_path / "call", VOICE, format=container, subtype=subtype, endian=endian)
    delay, error = measure_delay_and_error(open_audio(tmp_path / "call").read()[:, 0], VOICE)
    assert (delay, error < 0.1) == (0, True)


def test_g722_in_wav_under_its_registered_tag(tmp_path):
    path = save_audio("WAV, G.722", tmp_path, VOICE)
    data = path.read_bytes()
    retagged = io.BytesIO(data[:20] + b"\x65\0" + data[22:])
    assert np.array_equal(open_audio(retagged).read(), open_audio(path).read())


def test_header_overrides_suffix(tmp_path):
    path = save_audio("WAV, GSM", tmp_path, VOICE)
    expected = open_audio(path).read()
    assert np.array_equal(open_audio(path.rename(tmp_path / "call.gsm")).read(), expected)


def test_raw_option_overrides_suffix_with_warning(tmp_path):
    path = save_audio(".alaw", tmp_path, VOICE).rename(tmp_path / "call.ulaw")
    with pytest.warns(DuologueWarning, match="named as ulaw"):
        assert (
            measure_delay_and_error(open_audio(path, raw="alaw:8000").read()[:, 0], VOICE)[1] < 0.03
        )


@pytest.mark.parametrize("level", [1, 0.01])
def test_pcm_suffix_accepts_ulaw_and_rejects_16_bit(level, tmp_path):
    path = tmp_path / "call.pcm"
    voice = np.r_[np.zeros(8000, "f"), VOICE * level]
    save_audio(".ulaw", tmp_path, voice).rename(path)
    assert measure_delay_and_error(open_audio(path).read()[:, 0], voice)[1] < 0.1
    save_audio(".sln", tmp_path, voice).rename(path)
    with pytest.raises(InputError, match="raw='s16le"):
        open_audio(path)
    assert len(open_audio(path, raw="s16le:8000:1").read()) == len(voice)


@pytest.mark.parametrize("encoding", ["WAV, 16-bit", "FLAC", "M4A, 24 kb/s", "Ogg Vorbis"])
def test_channel_order_is_preserved(encoding, tmp_path):
    left, right = open_audio(save_audio(encoding, tmp_path, np.c_[VOICE, 0 * VOICE])).read().T
    assert measure_delay_and_error(left, VOICE)[1] < 0.5
    assert right.std() < left.std() / 10


def test_container_tracks_become_channels(tmp_path):
    path = tmp_path / "call.mka"
    pcm = (VOICE * 32768).astype("int16")
    with av.open(str(path), "w") as container:
        tracks = [container.add_stream("pcm_s16le", 8000, layout="mono") for _ in range(2)]
        for start, track in zip((0, 8000), tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(pcm[None], "s16", "mono")
            frame.sample_rate, frame.pts = 8000, start
            container.mux(track.encode(frame) + track.encode(None))
    second = np.zeros(8000)
    expected = np.c_[np.r_[pcm, second], np.r_[second, pcm]] / 32768
    assert np.array_equal(open_audio(io.BytesIO(path.read_bytes())).read(), expected)


def test_packet_loss_preserves_timing(tmp_path):
    path = tmp_path / "call.webm"
    dropped_packets = [*range(50, 100), *range(110, 200, 4)]
    write_with_ffmpeg(
        path, VOICE, muxer="webm", codec="libopus", rate=48000, dropped_packets=dropped_packets
    )
    with pytest.warns(DuologueWarning, match=r"lost packets, the first at 1\.0 s"):
        samples = open_audio(path).read()[:, 0]
    assert abs(len(samples) - len(VOICE)) <= 800
    assert np.abs(samples[8400:15600]).max() < 1e-4


def test_concatenated_mp3_files_may_differ_in_rate_and_channels(tmp_path):
    path, data = tmp_path / "call.mp3", b""
    options = {"write_xing": "0", "id3v2_version": "0"}
    for rate, voice in (8000, VOICE), (32000, np.c_[VOICE, VOICE][::-1].copy()):
        write_with_ffmpeg(path, voice, muxer="mp3", codec="libmp3lame", rate=rate, options=options)
        data += path.read_bytes()
    samples = open_audio(io.BytesIO(data)).read()[:, 0]
    delay, error = measure_delay_and_error(samples, VOICE[::-1])
    assert 6 < delay / 8000 < 6.4  # Both encoder delays and the first file's padding.
    assert error < 0.1


@pytest.mark.parametrize("encoding", ["WAV, 16-bit", "WAV, float", "FLAC"])
def test_block_length_is_independent_of_encoding(encoding, tmp_path):
    recording = open_audio(save_audio(encoding, tmp_path, np.tile(VOICE, 11)))
    for rate in (8000, 16000):
        assert [len(block) / rate for block in recording.blocks(rate)] == [30, 30, 6]


@pytest.mark.parametrize(
    ("encoding", "raw"), [("M4A, 24 kb/s", None), ("FLAC", None), (".ulaw", "ulaw:8000:1")]
)
@pytest.mark.parametrize("source", ["-", "/dev/stdin"])
def test_pipe_can_be_read_twice(encoding, raw, source, tmp_path):
    path = save_audio(encoding, tmp_path, VOICE)
    script = (
        "import sys; from duologue.audio import open_audio\n"
        f"r = open_audio({source!r}, raw={raw!r}); r.read(); sys.stdout.buffer.write(r.read())"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], input=path.read_bytes(), capture_output=True
    )
    assert (run.stderr, run.stdout) == (b"", open_audio(path).read().tobytes())


@pytest.mark.parametrize("name", ["a b\n%d.ogg", "concat:x|y.ogg", os.fsdecode(b"\xff.ogg")])
def test_file_name_is_not_interpreted_by_ffmpeg(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_audio("Ogg Vorbis", tmp_path, VOICE).rename(name)
    assert len(open_audio(name).read()) == len(VOICE)


def test_decoders_and_numpy_are_imported_lazily(tmp_path):
    script = (
        "import sys; from duologue.audio import AUDIO_SUFFIXES, find_leg_partner\n"
        "assert 'numpy' not in sys.modules\n"
        "from duologue.audio import open_audio; open_audio(sys.argv[1]).read()\n"
        "assert not {'av', 'soundfile'} & set(sys.modules)"
    )
    path = save_audio("WAV, mu-law", tmp_path, VOICE)
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 0


@pytest.mark.parametrize(
    ("suffix", "muxer", "codec"),
    [
        (".avi", "avi", "pcm_s16le"),
        (".avi", "avi", "libmp3lame"),
        (".mov", "mov", "aac"),
        (".m4v", "mp4", "aac"),
        (".mkv", "matroska", "flac"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_audio_track_of_a_video_is_decoded(suffix, muxer, codec, tmp_path):
    path = tmp_path / f"call{suffix}"
    with av.open(path, "w", muxer) as container:
        video = container.add_stream("mpeg4", 5, width=16, height=16)
        audio = container.add_stream(codec, 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(VOICE[None], "flt", "mono")
        frame.sample_rate, frame.pts = 8000, 0
        image = np.zeros((16, 16, 3), np.uint8)
        for _ in range(40):
            container.mux(video.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(video.encode(None) + audio.encode(frame) + audio.encode(None))
    samples = open_audio(path).read()[:, 0]
    assert suffix in AUDIO_SUFFIXES
    assert len(samples) == pytest.approx(len(VOICE), abs=2000)
    assert np.sum(samples**2) == pytest.approx(np.sum(VOICE**2), rel=0.15)


def test_paths_name_only_files_that_can_be_reopened(tmp_path):
    path = save_audio("WAV, 16-bit", tmp_path, VOICE)
    with path.open("rb") as file:
        assert open_audio(file).paths == open_audio(path).paths == (path,)
    assert open_audio(io.BytesIO(path.read_bytes()), name="call.wav").paths == ()
