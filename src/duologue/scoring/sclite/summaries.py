"""sclite's tables by speaker: sum, rsum and lur."""

from collections.abc import Sequence

from duologue.core.errors import InputError
from duologue.scoring.sclite.system import ScoredSystem
from duologue.scoring.sclite.tables import (
    PAGE_WIDTH,
    Row,
    TableRenderer,
    center_text,
    compute_percentage,
    format_rounded,
)
from duologue.scoring.wer.alignment import Alignment, Counts, compute_nce, group_by_speaker

_NO_WORDS_NOTE = """
* No Reference words for this/these speaker(s).  Word counts supplied
  rather than percents.
# No Reference words for this/these speaker(s).  NCE not computable.
+ Speaker(s) with no reference data is ignored
"""


def _compute_statistics(values: Sequence[float]) -> tuple[float, float, float]:
    """Return the mean, sample deviation and median."""
    if not values:
        return 0.0, 0.0, 0.0
    n, ordered = len(values), sorted(values)
    mean = sum(values) / n
    variance = sum((value - mean) ** 2 for value in values) / max(n - 1, 1)
    return mean, variance**0.5, (ordered[(n - 1) // 2] + ordered[n // 2]) / 2


def format_summary(system: ScoredSystem, renderer: TableRenderer, *, raw: bool) -> str:
    """Return the sum report, in percent, or with `raw` the rsum report, in counts."""
    has_confidences = "h_conf" in system.word_attributes
    gaps = list("| |     " + "|" * has_confidences)

    def build_row(cells: list[str], above: str, name: str = "l") -> Row:
        return Row(cells[: len(gaps) + 1], name + "c" * len(gaps), gaps, above)

    def compute_values(alignments: Sequence[Alignment], total: bool = False) -> list[float]:
        counts = Counts.from_alignments(alignments)
        words: list[float] = [*counts.get_edit_counts(), counts.errors]
        if not raw and (counts.words or total):
            words = [compute_percentage(count, counts.words) for count in words]
        sentence_errors = counts.sentence_errors
        sentences = (
            sentence_errors if raw else compute_percentage(sentence_errors, counts.sentences)
        )
        nce = (compute_nce(alignments) if has_confidences else None) or 0.0
        return [counts.sentences, counts.words, *words, sentences, nce]

    def format_cells(values: list[float], total: bool = False) -> list[str]:
        digits, has_no_words = 0 if raw else 1, not (raw or total or values[1])
        return [
            *(f"{value:5}" for value in values[:2]),
            *(
                f"{v:5}*" if has_no_words else format_rounded(v, 5, digits) + " "
                for v in values[2:7]
            ),
            format_rounded(values[7], 5, digits) + " ",
            "#" if has_no_words else format_rounded(values[8], 7, 3) + " ",
        ]

    unit = "# Chr" if system.config.characters else "# Wrd"
    header = [" SPKR", " # Snt", unit, "Corr", " Sub", " Del", " Ins", " Err", "S.Err", "NCE"]
    rows = [Row([system.title], "c"), build_row(header, "-")]
    speakers = {
        name: compute_values(alignments)
        for name, alignments in group_by_speaker(system.alignments).items()
    }
    rows += [
        build_row([f" {name} ", *format_cells(values)], "-") for name, values in speakers.items()
    ]
    totals = format_cells(compute_values(system.alignments, total=True), total=True)
    rows.append(build_row([" Sum" if raw else " Sum/Avg", *totals], "="))

    nonempty_speakers = [values for values in speakers.values() if raw or values[1]]
    mark = "+" if len(nonempty_speakers) < len(speakers) else " "
    columns = []
    for index in range(9):
        is_word_rate = index not in (0, 1, 7)
        statistics = _compute_statistics(
            [v[index] for v in (nonempty_speakers if is_word_rate else speakers.values())]
        )
        layout = (7, 3) if index == 8 else (5, 1)
        sign = " " if not is_word_rate else mark.replace("+", "#") if index == 8 else mark
        columns.append([format_rounded(value, *layout) + sign for value in statistics])
    for name, *texts in zip([" Mean ", " S.D. ", "Median"], *columns, strict=True):
        rows.append(build_row([name, *texts], "=" * (name == " Mean "), "c"))

    renderer.is_centered = True
    title = center_text("SYSTEM SUMMARY PERCENTAGES by SPEAKER", PAGE_WIDTH)
    return f"\n\n\n{title}\n\n{renderer.format_table(rows, 0)}{_NO_WORDS_NOTE * (mark == '+')}"


def _group_by_label(
    system: ScoredSystem, ids: list[str]
) -> tuple[list[list[Alignment]], list[int]]:
    """Return each label's utterances, and its field index in `<a,b>` (-1 if it is unused)."""
    groups: list[list[Alignment]] = [[] for _ in ids]
    fields = [-1] * len(ids)
    for alignment in system.alignments:
        labels = alignment.location.labels[1:-1].lower() if alignment.location else ""
        for field, label in enumerate(labels.split(",")):
            if label and label not in ids:
                raise InputError(
                    f"the label {label} of {alignment.id} is not defined",
                    path=system.reference,
                    hint=f'add a line ;; LABEL "{label}" "title" "description"',
                )
            if label:
                groups[ids.index(label)].append(alignment)
                fields[ids.index(label)] = field
    return groups, fields


def format_label_summary(system: ScoredSystem, renderer: TableRenderer) -> str:
    """Return the lur report: WER by speaker and STM label."""
    labels = [item for item in system.definitions if item.kind == "LABEL"]
    categories = [item.title for item in system.definitions if item.kind == "CATEGORY"]
    groups, fields = _group_by_label(system, [label.id.lower() for label in labels])
    starts_category = [
        index == 0 or field != fields[index - 1] for index, field in enumerate(fields)
    ]
    gaps = [
        gap
        for index, is_first in enumerate(starts_category)
        for gap in ("||" if index and is_first else "|", " ")
    ]

    def build_heading(first: str, titles: Sequence[str | None], above: str = "") -> Row:
        cells = [first, *(cell for title in titles for cell in (title, None))]
        return Row(cells, "c" * len(cells), gaps, above)

    def build_row(first: str, pairs: Sequence[tuple[str, str]], above: str) -> Row:
        return Row(
            [first, *(c for pair in pairs for c in pair)], "c" + "r" * len(gaps), gaps, above
        )

    legend = [[label.title.replace("//", " "), "->", label.description] for label in labels]
    rows = [Row([f"System: {system.title}"], "c")]
    rows += [
        Row(cells, "ccc", "  ", " " * (index == 0))
        for index, cells in enumerate([*legend, [""] * 3])
    ]
    rows[-1] = rows[-1]._replace(below=" ")
    if categories:
        titles = iter(categories)
        rows.append(
            build_heading(
                "", [next(titles, "") if is_first else None for is_first in starts_category], "-"
            )
        )
    rows.append(build_heading("SPKR", [label.title for label in labels], "-"))
    rows.append(build_heading("", [" #Wrd %WE"] * len(labels)))

    speakers = [
        {
            name: Counts.from_alignments(alignments)
            for name, alignments in group_by_speaker(g).items()
        }
        for g in groups
    ]
    empty_counts = Counts()
    for name in group_by_speaker(system.alignments):
        rows.append(
            build_row(
                name,
                [
                    _format_words_and_rate(by_speaker.get(name, empty_counts))
                    for by_speaker in speakers
                ],
                "-",
            )
        )
    columns = []
    for group, by_speaker in zip(groups, speakers, strict=True):
        total, nonempty_speakers = (
            Counts.from_alignments(group),
            [counts for counts in by_speaker.values() if counts.words],
        )
        words = total.words, *_compute_statistics([counts.words for counts in nonempty_speakers])
        rates = [
            compute_percentage(counts.errors, counts.words)
            for counts in [total, *nonempty_speakers]
        ]
        pairs = zip(words, [rates[0], *_compute_statistics(rates[1:])], strict=True)
        columns.append([(f"[{int(count)}]", format_rounded(rate)) for count, rate in pairs])
    has_empty_speakers = any(
        c.errors and not c.words for by_speaker in speakers for c in by_speaker.values()
    )
    names = [
        "Set Sum/Avg",
        "Mean" + " +" * has_empty_speakers,
        "StdDev" + " +" * has_empty_speakers,
        "Median",
    ]
    for index, (name, above) in enumerate(zip(names, ["=", "-", "", " "], strict=True)):
        rows.append(build_row(name, [column[index] for column in columns], above))
    if has_empty_speakers:
        note = "Note:  * Speaker Has no reference word tokens.  Number of incorrect words presented"
        rows.append(Row([note], "l", above="-"))
        rows.append(Row(["       + Speakers with no reference words ignored"], "l"))
    return renderer.format_table(rows, 1)


def _format_words_and_rate(counts: Counts) -> tuple[str, str]:
    if counts.words:
        return f"[{counts.words}]", format_rounded(compute_percentage(counts.errors, counts.words))
    return ("0", f"* {counts.errors} *") if counts.errors else ("", "")
