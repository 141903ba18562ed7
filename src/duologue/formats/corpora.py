"""A call as part of a speech corpus: a Kaldi data directory, or Lhotse manifests."""

import json
import os
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import lazy_loader

from duologue.core.result import AudioInfo, CallResult
from duologue.core.text import Line, replace_control_characters
from duologue.formats.text_file import escape_field

soundfile = lazy_loader.load("soundfile")  # It loads NumPy, which no other format needs.

# The encodings that each toolkit reads, and seeks in, by itself.
_KALDI_SUBTYPES = ("PCM_16",)
_LHOTSE_SUBTYPES = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW", "ALAW")
_FORMATS_BY_SUFFIX = {".wav": ("WAV", "WAVEX"), ".flac": ("FLAC",)}
# In wav.scp, whitespace, colons and bars in a path have a meaning.
_KALDI_PATH_PATTERN = re.compile(r"[\w./-]+\.wav")


class _Utterance(NamedTuple):
    id: str
    speaker_id: str  # Unique across calls.
    line: Line


def format_kaldi(call: CallResult, audio: AudioInfo, lines: Sequence[Line]) -> list[str]:
    """Return the text of wav.scp, segments, utt2spk, spk2utt and text. The audio is mono."""
    recording_id = escape_field(call.recording)
    utterances = sorted(_build_utterances(call, lines), key=lambda u: os.fsencode(u.id))
    ids_by_speaker = defaultdict(list)
    for utterance in utterances:
        ids_by_speaker[utterance.speaker_id].append(utterance.id)
    source = audio.locations[0]
    if not (
        audio.channels == 1
        and _KALDI_PATH_PATTERN.fullmatch(source)
        and _is_directly_readable(call, audio, _KALDI_SUBTYPES)
    ):
        source = replace_control_characters(_build_decode_command(call, audio, "--mono")) + " |"
    tables = (
        [f"{recording_id} {source}"],
        [f"{u.id} {recording_id} {u.line.start:.3f} {u.line.end:.3f}" for u in utterances],
        [f"{u.id} {u.speaker_id}" for u in utterances],
        [" ".join([speaker_id, *ids]) for speaker_id, ids in ids_by_speaker.items()],
        [f"{u.id} {u.line.text}".rstrip() for u in utterances],
    )
    return ["".join(f"{row}\n" for row in table) for table in tables]


def format_lhotse(call: CallResult, audio: AudioInfo, lines: Sequence[Line]) -> list[str]:
    """Return the text of the recording manifest and of the supervision manifest."""
    channel_ids = list(range(audio.channels))
    sample_count = round(call.duration * audio.rate)
    recording = {
        "id": call.recording,
        "sources": _build_lhotse_sources(call, audio),
        "sampling_rate": audio.rate,
        "num_samples": sample_count,
        "duration": sample_count / audio.rate,
        "channel_ids": channel_ids,
    }
    # A speaker without a channel was diarized in the mix, and may be on any of them.
    mix_channel = channel_ids if audio.channels > 1 else 0
    channels_by_speaker = {
        replace_control_characters(s.id): mix_channel if s.channel is None else s.channel
        for s in call.speakers
    }
    supervisions = [
        {
            "id": utterance.id,
            "recording_id": call.recording,
            "start": utterance.line.start,
            "duration": round(utterance.line.end - utterance.line.start, 3),
            "channel": channels_by_speaker[utterance.line.speaker],
            "speaker": utterance.speaker_id,
        }
        | ({} if call.words is None else {"text": utterance.line.text})
        for utterance in _build_utterances(call, lines)
    ]
    return ["".join(json.dumps(row) + "\n" for row in rows) for rows in ([recording], supervisions)]


def _build_utterances(call: CallResult, lines: Sequence[Line]) -> list[_Utterance]:
    utterances = []
    for line in lines:
        speaker_id = f"{escape_field(call.recording)}-{escape_field(line.speaker)}"
        # Kaldi requires utterances to sort as their speakers do. `!` is the first printable
        # character in the C locale, so `ann!…` precedes `ann-marie!…`, whereas `ann-…` may not.
        utterance_id = f"{speaker_id}!{round(line.start * 1000):08}-{round(line.end * 1000):08}"
        utterances.append(_Utterance(utterance_id, speaker_id, line))
    return utterances


def _build_lhotse_sources(call: CallResult, audio: AudioInfo) -> list[dict[str, Any]]:
    channel_ids = list(range(audio.channels))
    if not _is_directly_readable(call, audio, _LHOTSE_SUBTYPES):
        command = _build_decode_command(call, audio)
        return [{"type": "command", "channels": channel_ids, "source": command}]
    return [
        {
            "type": "url" if "://" in location else "file",
            "channels": channel_ids if len(audio.locations) == 1 else [index],
            "source": location,
        }
        for index, location in enumerate(audio.locations)
    ]


def _is_directly_readable(call: CallResult, audio: AudioInfo, subtypes: Sequence[str]) -> bool:
    """Return whether a reader that trusts the file headers gets the audio that was diarized."""
    if any(warning.code == "truncated_audio" for warning in call.warnings):
        return False
    for location in audio.locations:
        if not (formats := _FORMATS_BY_SUFFIX.get(Path(location).suffix.lower())):
            return False
        if not Path(location).is_file():  # A URL, or a name for the user to supply.
            return len(audio.locations) == 1 and not _get_raw_format(call)
        try:
            header = soundfile.info(os.fsencode(location))
        except soundfile.SoundFileError:
            return False
        if not (
            header.format in formats
            and header.subtype in subtypes
            and header.samplerate == audio.rate
            and header.channels * len(audio.locations) == audio.channels
            and abs(header.duration - call.duration) <= 0.001
        ):
            return False
    return True


def _get_raw_format(call: CallResult) -> str | None:
    return call.provenance.get("options", {}).get("raw")


def _build_decode_command(call: CallResult, audio: AudioInfo, *flags: str) -> str:
    """Return a shell command that writes the audio to stdout as WAV, as duologue decodes it."""
    # Kaldi recipes and training jobs rarely have duologue's environment on their PATH.
    program = [sys.executable, "-P", "-m", "duologue"]
    if not any(Path(location).is_absolute() or "://" in location for location in audio.locations):
        program = ["duologue"]  # The user supplies the audio, perhaps on another machine.
    arguments = [*program, "decode", *flags]
    if raw := _get_raw_format(call):
        arguments += ["--raw", raw]
    return shlex.join(
        [*arguments, "--legs" if len(audio.locations) > 1 else "--", *audio.locations]
    )
