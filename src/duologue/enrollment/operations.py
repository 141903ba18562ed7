"""Adding voices to a voices file, listing them and removing them."""

import io
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from duologue.audio import Recording, Source, open_audio
from duologue.audio.encoder import encode_audio
from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath
from duologue.core.locking import lock_file
from duologue.core.types import Role, Seconds
from duologue.diarization.methods import load_model
from duologue.diarization.neural.channel_features import extract_features
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.offline import diarize_features
from duologue.enrollment.samples import compute_sample_voiceprint, cut_speech, load_samples
from duologue.enrollment.scoring import VoiceScorer
from duologue.enrollment.voices_file import (
    EnrollmentSample,
    read_voices_file,
    remove_partial_voices_files,
    write_voices_file,
)
from duologue.features.mel import SAMPLE_RATE, Floats

DEFAULT_ROLE: Role = "agent"
MIN_VOICE_SECONDS: Seconds = 8.0
_MIN_COMPARISON_SECONDS: Seconds = 4.0
# A second voice is ignored up to these fractions of the main speaker's talk time. The first applies
# if the two alternate as in a dialogue; a change of telephone splits one speaker without that.
_MAX_ALTERNATING_FRACTION, _MAX_SEQUENTIAL_FRACTION = 0.2, 0.5
_MIN_DIALOGUE_CHANGES = 5
_MIN_SAMPLE_SECONDS: Seconds = 0.2
_SPEECH_BIT_RATE = 32000  # At 20 kbit/s, the codec lowers a speaker's scores by about 0.05.
_RESERVED_NAME = re.compile(r"\s*(agent|customer|speaker_\d+)?\s*", re.IGNORECASE)


class Voice(NamedTuple):
    """An enrolled name, its role, and the total duration of its stored speech."""

    name: str
    role: Role
    seconds: Seconds


def lock_voices_file(path: StrPath) -> AbstractContextManager[None]:
    """Serialize the read-modify-write cycles of the voices file `path`."""
    target = Path(path).resolve()
    return lock_file(target.with_name(f".{target.name}.lock"))


def is_valid_name(name: str) -> bool:
    """Return whether `name` is printable and cannot be mistaken for a generated speaker id."""
    return name.isprintable() and not _RESERVED_NAME.fullmatch(name)


def build_sample(name: str, speech: Floats, model: NeuralModel) -> EnrollmentSample | None:
    """Encode mono 8 kHz `speech` and compute its voiceprint; None if it is too short.

    The voiceprint is computed from the encoded speech, as it will be after a change of model.
    """
    if len(speech) < _MIN_SAMPLE_SECONDS * SAMPLE_RATE or not speech.any():
        return None
    file = io.BytesIO()
    blocks = [0.7 * speech[:, None] / np.abs(speech).max()]
    encode_audio(file, ".opus", blocks, SAMPLE_RATE, 1, bit_rate=_SPEECH_BIT_RATE, effort=2)
    voiceprint = compute_sample_voiceprint(file.getvalue(), model)
    seconds = len(speech) / SAMPLE_RATE
    return EnrollmentSample(name, DEFAULT_ROLE, seconds, file.getvalue(), voiceprint)


def _extract_sample(name: str, audio: Recording, model: NeuralModel) -> EnrollmentSample:
    """Return the speech of `audio`; raise `InputError` unless it has exactly one speaker."""
    hint = f"enroll from a recording of {name} alone (`duologue extract` makes one from a call)"
    features, _ = extract_features(audio.blocks(SAMPLE_RATE), model.config.features)
    speakers, _ = diarize_features(features, model)
    if speakers:
        main_speaker, *others = sorted(speakers, key=lambda speaker: -speaker.speech_seconds)
        turns, scorer = list(main_speaker.turns), VoiceScorer(model)
        # A change of room or speaking style can split one speaker, so the voiceprints must differ
        # too. A little speech in the background is left out of the sample.
        for other in others:
            score = scorer.compute_scores(other.voiceprint, scorer.center(main_speaker.voiceprint))
            starts = sorted((t.start, s is other) for s in (main_speaker, other) for t in s.turns)
            change_count = sum(a != b for (_, a), (_, b) in pairwise(starts))
            is_dialogue = change_count >= _MIN_DIALOGUE_CHANGES
            fraction = _MAX_ALTERNATING_FRACTION if is_dialogue else _MAX_SEQUENTIAL_FRACTION
            min_seconds = fraction * main_speaker.speech_seconds
            if score >= scorer.match_threshold:
                turns += other.turns
            elif other.speech_seconds >= max(min_seconds, _MIN_COMPARISON_SECONDS):
                raise InputError(f"{len(speakers)} people speak in it", path=audio.name, hint=hint)
        speech = cut_speech(audio, turns, channel_index=main_speaker.channel_index)
        if sample := build_sample(name, speech, model):
            return sample
    raise InputError("nobody speaks in it", path=audio.name, hint=hint)


