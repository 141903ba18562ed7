"""sclite's reports that show each alignment: pra, prf and snt."""

from collections import Counter
from collections.abc import Sequence

from duologue.scoring.sclite.system import ScoredSystem
from duologue.scoring.sclite.tables import compute_percentage, format_rounded
from duologue.scoring.wer.alignment import CORRECT_EDITS, Alignment, Counts, group_by_speaker

_TITLE = "\n\n\t\tDUMP OF SYSTEM ALIGNMENT STRUCTURE\n\n"
# For each word attribute in SGML: the label, Token attribute and decimals of its lines.
_ATTRIBUTE_LINES = {
    "r_t1+t2": [("R_T1", "start", 2), ("R_T2", "end", 2)],
    "r_conf": [("RCNF", "confidence", 4)],
    "h_t1+t2": [("H_T1", "start", 2), ("H_T2", "end", 2)],
    "h_conf": [("CONF", "confidence", 4)],
}


def _format_sentence(
    alignment: Alignment, system: ScoredSystem, width: int, *, is_full: bool
) -> str:
    location, config = alignment.location, system.config
    lines = [f"id: ({alignment.id})"]
    if location:
        lines += [f"Labels: {location.labels}"] * bool(location.labels)
        lines += [f"File: {location.recording}", f"Channel: {location.channel}"]
    lines.append("Scores: (#C #S #D #I) {} {} {} {}".format(*alignment.counts.get_edit_counts()))
    attributes = "Character_align " * (is_full and config.characters)
    attributes += "Case_sensitve " * config.case_sensitive
    lines += [f"Attributes: {attributes}"] * bool(attributes)
    if is_full and location and location.interval:
        lines.append("Ref times: t1= {:.2f} t2= {:.2f}".format(*location.interval))

    steps = list(alignment.steps())
    word_attributes = system.word_attributes if is_full else ()
    min_width = 7 if word_attributes else 1
    widths = [
        max(min_width, len(reference_word), len(hypothesis_word))
        for _, reference_word, hypothesis_word in steps
    ]
    convert_case = str if config.case_sensitive else config.encoding.convert_to_upper
    rows = {}
    for label, side, gap_edit in ("REF", 1, "I"), ("HYP", 2, "D"):
        rows[label] = [
            step[side]
            if step[0] in CORRECT_EDITS
            else "*" * len(step[3 - side])
            if step[0] == gap_edit
            else convert_case(step[side])
            for step in steps
        ]
        for word_attribute in word_attributes:
            for name, attribute, digits in (
                _ATTRIBUTE_LINES[word_attribute] if word_attribute[0] == label[0].lower() else ()
            ):
                rows[name] = [
                    ""
                    if step[0] == gap_edit
                    else f"{getattr(step[side], attribute, 0) or 0:.{digits}f}"
                    for step in steps
                ]
    rows["Eval"] = ["" if edit in CORRECT_EDITS else edit for edit in alignment.edits]

    first = 0
    while first < len(steps):
        last, column_count = first, 9 if first else 6
        while column_count < width and last < len(steps):
            column_count, last = column_count + 1 + widths[last], last + 1
        last = max(last - (last < len(steps)), first + 1)
        lines += [""] * bool(first)
        for label, cells in rows.items():
            text = " ".join(map(str.ljust, cells[first:last], widths[first:last], strict=False))
            lines.append(f"{'>> ' * bool(first)}{label + ':':6}{text} ")
        first = last
    return "\n".join(lines) + "\n\n"


def _format_speaker_list(speakers: Sequence[str]) -> str:
    return (
        "Speakers: \n"
        + "".join(f"   {index:2}:  {name}\n" for index, name in enumerate(speakers))
        + "\n"
    )


def format_alignments(system: ScoredSystem, width: int) -> str:
    """Return the pra report: the alignments by speaker, wrapped at `width`."""
    speakers = group_by_speaker(system.alignments)
    parts = [f"{_TITLE}System name:   {system.title}\n\n", _format_speaker_list(list(speakers))]
    for speaker_index, (name, alignments) in enumerate(speakers.items()):
        parts.append(f"Speaker sentences{speaker_index:4}:  {name}   #utts: {len(alignments)}\n")
        parts += [
            _format_sentence(alignment, system, width, is_full=False) for alignment in alignments
        ]
    return "".join(parts) + "\n"


def format_full_alignments(system: ScoredSystem, width: int) -> str:
    """Return the prf report: the alignments in scoring order, with times and confidences."""
    utterance_counts = Counter(alignment.speaker for alignment in system.alignments)
    parts = [
        f"NIST_TEXT_ALIGNMENT\nVERSION 0.1\n{_TITLE}System name:   {system.title}\n",
        f"Ref file:      {system.reference}\nHyp file:      {system.hypothesis}\n",
        f'Creation date: "{system.date}"\n' * bool(system.date),
        "Fragment Correct Flag Set\n" * system.config.fragments,
        "Optionally Deletable Flag Set\n" * system.config.optional_words,
        f"\nSpeaker Count: {len(utterance_counts)}\n{_format_speaker_list(list(utterance_counts))}",
        "Utterance Label definitions:\n" * bool(system.definitions),
        *(
            f'    {kind.title()}: id: "{name}" title: "{title}" description: "{description}"\n'
            for kind, name, title, description in sorted(system.definitions, key=lambda h: h.kind)
        ),
        "\n",
    ]
    speaker_indices = {name: speaker_index for speaker_index, name in enumerate(utterance_counts)}
    utterance_indices: Counter[str] = Counter()
    for alignment in system.alignments:
        name = alignment.speaker
        position = f"utt# {utterance_indices[name]} of {utterance_counts[name]}"
        parts.append(f"Speaker sentences{speaker_indices[name]:4}:  {name}   {position}\n")
        parts.append(_format_sentence(alignment, system, width, is_full=True))
        utterance_indices[name] += 1
    return "".join(parts) + ("\n" if utterance_counts else "No utterances found\n")


def format_sentences(system: ScoredSystem, speaker: str, alignments: Sequence[Alignment]) -> str:
    """Return the snt report: one speaker's sentences with counts and running totals."""
    parts = [
        f"{'=' * 79}\n\n{' ' * 21}SENTENCE LEVEL REPORT FOR THE SYSTEM:\n",
        f"    Name: {system.title}\n\n{'=' * 79}\n\n\nSPEAKER {speaker}\n",
    ]
    running_totals: Counter[str] = Counter()
    for alignment in alignments:
        counts = Counts.from_alignments([alignment])
        parts.append(_format_sentence(alignment, system, 120, is_full=True))
        for name, count, trailer in [
            ("Correct", counts.correct, ""),
            ("Substitutions", counts.substitutions, ""),
            ("Deletions", counts.deletions, ""),
            ("Insertions", counts.insertions, "\n"),
            ("Errors", counts.errors, "\n"),
            ("Ref. words", counts.words, ""),
            ("Hyp. words", len(alignment.edits) - counts.deletions, ""),
            ("Aligned words", len(alignment.edits), f"\n{'-' * 79}\n\n"),
        ]:
            running_totals[name] += count
            rate = (
                format_rounded(compute_percentage(count, counts.words)) if counts.words else "UNDEF"
            )
            rate = "" if name.endswith("words") else f"{rate}%"
            parts.append(
                f"{name:22}=  {rate:>6}   {count:2}   ({running_totals[name]:3})\n{trailer}"
            )
    return "".join(parts)
