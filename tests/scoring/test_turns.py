import json
import random
import re
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from duologue import (
    DuologueWarning,
    InputError,
    Speaker,
    Turn,
    UsageError,
    Word,
    score_turns,
    score_words,
)
from duologue.formats.rttm import format_rttm
from duologue.scoring.assignment import solve_assignment

pytestmark = pytest.mark.filterwarnings("ignore::duologue.DuologueWarning")

CALL = [Turn(0, 4, "agent"), Turn(4, 10, "customer")]


def generate_turns(rng, prefix):
    turns = []
    for speaker in range(rng.randint(1, 5)):
        time = rng.uniform(0, 10)
        while time < 90:
            start, time = time, round(time + rng.uniform(0.1, 8), 3)
            turns.append(Turn(start, time, f"{prefix}{speaker}"))
            time += rng.uniform(0.01, 25)
    return turns


@pytest.mark.parametrize(("collar", "skip_overlap"), [(0, False), (0.25, False), (0.25, True)])
def test_times_match_md_eval(collar, skip_overlap, write, sctk):
    rng, names = random.Random(collar), [f"r{k}" for k in range(25)]
    for side in "ref", "hyp":
        write(
            f"{side}.rttm", "".join(format_rttm(name, generate_turns(rng, side)) for name in names)
        )
    write("u.uem", "".join(f"{name} 1 3.00005 40.00005\n{name} 1 45.00005 200\n" for name in names))
    flags = ["-af", "-c", collar, "-u", "u.uem", *["-1"] * skip_overlap]
    report = sctk("md-eval", *flags, "-r", "ref.rttm", "-s", "hyp.rttm")
    score = score_turns(
        "ref.rttm", "hyp.rttm", uem="u.uem", collar=collar, skip_overlap=skip_overlap
    )
    blocks = dict(re.findall(r"Diarization for (?:f=)?(\w+) \*\*\*(.*?)OVERALL", report, re.S))
    for name, actual in [*score.recordings.items(), ("ALL", score)]:
        times = re.findall(r"(?:SPEAKER|SPEAKER ERROR) TIME = *([\d.]+)", blocks[name])
        assert actual[:4] == pytest.approx([*map(float, times)], abs=0.02), name


@pytest.mark.parametrize(("system", "der"), [("vb", 21.50), ("sc", 23.56), ("rpn", 25.43)])
def test_ami(system, der, data):
    directory = data / "scoring/ami"
    score = score_turns(directory / "ref.rttm", directory / f"{system}.rttm", collar=0)
    assert round(100 * score.der, 2) == der


def test_ami_with_uem(data, duologue):
    ref, hyp, uem = (
        data / "scoring/ami_uem" / name for name in ("ref.rttm", "vbx.rttm", "test.uem")
    )
    total = duologue("score", "turns", ref, hyp, "--uem", uem, "--collar", 0, "--json").json[
        "total"
    ]
    metrics = total["scored"], 100 * total["der"], 100 * total["jer"]
    assert metrics == pytest.approx((30713.92, 22.42, 27.34), abs=0.005)


@pytest.mark.parametrize(("case", "der"), [(1, 0), (2, 0), (3, 0), (4, 23.27), (6, 0)])
def test_nist_test_cases(case, der, data):
    stem = data / f"scoring/sctk/md-eval/sd_test{case}"
    files = f"{stem}.ref.rttm", f"{stem}.sys.rttm"
    score = score_turns(*files, uem=f"{stem}.uem", collar=0, skip_overlap=True)
    assert round(100 * score.der, 2) == der


def test_assignment_is_optimal():
    rng = np.random.default_rng(0)
    for _ in range(300):
        costs = rng.integers(-5, 5, size=rng.integers(1, 9, size=2))
        pairs = solve_assignment(costs.tolist())
        assert len({i for i, _ in pairs}) == len({j for _, j in pairs}) == min(costs.shape)
        assert sum(costs[pair] for pair in pairs) == costs[linear_sum_assignment(costs)].sum()


def test_collar_is_on_each_side():
    assert score_turns(CALL, CALL).scored == pytest.approx(10 - 4 * 0.25)
    late = [Turn(0, 4.25, "a"), Turn(4.25, 10, "b")]
    assert score_turns(CALL, late).der == 0
    assert score_turns(CALL, late, collar=0.125).confusion == pytest.approx(0.125)


def test_false_alarm_before_the_first_reference_turn_counts(write, duologue):
    write("r.rttm", format_rttm("x", [Turn(5, 10, "a")]))
    write("h.rttm", format_rttm("x", [Turn(1, 10, "b")]))
    command = "score", "turns", "r.rttm", "h.rttm", "--collar", 0
    recording = duologue(*command, "--json").json["recordings"]["x"]
    assert (recording["false_alarm"], recording["regions"]) == (4, [[1, 10]])
    assert "1.00-10.00" in duologue(*command).stdout
    limited = duologue(*command, "--uem", write("u.uem", "x 1 5 10\n"), "--json")
    assert limited.json["total"]["der"] == 0
    assert "4.00 s of speech is outside the UEM" in limited.stderr


