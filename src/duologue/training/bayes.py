"""Training a model of the default method, from manifests to the arrays of a model file."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath
from duologue.core.progress import Progress, skip_progress
from duologue.diarization.methods import load_model
from duologue.diarization.neural.config import (
    EmbeddingConfig,
    FeatureConfig,
    NeuralConfig,
    VadConfig,
)
from duologue.diarization.neural.model import TURN_FEATURE_COUNT, NeuralModel, encode_config
from duologue.features.fbank import REFERENCE_LEVEL
from duologue.simulation.manifest import read_manifest
from duologue.simulation.sounds import SoundLibrary
from duologue.training.calibration import calibrate, embed_trials
from duologue.training.config import DataSplit, TrainingConfig
from duologue.training.export import read_context_frames
from duologue.training.identification import fit_identification
from duologue.training.online_calibration import calibrate_online
from duologue.training.stages import NetworkTrainer
from duologue.training.trainer import select_device
from duologue.training.trials import build_trials
from duologue.training.voiceprints import compute_labeled_voiceprints

# The evidence that speech needs near music. It is not fitted: the VAD knows the trials' music.
_NEAR_MUSIC_THRESHOLD, _NEAR_MUSIC_FRAMES = 0.98, 20
_NETWORK_NAMES = ("detector", "embedder", "identifier")
_MIN_SPEAKER_COUNT = 2  # Both to train on and to hold out.
_HELD_OUT_INTERVAL = 20
_UTTERANCE_SECONDS = 5.0  # Assumed for an utterance without an end time.
# Before calibration, two clusters count as different speakers below this cosine similarity.
_INITIAL_SIMILARITY_THRESHOLD = 0.6


def _split_speakers(data: DataSplit, held_out: DataSplit) -> tuple[DataSplit, DataSplit]:
    """Return the training split and the held-out one; by default every twentieth speaker."""
    if not held_out.speech:
        speakers = sorted({utterance.speaker for utterance in data.speech})
        interval = max(min(_HELD_OUT_INTERVAL, len(speakers) // _MIN_SPEAKER_COUNT), 1)
        selected = set(speakers[::interval])
        held_out = held_out._replace(speech=[u for u in data.speech if u.speaker in selected])
    excluded = held_out.speakers
    # A file of a call is dropped whole, since its remaining labels would be incomplete.
    excluded_files = {u.file for u in data.calls if u.speaker in excluded}
    speech = [u for u in data.speech if u.speaker not in excluded]
    return DataSplit(speech, [u for u in data.calls if u.file not in excluded_files]), held_out


def _read_networks(path: StrPath) -> dict[str, np.ndarray]:
    """Return the trainable networks of a model file; the VAD of format 1 has another design."""
    model = load_model("bayes", path).weights
    names = _NETWORK_NAMES if model.config.features.reference_level else ("embedder",)
    networks = {name: model.arrays[name] for name in names if name in model.arrays}
    return networks | {"voice_space": model.wccn_projection}


def build_uncalibrated_model(networks: dict[str, np.ndarray]) -> NeuralModel:
    """Return a model with the exported `networks` and neutral classifiers."""
    contexts = {n: read_context_frames(networks[n]) for n in _NETWORK_NAMES if n in networks}
    config = NeuralConfig(
        features=FeatureConfig(reference_level=REFERENCE_LEVEL),
        vad=VadConfig(
            context_output_frames=contexts["detector"],
            standalone_threshold=_NEAR_MUSIC_THRESHOLD,
            min_conversation_frames=_NEAR_MUSIC_FRAMES,
        ),
        embedding=EmbeddingConfig(
            context_output_frames=contexts["embedder"],
            identifier_context_output_frames=contexts.get("identifier", 0),
        ),
    )
    arrays = {
        "config": encode_config(config),
        "pair_weights": 10 * np.array([-1, *[0] * 7, _INITIAL_SIMILARITY_THRESHOLD]),
        "turn_weights": np.zeros(TURN_FEATURE_COUNT),
    }
    return NeuralModel.from_arrays(networks | arrays)


def train(
    manifest: StrPath,
    *,
    labeled_calls: StrPath | None = None,
    held_out: StrPath | None = None,
    held_out_calls: StrPath | None = None,
    noise_from: Sequence[StrPath] = (),
    music_from: Sequence[StrPath] = (),
    steps: int | None = None,
    vad_steps: int | None = None,
    calls: int | None = None,
    batch_size: int | None = None,
    identifier: bool = False,
    initial_model: StrPath | None = None,
    device: str = "auto",
    checkpoints: StrPath | None = None,
    seed: int = 0,
    progress: Progress = skip_progress,
) -> dict[str, np.ndarray]:
    """Train the networks, calibrate them on held-out speakers, and return the model's arrays.

    Args:
        manifest: Single-speaker speech.
        labeled_calls: A manifest that lists all speech in its files. Files with the same `session`
            are the legs of one call.
        held_out: Speech to validate and calibrate on; by default every twentieth speaker's.
        held_out_calls: Labeled calls to validate and calibrate on.
        noise_from: Recordings of noise, or directories of them.
        music_from: Recordings of music, or directories of them.
        steps: Batches for the embedder; by default 1,000 per hour, from 300 to 20,000.
            With 0, the speaker networks of `initial_model` are kept, and `labeled_calls`
            calibrate too.
        vad_steps: Batches for the VAD; by default three fifths of `steps`, and at least 200.
        calls: Simulated calls for the VAD; by default a quarter of `steps`.
        batch_size: A multiple of 8; by default 768 on a GPU and 64 on the CPU.
        identifier: Also train the large network for voiceprints, and distill the embedder from it.
        initial_model: A model of the default method, whose networks are trained further.
        device: `cpu`, `cuda` or `auto`.
        checkpoints: A directory to save progress in every minute, and to resume from.
        seed: Determines the result on one machine's CPU.
        progress: Reports on long loops.

    Raises:
        InputError: A file is unreadable, there are too few speakers, or a checkpoint does not fit.
        UsageError: An option is invalid, or there is no GPU for `device="cuda"`.
    """
    batch_size = batch_size or (768 if select_device(device).type == "cuda" else 64)
    if batch_size % 8:
        raise UsageError(t"{Option('batch_size')} is {batch_size}", hint="use a multiple of 8")
    if steps == 0 and (identifier or not initial_model):
        raise UsageError(
            t"{Option('steps', 0)} keeps the embedder of an initial model",
            hint=t"give {Option('initial_model')}, and no {Option('identifier')}",
        )
    paths = manifest, labeled_calls, held_out, held_out_calls
    rows = [read_manifest(path) if path else [] for path in paths]
    training_split, held_out_split = _split_speakers(DataSplit(*rows[:2]), DataSplit(*rows[2:]))
    speaker_counts = (len({u.speaker for u in s.speech}) for s in (training_split, held_out_split))
    if min(speaker_counts) < _MIN_SPEAKER_COUNT:
        hint = "list at least two to train on and two to hold out"
        raise InputError("too few speakers", path=manifest, hint=hint)
    durations = (utterance.end - utterance.start for utterance in training_split.speech)
    hours = (
        sum(_UTTERANCE_SECONDS if math.isinf(seconds) else seconds for seconds in durations) / 3600
    )
    default_steps = int(np.clip(1000 * hours, 300, 20000))
    config = TrainingConfig(
        training=training_split,
        held_out=held_out_split,
        noise_paths=noise_from,
        music_paths=music_from,
        step_count=default_steps if steps is None else steps,
        vad_step_count=vad_steps or max((steps or default_steps) * 3 // 5, 200),
        simulated_call_count=calls or max((steps or default_steps) // 4, 10),
        batch_size=batch_size,
        has_identifier=identifier,
        initial_networks=_read_networks(initial_model) if initial_model else {},
        device=device,
        checkpoint_directory=None if checkpoints is None else Path(checkpoints),
        seed=seed,
    )
    model = build_uncalibrated_model(NetworkTrainer(config, progress).train())
    trial_rng, voiceprint_rng = np.random.default_rng([seed, 3]).spawn(2)
    trial_count = max(config.simulated_call_count // 3, 10)
    library = SoundLibrary.read(noise_from, music_from)
    # An embedder that is kept has not learned the speakers of the training calls either.
    extra_calls = training_split.calls if steps == 0 else []
    trial_split = held_out_split._replace(calls=held_out_split.calls + extra_calls)
    trials = build_trials(
        trial_split, trial_count, model.config.features, trial_rng, progress, library
    )
    embedded_trials, model = embed_trials(trials, model)
    model = calibrate_online(embedded_trials, calibrate(embedded_trials, model), seed=seed)
    voiceprints = compute_labeled_voiceprints(
        model, training_split, held_out_split, voiceprint_rng, progress
    )
    return model.to_arrays() | fit_identification(voiceprints)
