"""An evaluation's tables as text or JSON."""

from typing import Any

from duologue.core.tables import format_percent, format_table
from duologue.core.text import escape_control_characters
from duologue.scoring.comparison_report import format_verdicts
from duologue.scoring.rates import compute_ratio
from duologue.submissions.results import ResultTable


def build_document(table: ResultTable) -> dict[str, Any]:
    """Return `table` as JSON values."""
    systems = [
        {"name": row.name, "repeat": row.is_repeat, **row.score.total.as_dict()}
        for row in table.rows
    ]
    declaration = {"declaration": table.declaration} if table.declaration else {}
    pairs = table.comparison.as_dict()["pairs"]
    return {"title": table.title, "systems": systems, "pairs": pairs, **declaration}


def format_result_table(table: ResultTable) -> str:
    """Return the systems' error rates, then the significance tests and verdicts."""
    rows = [["System", "Words", "Corr %", "Sub %", "Del %", "Ins %", "Word err %", "Sent err %"]]
    for row in table.rows:
        total = row.score.total
        rates = [compute_ratio(n, total.words) for n in (*total.get_edit_counts(), total.errors)]
        rates.append(compute_ratio(total.sentence_errors, total.sentences))
        name = row.name + " (REPEAT)" * row.is_repeat
        rows.append([name, str(total.words), *map(format_percent, rates)])
    sections = [f"== {escape_control_characters(table.title)} ==", format_table(rows)]
    tests = [["A", "B", "McNemar", "p", "Holm p", "Matched pairs z", "p", "Holm p"]]
    for pair in table.comparison.pairs:
        mcnemar, matched = pair.mcnemar, pair.matched_pairs
        assert mcnemar and matched
        cells = [pair.a, pair.b, f"{mcnemar.only_a} v {mcnemar.only_b}"]
        cells += [f"{mcnemar.p:.3g}", f"{mcnemar.p_holm:.3g}"]
        cells.append("-" if matched.z is None else f"{matched.z:.3f}")
        tests.append([*cells, f"{matched.p:.3g}", f"{matched.p_holm:.3g}"])
    if table.comparison.pairs:
        sections += [format_table(tests, "<<"), format_verdicts(table.comparison)]
    if table.declaration:
        declaration = escape_control_characters(table.declaration.strip())
        sections.append(f"Declared use since February: {declaration}")
    return "\n\n".join(sections)
