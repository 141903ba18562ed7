"""Identification trials for accuracy.py: enroll from one day's calls, and test on other days.

The bank speakers are enrolled in two folds. In each fold, every speaker who is not enrolled is an
impostor. Read speech over simulated channels fills the larger gallery.
"""

import io
import shutil
import subprocess
from collections import defaultdict

import numpy as np
import soundfile
from call_sets import SAMPLE_RATE, CallSets
from systems import System

from duologue.audio.encoder import encode_audio
from duologue.calls.roles import OTHER_ROLE
from duologue.enrollment.voices_file import EnrollmentSample, read_voices_file, write_voices_file
from duologue.simulation.channel import TelephoneChannel
from duologue.simulation.manifest import load_sessions, read_manifest

ENROLLMENT_SECONDS = 30
LARGE_GALLERY_SIZE = 300
FOLD_COUNT = 2
_TURN_PADDING_SECONDS = 0.15


def select_enrollment_days(sets: CallSets) -> dict[str, str]:
    """Return, for each speaker with enough speech on one day, the first such day."""
    seconds = defaultdict(float)
    for call in sets.bank_calls:
        for turn in call.turns:
            seconds[call.speakers[turn.speaker], call.day] += turn.duration
    days = {}
    for (speaker, day), total in sorted(seconds.items()):
        if total >= ENROLLMENT_SECONDS:
            days.setdefault(speaker, day)
    return days


def write_enrollment_audio(sets: CallSets, speaker: str, day: str):
    """Return a file of the speaker's first `ENROLLMENT_SECONDS` of turns on `day`."""
    path = sets.work / "enrollment" / f"{speaker}.wav"
    if not path.exists():
        clips, seconds = [], 0
        for call in sets.bank_calls:
            for role in (r for r, s in call.speakers.items() if (s, call.day) == (speaker, day)):
                samples = call.read_leg(role)
                for turn in call.turns:
                    if turn.speaker == role and seconds < ENROLLMENT_SECONDS:
                        start = max(turn.start - _TURN_PADDING_SECONDS, 0)
                        end = turn.end + _TURN_PADDING_SECONDS
                        clips.append(samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)])
                        seconds += turn.duration
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.concatenate(clips), SAMPLE_RATE)
    return path


def write_filler_voices(sets: CallSets):
    """Return a voices file of held-out read speech, whose voiceprints each system rebuilds."""
    path = sets.work / "filler_voices.npz"
    if not path.exists():
        utterances = [
            utterance
            for utterance in read_manifest(sets.data / "speech/train.tsv")
            if utterance.speaker.startswith("cv-") and sets.is_selected_speaker(utterance.speaker)
        ]
        rng, samples = np.random.default_rng(9008), {}
        for session in load_sessions([*utterances, *read_manifest(sets.data / "speech/dev.tsv")]):
            if session.speaker not in samples:
                speech = session.samples[: ENROLLMENT_SECONDS * SAMPLE_RATE]
                blocks = [TelephoneChannel.random(rng).apply(speech, rng)[:, None]]
                file = io.BytesIO()
                encode_audio(file, ".opus", blocks, SAMPLE_RATE, 1, bit_rate=20000, effort=2)
                seconds = len(speech) / SAMPLE_RATE
                samples[session.speaker] = EnrollmentSample(
                    session.speaker, "agent", seconds, file.getvalue(), np.ones(1, np.float32)
                )
        write_voices_file(path, list(samples.values()), model_digest="")
    return path


def rebuild_filler_voices(system: System):
    """Return the filler samples with `system`'s voiceprints, without any that it rejects."""
    path = system.directory / "filler_voices.npz"
    if not path.exists():
        shutil.copy(write_filler_voices(system.sets), path)
    command = system.build_command("enroll", "--update", "--voices", path)
    while (process := subprocess.run(command, capture_output=True, text=True)).returncode:
        samples, digest = read_voices_file(path)
        accepted = [sample for sample in samples if f" {sample.name}:" not in process.stderr]
        if len(accepted) == len(samples):
            raise SystemExit(process.stderr)
        write_voices_file(path, accepted, digest)
    return read_voices_file(path).samples


def enroll_bank_speakers(system: System):
    """Return a voices file of the speakers whose enrollment `system` accepts."""
    path = system.directory / "bank_voices.npz"
    if not path.exists():
        partial_path = path.with_suffix(".partial")
        partial_path.unlink(missing_ok=True)
        for speaker, day in select_enrollment_days(system.sets).items():
            audio = write_enrollment_audio(system.sets, speaker, day)
            system.run_command(
                "enroll", f"hv-{speaker}", audio, "--voices", partial_path, check=False
            )
        partial_path.rename(path)
    return path


def build_gallery(system: System, speakers: list[str], fold: int, is_large: bool):
    """Return a voices file of `speakers`, filled to `LARGE_GALLERY_SIZE` names if `is_large`."""
    path = system.directory / f"gallery_{fold}_{'large' if is_large else 'small'}.npz"
    if not path.exists():
        samples, digest = read_voices_file(enroll_bank_speakers(system))
        samples = [sample for sample in samples if sample.name.removeprefix("hv-") in speakers]
        if is_large:
            samples += rebuild_filler_voices(system)[: LARGE_GALLERY_SIZE - len(samples)]
        write_voices_file(path, samples, digest)
    return path


def tally_enrollments(system: System):
    """Return (accepted, 1) for each speaker."""
    names = {sample.name for sample in read_voices_file(enroll_bank_speakers(system)).samples}
    return [(f"hv-{speaker}" in names, 1) for speaker in select_enrollment_days(system.sets)]


def tally_identification(system: System, outcome: str, is_large: bool):
    """Return (count, trial count) for each mono call.

    Args:
        outcome: `named` or `misnamed`, of enrolled speakers on other days than that of their
            enrollment; or `impostor_named`, of the speakers who are not enrolled.
    """
    days = select_enrollment_days(system.sets)
    tallies = np.zeros((len(system.sets.bank_calls), 2))
    for fold in range(FOLD_COUNT):
        enrolled = list(days)[fold::FOLD_COUNT]
        voices = build_gallery(system, enrolled, fold, is_large)
        scores = system.score_set("mono", voices)
        for tally, call in zip(tallies, system.sets.bank_calls, strict=True):
            for role, speaker in call.speakers.items():
                name = scores[call.id].mapping.get(role, role)
                is_named = name not in OTHER_ROLE and not name.startswith("speaker_")
                is_correct = name == f"hv-{speaker}"
                if speaker not in enrolled:
                    tally += (is_named, 1) if outcome == "impostor_named" else 0
                elif call.day != days[speaker] and outcome != "impostor_named":
                    tally += (is_correct if outcome == "named" else is_named and not is_correct), 1
    return tallies
