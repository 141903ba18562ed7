import os
import shutil
from importlib import import_module
from pathlib import Path

import pytest


def skip_or_fail(reason):
    """Skip a test whose external dependency is missing; in CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """The directory of public data beside the checkout."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        skip_or_fail("needs ../shared/data")
    return directory


@pytest.fixture(scope="session")
def program():
    """A function that returns the path of an external program."""
    return lambda name: shutil.which(name) or skip_or_fail(f"needs the program {name}")


@pytest.fixture(scope="session")
def library():
    """A function that imports a library that `make test` does not install."""

    def import_library(name):
        return import_module(name) if os.environ.get("CI") else pytest.importorskip(name)

    return import_library