def _validate_enrollment(
    paths: Sequence[str],
    new_samples: Sequence[EnrollmentSample],
    existing_samples: Sequence[EnrollmentSample],
    scorer: VoiceScorer,
) -> None:
    """Raise `InputError` if there is too little speech, or a new sample is another speaker's."""
    samples = [*existing_samples, *new_samples]
    name, seconds = samples[0].name, sum(sample.seconds for sample in samples)
    if seconds < MIN_VOICE_SECONDS:
        raise InputError(
            f"only {seconds:.1f} s of speech",
            path=", ".join(paths),
            hint=f"give at least {MIN_VOICE_SECONDS:.0f} s of {name}, preferably 30 s",
        )
    comparable = [sample for sample in samples if sample.seconds >= _MIN_COMPARISON_SECONDS]
    for path, sample in reversed(list(zip(paths, new_samples, strict=True))):
        others = [other for other in comparable if other is not sample]
        score = scorer.compute_scores(
            sample.voiceprint, scorer.compute_centroid(others or [sample])
        )
        is_mismatch = score < scorer.mismatch_threshold
        if is_mismatch and sample.seconds >= _MIN_COMPARISON_SECONDS:
            raise InputError(
                f"sounds like another person than the rest of {name}'s speech",
                path=path,
                hint="leave it out, or enroll it under another name",
            )


def merge_samples(
    samples: Sequence[EnrollmentSample],
    new_samples: Sequence[EnrollmentSample],
    role: Role | None = None,
) -> list[EnrollmentSample]:
    """Return `samples` with `new_samples` added, except for exact duplicates.

    The names in `new_samples` get `role`; if it is None, an enrolled name keeps its role.
    """
    roles = {sample.name: sample.role for sample in [*new_samples, *samples]}
    if role:
        roles |= {sample.name: role for sample in new_samples}
    unique_samples = {(sample.name, sample.speech): sample for sample in [*samples, *new_samples]}
    return [sample._replace(role=roles[sample.name]) for sample in unique_samples.values()]


def summarize_voices(samples: Sequence[EnrollmentSample]) -> dict[str, Voice]:
    """Return the voice of each name in `samples`."""
    voices: dict[str, Voice] = {}
    for sample in samples:
        previous_seconds = voices[sample.name].seconds if sample.name in voices else 0
        voices[sample.name] = Voice(sample.name, sample.role, previous_seconds + sample.seconds)
    return voices


def enroll(
    name: str,
    *audio: Source,
    voices: StrPath,
    role: Role | None = None,
    model: StrPath | None = None,
    raw: str | None = None,
) -> Voice:
    """Add recordings of one person to a voices file.

    Args:
        name: The speaker id that identification assigns.
        *audio: Recordings in which only that person speaks.
        voices: The voices file; it is created if needed.
        role: The person's role. By default an enrolled name keeps its role, and a new one is an
            agent.
        model: A model file of the default method; by default the shipped model.
        raw: `ENCODING:RATE:CHANNELS` of headerless recordings.

    Raises:
        UsageError: `name` or `role` is invalid, or `audio` is empty.
        InputError: A recording has no speech, several speakers or another speaker, or the total
            is under `MIN_VOICE_SECONDS`. The voices file is then unchanged.
    """
    if not is_valid_name(name):
        hint = "use the person's name or staff id"
        raise UsageError(f"{name!r} cannot be a voice's name", hint=hint)
    if role not in (None, *get_args(Role)):
        raise UsageError(t"{Option('role')} is {role!r}", hint="use agent or customer")
    if not audio:
        raise UsageError(f"no recording of {name} was given", hint="give one or more")
    loaded_model = load_model("bayes", model)
    paths, new_samples = [], []
    for source in audio:
        recording = open_audio(source, raw=raw)
        paths.append(recording.name)
        new_samples.append(_extract_sample(name, recording, loaded_model.weights))
    with lock_voices_file(voices):
        samples = load_samples(voices, loaded_model) if Path(voices).exists() else []
        _validate_enrollment(
            paths,
            new_samples,
            [s for s in samples if s.name == name],
            VoiceScorer(loaded_model.weights),
        )
        samples = merge_samples(samples, new_samples, role)
        write_voices_file(voices, samples, loaded_model.digest)
    return summarize_voices(samples)[name]


def list_voices(voices: StrPath) -> list[Voice]:
    """Return the voices in the file `voices`, sorted by name, or raise `InputError`."""
    return sorted(summarize_voices(read_voices_file(voices).samples).values())


def remove_voice(name: str, voices: StrPath) -> None:
    """Erase `name`'s speech and voiceprints, including copies left by an interrupted write.

    Raises:
        InputError: The file cannot be read, or does not contain `name`.
    """
    with lock_voices_file(voices):
        remove_partial_voices_files(voices)
        samples, model_digest = read_voices_file(voices)
        if name not in summarize_voices(samples):
            hint = "see `duologue enroll --list`"
            raise InputError(f"contains no voice named {name!r}", path=voices, hint=hint)
        write_voices_file(voices, [s for s in samples if s.name != name], model_digest)


def update_voices(voices: StrPath, model: StrPath | None = None) -> None:
    """Store `model`'s voiceprints in the file `voices`, to spare later runs the rebuild."""
    loaded_model = load_model("bayes", model)
    with lock_voices_file(voices):
        write_voices_file(voices, load_samples(voices, loaded_model), loaded_model.digest)
