"""Training audio in memory: labeled calls, speaker sessions and background sounds.

Codecs run only on the CPU, so each recording is passed through them here, once, in parallel.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import loky
import numpy as np
from numpy.random import Generator
from scipy.signal import resample_poly

from duologue.audio import open_audio
from duologue.audio.encoder import encode_audio
from duologue.audio.mixing import downmix
from duologue.core.progress import Progress
from duologue.features.fbank import FRAME_RATE, FRAME_SHIFT_SAMPLES
from duologue.features.masks import Mask, build_mask, find_intervals
from duologue.features.mel import SAMPLE_RATE, Floats
from duologue.simulation.call import SimulationConfig, simulate_call
from duologue.simulation.channel import TelephoneChannel, generate_colored_noise, scale_to_level
from duologue.simulation.corpus import SourceSpeaker, prepare_speakers, sample_speakers
from duologue.simulation.manifest import Utterance, load_sessions
from duologue.simulation.music import synthesize_music
from duologue.simulation.sounds import (
    SoundLibrary,
    sample_excerpt,
    synthesize_ringback,
    synthesize_signaling,
)

STORED_LEVEL_DB = -26.0  # The active level of all stored audio, relative to full scale.
_SPEAKERS_PER_SHARD = 100
_FILES_PER_SHARD = 30
_SOUNDS_PER_SHARD = 12
_SIMULATED_CALL_SECONDS = 30
_MAX_BRIDGED_FRAMES = 15
_MIN_SESSION_FRAMES = 50
MP3_FRACTION = 0.2
_MP3_BIT_RATES = (8000, 8000, 16000)


class Leg(NamedTuple):
    """One channel of a labeled call.

    Attributes:
        frames: Samples at 8 kHz, shape (frame_count, FRAME_SHIFT_SAMPLES), as float16.
        activity: Each speaker's mask over the frames.
    """

    frames: np.ndarray
    activity: dict[str, Mask]


class SpeakerSession(NamedTuple):
    """One speaker's speech from one recording, without pauses; `frames` is as in `Leg`."""

    speaker: str
    frames: np.ndarray
    is_real_call: bool = False


@dataclass(frozen=True, eq=False)
class Corpus:
    """Each call is a list of legs on one clock."""

    sessions: list[SpeakerSession] = field(default_factory=list)
    real_calls: list[list[Leg]] = field(default_factory=list)
    simulated_calls: list[list[Leg]] = field(default_factory=list)

    @classmethod
    def concatenate(cls, corpora: Iterable[Self]) -> Self:
        """Return one corpus with the contents of all `corpora`."""
        result = cls()
        for corpus in corpora:
            result.sessions.extend(corpus.sessions)
            result.real_calls.extend(corpus.real_calls)
            result.simulated_calls.extend(corpus.simulated_calls)
        return result


class SoundBank(NamedTuple):
    """Background sounds, each concatenated and shaped as `Leg.frames`."""

    noise: np.ndarray
    music: np.ndarray
    tones: np.ndarray
    tone_mask: Mask


