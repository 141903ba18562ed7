"""Enrolling every agent of a call list from that agent's own calls."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from duologue.audio import Legs, open_audio
from duologue.batch.jobs import Job
from duologue.batch.planning import plan_jobs
from duologue.core.diagnostics import collect_warnings, warn
from duologue.core.errors import DuologueError, InputError, Option, UsageError
from duologue.core.files import StrPath
from duologue.core.progress import Progress, skip_progress
from duologue.core.types import Seconds
from duologue.enrollment.consensus import Candidate, select_consistent_samples
from duologue.enrollment.operations import (
    MIN_VOICE_SECONDS,
    Voice,
    build_sample,
    is_valid_name,
    lock_voices_file,
    merge_samples,
    summarize_voices,
)
from duologue.enrollment.samples import cut_speech, load_samples
from duologue.enrollment.scoring import VoiceScorer
from duologue.enrollment.voices_file import EnrollmentSample, write_voices_file
from duologue.pipeline.diarizer import Diarizer
from duologue.storage.locations import redact_url, to_location
from duologue.storage.registry import get_store

MAX_CALLS_PER_AGENT = 10  # Evenly spaced among the agent's rows.
MAX_NEW_SAMPLE_COUNT = 6
MAX_VOICE_SECONDS: Seconds = 300.0  # A voice with this much stored speech gets no more.
MIN_CALL_SECONDS: Seconds = 3.0
MAX_CALL_SECONDS: Seconds = 20.0


class EnrollmentReport(NamedTuple):
    """The result of `enroll_calls`.

    Attributes:
        voices: The agents who were enrolled, in the order of the list.
        rejected: The paths of the calls in which their agent's voice was not found.
        errors: One for each unusable row or recording, and each agent who was not enrolled.
    """

    voices: list[Voice]
    rejected: list[str]
    errors: list[DuologueError]


class _AgentEnroller:
    """Finds one agent's samples at a time, on any number of threads."""

    def __init__(self, diarizer: Diarizer, existing_samples: Sequence[EnrollmentSample]) -> None:
        assert diarizer.resources.model
        self._diarizer = diarizer
        self._model = diarizer.resources.model.weights
        self._scorer = VoiceScorer(self._model)
        self._existing_samples = existing_samples

    def find_samples(
        self, name: str, jobs: Sequence[Job]
    ) -> tuple[list[EnrollmentSample], EnrollmentReport]:
        """Return the samples to add, and a report without `voices`."""
        report = EnrollmentReport([], [], [])
        indexes = np.linspace(0, len(jobs) - 1, min(len(jobs), MAX_CALLS_PER_AGENT)).round()
        calls: dict[str, list[Candidate]] = {}
        for job in (jobs[int(index)] for index in indexes):
            try:
                with collect_warnings():  # They concern results, which are not kept.
                    calls[job.source] = self._find_candidates(name, job)
            except InputError as error:
                error.path = job.source
                report.errors.append(error.with_traceback(None))
        existing = [sample for sample in self._existing_samples if sample.name == name]
        selected = select_consistent_samples(list(calls.values()), existing, self._scorer)
        samples = [sample for sample in selected if sample]
        seconds = sum(sample.seconds for sample in [*existing, *samples])
        if not samples or seconds < MIN_VOICE_SECONDS:
            if samples:
                cause = f"only {seconds:.1f} s of {name}'s speech was found"
            elif existing:
                cause = f"the enrolled voice of {name} is in none of {len(calls)} calls"
            else:
                cause = f"no voice can be identified as {name}'s in {len(calls)} calls"
            hint = "check the agent_name column, and list more calls or their agent_channel"
            report.errors.append(InputError(cause, hint=hint))
            return [], report
        report.rejected.extend(path for path, s in zip(calls, selected, strict=True) if not s)
        if sum(sample.seconds for sample in existing) >= MAX_VOICE_SECONDS:
            return existing, report
        return sorted(samples, key=lambda sample: -sample.seconds)[:MAX_NEW_SAMPLE_COUNT], report

    def _find_candidates(self, name: str, job: Job) -> list[Candidate]:
        """Return a sample of each speaker of the call who may be the agent."""
        with ExitStack() as fetches:
            legs = [
                open_audio(
                    fetches.enter_context(get_store(file.location).fetch_file(file.location)),
                    raw=self._diarizer.options.raw,
                    name=redact_url(file.location),
                )
                for file in job.audio
            ]
            audio = legs[0] if len(legs) == 1 else open_audio(Legs(*legs))
            options: dict[str, Any] = dict(job.options)
            call = self._diarizer.diarize(audio, **options)
            candidates = []
            for speaker in call.speakers:
                if speaker.role == "customer" and speaker.role_evidence == "channel":
                    continue
                others = {s.id for s in call.speakers if s.channel == speaker.channel} - {
                    speaker.id
                }
                speech = cut_speech(
                    audio,
                    [turn for turn in call.turns if turn.speaker == speaker.id],
                    excluded_turns=[turn for turn in call.turns if turn.speaker in others],
                    channel_index=speaker.channel,
                    max_seconds=MAX_CALL_SECONDS,
                )
                sample = build_sample(name, speech, self._model)
                if sample and sample.seconds >= MIN_CALL_SECONDS:
                    is_agent = speaker.role == "agent"
                    candidates.append(Candidate(sample, is_agent * (speaker.role_confidence or 0)))
            return candidates


