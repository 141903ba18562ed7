"""`Redactor`: finds what must be removed from a call, and masks its words."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import merge

from duologue.audio import Recording
from duologue.core.errors import InputError, Option
from duologue.core.intervals import Interval, IntervalSet
from duologue.core.types import Diarization, Redaction, Sound, Turn, Word
from duologue.redaction import kinds
from duologue.redaction.bursts import find_bursts
from duologue.redaction.config import DEFAULT_CONFIG, RedactionConfig
from duologue.redaction.detection import detect_sensitive_words
from duologue.redaction.intervals import CallSpeech, merge_redactions
from duologue.redaction.keypad import SAMPLE_RATE
from duologue.redaction.languages import validate_language
from duologue.redaction.numbers import TokenClass, classify_token
from duologue.redaction.scan import AudioScan
from duologue.redaction.tokens import split_tokens
from duologue.redaction.vocabulary import UserPatterns, load_vocabulary
from duologue.transcripts.timing import estimate_word_times
from duologue.transcripts.types import Transcript
from duologue.transcripts.validation import describe_mismatch

_NUMBER_CLASSES = (TokenClass.NUMBER, TokenClass.AMBIGUOUS_NUMBER, TokenClass.LETTER)


class Redactor:
    """Redacts calls. It is immutable, and may be called from many threads.

    Args:
        selected_kinds: The built-in kinds to remove; see `kinds.parse_kinds`.
        user_patterns: Further patterns and keywords, whose kinds are always removed.
        language: The language of a transcript that does not state its own.
        config: The thresholds.
    """

    def __init__(
        self,
        selected_kinds: Collection[str] = kinds.KINDS,
        user_patterns: UserPatterns | None = None,
        language: str | None = None,
        config: RedactionConfig = DEFAULT_CONFIG,
    ) -> None:
        self._patterns = user_patterns or UserPatterns({}, {})
        self._kinds = {*selected_kinds, *self._patterns.patterns, *self._patterns.keywords}
        self._language, self._config = language, config
        self._vocabulary = load_vocabulary()

    def create_scan(self) -> AudioScan:
        """Return a scan that can observe another stage's blocks, to save decoding them again."""
        return AudioScan()

    def redact_call(
        self,
        audio: Recording,
        diarization: Diarization,
        transcript: Transcript | None,
        words: Sequence[Word] | None,
        *,
        is_own_transcript: bool = False,
        scan: AudioScan | None = None,
    ) -> tuple[list[Word] | None, list[Redaction]]:
        """Return the masked words, and the sorted, disjoint intervals of audio to silence.

        Args:
            audio: The recording.
            diarization: Its turns.
            transcript: Its transcript; None only if no spoken kind is selected.
            words: The words of `transcript`, attributed to the speakers of `diarization`.
            is_own_transcript: The transcript was just made from `audio`, so it cannot be of
                another recording.
            scan: Unless it is complete, `audio` is decoded to make another.

        Raises:
            InputError: The transcript is missing, lacks times, does not fit the audio, or is in an
                unsupported language.
        """
        redactions: list[Redaction] = []
        masked_indices: set[int] = set()
        if scan is None or not scan.is_complete:
            scan = AudioScan()
            deque(scan.observe_blocks(audio.blocks(SAMPLE_RATE)), maxlen=0)
        key_intervals = scan.keypad_detector.list_intervals()
        if kinds.KEYPAD in self._kinds:
            redactions += (Redaction(start, end, kinds.KEYPAD) for start, end in key_intervals)
        if self._kinds - {kinds.KEYPAD}:
            if transcript is None or words is None:
                hint = t"add {Option('transcript')} or {Option('transcribe')}"
                raise InputError("cannot be redacted without words", path=audio.name, hint=hint)
            if not is_own_transcript:
                _validate_fit(transcript, words, diarization)
            if words:
                path = audio.name if is_own_transcript else transcript.name
                validate_language(transcript, self._language, path, self._vocabulary, self._config)
            tones = tuple(Sound(start, end, "tone") for start, end in key_intervals)
            labeled = diarization._replace(sounds=(*diarization.sounds, *tones))
            bursts = find_bursts(scan.power_meter.get_powers(), labeled, self._config.bursts)
            spoken, masked_indices = self._redact_speech(transcript, words, diarization, bursts)
            redactions += spoken
        redactions = merge_redactions(redactions, diarization.duration)
        if words is None:
            return None, redactions
        return _mask_words(words, masked_indices, redactions, diarization.turns), redactions

    def _redact_speech(
        self,
        transcript: Transcript,
        words: Sequence[Word],
        diarization: Diarization,
        bursts: Sequence[Interval],
    ) -> tuple[list[Redaction], set[int]]:
        """Return the widened intervals, and the indices of the words to mask."""
        config, vocabulary = self._config, self._vocabulary
        bounds = self._list_word_bounds(transcript, words, diarization)
        detections, mentions = detect_sensitive_words(words, vocabulary, self._patterns, config)
        detections = [item for item in detections if item.kind in self._kinds]
        masked_indices = {index for item in detections for index in item.word_indices}
        speech = CallSpeech(diarization.turns, bursts, words, masked_indices, vocabulary, config)
        detected: list[Redaction] = []
        # These intervals may hold a value that the recognizer missed, or wrote as other words.
        suspected: list[Redaction] = []
        for word_indices, kind in detections:
            start = min(bounds[index].start for index in word_indices)
            detected.append(Redaction(start, max(bounds[i].end for i in word_indices), kind))
            suspected += speech.find_fragments(detected[-1], words[word_indices[0]].speaker)
        for mention in mentions:
            if mention.kind in self._kinds and (mention.is_request or mention.is_announcement):
                suspected += speech.find_reply(mention)
        if kinds.UNTRANSCRIBED in self._kinds:
            for redaction, speaker in speech.find_untranscribed():
                detected.append(redaction)
                suspected += speech.find_fragments(redaction, speaker)
        suspected = [item for item in suspected if item.end > item.start]
        widened = [speech.widener.widen_interval(item, is_detected=True) for item in detected]
        widened += (speech.widener.widen_interval(item, is_detected=False) for item in suspected)

        keyword_indices = {index for mention in mentions for index in mention.word_indices}
        common_words = frozenset().union(*vocabulary.common_words.values()) - vocabulary.homophones
        silenced, suspected_set = IntervalSet(widened), IntervalSet(suspected)
        additional_indices = set()
        for index, word in enumerate(words):
            if index in keyword_indices or not _contains_midpoint(silenced, word):
                continue
            tokens = split_tokens(word.word)
            is_number = any(
                classify_token(t, vocabulary) in _NUMBER_CLASSES and t.text not in common_words
                for t in tokens
            )
            is_common = all(token.text in common_words for token in tokens)
            is_doubtful = (
                word.confidence is not None and word.confidence < config.min_reliable_confidence
            )
            is_suspected = is_doubtful or _contains_midpoint(suspected_set, word)
            if is_number or (is_suspected and not is_common):
                additional_indices.add(index)
        return widened, masked_indices | additional_indices

    def _list_word_bounds(
        self, transcript: Transcript, words: Sequence[Word], diarization: Diarization
    ) -> list[Word]:
        """Return `words`, each untimed one extended to the whole passage that it may lie in."""
        speech = IntervalSet(diarization.turns)
        estimates = estimate_word_times(transcript.segments, speech, diarization.duration)
        bounds = []
        for word, estimate in zip(words, estimates, strict=True):
            if window := estimate.window:
                if speech.get_overlap_seconds(*window) > self._config.max_untimed_seconds:
                    raise InputError(
                        f"has no times between {window[0]:.0f} s and {window[1]:.0f} s",
                        path=transcript.name,
                        hint="transcribe again with word timestamps",
                    )
                word = word._replace(start=window[0], end=window[1])
            bounds.append(word)
        return bounds


