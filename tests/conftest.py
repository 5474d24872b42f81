"""Keeps the tests out of the user's cache, lets them press Ctrl-C, and sorts them by what they need."""

import os
import signal
import tempfile

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with Ctrl-C ignored
    if hasattr(config, "workerinput"):  # an xdist worker inherits the folder from its controller
        return
    folder, environment = tempfile.TemporaryDirectory(prefix="hotprop-tests-"), pytest.MonkeyPatch()
    environment.setenv("HOTPROP_CACHE", os.path.realpath(folder.name))
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(environment.undo)


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker("browser")


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch"):
        pytest.importorskip("torch")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nThe run fails, since --no-skips was given and a test was skipped.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
