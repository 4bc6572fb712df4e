"""Settings for the tests and for the library's doctests."""

import os

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import ocbook as oc

matplotlib.use("agg")
settings.register_profile("repeatable", derandomize=True, database=None, deadline=None)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True, scope="session")
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, oc=oc)


def pytest_addoption(parser):
    parser.addoption("--browser", action="store_true", help="run the tests that need chromium")


def pytest_configure(config):
    config.addinivalue_line("markers", "browser: needs chromium and a built site")


def pytest_collection_modifyitems(config, items):
    for item in items:
        # No test uses the network, so this example runs only where the files are at hand.
        if item.name.endswith(".load_plate") and not os.environ.get("OCBOOK_DATA"):
            item.add_marker(pytest.mark.skip(reason="OCBOOK_DATA is not set"))
    if not config.getoption("--browser"):
        items[:] = [item for item in items if not item.get_closest_marker("browser")]
