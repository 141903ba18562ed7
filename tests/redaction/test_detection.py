"""Dialogues are scripts: `A:` and `C:` start a turn, a number in braces is a pause in seconds, and
`_` is a spoken word that the recognizer missed. Words marked `~` must be silenced and masked.
Words marked `^` must be silenced. `word|0.3` has that confidence, and `word+2` lasts 2 s longer.
"""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duologue.audio import open_audio
from duologue.core.errors import InputError
from duologue.core.intervals import IntervalSet
from duologue.core.text import join_words
from duologue.core.types import Diarization, Turn, Word, join_turns
from duologue.redaction import Redactor, read_user_patterns
from duologue.redaction.kinds import KINDS, parse_kinds
from duologue.transcripts import AsrSegment, AsrWord, Transcript

SILENCE = open_audio((np.zeros(800, np.float32), 8000))
WORD_SECONDS = 0.4


def redact_script(script, *, language="en", kinds=KINDS, patterns=None, confidence=None):
    """Return the redacted text and the redactions, checking that each marked word is silenced."""
    time, speaker, spoken, secrets = 0.0, "C", [], []
    for item in script.split():
        if item in ("A:", "C:"):
            time, speaker = time + 1, item[0]
        elif pause := re.fullmatch(r"\{(-?[\d.]+)\}", item):
            time += float(pause[1])
        else:
            text, extra, own = re.fullmatch(r"[~^]?(.+?)(?:\+([\d.]+))?(?:\|(.+))?", item).groups()
            end = time + WORD_SECONDS + float(extra or 0)
            word = Word(
                round(time, 3), round(end, 3), text, speaker, float(own) if own else confidence
            )
            spoken.append(word)
            secrets += [(word, item[0] == "~")] * item.startswith(("~", "^"))
            time = end
    turns = tuple(join_turns(Turn(word.start, word.end, word.speaker) for word in spoken))
    words = [word for word in spoken if word.word != "_"]
    transcript = Transcript(
        [AsrSegment([AsrWord(w.word, w.start, w.end) for w in words])], language
    )
    output, redactions = Redactor(kinds, patterns).redact_call(
        SILENCE, Diarization(time + 1, turns, ()), transcript, words, is_own_transcript=True
    )
    silenced = IntervalSet(redactions)
    for word, is_masked in secrets:
        assert silenced.get_overlap_seconds(word.start, word.end) == pytest.approx(
            word.end - word.start
        ), word
        assert not is_masked or word not in output or word.word == "[CARD_NUMBER]"
    return join_words(word.word for word in output), redactions


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("it is ~4111-1111-1111-1112 thanks", "it is [CARD_NUMBER] thanks"),
        ("~4111 {2} ~1111, ~um, ~1111 {2} ~1111", "[CARD_NUMBER]"),
        ("~double ~eight ~oh ~forty-five", "[NUMBER]"),
        ("~four ~oh ~oh ~one", "[NUMBER]"),
        ("~five ~to ~for ~nine ~6", "[NUMBER]"),
        ("~4. ~1. ~7.", "[NUMBER]"),
        ("~4,111,111,111,111,111", "[CARD_NUMBER]"),
        ("~085753.52.", "[NUMBER]"),
        ("~448,035,814", "[NUMBER]"),
        ("~$862. {1} ~$869. {1} ~$69. ~$27.", "[NUMBER]"),
        ("~$7.8654", "[NUMBER]"),
        ("~39983. {2.5} $143", "[NUMBER] $143"),
        ("~one ~five ~or ~one", "[NUMBER]"),
        ("~$4111111111111111", "[CARD_NUMBER]"),
        ("~４１１１２２２２", "[NUMBER]"),
        ("my PIN is ~12:34", "my PIN is [PIN]"),
        ("my pin is ~two ~thousand", "my pin is [PIN]"),
        ("the CVV is ~123", "the CVV is [SECURITY_CODE]"),
        ("security code ~nine ~twelve", "security code [SECURITY_CODE]"),
        ("the expiry date is ~May ~27", "the expiry date is [EXPIRY_DATE]"),
        ("I was born ~March ~5th ~2001", "I was born [BIRTH_DATE]"),
        ("the ~third ~of ~May ~nineteen ~eighty ~four", "the [BIRTH_DATE]"),
        ("my social security number is ~078-05-1120", "my social security number is [NATIONAL_ID]"),
        ("my account number is ~12 ~34", "my account number is [ACCOUNT_NUMBER]"),
        ("call me on ~(555) ~010-9999", "call me on [NUMBER]"),
        ("that's ~B ~as ~in ~boy ~K ~7 ~2", "that's [IDENTIFIER]"),
        ("~S-M-I-T-H", "[IDENTIFIER]"),
        ("~alpha ~bravo ~seven ~tango", "[IDENTIFIER]"),
        ("it's ~XK72B", "it's [IDENTIFIER]"),
        ("write to ~ann.lee@example.com today", "write to [EMAIL] today"),
        ("use ~ann ~dot ~lee ~at ~example ~dot ~co ~dot ~uk", "use [EMAIL]"),
        ("it's ~j ~smith ~84 ~at ~yahoo ~dot ~com", "it's [EMAIL]"),
        ("it was ~[CARD_NUMBER] then", "it was [CARD_NUMBER] then"),
        ("it was ~[PII] then", "it was [NUMBER] then"),
        ("es ~cuarenta ~y ~cinco ~veintidos ~cero ~doble ~ocho", "es [NUMBER]"),
        ("mi número de tarjeta es ~once ~doce", "mi número de tarjeta es [CARD_NUMBER]"),
        ("es ~ana ~arroba ~ejemplo ~punto ~es", "es [EMAIL]"),
        ("好的 ~幺三八 ~零零 ~幺两 谢谢", "好的 [NUMBER] 谢谢"),
        ("我的 卡号 是 ~六二 ~二二", "我的卡号是 [CARD_NUMBER]"),
        ("~我的卡号是6222020200112233", "[CARD_NUMBER]"),
        ("~四十五 ~二十二", "[NUMBER]"),
        ("密码 是 ~四个八", "密码是 [PIN]"),
        ("~一九八四年 ~三月 ~五号", "[BIRTH_DATE]"),
    ],
)
@pytest.mark.parametrize("confidence", [None, 0.9])
def test_value_is_silenced_and_masked(script, expected, confidence):
    assert redact_script(script, confidence=confidence)[0] == expected