def split_frames(samples: np.ndarray) -> np.ndarray:
    """Return `samples` at the stored level, in the shape and type of `Leg.frames`."""
    whole = samples[: len(samples) // FRAME_SHIFT_SAMPLES * FRAME_SHIFT_SAMPLES]
    scaled = scale_to_level(whole.astype(np.float32), STORED_LEVEL_DB)
    return scaled.astype(np.float16).reshape(-1, FRAME_SHIFT_SAMPLES)


def apply_mp3(frames: np.ndarray, rng: Generator) -> np.ndarray:
    """Return `frames` after low-rate MP3, whose artifacts resemble music."""
    file, block = io.BytesIO(), frames.reshape(-1, 1).astype(np.float32)
    encode_audio(file, ".mp3", [block], SAMPLE_RATE, 1, bit_rate=int(rng.choice(_MP3_BIT_RATES)))
    decoded = open_audio(io.BytesIO(file.getvalue()), name="leg.mp3").read()[: frames.size, 0]
    return np.pad(decoded, (0, frames.size - len(decoded))).astype(np.float16).reshape(frames.shape)


def _apply_mp3_randomly(call: list[Leg], rng: Generator) -> list[Leg]:
    if rng.random() >= MP3_FRACTION:
        return call
    return [leg._replace(frames=apply_mp3(leg.frames, rng)) for leg in call]


def sample_simulation_config(seconds: float, rng: Generator) -> SimulationConfig:
    """Draw call conditions from a range wider than that of real calls."""
    lines: tuple[Literal["own", "shared", "hard"], ...] = ("own", "shared", "hard")
    line = lines[rng.choice(len(lines), p=[0.6, 0.2, 0.2])]
    return SimulationConfig(
        seconds=seconds,
        line=line,
        overlap=rng.uniform(0.05, 0.5),
        balance=rng.normal(0, 6 if line == "own" else 3),
        noise=rng.uniform(8, 30) if line == "hard" or rng.random() < 0.2 else None,
    )


def simulate_legs(
    speakers: Sequence[SourceSpeaker],
    config: SimulationConfig,
    rng: Generator,
    library: SoundLibrary | None = None,
) -> list[Leg]:
    """Simulate a call among `speakers`: two legs if `config.stereo`, or else one."""
    call = simulate_call(speakers, config, library or SoundLibrary(), rng)
    legs = [Leg(split_frames(channel), {}) for channel in call.samples.T]
    for index, (speaker, mask) in enumerate(zip(speakers, call.speech[1::2].T, strict=True)):
        intervals = find_intervals(mask, min_gap_frames=_MAX_BRIDGED_FRAMES // 2 + 1)
        legs[index == 1 and config.stereo].activity[speaker.speaker] = build_mask(
            intervals, len(mask)
        )
    return legs


def _render_sessions(session: SpeakerSession, rng: Generator) -> Iterator[SpeakerSession]:
    """Yield `session` as it is, over a noisy GSM channel, and over a random channel."""
    yield session
    samples = session.frames.ravel().astype(np.float32)
    mobile = replace(TelephoneChannel.random(rng), codec="gsm", signal_to_noise=rng.uniform(12, 35))
    for channel in mobile, TelephoneChannel.random(rng):
        yield session._replace(frames=split_frames(channel.apply(samples, rng)))


def extract_sessions(leg: Leg) -> Iterator[SpeakerSession]:
    """Yield the speech of each speaker of `leg`, without overlaps."""
    is_single = np.sum(list(leg.activity.values()), axis=0) <= 1
    for speaker, mask in leg.activity.items():
        if (mask & is_single).sum() >= _MIN_SESSION_FRAMES:
            yield SpeakerSession(speaker, split_frames(leg.frames[mask & is_single].ravel()), True)


def extract_speech(speaker: SourceSpeaker) -> np.ndarray:
    """Return the speech of `speaker` without its pauses, shaped as `Leg.frames`."""
    mask = build_mask(speaker.phrases + np.array([-2, 3]), len(speaker.speech))
    return split_frames(speaker.samples.reshape(len(mask), -1)[mask].ravel())


def _prepare_speech(utterances: list[Utterance], call_count: int, rng: Generator) -> Corpus:
    corpus, speakers = Corpus(), list(prepare_speakers(load_sessions(utterances)))
    for speaker in speakers:
        session = SpeakerSession(speaker.speaker, extract_speech(speaker))
        corpus.sessions.extend(_render_sessions(session, rng))
    if len({speaker.speaker for speaker in speakers}) >= 2:
        for _ in range(call_count):
            config = sample_simulation_config(_SIMULATED_CALL_SECONDS, rng)
            config = replace(config, stereo=config.line == "own")
            pair = sample_speakers(speakers, 2, rng.random() < 0.4, rng)
            corpus.simulated_calls.append(
                _apply_mp3_randomly(simulate_legs(pair, config, rng), rng)
            )
    return corpus


def build_leg(samples: Floats, intervals: dict[str, list[tuple[float, float]]]) -> Leg:
    """Return the leg of mono 8 kHz `samples`, given each speaker's (start, end) seconds."""
    frames = split_frames(samples)
    activity = {}
    for speaker, seconds in intervals.items():
        bounds = np.round(np.minimum(seconds, len(samples) / SAMPLE_RATE) * FRAME_RATE)
        activity[speaker] = build_mask(bounds.astype(np.intp), len(frames))
    return Leg(frames, activity)


def read_call(utterances: Iterable[Utterance]) -> list[Leg]:
    """Return a leg for each file of one call, whose speech `utterances` list completely."""
    files: dict[Path, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for utterance in utterances:
        files[utterance.file][utterance.speaker].append((utterance.start, utterance.end))
    return [build_leg(downmix(open_audio(path).read()), files[path]) for path in files]


def group_calls(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    """Group by session; a file without a session is a call of its own."""
    calls = defaultdict(list)
    for utterance in utterances:
        calls[utterance.session or utterance.file].append(utterance)
    return list(calls.values())


def prepare_calls(calls: Iterable[list[Leg]], rng: Generator) -> Corpus:
    """Return the corpus of real `calls`, with a session for each speaker of each leg."""
    corpus = Corpus(real_calls=list(calls))
    for leg in (leg for call in corpus.real_calls for leg in call):
        for session in extract_sessions(leg):
            corpus.sessions.extend([session, *_render_sessions(session, rng)])
    return corpus


def _read_calls(calls: list[list[Utterance]], rng: Generator) -> Corpus:
    corpus = prepare_calls(map(read_call, calls), rng)
    return replace(
        corpus, real_calls=[_apply_mp3_randomly(call, rng) for call in corpus.real_calls]
    )


def read_corpus(
    speech: Sequence[Utterance],
    calls: Sequence[Utterance],
    simulated_call_count: int,
    rng: Generator,
    progress: Progress,
) -> Corpus:
    """Decode single-speaker `speech` and labeled `calls`, and simulate calls from `speech`.

    Raises:
        InputError: A file cannot be read; the error names it.
    """
    speakers = {name: index for index, name in enumerate(sorted({u.speaker for u in speech}))}
    shard_count = -(-len(speakers) // _SPEAKERS_PER_SHARD)
    executor, futures = loky.get_reusable_executor(env={"OPENBLAS_NUM_THREADS": "1"}), []
    for index, shard_rng in enumerate(rng.spawn(shard_count)):
        shard = [u for u in speech if speakers[u.speaker] % shard_count == index]
        call_count = len(range(index, simulated_call_count, shard_count))
        futures.append(executor.submit(_prepare_speech, shard, call_count, shard_rng))
    grouped = group_calls(calls)
    for start in range(0, len(grouped), _FILES_PER_SHARD):
        shard_calls = grouped[start : start + _FILES_PER_SHARD]
        futures.append(executor.submit(_read_calls, shard_calls, *rng.spawn(1)))
    return Corpus.concatenate(f.result() for f in progress(futures, "Reading audio", len(futures)))


def _render_tone(rng: Generator) -> tuple[np.ndarray, Mask]:
    pause = np.zeros(int(rng.uniform(0.3, 3) * SAMPLE_RATE), np.float32)
    if rng.random() < 0.4:
        samples = synthesize_ringback(7 * SAMPLE_RATE, rng)
    else:
        samples = np.concatenate(
            [synthesize_signaling(rng), pause, synthesize_signaling(rng), pause]
        )
    frames = split_frames(samples)
    channel = replace(TelephoneChannel.random(rng), reverberation=0.0)
    samples = frames.ravel().astype(np.float32)
    received = channel.apply(samples, rng) if rng.random() < 0.6 else samples
    return split_frames(received), frames.any(axis=1)


def render_sounds(library: SoundLibrary, rng: Generator) -> SoundBank:
    """Like `render_sound_bank`, in this process."""
    noises = [generate_colored_noise(10 * SAMPLE_RATE, rng) for _ in range(4)]
    noises += library.noises
    tracks = [synthesize_music(10 * SAMPLE_RATE, rng) for _ in range(4 + len(library.tracks) // 2)]
    for track in library.tracks * 3:  # Resampling changes the key and the tempo.
        excerpt = sample_excerpt(track, 25 * SAMPLE_RATE, rng)
        tracks.append(resample_poly(excerpt, 20, rng.integers(15, 30)))
    music = [split_frames(TelephoneChannel.random(rng).apply(track, rng)) for track in tracks]
    music = [apply_mp3(track, rng) if rng.random() < MP3_FRACTION else track for track in music]
    tones, masks = zip(*(_render_tone(rng) for _ in range(24)), strict=True)
    parts = [split_frames(noise) for noise in noises], music, tones, masks
    return SoundBank(*map(np.concatenate, parts))


def render_sound_bank(library: SoundLibrary, rng: Generator) -> SoundBank:
    """Return the sounds of `library` and synthetic ones, the music over telephone channels."""
    count = len(library.tracks) // _SOUNDS_PER_SHARD + 1
    shards = [
        SoundLibrary(library.noises[n::count], library.tracks[n::count]) for n in range(count)
    ]
    executor = loky.get_reusable_executor(env={"OPENBLAS_NUM_THREADS": "1"})
    banks = executor.map(render_sounds, shards, rng.spawn(count))
    return SoundBank(*map(np.concatenate, zip(*banks, strict=True)))
