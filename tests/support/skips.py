"""A pytest plugin that reruns the tests that were skipped for lack of a peer.

CI runs the suite with only the `test` extra, installs the peers, and then runs
`pytest --last-skipped --fail-on-skip`.
"""

import pytest

CACHE_KEY = "fastnlp/skipped"


def pytest_addoption(parser):
    parser.addoption(
        "--last-skipped",
        action="store_true",
        help="run only the tests and modules that the previous run skipped",
    )
    parser.addoption(
        "--fail-on-skip",
        action="store_true",
        help="fail the run if a test is skipped, except for a failed download in a `hub` test",
    )


def pytest_configure(config):
    config.pluginmanager.register(SkipTracker(config))


class SkipTracker:
    def __init__(self, config):
        self.config = config
        self.cache = getattr(config, "cache", None)
        self.skipped_ids = []
        self.unexpected_ids = []

    def pytest_collection_modifyitems(self, items):
        if self.config.option.last_skipped:
            node_ids = set(self.cache.get(CACHE_KEY, []))
            # A module that was skipped on import is recorded by its path.
            items[:] = [item for item in items if node_ids & {item.nodeid, item.location[0]}]

    def pytest_runtest_logreport(self, report):
        if report.skipped:
            self.skipped_ids.append(report.nodeid)
            if not ("hub" in report.keywords and "download" in str(report.longrepr)):
                self.unexpected_ids.append(report.nodeid)

    def pytest_collectreport(self, report):
        if report.skipped:
            self.skipped_ids.append(report.nodeid)
            self.unexpected_ids.append(report.nodeid)

    def pytest_sessionfinish(self, session):
        if self.cache is not None and not self.config.option.last_skipped:
            self.cache.set(CACHE_KEY, self.skipped_ids)
        if self.config.option.fail_on_skip and self.unexpected_ids:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.config.option.fail_on_skip:
            for node_id in self.unexpected_ids:
                terminalreporter.write_line(f"unexpected skip: {node_id}", red=True)
