"""The text report of a WordScore."""

from collections.abc import Callable, Iterator

from duologue.core.tables import format_percent, format_table, get_display_width
from duologue.core.text import escape_control_characters
from duologue.scoring.rates import compute_ratio
from duologue.scoring.wer.alignment import CORRECT_EDITS, Alignment
from duologue.scoring.wer.result import WordScore

type Highlighter = Callable[[str, str], str]  # (edit, text) to styled text


def format_word_score(score: WordScore, *, characters: bool = False, confusions: int = 0) -> str:
    """Return the `confusions` most frequent errors, a row per speaker, and the other measures."""
    unit, rate = ("Characters", "CER %") if characters else ("Words", "WER %")
    rows: list[list[object]] = [["Speaker", "Utterances", unit, "Sub", "Del", "Ins", rate, "SER %"]]
    for name, counts in [*score.speakers.items(), ("Total", score.total)]:
        errors = counts.substitutions, counts.deletions, counts.insertions
        rates = counts.wer, compute_ratio(counts.sentence_errors, counts.sentences)
        rows.append([name, counts.sentences, counts.words, *errors, *map(format_percent, rates)])
    sections = []
    if confusions and score.errors:
        pairs = [[a or "-", b or "-", count] for a, b, count in score.confusions(confusions)]
        sections.append(format_table([["Reference", "Hypothesis", "Times"], *pairs], "<<"))
    sections.append(format_table(rows))
    if score.nce is not None:
        sections.append(f"NCE {score.nce:.3f}")
    if score.recordings:
        cpwer, tcpwer, wder = map(format_percent, (score.cpwer, score.tcpwer, score.wder))
        sections.append(f"cpWER {cpwer}%, WDER {wder}%")
        if score.tcpwer is not None:
            sections[-1] += f", tcpWER {tcpwer}%"
    return "\n\n".join(sections)


def format_alignment(alignment: Alignment, line_width: int, highlight: Highlighter) -> str:
    """Return a heading and the aligned words, wrapped at `line_width` terminal columns."""
    counts = alignment.counts
    heading = (
        f"{escape_control_characters(alignment.id)}: {counts.errors} of {counts.words} wrong "
        f"({counts.substitutions} sub, {counts.deletions} del, {counts.insertions} ins)"
    )
    return "\n".join([heading, *_wrap_steps(alignment, line_width, highlight)]) + "\n"


def _wrap_steps(alignment: Alignment, line_width: int, highlight: Highlighter) -> Iterator[str]:
    blocks: list[list[list[str]]] = []
    column = line_width
    for edit, *words in alignment.steps():
        is_correct = edit in CORRECT_EDITS
        cells = [*map(escape_control_characters, words), "" if is_correct else edit]
        cell_width = max(1, *map(get_display_width, cells))
        if edit in "ID":
            cells[edit == "D"] = "*" * cell_width
        if column + 1 + cell_width > line_width:
            blocks.append([["ref"], ["hyp"], ["   "]])
            column = len("ref")
        column += 1 + cell_width
        for line, cell in zip(blocks[-1], cells, strict=True):
            padding = " " * (cell_width - get_display_width(cell))
            line.append((cell if is_correct else highlight(edit, cell)) + padding)
    return filter(None, (" ".join(line).rstrip() for block in blocks for line in block))