@pytest.mark.parametrize(
    "script",
    [
        "your balance is $1,250.50 and the fee is 3.5%",
        "one hundred and thirty five dollars and twenty cents",
        "that is 12500 dollars or 1500 points",
        "we are open from 9:30 to 5:00",
        "nine thirty a m to five o'clock p m",
        "at 11:45 a.m. on March 5th 2027",
        "it takes twenty five or thirty",
        "we have $10, $20, $50 cards",
        "it takes two to three business days",
        "a customer since 2019",
        "oh, one second, I want a new one for two people",
        "about two thousand five hundred",
        "I live at 123 Main Street in the USA",
        "I forgot my PIN. A: I can help you with that",
        "Can I change my phone number? A: Of course you can",
        "son dos mil quinientos pesos a las nueve y media",
        "once again, una cosa por un momento",
        "一共 三千五百 块 请 等 一下 三点半 两个 人",
        "the USA office has a TV and I said OK",
    ],
)
@pytest.mark.parametrize("confidence", [None, 0.9])
def test_ordinary_speech_stays(script, confidence):
    assert redact_script(script, confidence=confidence)[1] == []


@pytest.mark.parametrize(
    "script",
    [
        "A: What is your card number? C: ~_ ~_ {1} ~_",
        "A: What is your card number? C: ~Fort ~Wayne ~warranty {2} ~heaven",
        "A: and the expiry date C: ~_ ~_",
        "A: Your PIN please. C: ~_ ~_ A: mm-hm C: ~_ ~_",
        "A: Can I have the card number? C: let me find it A: sure take your time C: {30} ~_ ~_",
        "C: my card number is ~_ ~_ {1} ~_ ~_",
        "C: my card number is ~fortune ~wandering",
        "C: What is your card number? {1} ~Fort ~Wayne",
        "A: ¿Me da su número de cuenta? C: ~_ ~_",
        "A: 请 提供 您的 身份证号 C: ~_ ~_",
        "~4111 ~_ ~_ ~_ ~_ ~_ ~_ {1} ~_ ~_ {1} ~wander",
        "~_ ~_ {1.5} ~4111",
        "C: ~4111 A: ~41 C: ~22 A: ~22 C: sorry I meant that the last digit is ~7",
        "C: ~41 A: ~11 C: ~22 A: ~33",
        "hello {9} ~_ ~_ ~_ ~_ ~_",
        "I need to ask you {1} ~wander {1} ~_ {1.5} ~_ ~_ {1} ~_ ~_",
    ],
)
@pytest.mark.parametrize("confidence", [None, 0.6])
def test_missed_garbled_corrected_and_echoed_values_go(script, confidence):
    text, redactions = redact_script(
        script + " A: {20} is there anything else I can do", confidence=confidence
    )
    assert text.endswith("is there anything else I can do")
    assert all(redaction.kind in KINDS for redaction in redactions)


@pytest.mark.parametrize(
    "script",
    [
        "~Three, ~say|0.3 ~54",
        "~Pre-981.|0.2",
        "~to|0.4 ~178.",
        "~0.1.|0.3 ~Today.|0.4 ~0.",
        "~$7.155.|0.4",
        "~eight.+1.3",
        "~Bull,+0.3|0.2 ~De-deri.+0.3|0.1",
        "~One,|0.3 ~big|0.4 ~green,|0.6 ~five, ~three, ~two, ~three",
        "^There|0.1 ^is, ^there ^is ~9414",
    ],
)
def test_digits_that_are_misheard_without_any_keyword_are_redacted(script):
    redact_script(f"that is right {{9}} {script} {{9}} thank you", confidence=0.9)


def test_four_digits_that_diarization_divides_between_speakers_are_redacted():
    assert redact_script("C: ~6, ~8, A: {-1} ~3, ~3.")[0] == "[NUMBER] [NUMBER]"


