"""Invalid and oversized files raise InputError; damaged files are decoded as far as possible."""

import contextlib
import io
import os
import struct
import warnings

import numpy as np
import pytest
import soundfile
from audio_formats import ENCODINGS, save_audio, synthesize_voice

from duologue.audio import open_audio, recording, source
from duologue.core.errors import DuologueWarning, InputError, UsageError

pytestmark = pytest.mark.filterwarnings("error")

VOICE = synthesize_voice(20)


def set_wav_data_size(path, size):
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"data") + 4, size)
    struct.pack_into("<I", data, 4, min(size + 36, 2**32 - 1))
    path.write_bytes(data)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".m4a", ".ulaw", ".gsm", ".vox", ""])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "is empty"), (b"<html>403 Forbidden</html>\n", "holds text")],
)
def test_missing_empty_and_text_files_raise_input_error(suffix, content, cause, tmp_path):
    path = tmp_path / f"call{suffix}"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"^{path}: .*{cause}.*; "):
        open_audio(path).read()


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".aac", ".ogg", ".sw"])
@pytest.mark.parametrize("seed", range(5))
def test_random_bytes_are_not_audio(suffix, seed, tmp_path):
    path = tmp_path / f"call{suffix}"
    path.write_bytes(np.random.default_rng(seed).bytes(200_000))
    with pytest.raises(InputError, match=f"^{path}: "):
        open_audio(path).read()


def test_directory_and_empty_wav_raise_input_error(tmp_path):
    with pytest.raises(InputError, match="Is a directory"):
        open_audio(tmp_path)
    soundfile.write(tmp_path / "call.wav", VOICE[:0], 8000)
    with pytest.raises(InputError, match="is empty"):
        open_audio(tmp_path / "call.wav")


@pytest.mark.parametrize("source", [VOICE, b"RIFF", None, io.StringIO("a")])
def test_unsupported_source_type_raises_usage_error(source):
    with pytest.raises(UsageError, match=r"\(samples, rate\)"):
        open_audio(source)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("rate", [8000, 16000])
def test_non_finite_sample_error_gives_time(value, rate, tmp_path):
    samples = VOICE.copy()
    samples[5 * rate] = value
    soundfile.write(tmp_path / "call.wav", samples, rate, "FLOAT")
    for audio in tmp_path / "call.wav", (samples, rate):
        with pytest.raises(InputError, match=r"NaN .* 5\.00 s"):
            open_audio(audio).read()


@pytest.mark.parametrize("encoding", ["WAV, 16-bit", "WAV, mu-law", "WAV, GSM", "WAV, 24-bit"])
@pytest.mark.parametrize("size", [0, 3900, 0x7FFFFFFF, 0xFFFFFFFF])
def test_wav_with_stale_header_is_read_completely(encoding, size, tmp_path):
    path = save_audio(encoding, tmp_path, VOICE)
    expected = open_audio(path).read()
    set_wav_data_size(path, size)
    stale = pytest.warns(DuologueWarning, match="never finished")
    with stale if size < 4000 else contextlib.nullcontext():
        assert np.array_equal(open_audio(path).read(), expected)


@pytest.mark.parametrize(
    "tag",
    [b"LIST\4\0\0\0INFO", b"id3 \2\0\0\0ab", b"TAG" + bytes(125), b"_PMX\x10\0\0\0" + bytes(16)],
)
@pytest.mark.parametrize("encoding", ["WAV, 16-bit", "WAV, mu-law"])
def test_trailing_metadata_is_not_decoded(encoding, tag, tmp_path):
    path = save_audio(encoding, tmp_path, VOICE[:8001])
    path.write_bytes(path.read_bytes() + tag)
    assert len(open_audio(path).read()) == 8001


@pytest.mark.parametrize(
    "encoding",
    [
        *("WAV, 16-bit", "WAV, IMA ADPCM", "FLAC", "SPHERE, 16-bit", "MP3, 16 kb/s"),
        *("Ogg Vorbis", "Ogg Opus, 12 kb/s", "WebM Opus, 48 kHz, 32 kb/s"),
    ],
)
def test_truncated_file_is_read_with_one_warning(encoding, tmp_path):
    path = save_audio(encoding, tmp_path, np.tile(VOICE, 3))
    intact = open_audio(path).read()
    os.truncate(path, path.stat().st_size * 3 // 4)
    truncated = open_audio(path)
    with pytest.warns(DuologueWarning, match=f"^{path}: .*cut short"):
        samples = truncated.read()
    assert 0.68 < len(samples) / len(intact) < 0.77
    np.testing.assert_allclose(samples[:-800], intact[: len(samples) - 800], atol=1e-4)
    assert np.array_equal(truncated.read(), samples)  # A second warning would be an error.


def test_corrupt_flac_frames_preserve_timing(tmp_path):
    path = save_audio("FLAC", tmp_path, np.tile(VOICE, 3))
    intact, data = open_audio(path).read(), path.read_bytes()
    gap_offset = len(data) * 2 // 3
    path.write_bytes(data[:gap_offset] + bytes(3000) + data[gap_offset + 3000 :])
    with pytest.warns(DuologueWarning, match="lost packets"):
        samples = open_audio(path).read()
    assert len(samples) == len(intact)
    assert np.mean(samples == intact) > 0.95


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.99])
def test_flac_frame_with_a_wrong_checksum_preserves_timing(fraction, tmp_path):
    path = save_audio("FLAC", tmp_path, VOICE)
    intact, data = open_audio(path).read(), bytearray(path.read_bytes())
    data[int(len(data) * fraction)] ^= 1
    path.write_bytes(data)
    assert np.mean(open_audio(path).read() == intact) > 0.95


