"""Compaction of many small files, beside Spark's rewrite_data_files: time, size and memory.

Arguments: the number of files of 10,000 rows (1,000), and of timed runs (3).
"""

import shutil
import statistics
import sys
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types as t
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from bench.costs import MB, Cost, by_icemaint, spark_peer
from harness import handmade, merging
from harness.cluster import Cluster
from harness.handmade import Record
from harness.lake import Lake, local_path, sql_file_lake
from harness.random_rows import arrow_rows, parquet_bytes

FILES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
ROWS_PER_FILE = 10_000
RUNS = int(sys.argv[2]) if len(sys.argv) > 2 else 3
REWRITE = "rewrite_data_files"
ROW_GROUP_SIZE = 128 * MB

COLUMNS: dict[str, t.IcebergType] = {
    "id": t.LongType(),
    "at": t.TimestamptzType(),
    "customer": t.LongType(),
    "product": t.IntegerType(),
    "quantity": t.IntegerType(),
    "amount": t.DecimalType(12, 2),
    "score": t.DoubleType(),
    "paid": t.BooleanType(),
    "status": t.StringType(),
    "city": t.StringType(),
    "request": t.StringType(),
    "comment": t.StringType(),
    "tags": t.ListType(100, t.StringType(), False),
}
SCHEMA = Schema(*(t.NestedField(id, *column) for id, column in enumerate(COLUMNS.items(), 1)))


def orders(number: int, words: pa.Array) -> pa.Table:
    rng, count = np.random.default_rng(number), ROWS_PER_FILE

    def some_words(least: int, most: int, vocabulary: int) -> pa.Array:
        ends = np.append(0, rng.integers(least, most + 1, count).cumsum())
        return pa.ListArray.from_arrays(ends, words.take(rng.integers(0, vocabulary, ends[-1])))

    ids = np.arange(count) + number * count
    requests = rng.bytes(16 * count).hex()
    columns = [
        ids,
        1_700_000_000_000_000 + ids * 10_000 + rng.integers(0, 10_000, count),
        rng.integers(0, 2_000_000, count),
        rng.zipf(1.3, count) % 50_000,
        pa.array(rng.integers(1, 20, count), mask=rng.random(count) < 0.05),
        pa.array(rng.integers(100, 100_000, count) / 100),
        rng.random(count),
        rng.random(count) < 0.9,
        words.take(rng.integers(0, 5, count)),
        words.take(rng.integers(0, 800, count)),
        [requests[i : i + 32] for i in range(0, len(requests), 32)],
        pc.binary_join(some_words(2, 10, len(words)), " "),
        some_words(0, 3, 40),
    ]
    return pa.table(columns, list(COLUMNS)).cast(arrow_rows(SCHEMA, []).schema)


def write_inputs(directory: Path) -> list[Path]:
    rng = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfwyp"))
    words = pa.array("".join(rng.choice(letters, rng.integers(3, 10))) for _ in range(5000))
    paths = [directory / f"{number}.parquet" for number in range(FILES)]
    options = {"compression": "zstd", "compression_level": 3, "store_decimal_as_integer": True}
    for number, path in enumerate(paths):
        path.write_bytes(parquet_bytes(orders(number, words), **options))
    return paths


def table_of(lake: Lake, name: str, inputs: list[Path]) -> Table:
    """Its files are links to the inputs."""
    table = merging.create(lake, SCHEMA, {"write.parquet.compression-codec": "zstd"}, name=name)
    local_path(f"{table.location()}/data").mkdir()
    files: list[Record] = []
    for path in inputs:
        location = handmade.new_location(table, ".parquet")
        local_path(location).hardlink_to(path)
        files.append(handmade.described(table, location, path.stat().st_size, ROWS_PER_FILE))
    handmade.commit(lake, table, *files)
    return table


def checked_size(lake: Lake, table: Table, nfiles: int) -> int:
    files = merging.data_files(lake, table)
    assert len(files) <= nfiles // 100 + 1, "the table was not compacted"
    assert sum(file["record_count"] for file in files) == nfiles * ROWS_PER_FILE
    return sum(file["file_size_in_bytes"] for file in files)


def median_cost(lake: Lake, name: str, inputs: list[Path], run: Callable[[Table], Cost]) -> Cost:
    """After one run to warm up, whose table stays."""
    costs = []
    for number in range(RUNS + 1):
        table = table_of(lake, f"{name}{number}", inputs)
        costs.append(run(table))
        costs[-1].size = checked_size(lake, table, len(inputs))
        if number > 0:
            shutil.rmtree(local_path(table.location()))
    return Cost(
        *(statistics.median(values) for values in zip(*map(astuple, costs[1:]), strict=True))
    )


def report(name: str, cost: Cost) -> None:
    times = f"{cost.elapsed:9.1f} {cost.cpu:7.1f}"
    print(f"{name:26} {times} {cost.memory / MB:10.0f} {cost.size / MB:10.1f}")


def main() -> None:
    with Cluster({"fsync": "on"}) as cluster:
        lake = sql_file_lake(cluster)
        inputs = write_inputs(cluster.lake_root)
        size = sum(path.stat().st_size for path in inputs)
        print(f"{FILES} files, {FILES * ROWS_PER_FILE} rows, {size / MB:.0f} MB")
        print(f"{'':26} {'elapsed s':>9} {'CPU s':>7} {'memory MB':>10} {'output MB':>10}")
        ours = median_cost(lake, "ours", inputs, lambda t: by_icemaint(lake, REWRITE, t))
        report("icemaint", ours)

        table = table_of(lake, "larger", inputs * 3)
        larger = by_icemaint(lake, REWRITE, table)
        larger.size = checked_size(lake, table, 3 * FILES)
        report("icemaint, 3 times as many", larger)
        shutil.rmtree(local_path(table.location()))

        with spark_peer() as peer:
            spark = peer.spark
            theirs = median_cost(lake, "theirs", inputs, lambda t: peer.call(lake, REWRITE, t))
            report("Spark, warm", theirs)
            digest = "SELECT count(*), bit_xor(xxhash64(*)) FROM db."
            assert spark.sql(lake, digest + "ours0") == spark.sql(lake, digest + "theirs0")

        bound = cluster.value("SELECT pg_size_bytes(current_setting('icemaint.work_mem'))")
        memory = max(ours.memory, larger.memory) / (bound + ROW_GROUP_SIZE)
        print(f"CPU time: {ours.cpu / theirs.cpu:.2f} of Spark's (target: at most 0.50)")
        print(f"elapsed time: {ours.elapsed / theirs.elapsed:.2f} of Spark's")
        print(f"output: {ours.size / theirs.size:.3f} of Spark's (target: at most 1.05)")
        print(f"memory: {memory:.2f} of work_mem and one row group (target: at most 1)")


if __name__ == "__main__":
    main()
