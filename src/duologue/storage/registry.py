"""Selecting the store for a location. Remote backends are imported on first use."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from duologue.core.errors import InputError, UsageError
from duologue.storage.base import DirectoryStore, Store
from duologue.storage.local import LocalStore
from duologue.storage.locations import is_http_url, is_url, redact_url

MAX_CONCURRENT_REQUESTS = 16
LOCAL_STORE = LocalStore()


def get_store(location: str) -> Store:
    """Return the store that holds `location`.

    Raises:
        InputError: The URL's scheme is unknown, or its package is not installed.
    """
    if not is_url(location):
        return LOCAL_STORE
    return get_remote_store("/".join(location.split("/")[:3]))


def get_directory_store(location: str) -> DirectoryStore:
    """Return the store of the directory `location`; raise `UsageError` for an HTTP URL."""
    if isinstance(store := get_store(location), DirectoryStore):
        return store
    raise UsageError(
        "an HTTP URL cannot be used as a directory",
        path=redact_url(location),
        hint="give a path, or an object store's URL such as s3://BUCKET/PREFIX",
    )


def is_directory(location: str) -> bool:
    """Return whether `location` is a directory in its store."""
    store = get_store(location)
    return isinstance(store, DirectoryStore) and store.is_directory(location)


@cache
def get_remote_store(root: str) -> Store:
    """Return this process's store for `root`, a URL without a path."""
    if is_http_url(root):
        from duologue.storage.http import HttpStore

        return HttpStore()
    try:
        from duologue.storage.object_store import ObjectStore

        return ObjectStore(root)
    except ImportError as error:
        raise InputError(
            "this kind of URL needs a package that is not installed",
            path=redact_url(root),
            hint="install duologue with the extra `cluster`, and fsspec's package for the store",
        ) from error


def map_requests[Item, Response](
    function: Callable[[Item], Response], items: Iterable[Item], *, is_remote: bool
) -> Iterator[Response]:
    """Like `map`; if `is_remote`, up to `MAX_CONCURRENT_REQUESTS` calls run concurrently."""
    if not is_remote:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor:
        yield from executor.map(function, items, buffersize=16 * MAX_CONCURRENT_REQUESTS)
