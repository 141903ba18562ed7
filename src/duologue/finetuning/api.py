"""`finetune`: from a site's calls to a tested model file."""

import math
import os
import random
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from duologue.batch.api import Inputs
from duologue.core.errors import DuologueError, InputError, Option, UsageError
from duologue.core.files import StrPath
from duologue.core.output_paths import validate_output_path
from duologue.core.progress import Progress, skip_progress
from duologue.diarization.methods import load_model
from duologue.diarization.model_file import write_model
from duologue.features.mel import SAMPLE_RATE
from duologue.finetuning.collection import collect_calls
from duologue.finetuning.count_prior import adapt_count_thresholds
from duologue.finetuning.evaluation import Evaluation, evaluate_models
from duologue.finetuning.music import MusicMatcher
from duologue.finetuning.site_call import MIN_SPEAKER_FRAMES, SiteCall
from duologue.pipeline.diarizer import Diarizer
from duologue.pipeline.options import OptionKeywords, Options
from duologue.simulation.sounds import read_clips
from duologue.storage.locations import is_url

OPTION_NAMES = (
    *("speakers", "min_speakers", "max_speakers", "model", "raw", "channels"),
    *("first", "agent_channel", "direction", "voices", "turns"),
)
DEFAULT_STEP_COUNT = 80
MIN_CALL_COUNT = 6
MIN_SPEECH_MINUTES = 4
MAX_MUSIC_MINUTES = 30
_HELD_OUT_FRACTION = 1 / 3
_MIN_SIGNIFICANT_CALL_COUNT = 6  # With fewer calls, Wilcoxon's p cannot be below 0.05.


class FinetuningReport(NamedTuple):
    """The result of `finetune`. Converting it to a string gives the command's output.

    Attributes:
        model_path: The written model; None if it was worse than the initial one.
        training_recordings: The ids of the calls that were trained on.
        evaluation: Both models' scores on the other calls, and the significance test.
        errors: One for each input that could not be used.
    """

    model_path: Path | None
    training_recordings: list[str]
    evaluation: Evaluation
    errors: list[DuologueError]

    def __str__(self) -> str:
        return (
            f"Trained on {len(self.training_recordings)} calls, and tested on "
            f"{len(self.evaluation.recordings)} others as mono.\n\n{self.evaluation}"
        )


class InsufficientDataError(InputError):
    """There is too little labeled speech; `errors` has one error for each unusable input."""

    errors: Sequence[DuologueError] = ()


def _validate_amount(calls: Sequence[SiteCall], errors: Sequence[DuologueError]) -> None:
    minutes = sum(call.speech_seconds for call in calls) / 60
    # A call with one speaker is still used, but it shows no contrast between speakers.
    count = sum((call.count_solo_frames() >= MIN_SPEAKER_FRAMES).sum() > 1 for call in calls)
    if count < MIN_CALL_COUNT or minutes < MIN_SPEECH_MINUTES:
        error = InsufficientDataError(
            f"too little labeled speech (minutes: {math.floor(10 * minutes) / 10}, calls with two "
            f"speakers: {count}); it needs {MIN_SPEECH_MINUTES} minutes and {MIN_CALL_COUNT} calls",
            hint=t"give about 20 calls, with a party on each channel or with {Option('turns')}",
        )
        error.errors = errors
        raise error