def test_recording_on_one_side_only(write):
    two_recordings, one_recording = {"x": CALL, "y.1": CALL}, {"x": CALL}
    with pytest.warns(DuologueWarning, match=r"y\.1; scored as all missed"):
        assert score_turns(two_recordings, one_recording, collar=0).missed == 10
    with pytest.warns(DuologueWarning, match=r"y\.1; scored as false alarm"):
        score = score_turns(one_recording, two_recordings, collar=0)
    assert (score.false_alarm, score.recordings["y.1"].der) == (10, None)
    with pytest.warns(DuologueWarning, match=r"y\.1; not scored"):
        assert score_turns(one_recording, two_recordings, uem=write("u.uem", "x 1 0 10")).der == 0
    with pytest.warns(DuologueWarning, match="no region for x"):
        assert (
            score_turns(
                two_recordings, two_recordings, uem=write("v.uem", "y.1 1 0 2"), collar=0
            ).scored
            == 12
        )


def test_overlap_of_a_speaker_with_itself_is_not_overlap():
    doubled = [Turn(0, 6, "a"), Turn(4, 10, "a"), Turn(9, 10, "b")]
    assert score_turns(doubled, doubled, collar=0, skip_overlap=True).scored == 9


def test_noscore_rows_are_excluded(write):
    ref = write("r.rttm", format_rttm("x", CALL) + "NOSCORE x 1 2 3 <NA> <NA> <NA> <NA>\n")
    assert score_turns(ref, CALL, collar=0).scored == 7


def test_swapped_roles_are_errors_by_identity_and_for_the_customer():
    swapped = [Turn(0, 4, "customer"), Turn(4, 10, "agent")]
    score = score_turns(CALL, swapped, collar=0)
    assert (score.der, score.customer.f) == (0, 0)
    assert score_turns(CALL, swapped, collar=0, identity=True).der == 1


def test_customer_f_is_of_averages_over_calls():
    hypotheses = {"x": [Turn(7, 10, "customer")], "y": [Turn(0, 10, "customer")]}
    customer = score_turns({"x": CALL, "y": CALL}, hypotheses).customer
    assert customer == pytest.approx((0.75, 0.8))
    assert customer.f == pytest.approx(2 * 0.75 * 0.8 / 1.55)


def test_role_is_independent_of_speaker_id(write):
    turns = [Turn(0, 4, "Kim"), Turn(4, 10, "Sam Lee")]
    speakers = [Speaker("Kim", "agent"), Speaker("Sam Lee", "customer")]
    write("ref/a.rttm", format_rttm("my call", CALL))
    write("out/a.rttm", format_rttm("my call", turns))
    document = {"format": 1, "recording": "my call", "duration": 10}
    document |= {"turns": [t._asdict() for t in turns], "speakers": [s._asdict() for s in speakers]}
    call = SimpleNamespace(recording="my call", turns=turns, speakers=speakers)
    for hypothesis in write("out/a.json", json.dumps(document)), "out", call, [call]:
        score = score_turns("ref", hypothesis, identity=True)
        assert (score.der, score.customer.f, score.scored) == (0, 1, 9)


def test_channels_are_scored_separately_unless_none_is_shared(write):
    line = "SPEAKER x {} {} 5 <NA> <NA> {}\n"
    ref = write("r.rttm", line.format("A", 0, "a") + line.format("B", 5, "b"))
    crossed = write("h.rttm", line.format("B", 0, "a") + line.format("A", 5, "b"))
    assert score_turns(ref, crossed, collar=0).der == 2
    mono = write("m.rttm", line.format(1, 0, "a") + line.format(1, 5, "b"))
    with pytest.warns(DuologueWarning, match="channels were ignored"):
        assert score_turns(ref, mono).der == 0


def test_invalid_inputs_are_rejected(write):
    for name in "a", "b":
        write(f"twice/{name}.rttm", format_rttm("x", CALL))
    with pytest.raises(InputError, match="also in"):
        score_turns("twice", CALL)
    with pytest.raises(UsageError, match="collar"):
        score_turns(CALL, CALL, collar=float("nan"))
    with pytest.raises(InputError, match="2001 speakers"):
        score_turns(CALL, [Turn(k, k + 1, str(k)) for k in range(2001)])


def test_call_is_not_scored_against_another_recording(write):
    reference = write("r.rttm", format_rttm("x", CALL))
    call = SimpleNamespace(recording="y", turns=CALL, speakers=(), words=[Word(0, 1, "a", "s")])
    for sides in (reference, call), (call, reference):
        with pytest.raises(InputError, match="use the same recording id"):
            score_turns(*sides)
    with pytest.raises(InputError, match="lacks the id y"):
        score_words(write("r.stm", "x 1 s 0 1 a"), call)
    assert score_turns(reference, call.turns).der == 0
    call.recording = "audio"  # The default for an array.
    assert score_turns(reference, call).der == score_words("r.stm", call).wer == 0
    with pytest.raises(InputError, match="an unnamed recording"):
        score_turns({"x": CALL, "y": CALL}, CALL)
