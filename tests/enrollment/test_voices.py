import io
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from synthetic_speech import (
    RATE,
    build_conversation,
    diarize,
    get_speaker_samples,
    load_demo_samples,
)

import duologue
from duologue import InputError, UsageError, demo
from duologue.audio.encoder import encode_audio, write_audio
from duologue.cli.main import cli
from duologue.diarization.model_file import get_shipped_model_path, read_model, write_model
from duologue.enrollment.voices_file import read_voices_file, write_voices_file
from duologue.simulation.channel import TelephoneChannel


def get_sample(voice, seconds=12):
    """Return the end of a speaker's speech; the test calls use its start."""
    return get_speaker_samples(voice)[-int(seconds * RATE) :], RATE


def identify_speakers(first, second, **options):
    samples = sum(build_conversation([first, second] * 3)[0].values())
    call = diarize(TelephoneChannel().apply(samples, np.random.default_rng(0)), **options)
    return [(speaker.id, speaker.role, speaker.role_evidence) for speaker in call.speakers]


@pytest.fixture
def voices(tmp_path):
    duologue.enroll("Ann", get_sample("agent"), voices=tmp_path / "voices.npz")
    return tmp_path / "voices.npz"


def test_enrolled_speaker_is_identified_and_impostor_is_rejected(voices):
    assert identify_speakers("customer", "agent", voices=voices) == [
        ("customer", "customer", "voice"),
        ("Ann", "agent", "voice"),
    ]
    assert "Ann" not in str(identify_speakers("customer", "third", voices=voices))


def test_a_long_recording_of_one_person_is_accepted(tmp_path):
    speech = np.tile(get_speaker_samples("agent"), 20), RATE
    assert duologue.enroll("Ann", speech, voices=tmp_path / "voices.npz").seconds == 60


def test_voices_file_is_private_and_results_have_no_voiceprint(voices):
    assert stat.S_IMODE(voices.stat().st_mode) == 0o600
    assert "voiceprint" not in diarize(load_demo_samples(), voices=voices).render("json")


def test_voices_are_listed_and_erased_from_the_command_line(voices, tmp_path):
    def run_enroll(*arguments):
        result = CliRunner().invoke(cli, ["enroll", "--voices", *map(str, (voices, *arguments))])
        return result.exit_code, [line.split("\t")[:2] for line in result.stdout.splitlines()]

    speech = read_voices_file(voices).samples[0].speech
    write_audio(tmp_path / "bo.wav", *get_sample("customer"))
    assert run_enroll("Bo Li", tmp_path / "bo.wav", "--role", "customer") == (0, [])
    assert run_enroll("--list") == (0, [["Ann", "agent"], ["Bo Li", "customer"]])
    assert speech in voices.read_bytes()
    assert run_enroll("--remove", "Ann") == (0, [])
    assert speech[200:400] not in voices.read_bytes()
    assert run_enroll("--remove", "Ann")[0] == 1
    assert run_enroll("--list", "--remove", "Bo Li")[0] == 2
    assert run_enroll("--remove", "Bo Li") == run_enroll("--list") == (0, [])
    assert identify_speakers("agent", "customer", voices=voices)[0] == ("agent", "agent", "opening")


@pytest.mark.parametrize(
    ("name", "audio", "cause"),
    [
        ("Bo", lambda: [get_sample("customer", 3)], r"only \d\.\d s of speech"),
        ("Bo", lambda: [(np.zeros(RATE * 20), RATE)], "nobody speaks"),
        ("Bo", lambda: [demo.AUDIO], "2 people speak"),
        ("Bo", lambda: [get_sample("agent"), get_sample("customer")], "another person"),
        ("Ann", lambda: [get_sample("customer")], "another person"),
    ],
)
def test_rejected_enrollment_leaves_the_file_unchanged(voices, name, audio, cause):
    before = voices.read_bytes()
    with pytest.raises(InputError, match=cause):
        duologue.enroll(name, *audio(), voices=voices)
    assert voices.read_bytes() == before


@pytest.mark.parametrize("name", ["", " ", "Agent", "speaker_2", "a\nb"])
def test_reserved_or_unprintable_name_is_rejected(voices, name):
    with pytest.raises(UsageError):
        duologue.enroll(name, get_sample("customer"), voices=voices)


def test_voices_enrolled_with_another_model_still_work(voices, tmp_path):
    arrays = dict(np.load(voices))
    arrays |= {"model": np.array("another digest"), "voiceprints": np.ones((1, 7), np.float32)}
    np.savez(voices, **arrays)
    assert identify_speakers("customer", "agent", voices=voices)[1] == ("Ann", "agent", "voice")
    duologue.enroll("Bo", get_sample("customer"), voices=voices)
    assert (
        read_voices_file(voices).model_digest == read_model(get_shipped_model_path("bayes")).digest
    )


