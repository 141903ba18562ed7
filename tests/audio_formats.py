"""Writes 8 kHz audio in each encoding that phone systems use, independently of duologue."""

from fractions import Fraction
from functools import partial
from typing import NamedTuple

import av
import numpy as np
import soundfile
import soxr


def write_with_sndfile(path, samples, *, rate=8000, **options):
    samples = soxr.resample(samples, 8000, rate).clip(-1, 32767 / 32768)
    with soundfile.SoundFile(path, "w", rate, samples[0].size, **options) as file:
        for start in range(0, len(samples), 8000):  # libvorbis overruns the stack on long writes
            file.write(samples[start : start + 8000])


def write_with_ffmpeg(
    path, samples, *, muxer, codec, rate=8000, bit_rate=None, options=None, dropped_packets=()
):
    """Encode `samples`, omitting the packets whose indices are in `dropped_packets`."""
    samples = soxr.resample(samples, 8000, rate)
    layout = "mono" if samples.ndim == 1 else "stereo"
    pcm = np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(pcm.reshape(1, -1), "s16", layout)
    frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
    with av.open(str(path), "w", muxer, container_options=options) as container:
        track = container.add_stream(codec, rate, layout=layout)
        if bit_rate:
            track.cctx.bit_rate = bit_rate
        packets = track.encode(frame) + track.encode(None)
        container.mux(
            [packet for index, packet in enumerate(packets) if index not in dropped_packets]
        )


def write_vbr_mp3_without_xing(path, samples):
    write_with_sndfile(path, samples, format="MP3", bitrate_mode="VARIABLE", compression_level=0.5)
    with av.open(str(path)) as container:
        frames = b"".join(bytes(packet) for packet in container.demux())
    path.write_bytes(frames)


class Encoding(NamedTuple):
    suffix: str
    write: object
    rate: int = 8000


def define_sndfile_encoding(suffix, container, subtype, rate=8000):
    return Encoding(
        suffix, partial(write_with_sndfile, format=container, subtype=subtype, rate=rate), rate
    )


def define_ffmpeg_encoding(suffix, muxer, codec, rate=8000, bit_rate=None):
    write = partial(write_with_ffmpeg, muxer=muxer, codec=codec, rate=rate, bit_rate=bit_rate)
    return Encoding(suffix, write, rate)


ENCODINGS = {
    "WAV, 16-bit": define_sndfile_encoding(".wav", "WAV", "PCM_16"),
    "WAV, 16-bit, 16 kHz": define_sndfile_encoding(".wav", "WAV", "PCM_16", 16000),
    "WAV, 16-bit, 44.1 kHz": define_sndfile_encoding(".wav", "WAV", "PCM_16", 44100),
    "WAV, 24-bit": define_sndfile_encoding(".wav", "WAVEX", "PCM_24"),
    "WAV, float": define_sndfile_encoding(".wav", "WAV", "FLOAT"),
    "WAV, mu-law": define_sndfile_encoding(".wav", "WAV", "ULAW"),
    "WAV, A-law": define_sndfile_encoding(".wav", "WAV", "ALAW"),
    "WAV, IMA ADPCM": define_sndfile_encoding(".wav", "WAV", "IMA_ADPCM"),
    "WAV, MS ADPCM": define_sndfile_encoding(".wav", "WAV", "MS_ADPCM"),
    "WAV, GSM": define_sndfile_encoding(".WAV", "WAV", "GSM610"),
    "WAV, G.722": define_ffmpeg_encoding(".wav", "wav", "g722", 16000),
    "WAV, G.726": define_ffmpeg_encoding(".wav", "wav", "g726", bit_rate=32000),
    "WAV, MP3": define_ffmpeg_encoding(".wav", "wav", "libmp3lame", bit_rate=24000),
    "FLAC": define_sndfile_encoding(".flac", "FLAC", "PCM_16"),
    "SPHERE, 16-bit": define_sndfile_encoding(".sph", "NIST", "PCM_16"),
    "SPHERE, mu-law": define_sndfile_encoding(".sph", "NIST", "ULAW"),
    ".ulaw": define_sndfile_encoding(".ulaw", "RAW", "ULAW"),
    ".alaw": define_sndfile_encoding(".alaw", "RAW", "ALAW"),
    ".sln": define_sndfile_encoding(".sln", "RAW", "PCM_16"),
    ".sln16": define_sndfile_encoding(".sln16", "RAW", "PCM_16", 16000),
    ".gsm": define_sndfile_encoding(".gsm", "RAW", "GSM610"),
    ".vox": define_sndfile_encoding(".vox", "RAW", "VOX_ADPCM"),
    ".g722": define_ffmpeg_encoding(".g722", "g722", "g722", 16000),
    "MP3, 16 kb/s": define_ffmpeg_encoding(".mp3", "mp3", "libmp3lame", bit_rate=16000),
    "MP3, variable rate, no Xing header": Encoding(".mp3", write_vbr_mp3_without_xing),
    "MP3, 44.1 kHz, 64 kb/s": define_ffmpeg_encoding(".mp3", "mp3", "libmp3lame", 44100, 64000),
    "Ogg Vorbis": define_sndfile_encoding(".ogg", "OGG", "VORBIS"),
    "Ogg Opus, 12 kb/s": define_ffmpeg_encoding(".opus", "ogg", "libopus", bit_rate=12000),
    "WebM Opus, 48 kHz, 32 kb/s": define_ffmpeg_encoding(".webm", "webm", "libopus", 48000, 32000),
    "M4A, 24 kb/s": define_ffmpeg_encoding(".m4a", "ipod", "aac", bit_rate=24000),
    "AAC, 24 kb/s": define_ffmpeg_encoding(".aac", "adts", "aac", bit_rate=24000),
}


def save_audio(encoding, directory, samples, stem="call"):
    path = directory / (stem + ENCODINGS[encoding].suffix)
    ENCODINGS[encoding].write(path, samples)
    return path


def synthesize_voice(seconds, seed=0):
    """Return an aperiodic voiced signal at 8 kHz, with random pitch and amplitude contours."""
    rng = np.random.default_rng(seed)
    time = np.arange(round(seconds * 8000)) / 8000
    knots = np.arange(0, seconds + 1, 0.2)
    phase = 2 * np.pi * np.interp(time, knots, rng.uniform(100, 220, len(knots))).cumsum() / 8000
    harmonics = sum(np.sin(k * phase) / k for k in range(1, 9))
    return (0.2 * harmonics * np.interp(time, knots, rng.uniform(0.2, 1, len(knots)))).astype(
        "float32"
    )