def split_calls(calls: Sequence[SiteCall], seed: int) -> tuple[list[SiteCall], list[SiteCall]]:
    """Return the calls to train on, and a random third to test on (more, if that is too few)."""
    shuffled = random.Random(seed).sample(calls, len(calls))
    min_count = min(_MIN_SIGNIFICANT_CALL_COUNT, len(calls) // 2)
    held_out_count = max(math.ceil(len(calls) * _HELD_OUT_FRACTION), min_count)
    return shuffled[held_out_count:], shuffled[:held_out_count]


def _read_tracks(music: StrPath | Iterable[StrPath]) -> list[np.ndarray]:
    paths = [music] if isinstance(music, str | os.PathLike) else music
    tracks = read_clips(paths, 60 * MAX_MUSIC_MINUTES + 1)
    if sum(map(len, tracks)) > 60 * MAX_MUSIC_MINUTES * SAMPLE_RATE:
        raise InputError(
            t"{Option('music')} has more than {MAX_MUSIC_MINUTES} minutes of audio",
            hint="give only the music and prompts that the calls contain",
        )
    return tracks


def _validate_options(options: OptionKeywords) -> None:
    for name in sorted(options.keys() - OPTION_NAMES):
        raise UsageError(t"{Option(name)} does not apply to fine-tuning", hint="drop it")
    if turns := Options(turns=options.get("turns")).turns:
        if is_url(os.fspath(turns)):
            raise UsageError(t"{Option('turns')} is a URL", hint="copy the turns to this machine")
        if not os.path.exists(turns):  # noqa: PTH110
            raise InputError(
                "there is no such file or directory", path=turns, hint="check the path"
            )


def finetune(
    inputs: Inputs,
    output: StrPath,
    *,
    music: StrPath | Iterable[StrPath] = (),
    calls: StrPath | None = None,
    steps: int = DEFAULT_STEP_COUNT,
    device: str = "auto",
    seed: int = 0,
    progress: Progress = skip_progress,
    **options: Unpack[OptionKeywords],
) -> FinetuningReport:
    """Adapt a model to a site's calls, test it on some of them, and write it unless it is worse.

    A call is labeled by its `turns` if it has any, or else by its separate channels. Other calls
    are skipped with a warning.

    Args:
        inputs: Files, directories, URLs and `Legs`, as for `diarize_many`.
        output: The model file, which is replaced atomically.
        music: Recordings of the site's hold music and prompts, or directories of them.
        calls: A call list, whose calls are added to `inputs`.
        steps: The number of batches for each network.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        seed: Determines the held-out calls and, on one machine's CPU, the model.
        progress: Reports on long loops.
        **options: The fields of `Options` in `OPTION_NAMES`. `model` is the initial model, and
            `turns` may be a results directory, of which only corrected calls count.

    Raises:
        DuologueError: The extra `train` is not installed.
        InputError: There is too little labeled speech, or `output`, `model`, `music`, `turns` or
            `calls` is unusable.
        UsageError: The options are invalid.
    """
    _validate_options(options)
    if not (hasattr(steps, "__index__") and steps >= 1):
        raise UsageError(t"{Option('steps')} is {steps!r}", hint="use a whole number from 1")
    try:
        from duologue.finetuning.adaptation import adapt_model
        from duologue.training.trainer import select_device
    except ModuleNotFoundError as error:
        raise DuologueError(
            f"fine-tuning needs PyTorch and ONNX, and {error.name} is not installed",
            hint="run `uv pip install '.[train]'` in a clone of duologue",
        ) from error
    selected_device = select_device(device)
    validate_output_path(output, inputs=[calls, *options.values()])
    turns = options.pop("turns", None)
    labeling_options = Options.from_keywords(options)
    model = load_model("bayes", labeling_options.model).weights
    if model.config.features.reference_level is None:
        hint = "start from the shipped model, or train this one again"
        raise InputError(
            "a model of format 1 cannot be fine-tuned", path=labeling_options.model, hint=hint
        )
    old = Diarizer(model=labeling_options.model, voices=labeling_options.voices)
    tracks = _read_tracks(music)
    site_calls, errors, unlabeled_speaker_counts = collect_calls(
        inputs,
        calls=calls,
        turns=turns,
        options=labeling_options,
        matcher=MusicMatcher(tracks) if tracks else None,
        seed=seed,
        progress=progress,
    )
    _validate_amount(site_calls, errors)
    training_calls, held_out_calls = split_calls(site_calls, seed)
    model = adapt_model(
        model,
        training_calls,
        tracks,
        step_count=steps,
        device=selected_device,
        seed=seed,
        progress=progress,
    )
    speaker_counts = [len(call.speakers) for call in training_calls] + unlabeled_speaker_counts
    arrays = adapt_count_thresholds(model, speaker_counts).to_arrays()
    with tempfile.TemporaryDirectory(prefix="duologue-") as directory:
        write_model(candidate_path := Path(directory, "model.npz"), "bayes", arrays)
        new = old.with_options(model=candidate_path)
        evaluation = evaluate_models(held_out_calls, old, new, progress)
    if not evaluation.is_worse:
        write_model(output, "bayes", arrays)
    recordings = sorted(call.recording for call in training_calls)
    return FinetuningReport(
        None if evaluation.is_worse else Path(output), recordings, evaluation, errors
    )
