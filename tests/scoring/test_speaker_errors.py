"""Speaker labels from every source, and the metrics that use them."""

import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from duologue import InputError, Turn, compare, score_turns, score_words
from duologue.formats.rttm import format_rttm
from duologue.scoring.wer import speaker_errors, time_constrained

pytestmark = pytest.mark.filterwarnings("error::duologue.DuologueWarning")

STM = "call 1 agent 0 2 how can i help\ncall 1 customer 2 4 my card is lost\n"
TURNS = [Turn(0, 2, "agent"), Turn(2, 4, "customer")]
WORDS = ["how", "can", "i", "help", "my", "card", "is", "lost"]


def generate_stm(rng, recording_count=25):
    lines = []
    for recording in range(recording_count):
        speaker_count = rng.randint(1, 4)
        for _ in range(rng.randint(2, 15)):
            start, speaker = rng.randrange(80) / 2, rng.randrange(speaker_count)
            text = " ".join(rng.choices(["a", "b", "cc", "ddd"], k=rng.randint(1, 9)))
            end = start + rng.choice([0.5, 1, 2.37, 9])
            lines.append(f"r{recording} 1 s{speaker} {start} {end:.2f} {text}\n")
    return "".join(lines)


@pytest.mark.parametrize(("collar", "block_words"), [(0, 128), (0.5, 2), (5, 3), (5, 128)])
def test_tcpwer_and_cpwer_match_meeteval(collar, block_words, write, library, monkeypatch):
    api = library("meeteval.wer.api")
    monkeypatch.setattr(time_constrained, "MAX_BLOCK_WORDS", block_words)
    monkeypatch.setattr(speaker_errors, "MAX_PYTHON_PAIRS", block_words)
    rng = random.Random(collar + block_words)
    paths = write("r.stm", generate_stm(rng)), write("h.stm", generate_stm(rng))
    actual = score_words(*paths, collar=collar).recordings
    expected = api.tcpwer(*paths, collar=Decimal(str(collar)))
    assert {key: value.time_constrained_errors for key, value in actual.items()} == {
        key: value.errors for key, value in expected.items()
    }
    assert {key: value.errors for key, value in actual.items()} == {
        key: value.errors for key, value in api.cpwer(*paths).items()
    }


def test_seglst_scores_as_stm(write):
    rng, paths = random.Random(0), []
    for name in "rh":
        rows = [line.split(None, 5) for line in generate_stm(rng).splitlines()]
        keys = "session_id", "speaker", "start_time", "end_time", "words"
        values = ((r, s, float(start), float(end), text) for r, _, s, start, end, text in rows)
        write(f"{name}.json", json.dumps([dict(zip(keys, v, strict=True)) for v in values]))
        paths.append(write(f"{name}.stm", "\n".join(map(" ".join, rows))))
    actual, expected = score_words("r.json", "h.json"), score_words(*paths)
    assert actual.recordings == expected.recordings


def format_deepgram(speakers, delay=0):
    words = [
        {"word": word, "start": k / 2 + delay, "end": k / 2 + 0.5 + delay, "speaker": int(speaker)}
        for k, (word, speaker) in enumerate(zip(WORDS, speakers, strict=True))
    ]
    alternative = {"transcript": " ".join(WORDS), "words": words}
    return json.dumps({"metadata": {}, "results": {"channels": [{"alternatives": [alternative]}]}})


def test_vendor_speakers_in_every_command(write, duologue):
    write("ref.stm", STM)
    write("ref.rttm", format_rttm("call", TURNS))
    write("a.json", format_deepgram("00001111"))
    write("b.json", format_deepgram("00000111"))
    total = duologue("score", "words", "ref.stm", "b.json", "--json").json["total"]
    assert [total[name] for name in ("wer", "cpwer", "tcpwer", "wder")] == [0, 0.25, 0.25, 0.125]
    result = duologue("score", "turns", "ref.rttm", "b.json", "--collar", 0, "--json")
    assert (result.json["total"]["der"], result.stderr) == (0.125, "")
    for metric, rate in ("cpwer", 0.25), ("tcpwer", 0.25), ("wder", 0.125):
        result = duologue("compare", "ref.stm", "a.json", "b.json", "--metric", metric, "--json")
        assert result.json["rates"] == {"a.json": 0, "b.json": rate}
    assert compare("ref.rttm", "a.json", "b.json", collar=0).rates == {"a.json": 0, "b.json": 0.125}


