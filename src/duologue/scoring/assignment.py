"""Optimal one-to-one assignment of speakers."""

import math
from collections.abc import Mapping, Sequence

from duologue.core.errors import InputError

MAX_SPEAKERS = 2000  # on one side of one recording
# SciPy takes about 0.4 s to import. Up to this many rows x rows x columns, Python is faster.
MAX_PYTHON_OPERATIONS = 1_000_000


def validate_speaker_count(speaker_count: int, recording: str, hint: str) -> None:
    """Raise InputError if `speaker_count` exceeds MAX_SPEAKERS."""
    if speaker_count > MAX_SPEAKERS:
        raise InputError(
            f"recording {recording} has {speaker_count} speakers, over the limit of {MAX_SPEAKERS}",
            hint=hint,
        )


def maximize_gain[Key: (int, str)](gains: Mapping[tuple[Key, Key], float]) -> dict[Key, Key]:
    """Return the one-to-one mapping with the highest total of the positive, sparse `gains`."""
    rows = {key: index for index, key in enumerate(sorted({row for row, _ in gains}))}
    columns = {key: index for index, key in enumerate(sorted({column for _, column in gains}))}
    costs = [[0.0] * len(columns) for _ in rows]
    for (row, column), gain in gains.items():
        costs[rows[row]][columns[column]] = -gain
    row_keys, column_keys = list(rows), list(columns)
    return {row_keys[i]: column_keys[j] for i, j in solve_assignment(costs) if costs[i][j]}


def solve_assignment(costs: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
    """Return the sorted (row, column) pairs of minimum total cost that cover the shorter side.

    Args:
        costs: Shape (row_count, column_count).
    """
    if not len(costs) or not len(costs[0]):
        return []
    shorter, longer = sorted((len(costs), len(costs[0])))
    if shorter * shorter * longer > MAX_PYTHON_OPERATIONS:
        from scipy.optimize import linear_sum_assignment

        rows, columns = linear_sum_assignment(costs)
        return list(zip(rows.tolist(), columns.tolist(), strict=True))
    if len(costs) > len(costs[0]):
        return sorted((i, j) for j, i in _run_hungarian_method(list(zip(*costs, strict=True))))
    return _run_hungarian_method(costs)


def _run_hungarian_method(costs: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
    """Add the rows one at a time, each along a shortest augmenting path."""
    columns = range(len(costs[0]))
    potentials = [0.0 for _ in columns]
    assigned_rows: dict[int, int] = {}
    for new_row in range(len(costs)):
        distances = [math.inf for _ in columns]
        predecessors: dict[int, int | None] = {}
        unvisited, visited = list(columns), []
        row, column, offset = new_row, None, 0.0
        while True:
            for j in unvisited:
                if (distance := offset + costs[row][j] - potentials[j]) < distances[j]:
                    distances[j], predecessors[j] = distance, column
            # Among ties, an unassigned column ends the search at once.
            column = min(unvisited, key=lambda j: (distances[j], j in assigned_rows))
            if column not in assigned_rows:
                break
            unvisited.remove(column)
            visited.append(column)
            row = assigned_rows[column]
            offset = distances[column] - (costs[row][column] - potentials[column])
        for j in visited:
            potentials[j] += distances[j] - distances[column]
        while (previous := predecessors[column]) is not None:
            assigned_rows[column], column = assigned_rows[previous], previous
        assigned_rows[column] = new_row
    return sorted((row, column) for column, row in assigned_rows.items())
