from itertools import groupby

import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from duologue.calls.cues import CueScores, read_cues, score_cues
from duologue.calls.roles import assign_roles, assign_speaker_ids
from duologue.core.errors import InputError
from duologue.core.types import Diarization, Sound, Speaker, Turn, Word
from duologue.formats.rttm import read_rttm


def build_diarization(script, start=1.0, **fields):
    """Parse `a3 b2 music40`: speakers or sounds with durations in seconds; `_` is silence."""
    turns, sounds, time = [], [], start
    for step in script.split():
        label = step.rstrip("0123456789.")
        end = time + float(step[len(label) :] or 3)
        if label in ("music", "tone"):
            sounds.append(Sound(time, end, label))
        elif label != "_":
            turns.append(Turn(time, end, label))
        time = end + 0.4
    names = dict.fromkeys(turn.speaker for turn in turns)
    speakers = tuple(Speaker(name, **fields.get(name, {})) for name in names)
    return Diarization(time, tuple(turns), speakers, tuple(sounds))


def get_roles(diarization, **evidence):
    return {
        s.id: (s.role, s.role_evidence) for s in assign_roles(diarization, **evidence) if s.role
    }


def build_expected(evidence):
    return {"a": ("agent", evidence), "c": ("customer", evidence)}


VOICE = {"role": "agent", "role_evidence": "voice"}


@pytest.mark.parametrize(
    "script",
    [
        "a c",
        "a c a c",
        "c0.1 a c a c",  # a click
        "c0.45 _8 a c a c",  # a breath, long before anyone speaks
        "tone6 a c a c",
        "a tone0.5 c a c",  # key presses
        "a music40 c a c",
        "c8 tone6 a c a c",  # an announcement mistaken for the customer, then ringing
        "music9 c5 music9 a c a c",
        "r8 a c",
        "r8 a c a c a c",
        "r8 r5 tone6 a c a c",
        "r8 c0.2 a c a c",
        "r music9 c2 music9 r a c a c",
        "r music9 r music9 c1 music9 r tone4 a c a c",
        "a c a music20 r music20 r music20 a c a",
        "a c a r20 a c a",
        "r a c r a c a c",
        "r a c a c a _9 r _9 a c a _9 r _9 a c",
        "a c a c a music30 b c b c b c b",  # nothing says that the newcomer is an agent
        "a c d a c d a c d",
        "a _9 c _9 a _9 c _9 r",
    ],
)
def test_the_agent_opens_the_conversation(script):
    assert get_roles(build_diarization(script)) == build_expected("opening")


@pytest.mark.parametrize("script", ["c a c a", "c0.4 _2.5 a c a", "r9 tone4 c a c a"])
def test_first_option_gives_the_role_of_the_first_speaker(script):
    assert get_roles(build_diarization(script), first="customer") == build_expected("opening")


def test_a_bare_hello_is_the_customers_unless_the_user_says_otherwise():
    assert get_roles(build_diarization("c0.5 a4 c a")) == build_expected("greeting")
    assert get_roles(build_diarization("a0.5 c4 a c"), first="agent") == build_expected("opening")
    assert get_roles(build_diarization("a0.5 c0.5 a4 c")) == build_expected("opening")


CLOSING = "a4 c1.5 a3 c0.6 a2.5 c0.4 _2"


def test_late_start_gets_roles_from_the_rest_of_the_conversation():
    speakers = assign_roles(build_diarization(f"c4 a2 c3 {CLOSING}", start=0))
    assert [(s.role, s.role_evidence) for s in speakers] == [
        ("customer", "conversation"),
        ("agent", "conversation"),
    ]
    assert 0.9 < speakers[0].role_confidence == speakers[1].role_confidence < 1


def test_confidence_grows_with_agreeing_evidence():
    def get_confidence(script, **options):
        return assign_roles(build_diarization(script, **options))[0].role_confidence

    assert get_confidence("a c a c", start=0.15) < get_confidence("a c a c")
    assert get_confidence("a c a c") < get_confidence(f"a c {CLOSING}")


def test_even_evidence_gives_no_roles():
    """A longer and longer pause before the second speaker gradually outweighs the opening."""
    results = [
        assign_roles(build_diarization(f"x y x _{tenths / 10} y x y", start=0.15))[0]
        for tenths in range(10, 70, 2)
    ]
    assert [role for role, _ in groupby(s.role for s in results)] == ["agent", None, "customer"]
    assert all((s.role is None) == (s.role_confidence is None) for s in results)


def test_live_call_has_no_closing():
    diarization = build_diarization("x4 y3 x3 y4 x3 y3 x1.1 _2", start=0)
    assert get_roles(diarization)["x"][0] == "customer"
    assert get_roles(diarization, is_in_progress=True) == {}


