import numpy as np
import pytest

from duologue.calls.call import Call
from duologue.calls.metrics import COLUMNS
from duologue.core.types import Sound, Speaker, Turn, Word, join_turns

PARTIES = Speaker("a", "agent", "opening"), Speaker("c", "customer", "opening")


def build_call(duration, *turns, speakers=PARTIES, **fields):
    return Call("x", duration, tuple(sorted(Turn(*turn) for turn in turns)), speakers, **fields)


def test_metrics_match_manual_calculation():
    call = build_call(
        100,
        *[(1, 10, "a"), (4, 4.5, "c"), (12, 15, "a")],  # a back-channel inside a monologue
        *[(14, 20, "c"), (21, 25, "a")],  # an interruption
        *[(60, 62, "c"), (65, 66, "a"), (72, 80, "c")],  # after a hold; exactly 3 s; music
        sounds=(Sound(66.5, 71.5, "music"), Sound(81, 85, "music"), Sound(85, 95, "tone")),
        words=(Word(1, 2, "w", "a"),) * 34,
    )
    metrics = call.metrics
    assert metrics["non_talk_stretches"] == [
        {"start": start, "end": end} for start, end in [(25, 60), (66, 72), (80, 100)]
    ]
    totals = [metrics[key] for key in ("silence", "non_talk", "hold_estimate", "overlap")]
    assert totals == [68, 61, 41, 1.5]
    assert metrics["speakers"]["a"] == {
        "talk_time": 17,
        "talk_ratio": pytest.approx(17 / 33.5, abs=1e-4),
        "talk_share_of_duration": 0.17,
        "interruptions": 0,
        "interruption_overlap": 0,
        "longest_monologue": 14,
        "response_latency_median": 2,
        "response_latency_max": 3,
        "words": 34,
        "words_per_minute": 120,
    }
    customer = metrics["roles"]["customer"]
    assert (customer["interruptions"], customer["interruption_overlap"]) == (1, 1)
    assert customer["response_latency_median"] == customer["response_latency_max"] == -1
    assert customer["words_per_minute"] == 0
    assert metrics["interruption_stretches"] == [{"start": 14, "end": 20, "speaker": "c"}]
    assert metrics["monologue_stretches"] == [
        {"start": 1, "end": 15, "speaker": "a"},
        {"start": 72, "end": 80, "speaker": "c"},
    ]


def test_every_long_monologue_is_listed():
    call = build_call(99, (0, 30, "a"), (31, 33, "c"), (34, 54, "a"), (55, 56, "c"), (57, 76, "a"))
    starts = [stretch["start"] for stretch in call.metrics["monologue_stretches"]]
    assert starts == [0, 31, 34]


def test_unreliable_interruptions_are_null_with_a_reason():
    call = build_call(9, (0, 5, "a"), (4, 6, "c"), interruptions_null_reason="mono")
    assert call.metrics["null_reasons"] == {"interruptions": "mono"}
    assert call.metrics["interruption_stretches"] == []
    assert {value for key, value in call.row().items() if "interruption" in key} == {None}
    assert "interruptions" not in call.render()


@pytest.mark.parametrize(
    ("turn", "count"),
    [((4, 6), 1), ((4.2, 5.2), 1), ((4.5, 5.4), 0), ((1, 4), 0), ((5, 8), 0), ((0, 8), 0)],
)
def test_interruption_requires_overlap_duration_and_later_end(turn, count):
    assert build_call(9, (0, 5, "a"), (*turn, "c")).metrics["interruptions"] == count


@pytest.mark.parametrize(
    ("other_turn", "second_start", "expected"),
    [(None, 8, 12), (None, 8.1, 5), ((5.5, 6.4), 7, 11), ((5.5, 6.5), 7, 5), ((2, 4), 7, 11)],
)
def test_a_monologue_bridges_pauses_and_back_channels(other_turn, second_start, expected):
    others = [(*other_turn, "c")] if other_turn else []
    call = build_call(20, (0, 5, "a"), (second_start, second_start + 4, "a"), *others)
    assert call.metrics["speakers"]["a"]["longest_monologue"] == expected


def test_thresholds_are_applied_and_recorded():
    turns = (0, 5, "a"), (15, 20, "c")
    metrics = build_call(20, *turns, provenance={"options": {"hold_seconds": 10}}).metrics
    assert metrics["hold_estimate"] == metrics["thresholds"]["hold_seconds"] == 10
    assert metrics["speakers"]["c"]["response_latency_max"] is None
    assert build_call(20, *turns).metrics["speakers"]["c"]["response_latency_max"] == 10


def test_ratios_over_zero_are_null():
    metrics = build_call(0).metrics["speakers"]["a"]
    assert (
        metrics["talk_ratio"]
        is metrics["talk_share_of_duration"]
        is metrics["words_per_minute"]
        is None
    )


def test_row_combines_both_agents_of_a_transfer():
    speakers = (*PARTIES, Speaker("b", "agent", "words"), Speaker("r"))
    call = build_call(20, (0, 2, "r"), (2, 5, "a"), (5, 9, "c"), (9, 10, "b"), speakers=speakers)
    row = call.row()
    assert tuple(row) == COLUMNS
    assert (row["agent_talk_time"], row["agent_talk_ratio"], row["speakers"]) == (4, 0.4, 4)
    assert build_call(5, speakers=()).row()["customer_talk_time"] is None


@pytest.mark.parametrize("seed", range(20))
def test_times_match_a_count_of_frames(seed):
    rng = np.random.default_rng(seed)
    starts, names = rng.integers(0, 1500, 40), rng.choice(list("acx"), 40)
    intervals = zip(starts, starts + rng.integers(1, 60, 40), names, strict=True)
    turns = join_turns(Turn(int(s) / 10, int(e) / 10, str(name)) for s, e, name in intervals)
    activity = np.zeros((3, 1600), bool)
    for turn in turns:
        activity["acx".index(turn.speaker), round(turn.start * 10) : round(turn.end * 10)] = True
    speaker_counts = activity.sum(axis=0)
    pauses = map(len, "".join(" " if count else "." for count in speaker_counts).split())
    metrics = build_call(160, *turns, speakers=(*PARTIES, Speaker("x"))).metrics
    assert metrics["silence"] == (speaker_counts == 0).sum() / 10
    assert metrics["overlap"] == (speaker_counts > 1).sum() / 10
    assert metrics["non_talk"] == sum(pause for pause in pauses if pause > 30) / 10
    assert metrics["speakers"]["x"]["talk_time"] == activity[2].sum() / 10
