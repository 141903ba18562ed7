"""`duologue simulate`."""

from pathlib import Path
from typing import Any

import click

from duologue.cli.options import force_option

_DIGESTS_FILE = ".simulated.sha256"  # Identifies the recordings that a later run may replace.
SECONDS = click.FloatRange(0, 4 * 3600)
FRACTION = click.FloatRange(0, 1)


@click.command(context_settings={"show_default": True})
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, metavar="DIR",
              help="Directory for the FLAC and RTTM files.")  # fmt: skip
@click.option("--calls", type=click.IntRange(1), default=10, help="Number of calls.")
@click.option("--seconds", type=click.FloatRange(2, 4 * 3600), default=120.0,
              help="Length of each conversation.")  # fmt: skip
@click.option("--speakers", type=click.IntRange(1, 4), default=2, help="Speakers on each call.")
@click.option("--alike", type=FRACTION, default=0.5,
              help="Fraction of calls with voices of one corpus, language and pitch.")  # fmt: skip
@click.option("--line", type=click.Choice(["own", "shared", "hard"]), default="own",
              help="A random line each, one for all, or one narrow, noisy GSM line.")  # fmt: skip
@click.option("--stereo", is_flag=True, help="The customer on the right, all others on the left.")
@click.option("--first", type=click.Choice(["agent", "customer"]), default="agent",
              help="The role of the first speaker.")  # fmt: skip
@click.option("--overlap", type=FRACTION, default=0.15, help="Fraction of overlapping turns.")
@click.option("--noise", type=click.FloatRange(-20, 100), metavar="DB",
              help="Add noise this far below the speech.")  # fmt: skip
@click.option("--noise-from", multiple=True, metavar="FILE|DIR",
              help="Recorded noises to use besides synthetic ones.")  # fmt: skip
@click.option("--ringback", type=SECONDS, default=0.0, help="Seconds of ringback first.")
@click.option("--hold", type=SECONDS, default=0.0, help="Seconds of hold music in the middle.")
@click.option("--music-from", multiple=True, metavar="FILE|DIR",
              help="Music for --hold; by default it is synthesized.")  # fmt: skip
@click.option("--seed", type=click.IntRange(0), default=0, help="The random seed.")
@force_option
def command(
    manifest: Path,
    output: Path,
    calls: int,
    speakers: int,
    alike: float,
    noise_from: tuple[str, ...],
    music_from: tuple[str, ...],
    seed: int,
    force: bool,
    **config: Any,
) -> None:
    """Simulate labeled calls from the single-speaker speech in MANIFEST."""
    import numpy as np

    from duologue.audio.encoder import write_audio
    from duologue.core.files import compute_file_digest, write_text
    from duologue.core.output_paths import validate_output_path
    from duologue.features.mel import SAMPLE_RATE
    from duologue.formats.rttm import format_rttm
    from duologue.simulation.call import SimulationConfig, simulate_call
    from duologue.simulation.corpus import read_speakers, sample_speakers
    from duologue.simulation.manifest import read_manifest
    from duologue.simulation.sounds import SoundLibrary

    digests_path = output / _DIGESTS_FILE
    digests = set(digests_path.read_text("latin-1").split()) if digests_path.is_file() else set()
    inputs = {manifest, *noise_from, *music_from, *(row.file for row in read_manifest(manifest))}
    paths = [output / f"call_{index:04}.flac" for index in range(calls)]
    for path in paths:
        validate_output_path(
            path,
            inputs=inputs,
            force=force,
            is_own_output=lambda existing: compute_file_digest(existing) in digests,
        )
    library = SoundLibrary.read(noise_from, music_from)
    source_speakers = read_speakers(manifest)
    for index, path in enumerate(paths):
        rng = np.random.default_rng([seed, index])
        is_similar = int((index + 1) * alike) > int(index * alike)
        call_speakers = sample_speakers(source_speakers, speakers, is_similar, rng)
        call = simulate_call(call_speakers, SimulationConfig(**config), library, rng)
        write_audio(path, call.samples, SAMPLE_RATE)
        with digests_path.open("a") as file:
            print(compute_file_digest(path), file=file)
        write_text(path.with_suffix(".rttm"), format_rttm(path.stem, call.turns), force=force)
    click.echo(f"{calls} calls in {output}", err=True)
