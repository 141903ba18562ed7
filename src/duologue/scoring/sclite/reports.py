"""sclite's reports by name, in the order that it writes them."""

from collections.abc import Collection, Iterator

from duologue.scoring.sclite.details import format_details
from duologue.scoring.sclite.listings import (
    format_alignments,
    format_full_alignments,
    format_sentences,
)
from duologue.scoring.sclite.sgml import format_sgml
from duologue.scoring.sclite.summaries import format_label_summary, format_summary
from duologue.scoring.sclite.system import ScoredSystem
from duologue.scoring.sclite.tables import TableRenderer
from duologue.scoring.wer.alignment import group_by_speaker

REPORT_NAMES = ("sum", "rsum", "snt", "spk", "dtl", "lur", "pra", "prf", "sgml", "nl.sgml")


def generate_reports(
    system: ScoredSystem,
    names: Collection[str],
    renderer: TableRenderer,
    *,
    width: int,
    first_sequence: int,
) -> Iterator[tuple[str, str]]:
    """Yield the file suffix and text of each report in `names`.

    `width` wraps alignments, and `first_sequence` numbers the first path in SGML.
    """
    speakers = group_by_speaker(system.alignments)
    if "sum" in names:
        yield "sys", format_summary(system, renderer, raw=False)
    if "rsum" in names:
        yield "raw", format_summary(system, renderer, raw=True)
    for speaker, alignments in speakers.items() if "snt" in names else ():
        yield f"snt.{speaker}", format_sentences(system, speaker, alignments)
    for speaker, alignments in speakers.items() if "spk" in names else ():
        yield (
            f"spk.{speaker}",
            format_details(f"SCORING FOR SPEAKER: {speaker}\n     of {system.title}", alignments),
        )
    if "dtl" in names:
        heading = f"DETAILED OVERALL REPORT FOR THE SYSTEM: {system.title}"
        yield "dtl", format_details(heading, system.alignments)
    if "lur" in names:
        yield "lur", format_label_summary(system, renderer)
    if "pra" in names:
        yield "pra", format_alignments(system, width)
    if "prf" in names:
        yield "prf", format_full_alignments(system, width)
    if "sgml" in names:
        yield "sgml", format_sgml(system, first_sequence=first_sequence)
    if "nl.sgml" in names:
        yield "nl.sgml", format_sgml(system, first_sequence=first_sequence, separators="\n\n")