def test_vendor_files_are_matched_by_name(write):
    write("ref.rttm", format_rttm("call", TURNS) + format_rttm("other", TURNS))
    write("ref.stm", STM + STM.replace("call", "other"))
    write("out/call.json", format_deepgram("00001111"))
    write("out/other.json", format_deepgram("00000000"))
    assert score_turns("ref.rttm", "out", collar=0).der == 0.25
    assert score_words("ref.stm", "out").wder == 0.25
    with pytest.raises(InputError, match="reference has call, other, but the hypothesis has x"):
        score_turns("ref.rttm", write("x.json", format_deepgram("00001111")))


def test_only_tcpwer_counts_wrong_times(write):
    paths = write("r.stm", STM), write("h.json", format_deepgram("00001111", delay=30))
    score = score_words(*paths)
    assert (score.cpwer, score.tcpwer) == (0, 2)
    assert score_words(*paths, collar=31).tcpwer == 0


def test_missing_speakers_and_times_are_reported(write):
    write("r.stm", STM)
    write("plain.json", json.dumps({"segments": [{"start": 0, "end": 4, "text": "how can i"}]}))
    write("untimed.stm", "call 1 a 0 0 how can i help\ncall 1 b 0 0 my card is lost\n")
    score = score_words("r.stm", "untimed.stm")
    assert (score.cpwer, score.tcpwer) == (0, None)
    assert score_words("r.stm", "plain.json").cpwer is None
    with pytest.raises(InputError, match="tcpWER needs times"):
        compare("r.stm", "r.stm", "untimed.stm", metric="tcpwer")
    with pytest.raises(InputError, match="WDER needs speaker labels"):
        compare("r.stm", "r.stm", "plain.json", metric="wder")
    with pytest.raises(InputError, match="no speaker labels"):
        score_turns(TURNS, "plain.json")


def test_speakers_in_ctm_and_stm(write):
    rows = (f"call 1 {k / 2} 0.5 {word} NA lex s{k > 4}\n" for k, word in enumerate(WORDS))
    paths = write("r.stm", STM), write("h.ctm", "".join(rows))
    for whole_recordings in False, True:
        score = score_words(*paths, whole_recordings=whole_recordings)
        assert (score.wer, score.cpwer, score.wder) == (0, 0.25, 0.125)
    assert score_turns(*paths, collar=0).der == 0.125


def test_speaker_limit(write):
    lines = [f"x 1 s{k} {k} {k + 1} w{k} a\n" for k in range(2001)]
    score = score_words(write("r.stm", "".join(lines[:2000])), "r.stm")
    assert (score.cpwer, score.tcpwer, score.wder) == (0, 0, 0)
    with pytest.raises(InputError, match="2001 speakers, over the limit of 2000"):
        score_words("r.stm", write("h.stm", "".join(lines)))


@pytest.mark.parametrize("options", [{}, {"split_hyphens": True}, {"optional_words": True}])
def test_own_outputs_read_back(options, write, duologue):
    words = ["so", "{", "a", "/", "b}", "is", "{x}", "done"]
    document = {"format": 1, "recording": "call", "duration": 4}
    document["turns"] = [turn._asdict() for turn in TURNS]
    document["words"] = [
        {"start": k / 2, "end": k / 2 + 0.5, "word": word, "speaker": TURNS[k > 3].speaker}
        for k, word in enumerate(words)
    ]
    write("call.json", json.dumps(document))
    write("out/data/text", "call-agent!0 so { a /\ncall-customer!1 b} is {x} done\n")
    write("out/data/segments", "call-agent!0 call 0 2\ncall-customer!1 call 2 4\n")
    write("out/data/utt2spk", "call-agent!0 call-agent\ncall-customer!1 call-customer\n")
    write("call.stm", "call 1 agent 0 2 so \\{ a /\ncall 1 customer 2 4 b\\} is \\{x\\} done\n")
    for path in map(Path, ("call.json", "call.stm", "out", "out/data")):
        score = score_words(path, "call.json", **options)
        assert (score.words, score.wer, score.cpwer, score.tcpwer) == (8, 0, 0, 0)
        assert score_turns(path, "call.json", identity=True).der == 0
    by_id = score_words("out/data/", {"call-agent!0": "so", "call-customer!1": "is done"})
    assert (by_id.words, by_id.deletions) == (8, 5)
