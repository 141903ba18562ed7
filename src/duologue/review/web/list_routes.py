"""The pages about many calls. With `format=csv`, a list is exported instead."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from duologue.core.errors import DuologueError
from duologue.review.comparison import MIN_RELIABLE_COUNT, compare_groups, export_comparison
from duologue.review.index import CallStatus
from duologue.review.listing import (
    DEFAULT_SORTS,
    ListedCall,
    describe_rows,
    export_rows,
    list_rows,
    paginate,
)
from duologue.review.metrics import METRICS, PRIMARY_METRICS
from duologue.review.overview import PLOTTED_METRICS, plot_days, plot_metric
from duologue.review.playback import locate_audio
from duologue.review.query import Hit, Query
from duologue.review.results import ResultDirectory
from duologue.review.selection import (
    STATUS_LABELS,
    parse_filters,
    parse_query,
    select_rows,
    select_status,
)
from duologue.review.table import CallTable, Rows
from duologue.review.web.rendering import get_library, render_page, stream_csv

PAGE_SIZE = 50
SEARCH_PAGE_SIZE = 15
HITS_PER_CALL = 3
OVERVIEW_CALL_COUNT = 5

router = APIRouter()


def select_calls(request: Request) -> tuple[CallTable, Rows, dict[str, Any]]:
    """Return the current table, the rows that pass the filters, and the filter bar's context."""
    table = get_library(request).table
    filters = parse_filters(table, request.query_params)
    rows = select_rows(table, filters)
    return table, rows, {"table": table, "filters": filters, "selected_count": len(rows)}


def _is_export(request: Request) -> bool:
    return request.query_params.get("format") == "csv"


@router.get("/")
def show_overview(request: Request) -> Response:
    table, rows, context = select_calls(request)
    readable_rows = rows[table.statuses[rows] != CallStatus.DAMAGED]
    top_rows = list_rows(table, "/", request.query_params)[:OVERVIEW_CALL_COUNT]
    return render_page(
        request,
        "overview.html",
        counts={status: int(select_status(table, status)[rows].sum()) for status in STATUS_LABELS},
        total_seconds=table.metrics["duration"][readable_rows].sum(),
        agent_count=np.count_nonzero(np.unique(table.agents.codes[rows])),
        transcript_count=int(table.has_words[rows].sum()),
        undated_count=int(np.isnan(table.days[readable_rows]).sum()),
        day_bars=plot_days(table, rows),
        distributions=[plot_metric(table, readable_rows, name) for name in PLOTTED_METRICS],
        calls=list(describe_rows(table, top_rows)),
        **context,
    )


@router.get("/calls")
@router.get("/listen")
def show_calls(request: Request) -> Response:
    table, _, context = select_calls(request)
    path, parameters = request.url.path, request.query_params
    rows = list_rows(table, path, parameters)
    if _is_export(request):
        return stream_csv(f"review-{path[1:]}", export_rows(table, rows))
    page = paginate(parameters, len(rows), PAGE_SIZE)
    sort = parameters.get("sort") or DEFAULT_SORTS[path]
    mentioned = [name.partition(".")[2] for name in parameters] + [sort.removeprefix("-")]
    directories = get_library(request).directory.audio_directories

    def has_audio(call: ListedCall) -> bool:
        return all(locate_audio(location, directories) for location in call.details.audio_locations)

    return render_page(
        request,
        f"{path[1:]}.html",
        calls=list(describe_rows(table, rows[page.start : page.end])),
        metric_names=[n for n in dict.fromkeys([*PRIMARY_METRICS, *mentioned]) if n in METRICS],
        has_audio=has_audio,
        page=page,
        sort=sort,
        **context,
    )


@router.get("/compare")
def show_comparison(request: Request) -> Response:
    table, rows, context = select_calls(request)
    comparison = compare_groups(table, rows, request.query_params)
    if _is_export(request):
        return stream_csv("review-comparison", export_comparison(comparison))
    page = paginate(request.query_params, len(comparison.groups), PAGE_SIZE)
    return render_page(
        request,
        "compare.html",
        comparison=comparison,
        groups=comparison.groups[page.start : page.end],
        min_reliable_count=MIN_RELIABLE_COUNT,
        page=page,
        sort=request.query_params.get("sort") or "-calls",
        **context,
    )


def _find_hits(
    directory: ResultDirectory, key: str, query: Query, limit: int | None = None
) -> tuple[list[Hit], int]:
    try:
        call = directory.read_summary(key)
    except DuologueError:  # It was damaged after indexing; the next scan reports it.
        call = None
    return query.find_hits(call, limit) if call else ([], 0)


def _export_hits(
    directory: ResultDirectory, table: CallTable, rows: Rows, query: Query
) -> Iterator[Sequence[object]]:
    yield Hit._fields[:-1]
    for start in range(0, len(rows), PAGE_SIZE):
        for details in table.read_details(rows[start : start + PAGE_SIZE]):
            yield from (hit[:-1] for hit in _find_hits(directory, details.key, query)[0])


@router.get("/search")
def show_search(request: Request) -> Response:
    table, rows, context = select_calls(request)
    directory, query = get_library(request).directory, parse_query(request.query_params)
    rows = list_rows(table, "/search", request.query_params) if query else rows[:0]
    if query and _is_export(request):
        return stream_csv("review-search", _export_hits(directory, table, rows, query))
    page = paginate(request.query_params, len(rows), SEARCH_PAGE_SIZE)
    results = [
        (call, *_find_hits(directory, call.details.key, query, HITS_PER_CALL))
        for call in describe_rows(table, rows[page.start : page.end])
        if query
    ]
    return render_page(
        request,
        "search.html",
        query=query,
        results=results,
        transcript_count=int(table.has_words.sum()),
        page=page,
        **context,
    )
