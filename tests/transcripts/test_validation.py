import pytest

from duologue.core.errors import DuologueWarning, InputError
from duologue.core.types import Diarization, Turn, Word, join_turns
from duologue.transcripts import validate_transcript

TURNS = [Turn(1, 4, "a"), Turn(6, 9, "c")]


def build_words(seconds, period):
    return [Word(t, t + 1, "w", "a") for t in range(seconds) if t % period < period - 2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (build_words(60, 5), "pauses"),
        (build_words(15, 7), "only"),
        ([], "no words"),
        ([*build_words(60, 7), Word(70, 71, "Thanks", "a")], "after the audio's end"),
    ],
)
def test_mismatched_transcript_warns(words, message, recwarn):
    diarization = Diarization(
        60, tuple(join_turns(Turn(*w[:2], "a") for w in build_words(60, 7))), ()
    )
    validate_transcript(build_words(60, 7), diarization, "t.json", "a.wav")
    assert not recwarn
    with pytest.warns(DuologueWarning, match=f"t.json: .*{message}.*this recording"):
        validate_transcript(words, diarization, "t.json", "a.wav")


def test_transcript_of_a_longer_call_is_rejected():
    with pytest.raises(InputError, match=r"t\.json: its words run to 119 s but a\.wav lasts 60 s"):
        validate_transcript(
            build_words(120, 7), Diarization(60, tuple(TURNS), ()), "t.json", "a.wav"
        )
