"""Expiry and orphan removal of a large local table, beside Spark's procedures.

The argument is the number of snapshots (1,000). Each adds 1,000 files, and orphan removal lists
half as many files as they add in all.
"""

import io
import os
import sys
import time
from collections.abc import Iterable
from typing import Any

import fastavro
from pyiceberg.table import Table

from bench.big_tables import ENTRIES, build
from bench.costs import Peer, by_icemaint, compare, spark_peer
from harness import handmade
from harness.cluster import Cluster
from harness.lake import Lake, local_path, sql_file_lake

SNAPSHOTS = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
FUTURE = "2100-01-01 00:00:00"


def write_old_files(files: Iterable[tuple[str, bytes]]) -> None:
    long_ago = time.time() - 10 * 24 * 3600
    for location, contents in files:
        path = local_path(location)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
        os.utime(path, (long_ago, long_ago))


def with_history(lake: Lake, name: str, snapshots: int) -> tuple[Table, dict[str, bytes]]:
    """Each snapshot adds a manifest, and the last hundredth of them each drop the oldest one.

    Returns the files that expiry should delete. No other data file is written.
    """
    table, paths = build(lake, snapshots, name)
    manifests, dropped = handmade.manifests(lake, table), snapshots // 100
    [model] = lake.metadata(table)["snapshots"]
    schema: Any = fastavro.reader(io.BytesIO(lake.store.read(model["manifest-list"]))).writer_schema
    history = [
        model
        | {"snapshot-id": id, "manifest-list": f"{table.location()}/metadata/snap-{id}.avro"}
        | ({"parent-snapshot-id": id - 1} if id > 1 else {})
        | {"summary": {"operation": "overwrite"}}
        for id in range(1, snapshots + 1)
    ]
    for count, snapshot in enumerate(history, 1):
        rows, out = manifests[max(count - snapshots + dropped, 0) : count], io.BytesIO()
        fastavro.writer(out, schema, rows, codec="deflate")
        lake.store.write(snapshot["manifest-list"], out.getvalue())

    def set_history(document: dict[str, Any]) -> None:
        document |= {"snapshots": history, "current-snapshot-id": snapshots}
        for entry in (document["refs"]["main"], *document["snapshot-log"]):
            entry["snapshot-id"] = snapshots

    lake.edit_metadata(table, set_history)
    metadata = [snapshot["manifest-list"] for snapshot in history[:-1]]
    metadata += [manifest["manifest_path"] for manifest in manifests[:dropped]]
    due = {file: lake.store.read(file) for file in metadata}
    return table.refresh(), due | dict.fromkeys(paths[: dropped * ENTRIES], b"")


def with_strays(lake: Lake, name: str, snapshots: int) -> tuple[Table, dict[str, bytes]]:
    """One file in twenty is stray."""
    table, paths = build(lake, snapshots * 19 // 40, name)
    write_old_files((path, b"") for path in paths)
    return table, dict.fromkeys((f"{path}.stray" for path in paths[::19]), b"")


def race(lake: Lake, peer: Peer, operation: str, **arguments: str) -> None:
    make = with_history if operation == "expire_snapshots" else with_strays
    more = "".join(f", {name} => TIMESTAMP '{value}'" for name, value in arguments.items())
    small, due = make(lake, f"{operation}_warm_up", SNAPSHOTS // 10)
    write_old_files(due.items())
    peer.call(lake, operation, small, more)

    table, due = make(lake, operation, SNAPSHOTS)
    start, costs = table.metadata_location, []
    for run in (
        lambda: by_icemaint(lake, operation, table, **arguments),
        lambda: peer.call(lake, operation, table, more),
    ):
        lake.repoint(table, start)
        write_old_files(due.items())
        before = lake.files(table)
        costs.append(run())
        assert before - lake.files(table) == due.keys()
    compare(operation, *costs)


def main() -> None:
    with Cluster({"fsync": "on"}) as cluster, spark_peer() as peer:
        lake = sql_file_lake(cluster)
        race(lake, peer, "expire_snapshots", older_than=FUTURE)
        race(lake, peer, "remove_orphan_files")


if __name__ == "__main__":
    main()
