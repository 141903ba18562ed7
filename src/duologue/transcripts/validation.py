"""Detecting a transcript that belongs to another recording."""

from collections.abc import Sequence
from dataclasses import dataclass

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.intervals import IntervalSet, get_duration
from duologue.core.types import Diarization, Seconds, Word


@dataclass(frozen=True)
class ValidationConfig:
    """Thresholds of the comparison between a transcript and the detected speech.

    Attributes:
        tolerance_seconds: The permitted error of a word's time.
        max_late_fraction: More words than this after the end of the audio are an error, if
            there are `min_late_count` of them or one is later than `max_late_seconds`.
        max_late_seconds: Whisper may hallucinate a few words up to one window past the end.
        min_coverage: The fraction of the speech that must be near a word.
        min_pause_seconds: The shortest gap between words that counts as a pause.
        min_total_pause_seconds: With less pause time, the pauses are not compared.
        max_pause_speech_ratio: The speech in the pauses, relative to that expected by chance.
    """

    tolerance_seconds: Seconds = 2.0
    max_late_fraction: float = 0.25
    min_late_count: int = 10
    max_late_seconds: Seconds = 30.0
    min_coverage: float = 0.6
    min_pause_seconds: Seconds = 0.5
    min_total_pause_seconds: Seconds = 8.0
    max_pause_speech_ratio: float = 0.7


DEFAULT_CONFIG = ValidationConfig()


def validate_transcript(
    words: Sequence[Word],
    diarization: Diarization,
    transcript_name: str,
    audio_name: str,
    config: ValidationConfig = DEFAULT_CONFIG,
) -> None:
    """Warn with the code `transcript_mismatch` if `words` do not match the detected speech.

    Raises:
        InputError: Too many words start after the end of the audio.
    """
    late_starts = _list_late_starts(words, diarization, config)
    if len(late_starts) > config.max_late_fraction * len(words) and (
        len(late_starts) >= config.min_late_count
        or max(late_starts) > diarization.duration + config.max_late_seconds
    ):
        raise InputError(
            f"its words run to {max(late_starts):.0f} s but {audio_name} lasts "
            f"{diarization.duration:.0f} s",
            path=transcript_name,
            hint="give this recording's transcript, with times in seconds",
        )
    if mismatch := describe_mismatch(words, diarization, config):
        hint = "check that it is the transcript of this recording"
        warn(mismatch, code="transcript_mismatch", path=transcript_name, hint=hint)


def describe_mismatch(
    words: Sequence[Word], diarization: Diarization, config: ValidationConfig = DEFAULT_CONFIG
) -> str | None:
    """Return the evidence that `words` belong to another recording, or None if there is none."""
    speech, tolerance = IntervalSet(diarization.turns), config.tolerance_seconds
    if late_starts := _list_late_starts(words, diarization, config):
        return f"{len(late_starts)} of its words come after the audio's end"
    if not words:
        return "has no words, though there is speech" if speech.total > tolerance else None
    if not speech.total:
        return "has words, though no speech was found"
    near_words = IntervalSet((word.start - tolerance, word.end + tolerance) for word in words)
    covered_seconds = sum(speech.get_overlap_seconds(*item) for item in near_words.list_intervals())
    if (coverage := covered_seconds / speech.total) < config.min_coverage:
        return f"has words for only {coverage:.0%} of the speech"
    # Recognizers often extend words over silence, so the pauses are the better evidence: in the
    # matching audio they are silent, and in any other they contain as much speech as the rest.
    gaps = IntervalSet(words).find_gaps(diarization.duration)
    pauses = [gap for gap in gaps if get_duration(gap) >= config.min_pause_seconds]
    pause_seconds = sum(map(get_duration, pauses))
    speech_seconds = sum(speech.get_overlap_seconds(*pause) for pause in pauses)
    chance_seconds = pause_seconds * speech.total / diarization.duration
    if (
        pause_seconds >= config.min_total_pause_seconds
        and speech_seconds > config.max_pause_speech_ratio * chance_seconds
    ):
        return "its pauses are not where the audio's are"
    return None


def _list_late_starts(
    words: Sequence[Word], diarization: Diarization, config: ValidationConfig
) -> list[Seconds]:
    max_start = diarization.duration + config.tolerance_seconds
    return [word.start for word in words if word.start > max_start]