@pytest.mark.parametrize("opening", ["c4", "a4"])
def test_late_start_of_a_long_call_makes_the_talkative_side_the_agent(opening):
    assert get_roles(build_diarization(f"{opening} a6 c3", start=0))[opening[0]][0] == "agent"
    roles = get_roles(build_diarization(opening + " a6 c3" * 15, start=0))
    assert (roles["a"][0], roles["c"][0]) == ("agent", "customer")


def test_stated_facts_outrank_the_role_model():
    diarization = build_diarization(f"c4 a2 c3 {CLOSING}", start=0)
    assert get_roles(diarization, direction="outbound") == build_expected("direction")
    assert get_roles(diarization, direction="inbound")["c"] == ("agent", "direction")
    assert get_roles(diarization, direction="outbound", first="agent")["c"] == ("agent", "opening")
    cues = {"a": CueScores(agent=3)}
    assert get_roles(diarization, direction="inbound", cues=cues) == build_expected("words")
    assert {s.role_confidence for s in assign_roles(diarization, direction="inbound")} == {1}


@pytest.mark.parametrize("evidence", [{}, {"agent_channel": 0}, {"first": "agent"}])
@pytest.mark.parametrize(
    "script",
    [
        "f1.5 a9 c a9 c a9 c",
        "f3 c a9 c a9 c a9",
        "a9 g0.6 a9 c9 a9 c9",
        "f0.6 c4 f0.6 c4 f0.6 c4 a9 c4 a9 c4 a9",
    ],
)
def test_roles_go_to_the_main_voice_of_a_channel(script, evidence):
    channels = {name: {"channel": int(name in "cg")} for name in "acfg"}
    roles = get_roles(build_diarization(script, **channels), **evidence)
    assert roles.keys() == {"a", "c"}
    if evidence:
        assert (roles["a"][0], roles["c"][0]) == ("agent", "customer")


def test_role_model_on_real_calls(data):
    """The reference turns of calls that the model was not fitted on, as recorded."""
    agent_roles = []
    for path in sorted(data.glob("calls/mono/[achs]*.flac")):
        turns = sorted(read_rttm(path.with_suffix(".rttm"))[path.stem])
        speakers = (Speaker("agent"), Speaker("customer"))
        diarization = Diarization(soundfile.info(path).duration, tuple(turns), speakers)
        agent_roles.append(assign_roles(diarization)[0].role)
    assert len(agent_roles) == 11
    assert agent_roles.count("agent") >= 9
    assert agent_roles.count("customer") <= 1


def test_one_voice_has_a_role_only_on_evidence():
    assert (
        get_roles(build_diarization("c c c"))
        == get_roles(build_diarization("c x0.1"))
        == get_roles(build_diarization(""))
        == {}
    )
    assert get_roles(build_diarization("c c"), first="customer") == {"c": ("customer", "opening")}
    assert get_roles(build_diarization("c", c={"channel": 1}), agent_channel=0) == {
        "c": ("customer", "channel")
    }
    assert get_roles(build_diarization("a"), cues={"a": CueScores(agent=4)}) == {
        "a": ("agent", "words")
    }


def test_evidence_is_ranked():
    words_for_a = {"a": CueScores(agent=3), "c": CueScores(customer=1)}
    words_for_c = {"c": CueScores(agent=9)}
    split = build_diarization("c a c a", c={"channel": 0}, a={"channel": 1})
    enrolled = build_diarization("c a c a", c={"channel": 0}, a={"channel": 1, **VOICE})
    assert get_roles(split, cues=words_for_a) == build_expected("words")
    assert get_roles(split, cues=words_for_c, agent_channel=1) == build_expected("channel")
    assert get_roles(enrolled, cues=words_for_c, agent_channel=0) == build_expected("voice")
    assert get_roles(
        build_diarization("a c a c"), cues={"c": CueScores(agent=2)}
    ) == build_expected("opening")


def test_announcement_on_the_agent_channel_is_not_an_agent():
    diarization = build_diarization(
        "r9 a c a c", r={"channel": 1}, a={"channel": 1}, c={"channel": 0}
    )
    assert get_roles(diarization, agent_channel=1) == build_expected("channel")


def test_ivr_in_dialogue_is_not_an_agent():
    diarization = build_diarization("r c r c r a c a c")
    assert get_roles(diarization, cues={"r": CueScores(agent=3, recording=6)}) == build_expected(
        "opening"
    )
    assert get_roles(
        build_diarization("a c a c"), cues={"a": CueScores(recording=3)}
    ) == build_expected("opening")


