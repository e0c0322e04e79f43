"""Takes the place of pytest's loop over the tests, so that all mutants share the servers.

It changes the sources of the checkout that it is in; __main__.py runs it in a copy.
"""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from harness import CHECKOUT
from harness.cluster import Cluster
from harness.installation import PG_CONFIG, bindir
from mutants.table import Mutant, load

clusters: list[Cluster] = []  # those that outlast a test


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--rules", default="")


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any]) -> Iterator[None]:
    value: Any = yield
    if isinstance(value, Cluster) and fixturedef.scope == "session":
        clusters.append(value)
    return value


def install(library: Path) -> None:
    """Whatever the last test has left in the queue must not get in the next one's way."""
    directory = subprocess.check_output([bindir() / "pg_config", "--pkglibdir"], text=True)
    for cluster in clusters:
        cluster.stop()
    shutil.copy(library, Path(directory.strip()) / "icemaint.so")
    for cluster in clusters:
        cluster.start()
        cluster.sql("DROP EXTENSION icemaint CASCADE; CREATE EXTENSION icemaint")


def build() -> None:
    make = ["make", "-s", f"PG_CONFIG={PG_CONFIG}", "COPT=-w -O0 -g0", "icemaint.so"]
    subprocess.run(make, cwd=CHECKOUT, check=True)


def variants(session: pytest.Session, test: str) -> list[pytest.Item]:
    """Of a test that also runs without servers, only those cases."""
    named = [
        item
        for item in session.items
        if test in (name := f"{item.path.name}::{item.name}", name.partition("[")[0])
    ]
    assert named, f"there is no {test}"
    return [item for item in named if not item.get_closest_marker("servers")] or named


def first_failure(items: list[pytest.Item]) -> pytest.TestReport | None:
    for item in items:
        # With the session as what comes next, only its own fixtures stay up.
        session: Any = item.session
        reports = runtestprotocol(item, log=False, nextitem=session)
        for report in reports:
            if report.failed:
                return report
    return None


def catch(mutant: Mutant, items: list[pytest.Item]) -> pytest.TestReport | None:
    source, compiled = CHECKOUT / mutant.file, (CHECKOUT / mutant.file).with_suffix(".o")
    text, code = source.read_text(), compiled.read_bytes()
    assert text.count(mutant.old) == 1, f"the text of {mutant} is not there once"
    source.write_text(text.replace(mutant.old, mutant.new))
    try:
        build()
        install(CHECKOUT / "icemaint.so")
        return first_failure(items)
    finally:
        source.write_text(text)
        compiled.write_bytes(code)


def cause(report: Any) -> str:
    return f"{report.when}: {report.longrepr.reprcrash.message.splitlines()[0][:110]}"


def pytest_runtestloop(session: pytest.Session) -> bool:
    pattern = session.config.getoption("rules")
    mutants = [mutant for mutant in load() if re.search(pattern, mutant.rule)]
    tests = {mutant.test: variants(session, mutant.test) for mutant in mutants}
    bindir()

    broken = {test: report for test, items in tests.items() if (report := first_failure(items))}
    for test, report in broken.items():
        print(f"FAILS UNBROKEN  {test}\n{report.longreprtext}", flush=True)

    caught = 0
    for mutant in mutants:
        failure = None if mutant.test in broken else catch(mutant, tests[mutant.test])
        if failure and failure.when != "setup":
            caught += 1
            print(f"caught    {mutant.rule}  ({cause(failure)})", flush=True)
        else:
            print(f"SURVIVED  {mutant.rule}  {cause(failure) if failure else ''}", flush=True)
    print(
        f"{len(mutants)} mutants, {len(tests)} tests: {caught} caught, {len(mutants) - caught} survived"
    )
    session.testsfailed = len(mutants) - caught
    return True
