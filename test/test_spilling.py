"""With far too little icemaint.work_mem, the same files go and the same stay."""

import pytest

from bench.big_tables import BigTable
from bench.cleanups import Cleanup, LocalShelf
from harness import eventually

FILES = 9000  # six times what a set of paths may then hold in memory


@pytest.fixture
def big(lake):
    cluster = lake.cluster
    cluster.set("icemaint.work_mem", "64kB")
    cluster.set("log_temp_files", 0)
    logged = cluster.log.stat().st_size
    yield BigTable(lake, "t", deflate_level=1)
    eventually(lambda: cluster.log.read_bytes()[logged:].count(b"temporary file") > 3, "the spills")


def paths(files):
    return [file.path for file in files]


def check(operation, big, live, due):
    """The clean-up itself asserts that exactly what is due has gone."""
    shelf = LocalShelf(big.lake)
    shelf.make_old_empty_files(live)
    work = Cleanup(operation, big, due, shelf)
    succeed, target = big.lake.cluster.succeed, big.lake.target(big.table)
    outcome = work.run(lambda: succeed(operation, target, **work.arguments))
    assert outcome.result["deleted-files"] == len(due)
    assert outcome.result["skipped-files"] == 0


def test_expiry_deletes_each_file_once_and_keeps_every_live_one(big):
    files = big.new_files(FILES + 3500)
    big.add_snapshot("append", [big.append(files)])
    big.add_snapshot("overwrite", [big.append(files)])
    big.live_files = FILES
    due = big.finish_history([big.append(files[:FILES])], paths(files[FILES:]))
    check("expire_snapshots", big, paths(files[:FILES]), due)


def test_orphan_removal_keeps_every_live_file(big):
    files = big.new_files(FILES)
    big.add_snapshot("append", [big.append(files)])
    big.commit()
    check("remove_orphan_files", big, paths(files), [f"{path}.stray" for path in paths(files[::7])])
