"""A pytest plugin with which CI's second run leaves out the tests that passed in its first."""

from pathlib import Path


def pytest_addoption(parser):
    parser.addoption("--write-passed", type=Path, metavar="FILE", help="list the tests that passed in this file")
    parser.addoption("--deselect-passed", type=Path, metavar="FILE", help="leave out the tests that this file lists")


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("--deselect-passed"):
        passed = set(path.read_text().splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    if (path := config.getoption("--write-passed")) and not hasattr(config, "workerinput"):  # not in xdist's workers
        path.write_text("".join(f"{report.nodeid}\n" for report in terminalreporter.stats.get("passed", [])))