def set_flac_length(path, samples):
    data = bytearray(path.read_bytes())
    data[18:26] = (int.from_bytes(data[18:26]) >> 36 << 36 | samples).to_bytes(8)
    path.write_bytes(data)


def test_flac_without_stated_length_is_read_completely(tmp_path):
    path = save_audio("FLAC", tmp_path, VOICE)
    intact = open_audio(path).read()
    set_flac_length(path, 0)
    assert np.array_equal(open_audio(path).read(), intact)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_random_corruption_gives_samples_or_input_error(encoding, tmp_path):
    path = save_audio(encoding, tmp_path, VOICE[:8000])
    clean = np.frombuffer(path.read_bytes(), np.uint8)
    rng = np.random.default_rng(0)
    for _ in range(12):
        data = clean[: rng.choice([rng.integers(1, 120), len(clean) // 2, len(clean)])].copy()
        data[rng.integers(0, min(len(data), rng.choice([60, 10**6])), 3)] = rng.integers(0, 256, 3)
        path.write_bytes(data)
        with warnings.catch_warnings(action="ignore", category=DuologueWarning):
            try:
                assert all(np.isfinite(block).all() for block in open_audio(path).blocks())
            except InputError as error:
                assert str(error).startswith(f"{path}: ")


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:20\n#EXTINF:20,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile call.mp3\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp3", "list.wav", "list.m3u8"])
@pytest.mark.parametrize("non_ascii_line", ["", "#é\n"])
def test_playlist_is_rejected(playlist, name, non_ascii_line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    referenced_path = save_audio("MP3, 16 kb/s", tmp_path, VOICE[:8000])
    (tmp_path / name).write_text(playlist.format(referenced_path) + non_ascii_line, "utf-8")
    with pytest.raises(InputError, match=name):
        open_audio(name)


def test_header_over_limits_is_rejected_before_decoding(tmp_path):
    flac = save_audio("FLAC", tmp_path, VOICE)
    set_flac_length(flac, 25 * 3600 * 8000)
    wav, gsm = save_audio("WAV, mu-law", tmp_path, VOICE), save_audio(".gsm", tmp_path, VOICE)
    set_wav_data_size(wav, 25 * 3600 * 8000)
    os.truncate(wav, 25 * 3600 * 8000)
    os.truncate(gsm, 25 * 3600 * 1650)
    for path in flac, wav, gsm:
        with pytest.raises(InputError, match="limit of 24 hours"):
            open_audio(path)
    for subtype in "PCM_16", "FLOAT":
        soundfile.write(wav, np.zeros((800, 33)), 8000, subtype)
        with pytest.raises(InputError, match="33 channels"):
            open_audio(wav)
        soundfile.write(wav, np.zeros((800, 32)), 8000, subtype)
        assert open_audio(wav).read().shape == (800, 32)
    soundfile.write(wav, VOICE, 1)
    with pytest.raises(InputError, match="rate of 1 Hz"):
        open_audio(wav)


def test_duration_limit_stops_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MAX_HOURS", 45 / 3600)
    path = save_audio("AAC, 24 kb/s", tmp_path, VOICE)
    path.write_bytes(path.read_bytes() * 10)
    blocks = open_audio(path).blocks()
    assert len(next(blocks)) == 30 * 8000
    with pytest.raises(InputError, match="longer than the limit"):
        next(blocks)


class InfinitePipe(io.RawIOBase):
    byte_count = 0

    def read(self, size):
        self.byte_count += size
        return bytes(size)


@pytest.mark.parametrize(
    ("raw", "cause", "max_bytes"),
    [("ulaw:8000:1", "limit of 1440 s", 2e7), ("ulaw:8000:40", "channels", 1e5), (None, "GB", 4e7)],
)
def test_infinite_pipe_stops_at_limit(raw, cause, max_bytes, monkeypatch):
    monkeypatch.setattr(recording, "MAX_HOURS", 0.4)
    monkeypatch.setattr(source, "MAX_PIPED_GIGABYTES", 0.03)
    pipe = InfinitePipe()
    with pytest.raises(InputError, match=cause):
        open_audio(pipe, raw=raw)
    assert pipe.byte_count < max_bytes


@pytest.mark.parametrize("encoding", ["WAV, 16-bit", "FLAC", "MP3, 16 kb/s"])
def test_deleted_file_raises_input_error(encoding, tmp_path):
    path = save_audio(encoding, tmp_path, VOICE)
    opened = open_audio(path)
    path.unlink()
    for method in opened.read, opened.digest:
        with pytest.raises(InputError, match="No such file"):
            method()


def test_shortened_mu_law_sphere_is_not_read_as_mu_law(tmp_path):
    path = save_audio("SPHERE, mu-law", tmp_path, VOICE)
    data = path.read_bytes()
    header = data[:1024].replace(b"-s4 ulaw", b"-s27 ulaw,embedded-shorten-v2.00")[:1024]
    path.write_bytes(header + data[1024:])
    with pytest.raises(InputError, match="sph2pipe"):
        open_audio(path).read()