def rewrite_archive(path, **changes):
    archive = io.BytesIO()
    np.savez(archive, **(dict(np.load(path)) | changes))
    return archive.getvalue()


DAMAGE = {
    "empty": lambda path: b"",
    "truncated": lambda path: path.read_bytes()[:-100],
    "corrupted": lambda path: path.read_bytes()[:9000] + b"?!" + path.read_bytes()[9002:],
    "newer": lambda path: rewrite_archive(path, format=99),
    "pickle": lambda path: rewrite_archive(path, extra=np.array([{}], object)),
    "not finite": lambda path: rewrite_archive(path, extra=np.array([np.nan])),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_voices_file_is_reported_and_left_unchanged(voices, damage):
    voices.write_bytes(content := DAMAGE[damage](voices))
    with pytest.raises(InputError, match=f"^{voices}: "):
        diarize(load_demo_samples(), voices=voices)
    with pytest.raises(InputError, match=f"^{voices}: "):
        duologue.enroll("Bo", get_sample("customer"), voices=voices)
    assert voices.read_bytes() == content


@pytest.mark.parametrize("method", ["bayes", "ivector"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_model_is_reported_with_its_path(tmp_path, method, damage):
    (model := tmp_path / "model.npz").write_bytes(DAMAGE[damage](get_shipped_model_path(method)))
    with pytest.raises(InputError, match=f"^{model}: "):
        diarize(load_demo_samples(), model=model)


def test_truncated_network_or_wrong_file_type_is_rejected(tmp_path, voices):
    arrays, model = read_model(get_shipped_model_path("bayes")).arrays, tmp_path / "model.npz"
    for replacement in ({"detector": arrays["detector"][:999]}, {"detector": arrays["embedder"]}):
        write_model(model, "bayes", arrays | replacement)
        with pytest.raises(InputError, match="damaged model"):
            diarize(load_demo_samples(), model=model)
    with pytest.raises(InputError, match="not a duologue model"):
        diarize(load_demo_samples(), model=voices)
    with pytest.raises(InputError, match="not a duologue voices file"):
        diarize(load_demo_samples(), voices=get_shipped_model_path("bayes"))


def test_adding_speech_keeps_the_role_unless_one_is_given(voices):
    def enroll_customer(seconds, **options):
        return duologue.enroll("Bo", get_sample("customer", seconds), voices=voices, **options).role

    assert enroll_customer(12, role="customer") == enroll_customer(11) == "customer"
    assert enroll_customer(10, role="agent") == "agent"
    assert {sample.role for sample in read_voices_file(voices).samples} == {"agent"}


def test_enrolling_a_recording_again_adds_nothing(voices):
    content = voices.read_bytes()
    duologue.enroll("Ann", get_sample("agent"), voices=voices)
    assert voices.read_bytes() == content


def test_remove_deletes_speech_left_by_an_interrupted_write(voices, tmp_path):
    speech = read_voices_file(voices).samples[0].speech
    (tmp_path / f".duologue-{'a' * 16}.part").write_bytes(voices.read_bytes()[:-3000])
    (unrelated := tmp_path / f".duologue-{'b' * 16}.part").write_bytes(b"RIFF")
    duologue.remove_voice("Ann", voices)
    assert not any(speech[200:400] in path.read_bytes() for path in tmp_path.iterdir())
    assert unrelated.exists()


def test_concurrent_enrollments_are_all_kept(voices):
    def enroll_name(name):
        duologue.enroll(name, get_sample("customer"), voices=voices)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(enroll_name, ["Bo", "Cy", "Di"]))
    assert [voice.name for voice in duologue.list_voices(voices)] == ["Ann", "Bo", "Cy", "Di"]


def test_sample_that_a_new_model_rejects_does_not_block_the_other_voices(voices):
    file = io.BytesIO()
    noise = np.random.default_rng(0).normal(0, 0.01, (3 * RATE, 1)).astype(np.float32)
    encode_audio(file, ".opus", [noise], RATE, 1)
    (sample,) = read_voices_file(voices).samples
    write_voices_file(voices, [sample._replace(name="Bo", speech=file.getvalue()), sample], "old")
    assert identify_speakers("customer", "agent", voices=voices)[1] == ("Ann", "agent", "voice")
    write_voices_file(voices, [sample._replace(speech=b"damaged")], "old")
    with pytest.raises(InputError, match=f"^{voices}: contains damaged speech"):
        identify_speakers("customer", "agent", voices=voices)