@pytest.mark.parametrize(
    ("fields", "evidence", "name"),
    [
        ({"b": VOICE}, {}, "voice"),
        ({n: {"channel": int(n == "c")} for n in "abc"}, {"agent_channel": 0}, "channel"),
        ({}, {"cues": {"a": CueScores(agent=6), "b": CueScores(agent=4)}}, "words"),
        ({}, {"cues": {"b": CueScores(agent=4)}}, "words"),
    ],
)
def test_after_a_transfer_both_are_agents(fields, evidence, name):
    assigned = get_roles(build_diarization("a c a c a music30 b c b c", **fields), **evidence)
    assert {k: role for k, (role, _) in assigned.items()} == {
        "a": "agent",
        "b": "agent",
        "c": "customer",
    }
    assert assigned["b"][1] == name


def test_ids_are_names_then_roles_then_numbers():
    diarization = build_diarization("r a c a c music9 Ann c Ann c b c b", Ann=VOICE)
    ids = assign_speaker_ids(diarization.speakers, assign_roles(diarization))
    assert ids == {"r": "speaker_1", "a": "agent", "c": "customer", "Ann": "Ann", "b": "speaker_2"}


STEPS = st.tuples(st.sampled_from([*"abcd_", "music", "tone"]), st.sampled_from([0.1, 0.4, 3, 9]))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(STEPS, max_size=12),
    st.sampled_from([None, "agent", "customer"]),
    st.sampled_from([None, 0]),
    st.dictionaries(st.sampled_from("abcd"), st.builds(CueScores, *[st.integers(0, 6)] * 3)),
    st.booleans(),
)
def test_any_call_has_one_customer_at_most_and_distinct_ids(steps, first, channel, cues, enrolled):
    fields = {n: {"channel": i % 2} for i, n in enumerate("abcd")} | {
        "d": VOICE if enrolled else {}
    }
    diarization = build_diarization(
        " ".join(f"{label}{seconds}" for label, seconds in steps), **fields
    )
    speakers = assign_roles(diarization, first=first, agent_channel=channel, cues=cues)
    assert sum(speaker.role == "customer" for speaker in speakers) <= 1
    assert all(bool(speaker.role) == bool(speaker.role_evidence) for speaker in speakers)
    assert all(bool(s.role) == (0.5 < (s.role_confidence or 0) <= 1) for s in speakers)
    assert len(set(assign_speaker_ids(diarization.speakers, speakers).values())) == len(speakers)


def build_words(**texts):
    return [Word(0, 1, word, label) for label, text in texts.items() for word in text.split()]


@pytest.mark.parametrize(
    ("agent", "customer"),
    [
        ("Good morning. How MAY I help you?", "Hi, I’d like to cancel."),
        ("Buenos dias, ¿en que le puedo ayudar?", "Hola, quería reservar una mesa."),
        ("您好，请问有什么可以帮您？", "我想查一下余额。"),
        ("您 好 很 高 興 為 您 服 務", "喂 你 好"),
    ],
)
def test_words_give_roles_in_each_language(agent, customer):
    cues = score_cues(build_words(a=agent, c=customer))
    assert get_roles(build_diarization("c a c a"), cues=cues) == build_expected("words")


def test_a_cue_matches_whole_words_only():
    assert score_cues(build_words(a="desire anything elsewhere")) == {"a": CueScores()}


def test_the_agents_name_is_a_cue():
    cues = score_cues(
        build_words(a="Hello, this is Maria.", c="Hi Maria."), agent_name="Maria Lopez"
    )
    assert get_roles(build_diarization("c a c a"), cues=cues) == build_expected("words")


def test_users_add_cues(tmp_path):
    path = tmp_path / "de.toml"
    path.write_bytes('agent = ["was kann ich (|noch) für Sie tun"]\r\n'.encode("utf-8-sig"))
    words = build_words(a="Was kann ich für Sie tun?", c="Hallo")
    assert score_cues(words)["a"] == CueScores()
    assert get_roles(
        build_diarization("c a c a"), cues=score_cues(words, read_cues(path))
    ) == build_expected("words")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("agent: hello", "not TOML"),
        ('boss = ["hello"]', "no list 'boss'"),
        ('agent = "hello"', "not a list"),
        (f'agent = ["{"(a|b)" * 40}"]', "variants"),
    ],
)
def test_malformed_cue_file_is_reported_with_its_path(tmp_path, text, cause):
    (path := tmp_path / "cues.toml").write_text(text)
    with pytest.raises(InputError, match=f"cues.toml: .*{cause}"):
        read_cues(path)