@pytest.mark.parametrize(
    "sentence",
    [
        "I would like to pay",
        "and I need a card",
        "86 dollars",
        "3 30 PM if you can",
        "first street",
    ],
)
def test_sentence_after_a_number_stays_audible(sentence):
    text, (redaction,) = redact_script(f"~4 ~1 ~7 ~2 {{1.5}} {sentence}", confidence=0.9)
    assert (text, redaction.end) == (f"[NUMBER] {sentence}", 3.1)


def test_widening_stops_at_the_first_reliable_word():
    script = "so we went on talking about ~wander|0.4 ~4111 ~for and then we went home again"
    (redaction,) = redact_script(script, confidence=0.9)[1]
    assert (redaction.start, redaction.end) == (2.0, 4.0)


def test_backchannel_over_a_number_does_not_stop_widening():
    redact_script("C: ~4111 ^_ ^_ ^_ ^_ A: {-2.5} okay {9} thank you", confidence=0.9)


def test_widening_continues_to_a_pause_just_beyond_the_guard():
    (redaction,) = redact_script("hello {9} ~_ ^well ^big ^green ~4111")[1]
    assert redaction.start < 9.4


def test_speech_after_the_reply_stays_audible():
    script = (
        "A: Your card number? C: ~4111 ~1111 A: thank you, you owe us $25.50 C: I made nine calls"
    )
    text, (redaction,) = redact_script(script)
    assert text == "Your card number? [CARD_NUMBER] thank you, you owe us $25.50 I made nine calls"
    assert (redaction.start, redaction.end) == (2.2, 5.0)


def test_widening_stops_within_a_long_monologue():
    filler = "and so we went on talking " * 5
    (redaction,) = redact_script(f"{filler} ~_ ~4111 ~_ {filler}")[1]
    assert redaction.end - redaction.start < 5


DIGIT_SPELLINGS = [
    "zero one two three four five six seven eight nine",
    "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "零 幺 二 三 四 五 六 七 八 九",
    "0 1 2 3 4 5 6 7 8 9",
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.integers(0, 9), min_size=4, max_size=19), st.data())
def test_no_digit_survives_any_spelling_or_grouping(digits, data):
    names = data.draw(st.sampled_from(DIGIT_SPELLINGS)).split()
    items = []
    for digit in digits:
        items.append("~" + data.draw(st.sampled_from([names[digit], str(digit)])))
        items.append(data.draw(st.sampled_from(["", "", "{0.6}", "{2}", "um", "A: okay C:"])))
    text, _ = redact_script(f"here goes {' '.join(items)} A: {{9}} thanks")
    assert not re.search(r"\d", text)


def test_kinds_select_what_is_redacted():
    script = "my phone number is 5550109999 A: {9} thanks for that, go on C: ~4111111111111111"
    text, _ = redact_script(script, kinds=parse_kinds("card_number"))
    assert text == "my phone number is 5550109999 thanks for that, go on [CARD_NUMBER]"
    assert redact_script("~411111", kinds=parse_kinds(["pin"]))[0] == "[NUMBER]"


def test_user_patterns_and_keywords(tmp_path):
    path = tmp_path / "patterns.toml"
    path.write_text("[patterns]\nplan = 'gold plan|金卡'\n[keywords]\npet = [\"Pet's name\"]\n")
    script = "on the ~Gold ~plan now {9} 是 ~金 ~卡 吗 A: {9} What is your pet's name? C: ~Rex"
    text, _ = redact_script(script, patterns=read_user_patterns(path))
    assert text == "on the [PLAN] now 是 [PLAN] 吗 What is your pet's name? [PET]"


@pytest.mark.parametrize(
    "text", ["[patterns]\na = '('", "[pattern]\na = 'b'", "[keywords]\na = 'b'", "["]
)
def test_invalid_patterns_file_is_rejected(tmp_path, text):
    (path := tmp_path / "patterns.toml").write_text(text)
    with pytest.raises(InputError, match=r"patterns\.toml: not a file of redaction patterns"):
        read_user_patterns(path)


@pytest.mark.parametrize(
    ("script", "language", "is_supported"),
    [
        ("hello", "en-US", True),
        ("hola", "Spanish", True),
        ("hola", "es_419", True),
        ("你好", "cmn-Hans-CN", True),
        ("hello", "fr", False),
        ("I would like to pay my bill", None, True),
        ("buenas tardes quiero pagar la factura de mi tarjeta", None, True),
        ("您好 请问 有什么 可以 帮您", None, True),
        ("bonjour je voudrais payer la facture de ma carte quatre cinq six", None, False),
        ("guten Tag ich möchte meine Rechnung bezahlen vier fünf", None, False),
        ("bom dia eu quero pagar a conta do meu cartão", None, False),
        ("カード 番号 は 的 です", None, False),
    ],
)
def test_unsupported_language_is_refused(script, language, is_supported):
    if is_supported:
        assert redact_script(script, language=language)[1] == []
    else:
        with pytest.raises(InputError, match="English, Mandarin and Spanish"):
            redact_script(script, language=language)
