"""The thresholds of redaction."""

from dataclasses import dataclass

from duologue.core.types import Seconds


@dataclass(frozen=True)
class BurstConfig:
    """Thresholds for sound outside the turns that may be speech.

    Attributes:
        min_level_db: Its level relative to the mean of the turns.
        min_rise_db: Its level relative to the quietest frame within `floor_seconds` on each side.
        min_seconds: Its shortest duration, which excludes clicks.
        margin_seconds: Ignored around each turn or sound, and added around each burst.
    """

    min_level_db: float = -20.0
    min_rise_db: float = 8.0
    floor_seconds: Seconds = 0.8
    min_seconds: Seconds = 0.16
    margin_seconds: Seconds = 0.12


@dataclass(frozen=True)
class RedactionConfig:
    """Thresholds for spoken data. Those of the keypad detector are in `KeypadConfig`.

    Attributes:
        min_digit_count: A run of this many digits or letters is sensitive without any context.
        min_shared_digit_count: The same for a run to which several speakers contribute,
            unless it has no pause of `max_sentence_pause_seconds`.
        min_card_digit_count: A run of this many digits is a card number, unless it is announced
            as a national or an account number.
        max_filler_count: Consecutive fillers that a run may contain.
        max_group_pause_seconds: The longest pause within a run.
        max_measure_group_count: A price or a quantity consists of at most this many numbers.
        max_measure_digit_count: And of this many digits, not counting cents or minutes.
        max_amount_digit_count: The digits of an amount that has separators but no unit.
        max_date_digit_count: The digits of a date.
        context_seconds: A number this close to a sensitive one, or after a keyword, is sensitive.
        max_sentence_pause_seconds: A longer pause ends a sentence.
        max_sentence_length: The tokens searched on either side of a keyword.
        min_continuation_seconds: Less speech than this beside a word is the error of its times.
        max_reply_delay_seconds: A longer pause ends a reply, or shows that there is none.
        max_reply_seconds: The longest time after a request at which a reply may continue.
        max_backchannel_word_count: A longer turn of the requester ends the reply.
        max_fragment_gap_seconds: A fragment this close to a sensitive interval is part of it.
        max_fragment_word_count: A turn with at most this many words is a fragment, unless they
            resemble no digit and have a mean confidence of `min_reliable_confidence`.
        min_reliable_confidence: A word of this confidence and of ordinary length is taken as said.
        min_neighbor_confidence: A word below this makes the words around it unreliable.
        min_confidence: A word below this may be a digit, and a turn below it is a fragment.
        min_untranscribed_seconds: This much speech without words is redacted wherever it is.
        min_untranscribed_part_seconds: Shorter parts do not count toward it.
        max_word_seconds: The most speech that one word of ordinary length accounts for.
        typical_word_seconds: The speech that it usually takes.
        min_phrase_pause_seconds: The shortest pause between two phrases.
        min_garbled_seconds: A phrase is garbled if its words of `min_confidence` leave this much
            of its speech unexplained, and also `min_garbled_fraction` of it.
        time_tolerance_seconds: The assumed error of a word's times.
        max_overrun_seconds: How far a word's times may reach into an adjacent turn.
        guard_word_count: In speech without a pause, widening covers the nearest reliable word or,
            without confidences, this many words and at least `guard_seconds`.
        guard_seconds: Widening also continues to a pause that is less than half of this away.
        padding_seconds: How far an interval extends into a pause, which may hide a soft digit.
        max_untimed_seconds: A transcript with a longer passage of untimed words is refused.
        min_common_word_fraction: The share of a language's common words that identifies it.
    """

    min_digit_count: int = 4
    min_shared_digit_count: int = 7
    min_card_digit_count: int = 13
    max_filler_count: int = 4
    max_group_pause_seconds: Seconds = 3.0
    max_measure_group_count: int = 3
    max_measure_digit_count: int = 7
    max_amount_digit_count: int = 5
    max_date_digit_count: int = 8
    context_seconds: Seconds = 8.0
    max_sentence_pause_seconds: Seconds = 0.8
    max_sentence_length: int = 12
    min_continuation_seconds: Seconds = 0.5
    max_reply_delay_seconds: Seconds = 15.0
    max_reply_seconds: Seconds = 60.0
    max_backchannel_word_count: int = 3
    max_fragment_gap_seconds: Seconds = 2.0
    max_fragment_word_count: int = 3
    min_reliable_confidence: float = 0.7
    min_confidence: float = 0.5
    min_neighbor_confidence: float = 0.2
    min_untranscribed_seconds: Seconds = 1.5
    min_untranscribed_part_seconds: Seconds = 0.3
    max_word_seconds: Seconds = 0.8
    typical_word_seconds: Seconds = 0.4
    min_phrase_pause_seconds: Seconds = 0.7
    min_garbled_seconds: Seconds = 1.2
    min_garbled_fraction: float = 0.6
    time_tolerance_seconds: Seconds = 0.1
    max_overrun_seconds: Seconds = 0.3
    guard_word_count: int = 3
    guard_seconds: Seconds = 1.0
    padding_seconds: Seconds = 4.0
    max_untimed_seconds: Seconds = 60.0
    min_common_word_fraction: float = 0.12
    bursts: BurstConfig = BurstConfig()


DEFAULT_CONFIG = RedactionConfig()
