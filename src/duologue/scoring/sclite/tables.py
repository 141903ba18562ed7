"""sclite's boxed tables, and its number formats."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

PAGE_WIDTH = 80


def compute_percentage(part: float, whole: float) -> float:
    """Return `part` in percent of `whole`, or 0 if `whole` is 0."""
    return part / whole * 100 if whole else 0.0


def format_rounded(value: float, width: int = 0, digits: int = 1) -> str:
    """Format `value`, rounding halves away from zero where printf would round to even."""
    scale = 10**digits
    return f"{int(value * scale + math.copysign(0.5, value)) / scale:{width}.{digits}f}"


def center_text(text: str, width: int) -> str:
    """Center `text`; an odd padding space goes on the right."""
    return (" " * ((width - len(text)) // 2) + text).ljust(width)


_ALIGNERS: dict[str, Callable[[str, int], str]] = {"l": str.ljust, "c": center_text, "r": str.rjust}


class Row(NamedTuple):
    """A cell of None continues the one to its left. Rows of one length share column widths.

    `alignments` has l, c or r for each cell, and `gaps` the separators between cells. `above` and
    `below` are the characters of rules to draw.
    """

    cells: Sequence[str | None]
    alignments: str
    gaps: Sequence[str] = ()
    above: str = ""
    below: str = ""

    def get_spans(self) -> list[range]:
        starts = [index for index, cell in enumerate(self.cells) if cell is not None]
        return list(map(range, starts, [*starts[1:], len(self.cells)], strict=False))

    def split_lines(self, column: int) -> list[str]:
        return (self.cells[column] or "").removesuffix("//").split("//")


class TableRenderer:
    """Formats the tables of one run.

    sclite reuses one grid, and measures the stale content of an earlier table under a cell that
    spans columns. So the widths of `lur` depend on whether `sum` was printed before it.
    """

    def __init__(self) -> None:
        self.is_centered = False
        self.stale_widths: dict[tuple[int, int], int] = {}

    def format_table(self, rows: Sequence[Row], padding: int) -> str:
        grids = self._compute_column_widths(rows, padding)
        natural_widths = [
            sum(grids[len(row.cells)]) + 2 * padding * len(row.cells) + len("".join(row.gaps))
            for row in rows
        ]
        inner_width = max(natural_widths)
        lines = [f",{'-' * inner_width}."]
        for index, row in enumerate(rows):
            above = rows[index - 1].gaps if index else ()
            row_lines = _format_row(
                row, above, grids[len(row.cells)], padding, inner_width - natural_widths[index]
            )
            lines += [f"|{line}|" for line in row_lines]
        lines.append(f"`{'-' * inner_width}'")
        margin = " " * ((PAGE_WIDTH - inner_width - 2) // 2) * self.is_centered
        return "".join(f"{margin}{line}\n" for line in lines)

    def _compute_column_widths(self, rows: Sequence[Row], padding: int) -> dict[int, list[int]]:
        grids = {len(row.cells): [0] * len(row.cells) for row in rows}
        spanning_cells = []
        for index, row in enumerate(rows):
            widths = grids[len(row.cells)]
            for span in row.get_spans():
                required_width = self.stale_widths[index, span[0]] = max(
                    map(len, row.split_lines(span[0]))
                )
                widths[span[-1]] = max(
                    widths[span[-1]], self.stale_widths.get((index, span[-1]), 0)
                )
                if len(span) > 1:
                    spanning_cells.append((widths, span, required_width))
        for widths, span, required_width in spanning_cells:
            deficit = required_width - _get_span_width(widths, span, padding)
            for column in span if deficit > 0 else ():
                added = deficit if column == span[-1] else int(deficit / len(span) + 0.5)
                widths[column] += added
                deficit -= added
        return grids


def _get_span_width(widths: list[int], span: range, padding: int) -> int:
    return sum(widths[span.start : span.stop]) + (len(span) - 1) * (2 * padding + 1)


def _format_row(
    row: Row, above: Sequence[str], widths: list[int], padding: int, slack: int
) -> list[str]:
    """Return the row's rules and lines, with `slack` extra columns spread over its cells."""
    spans, columns, cell_widths, used_slack = row.get_spans(), [], [], 0
    for span in spans:
        cumulative_slack = (
            slack if span is spans[-1] else int(slack / len(widths) * span.stop + 0.5)
        )
        content_width = _get_span_width(widths, span, padding)
        cell_width, used_slack = (
            content_width + 2 * padding + cumulative_slack - used_slack,
            cumulative_slack,
        )
        align = _ALIGNERS[row.alignments[span[0]]]
        columns.append(
            [
                center_text(align(line, content_width), cell_width)
                for line in row.split_lines(span[0])
            ]
        )
        cell_widths.append(cell_width)
    gaps = [row.gaps[span[-1]] for span in spans[:-1]] + [""]
    has_junctions = [span[-1] < len(above) and above[span[-1]] != " " for span in spans]

    def format_rule(character: str) -> str:
        line = ""
        for cell_width, gap, has_junction in zip(cell_widths, gaps, has_junctions, strict=True):
            junction = "+" if character == "-" and has_junction and gap != " " else character
            line += character * cell_width + (gap if character == " " else junction * len(gap))
        return line

    text = [
        "".join(
            cell.ljust(cell_width) + gap
            for cell, cell_width, gap in zip(cells, cell_widths, gaps, strict=True)
        )
        for cells in zip_longest(*columns, fillvalue="")
    ]
    return [*map(format_rule, row.above), *text, *map(format_rule, row.below)]