def _validate_fit(transcript: Transcript, words: Sequence[Word], diarization: Diarization) -> None:
    hint = t"give this recording's transcript with times, or drop {Option('transcript')}"
    if words and not transcript.has_times:
        raise InputError("has no times", path=transcript.name, hint=hint)
    if mismatch := describe_mismatch(words, diarization):
        raise InputError(f"does not fit the audio: {mismatch}", path=transcript.name, hint=hint)


def _contains_midpoint(intervals: IntervalSet, word: Word) -> bool:
    midpoint = (word.start + word.end) / 2
    return bisect_right(intervals.starts, midpoint) > bisect_left(intervals.ends, midpoint)


def _mask_words(
    words: Sequence[Word],
    masked_indices: Collection[int],
    redactions: Sequence[Redaction],
    turns: Sequence[Turn],
) -> list[Word]:
    """Replace each speaker's masked words within one redaction by a marker of its kind.

    A redaction without any masked word gets a marker too.
    """
    starts = [redaction.start for redaction in redactions]
    output: list[Word] = []
    marker_indices: dict[tuple[int, str | None], int] = {}
    for index, word in enumerate(words):
        if index not in masked_indices:
            output.append(word)
            continue
        position = max(bisect_right(starts, (word.start + word.end) / 2) - 1, 0)
        if (marker_index := marker_indices.get((position, word.speaker))) is not None:
            marker = output[marker_index]
            output[marker_index] = marker._replace(end=max(marker.end, word.end))
        else:
            marker_indices[position, word.speaker] = len(output)
            kind = redactions[position].kind if redactions else kinds.NUMBER
            output.append(word._replace(word=kinds.format_marker(kind), confidence=None))
    marked_positions = {position for position, _ in marker_indices}
    unmarked = (item for i, item in enumerate(redactions) if i not in marked_positions)
    return list(merge(output, _build_markers(unmarked, turns), key=lambda word: word.start))


def _build_markers(redactions: Iterable[Redaction], turns: Sequence[Turn]) -> Iterator[Word]:
    """Yield a marker for each redaction, attributed to the speaker who talks most within it."""
    speakers = dict.fromkeys(turn.speaker for turn in turns)
    activities = {name: IntervalSet(t for t in turns if t.speaker == name) for name in speakers}
    for start, end, kind in redactions if activities else ():
        speaker = max(activities, key=lambda name: activities[name].get_overlap_seconds(start, end))
        yield Word(start, end, kinds.format_marker(kind), speaker)