def enroll_calls(
    calls: StrPath,
    *,
    voices: StrPath,
    model: StrPath | None = None,
    raw: str | None = None,
    jobs: int | None = None,
    progress: Progress = skip_progress,
) -> EnrollmentReport:
    """Enroll each `agent_name` of a call list from the voice that recurs in that agent's calls.

    A call without that voice is left out with a warning. An unreadable call, or an agent whose
    calls disagree, is reported in the result, and the other agents are still enrolled.

    Args:
        calls: The path or URL of a call list with an `agent_name` column.
        voices: The voices file; it is created if needed.
        model: A model file of the default method; by default the shipped model.
        raw: `ENCODING:RATE:CHANNELS` of headerless recordings.
        jobs: The number of threads; by default the number of cores.
        progress: Reports the agents as they finish.

    Raises:
        InputError: The list or the voices file cannot be read, or the list names no agent.
        UsageError: An option is invalid.
    """
    if jobs is not None and jobs < 1:
        raise UsageError(t"{Option('jobs')} is {jobs!r}", hint="use a whole number from 1")
    diarizer = Diarizer(method="bayes", model=model, raw=raw)
    loaded_model = diarizer.resources.model
    assert loaded_model
    existing_samples = load_samples(voices, loaded_model) if Path(voices).exists() else []
    list_name = redact_url(to_location(calls))
    plan = plan_jobs([], to_location(calls), lambda path: False)
    report = EnrollmentReport([], [], [failure.error for failure in plan.failures])
    jobs_by_name = _group_jobs_by_agent(plan.jobs, list_name, report.errors)

    enroller = _AgentEnroller(diarizer, existing_samples)
    new_samples: list[EnrollmentSample] = []
    pool = ThreadPoolExecutor(jobs or os.process_cpu_count())
    try:
        results = pool.map(enroller.find_samples, jobs_by_name, jobs_by_name.values())
        for samples, agent_report in progress(results, "Enrolling", len(jobs_by_name)):
            new_samples += samples
            report.rejected.extend(agent_report.rejected)
            for error in agent_report.errors:
                error.path = error.path or list_name
                report.errors.append(error)
            for path in agent_report.rejected:
                cause = f"left out, since the voice of {samples[0].name} was not found in it"
                warn(cause, code="enrollment_mismatch", path=path)
    finally:
        pool.shutdown(cancel_futures=True)
    if new_samples:
        with lock_voices_file(voices):
            samples = load_samples(voices, loaded_model) if Path(voices).exists() else []
            samples = merge_samples(samples, new_samples)
            write_voices_file(voices, samples, loaded_model.digest)
        all_voices = summarize_voices(samples)
        report.voices.extend(all_voices[name] for name in summarize_voices(new_samples))
    return report


def _group_jobs_by_agent(
    jobs: Sequence[Job], list_name: str, errors: list[DuologueError]
) -> dict[str, list[Job]]:
    """Return the jobs of each valid `agent_name`, and append an error for each invalid one."""
    jobs_by_name = defaultdict(list)
    for job in jobs:
        jobs_by_name[job.options.get("agent_name", "")].append(job)
    unnamed_jobs = jobs_by_name.pop("", [])
    if not jobs_by_name and (unnamed_jobs or not errors):
        hint = "add a column headed `agent_name`, and a row for each call"
        raise InputError("names no agent", path=list_name, hint=hint)
    if unnamed_jobs:
        cause = f"{len(unnamed_jobs)} calls have no agent_name and are not used"
        warn(cause, code="missing_agent_name", path=list_name)
    for name in [name for name in jobs_by_name if not is_valid_name(name)]:
        del jobs_by_name[name]
        hint = "use the person's name or staff id"
        errors.append(InputError(f"{name!r} cannot be a voice's name", path=list_name, hint=hint))
    return jobs_by_name
