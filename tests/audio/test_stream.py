import numpy as np
import pytest
import soxr
from audio_formats import save_audio, synthesize_voice

from duologue.audio import RawFormat, open_audio
from duologue.audio.blocks import Resampler
from duologue.audio.stream import PacketDecoder
from duologue.core.errors import InputError, UsageError


def decode_packets(data, raw, packet_size):
    decoder = PacketDecoder(RawFormat.parse(raw))
    packets = (data[start : start + packet_size] for start in range(0, len(data), packet_size))
    return np.concatenate([decoder.decode(packet) for packet in packets])


@pytest.mark.parametrize("packet_size", [1, 7, 160, 10**6])
@pytest.mark.parametrize(
    ("encoding", "raw"),
    [
        (".ulaw", "ulaw:8000"),
        (".sln", "s16le:8000:2"),
        (".gsm", "gsm:8000"),
        (".g722", "g722:16000"),
    ],
)
def test_packets_decode_like_the_file(encoding, raw, packet_size, tmp_path):
    path = save_audio(encoding, tmp_path, synthesize_voice(0.4))
    recording = open_audio(path, raw=raw)
    actual = decode_packets(path.read_bytes(), raw, packet_size)
    assert np.array_equal(actual, recording.read(recording.rate))


def test_g729_packets_decode_like_the_file(tmp_path):
    (path := tmp_path / "call.g729").write_bytes(np.random.default_rng(0).bytes(500))
    assert np.array_equal(
        decode_packets(path.read_bytes(), "g729:8000", 23), open_audio(path).read()
    )


@pytest.mark.parametrize("packet_size", [1, 320, 5000])
def test_resampler_output_does_not_depend_on_packet_size(packet_size):
    samples = synthesize_voice(1)[:, None]
    resampler = Resampler(16000, 8000, 1)
    blocks = [resampler.resample(samples[i : i + packet_size]) for i in range(0, 8000, packet_size)]
    actual = np.concatenate([*blocks, resampler.flush()])
    assert np.array_equal(actual, soxr.resample(samples, 16000, 8000))


def test_invalid_streams_are_rejected():
    with pytest.raises(UsageError, match="cannot be streamed"):
        PacketDecoder(RawFormat("vox", 8000))
    with pytest.raises(InputError, match="sample rate"):
        PacketDecoder(RawFormat("s16le", 1))
