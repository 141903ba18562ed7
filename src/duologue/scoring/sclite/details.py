"""sclite's error lists: dtl for a system, spk for a speaker."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from duologue.scoring.sclite.tables import compute_percentage, format_rounded
from duologue.scoring.wer.alignment import Alignment, Counts, count_errors

_SUBSTITUTION_NOTE = """

* NOTE: The 'Substitution' words are those reference words
        for which the recognizer supplied an incorrect word.

"""
_FALSELY_RECOGNIZED_NOTE = """

* NOTE: The 'Falsely Recognized' words are those hypothesis words
        which the recognizer incorrectly substituted for a reference word.

"""


def format_details(heading: str, alignments: Sequence[Alignment]) -> str:
    """Return sentence and word statistics, then each kind of error ranked by frequency."""
    counts = Counts.from_alignments(alignments)

    def format_sentence_row(label: str, count: int) -> str:
        rate = format_rounded(compute_percentage(count, counts.sentences), 5)
        return f"{label:40}{rate}%   ({count:4})"

    def format_rate(rate: float) -> str:
        return format_rounded(rate, 5) if counts.words else "UNDEF"

    def format_word_row(label: str, count: int) -> str:
        rate = format_rate(compute_percentage(count, counts.words))
        return f"Percent {label:18}=  {rate}%   ({count:4})"

    edit_names = {"S": "substitutions", "D": "deletions", "I": "insertions"}
    aligned_count = counts.words + counts.insertions
    accuracy = format_rate(100 - compute_percentage(counts.errors, counts.words))
    lines = [
        f"{heading}\n\nSENTENCE RECOGNITION PERFORMANCE\n",
        f"{' sentences':50}{counts.sentences:4}",
        format_sentence_row(" with errors", counts.sentence_errors) + "\n",
        *(
            format_sentence_row(
                f"   with {name}", sum(edit in alignment.edits for alignment in alignments)
            )
            for edit, name in edit_names.items()
        ),
        "\n\nWORD RECOGNITION PERFORMANCE\n",
        format_word_row("Total Error", counts.errors) + "\n",
        format_word_row("Correct", counts.correct) + "\n",
        format_word_row("Substitution", counts.substitutions),
        format_word_row("Deletions", counts.deletions),
        format_word_row("Insertions", counts.insertions),
        f"Percent Word Accuracy     =  {accuracy}%\n\n",
        f"Ref. words                =           ({counts.words:4})",
        f"Hyp. words                =           ({aligned_count - counts.deletions:4})",
        f"Aligned words             =           ({aligned_count:4})\n",
    ]
    word_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (edit, reference_word, hypothesis_word), count in count_errors(alignments).items():
        if edit == "S":
            word_counts["CONFUSION PAIRS"][f"{reference_word} ==> {hypothesis_word}"] += count
            word_counts["FALSELY RECOGNIZED"][hypothesis_word] += count
        word_counts[edit_names[edit].upper()][
            hypothesis_word if edit == "I" else reference_word
        ] += count
    notes = dict.fromkeys(["CONFUSION PAIRS", "INSERTIONS", "DELETIONS"], "\n\n")
    notes |= {"SUBSTITUTIONS": _SUBSTITUTION_NOTE, "FALSELY RECOGNIZED": _FALSELY_RECOGNIZED_NOTE}
    return "\n".join(lines) + "".join(
        _format_ranking(title, word_counts[title]) + note for title, note in notes.items()
    )


def _format_ranking(title: str, words: Counter[str]) -> str:
    ranked = sorted(words, key=lambda word: (-words[word], word))
    return (
        f"\n{title:33}Total                 ({len(words)})\n"
        f"{'':33}With >=  1 occurrences ({len(words)})\n\n"
        + "".join(f"{rank:4}: {words[word]:4}  ->  {word}\n" for rank, word in enumerate(ranked, 1))
        + f"     -------\n{words.total():10}\n"
    )
