"""`duologue train`."""

import shutil
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from duologue.cli.training_support import (
    report_progress,
    require_training_extra,
    validate_model_path,
)
from duologue.core.errors import Option, UsageError
from duologue.diarization.model_file import write_model

_METHOD_OPTIONS = {
    "bayes": (
        *("steps", "vad_steps", "calls", "batch_size", "device", "checkpoints"),
        *("identifier", "initial_model"),
        *("labeled_calls", "held_out", "held_out_calls", "noise_from", "music_from"),
    ),
    "ivector": ("components", "rank", "rounds", "lines"),
}


def _select_method(requested: str | None) -> str:
    """Return the method that was named, or else the one whose options were given."""
    get_source = click.get_current_context().get_parameter_source
    given_options = {
        method: name
        for method, names in _METHOD_OPTIONS.items()
        for name in names
        if get_source(name) is not ParameterSource.DEFAULT
    }
    method = requested or next(iter(given_options), "bayes")
    for other in given_options.keys() - {method}:
        raise UsageError(
            t"{Option(given_options[other])} is for {Option('method', other)}, not {method}",
            hint="remove it",
        )
    return method


@click.command(context_settings={"show_default": True})
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True,
              help="The model file to write.")  # fmt: skip
@click.option("--method", type=click.Choice(list(_METHOD_OPTIONS)),
              help="By default bayes, or the method whose options are given.")  # fmt: skip
@click.option("--labeled-calls", metavar="MANIFEST",
              help="bayes: real calls to train on, with all their speech listed.")  # fmt: skip
@click.option("--held-out", metavar="MANIFEST",
              help="bayes: speakers to calibrate on. By default every twentieth.")  # fmt: skip
@click.option("--held-out-calls", metavar="MANIFEST",
              help="bayes: real calls to calibrate on.")  # fmt: skip
@click.option("--noise-from", multiple=True, metavar="FILE|DIR",
              help="bayes: recordings of noise.")  # fmt: skip
@click.option("--music-from", multiple=True, metavar="FILE|DIR",
              help="bayes: recordings of music.")  # fmt: skip
@click.option("--steps", type=click.IntRange(0), help="bayes: batches for the embedder; 0 keeps "
              "the initial one. By default 1,000 per hour, from 300 to 20,000.")  # fmt: skip
@click.option("--vad-steps", type=click.IntRange(10), help="bayes: batches for the VAD. "
              "By default three fifths of the steps, and at least 200.")  # fmt: skip
@click.option("--identifier", is_flag=True, help="bayes: also train a large network for "
              "voiceprints, and distill the embedder from it. For a GPU.")  # fmt: skip
@click.option("--initial-model", metavar="FILE",
              help="bayes: continue training this model's networks.")  # fmt: skip
@click.option("--calls", type=click.IntRange(10), help="bayes: simulated calls for the VAD. "
              "By default a quarter of the steps.")  # fmt: skip
@click.option("--batch-size", type=click.IntRange(8),
              help="bayes: a multiple of 8. By default 768 on a GPU, 64 on the CPU.")  # fmt: skip
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto",
              help="bayes: where to train.")  # fmt: skip
@click.option("--checkpoints", type=click.Path(file_okay=False), metavar="DIR", help="bayes: keep "
              "checkpoints here. By default OUTPUT.checkpoints, until the end.")  # fmt: skip
@click.option("--components", type=click.IntRange(1, 4096), default=256,
              help="ivector: Gaussians in the background model.")  # fmt: skip
@click.option("--rank", type=click.IntRange(1, 800), default=100,
              help="ivector: dimensions of an i-vector.")  # fmt: skip
@click.option("--rounds", type=click.IntRange(1), default=5,
              help="ivector: EM iterations for the total-variability matrix.")  # fmt: skip
@click.option("--lines", type=click.IntRange(0), default=1,
              help="ivector: simulated channels per file, besides the file as it is.")  # fmt: skip
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed, the same model.")
def command(manifest: Path, output: Path, method: str | None, seed: int, **options: Any) -> None:
    """Train a model from the single-speaker speech in MANIFEST, a table or a Kaldi directory.

    To resume an interrupted training, run the same command again.
    """
    method = _select_method(method)
    manifests = [manifest, *(options[n] for n in ("labeled_calls", "held_out", "held_out_calls"))]
    validate_model_path(output, manifests)
    keywords = {name: options[name] for name in _METHOD_OPTIONS[method]}
    default_checkpoints = output.with_name(f"{output.name}.checkpoints")
    with report_progress() as progress:
        # Each trainer loads libraries that the other does not need.
        if method == "ivector":
            from duologue.training import ivector

            arrays = ivector.train(manifest, seed=seed, progress=progress, **keywords).to_arrays()
        else:
            require_training_extra()
            from duologue.training import bayes

            keywords["checkpoints"] = keywords["checkpoints"] or default_checkpoints
            arrays = bayes.train(manifest, seed=seed, progress=progress, **keywords)
    write_model(output, method, arrays)
    if keywords.get("checkpoints") is default_checkpoints:
        shutil.rmtree(default_checkpoints)
    click.echo(f"Wrote {output}; use it with --model", err=True)
