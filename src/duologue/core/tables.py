"""Plain-text tables. Rich takes longer to import than most scoring jobs take to run."""

from collections.abc import Sequence
from unicodedata import combining, east_asian_width

from duologue.core.text import escape_control_characters


def format_percent(rate: float | None) -> str:
    """Return the fraction `rate` as a percentage with two decimals, or `-` for None."""
    return "-" if rate is None else f"{100 * rate:.2f}"


def get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def format_table(rows: Sequence[Sequence[object]], alignments: str = "<") -> str:
    """Return `rows` as aligned columns, two spaces apart, without a final newline.

    Args:
        rows: Rows of equal length. Each cell is converted with `str` and escaped.
        alignments: `<` (left) or `>` (right) for each column. Further columns align right.
    """
    columns = []
    for index, column in enumerate(zip(*rows, strict=True)):
        cells = [escape_control_characters(str(cell)) for cell in column]
        is_left_aligned = alignments[index : index + 1] == "<"
        # Padding a left-aligned last column would cost row count times the longest cell.
        if not is_left_aligned or index < len(rows[0]) - 1:
            widths = list(map(get_display_width, cells))
            max_width = max(widths)
            pad = str.ljust if is_left_aligned else str.rjust
            cells = [
                pad(cell, len(cell) + max_width - width)
                for cell, width in zip(cells, widths, strict=True)
            ]
        columns.append(cells)
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
