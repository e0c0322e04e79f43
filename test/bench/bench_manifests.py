"""rewrite_manifests beside Spark's, on small manifests that each span every partition.

The argument is the number of manifests, of 1,000 entries with statistics for 20 columns each.
"""

import json
import os
import random
import sys
import time
import uuid
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField

from bench.bench_fleet import cpu_seconds
from harness import handmade
from harness.cluster import Cluster
from harness.lake import Lake, sql_file_lake
from harness.spark import Spark, SparkServer

ENTRIES, COLUMNS, PARTITIONS = 1000, 20, 500
NULL, PRESENT = b"\0", b"\2"

# The tests' settings favour start-up; a peer gets Spark's own.
FULL_SPEED: dict[str, str | None] = {
    "spark.driver.memory": "6g",
    "spark.driver.extraJavaOptions": None,
    "spark.sql.codegen.wholeStage": None,
    "spark.default.parallelism": None,
    "spark.connect.execute.reattachable.senderMaxStreamDuration": None,
}

DIGEST = (
    "SELECT count(*), bit_xor(xxhash64(data_file.file_path, data_file.partition, sequence_number,"
    " snapshot_id, data_file.lower_bounds[7], data_file.column_sizes[20])) FROM db.t.entries"
)


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float


def long(number: int) -> bytes:
    """Avro's encoding of a number that is not negative. fastavro would take minutes."""
    rest, out = number << 1, bytearray()
    while rest > 127:
        out.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*out, rest])


def sized(contents: bytes) -> bytes:
    return long(len(contents)) + contents


class Entries:
    """Each column's metrics are drawn from a pool, too large for deflate to find repeats in."""

    def __init__(self, table: Table) -> None:
        self.random = random.Random(1)
        self.location = table.location()
        self.sizes = [long(self.random.randrange(10**4, 10**6)) for _ in range(50000)]
        self.bounds = [sized(self.random.getrandbits(24).to_bytes(8, "little")) for _ in self.sizes]

    def metric(self, pool: list[bytes]) -> list[bytes]:
        columns = []
        for id in range(1, COLUMNS + 1):
            columns += [[long(id)] * ENTRIES, self.random.choices(pool, k=ENTRIES)]
        return [
            PRESENT + long(COLUMNS) + b"".join(row) + NULL for row in zip(*columns, strict=True)
        ]

    def start(self, sequence_number: int, partition: int) -> bytes:
        name = uuid.UUID(int=self.random.getrandbits(128))
        path = f"{self.location}/data/c1={partition}/00000-0-{name}.parquet"
        entry = long(handmade.ADDED) + NULL + PRESENT + long(sequence_number) + NULL
        file = long(handmade.DATA) + sized(path.encode()) + sized(b"PARQUET")
        return (
            entry + file + PRESENT + long(partition) + long(10000) + self.random.choice(self.sizes)
        )

    def encode(self, sequence_number: int) -> list[bytes]:
        parts = [
            [self.start(sequence_number, i % PARTITIONS) for i in range(ENTRIES)],
            self.metric(self.sizes),
            self.metric([long(10000)]),
            self.metric([long(0)]),
            [NULL] * ENTRIES,
            self.metric(self.bounds),
            self.metric(self.bounds),
            [NULL * 8] * ENTRIES,
        ]
        return [b"".join(row) for row in zip(*parts, strict=True)]


def container(schema: object, records: list[bytes]) -> bytes:
    sync = os.urandom(16)
    header = {"avro.schema": json.dumps(schema), "avro.codec": "deflate"}
    pairs = b"".join(sized(key.encode()) + sized(value.encode()) for key, value in header.items())
    out = [b"Obj\1", long(len(header)), pairs, NULL, sync]
    for at in range(0, len(records), 100):
        block = records[at : at + 100]
        out += [long(len(block)), sized(zlib.compress(b"".join(block), 1, -15)), sync]
    return b"".join(out)


def build(lake: Lake, manifests: int) -> Table:
    fields = [NestedField(id, f"c{id}", LongType()) for id in range(1, COLUMNS + 1)]
    spec = PartitionSpec(PartitionField(1, 1000, IdentityTransform(), "c1"))
    table = lake.create(schema=Schema(*fields), partition_spec=spec)
    handmade.commit(lake, table, handmade.described(table, "model", 1, 1, partition={"c1": 0}))
    [model] = handmade.manifests(lake, table)
    entries, schema, rows = Entries(table), handmade.manifest_schema(table, 0), []
    for number in range(manifests):
        path = f"{table.location()}/metadata/{number}-m0.avro"
        contents = container(schema, entries.encode(1))
        lake.store.write(path, contents)
        rows.append(
            model
            | {"manifest_path": path, "manifest_length": len(contents)}
            | {"added_files_count": ENTRIES, "added_rows_count": ENTRIES * 10000}
        )
    document = lake.metadata(table)
    handmade.write_list(lake, document, handmade.current_snapshot(document), rows)
    return table


def status_megabytes(pid: int, key: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def run_ours(lake: Lake, table: Table) -> Cost:
    cluster, peak = lake.cluster, 0.0
    cpu, began = cpu_seconds(cluster), time.monotonic()
    id = cluster.submit("rewrite_manifests", lake.target(table))
    while not cluster.value("SELECT finished_at FROM icemaint.get_operation(%s)", id):
        for (pid,) in cluster.sql("SELECT pid FROM icemaint.progress"):
            with suppress(OSError):
                peak = max(peak, status_megabytes(pid, "VmHWM"))
        time.sleep(0.1)
    wall = time.monotonic() - began
    outcome = cluster.wait(id)
    assert outcome.status == "succeeded", outcome.error
    return Cost(wall, cpu_seconds(cluster) - cpu, peak)


def run_spark(lake: Lake, spark: Spark, pid: int) -> Cost:
    def cpu() -> float:
        ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    before, began = cpu(), time.monotonic()
    spark.sql(lake, "CALL system.rewrite_manifests('db.t')")
    return Cost(time.monotonic() - began, cpu() - before, status_megabytes(pid, "VmHWM"))


def report(name: str, cost: Cost, lake: Lake, table: Table) -> None:
    lengths = [one["manifest_length"] for one in handmade.manifests(lake, table)]
    print(
        f"{name:9} {cost.wall:6.1f} s, {cost.cpu:6.1f} s of CPU, {cost.megabytes:5.0f} MB at most;"
        f" {len(lengths)} manifests of {sum(lengths) / 2**20:.1f} MB",
        flush=True,
    )


def main() -> None:
    with Cluster({"fsync": "on"}) as cluster, SparkServer(FULL_SPEED) as server:
        spark, warm_up, lake = Spark(server.remote), sql_file_lake(cluster), sql_file_lake(cluster)
        small = build(warm_up, 100)
        for _ in range(2):
            spark.sql(warm_up, "CALL system.rewrite_manifests('db.t')")
            warm_up.repoint(small, small.metadata_location)

        table = build(lake, int(sys.argv[1]) if sys.argv[1:] else 1000)
        start = table.metadata_location
        ours = run_ours(lake, table)
        report("icemaint", ours, lake, table)
        digest = spark.sql(lake, DIGEST)

        lake.repoint(table, start)
        theirs = run_spark(lake, spark, server.process.pid)
        report("Spark", theirs, lake, table)
        assert spark.sql(lake, DIGEST) == digest
        print(f"{theirs.wall / ours.wall:.1f}x faster, {theirs.cpu / ours.cpu:.1f}x less CPU")


if __name__ == "__main__":
    main()
