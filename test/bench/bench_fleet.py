"""The cost for each table of one operation over many small tables that need nothing."""

import os
import statistics
import sys
import time
from pathlib import Path

from harness import eventually
from harness.cluster import Cluster
from harness.fleet import copy_tables
from harness.lake import Lake, sql_file_lake

SIZES = [int(size) for size in sys.argv[1:]] or [2_000, 20_000]
OPERATIONS = ["expire_snapshots", "remove_orphan_files"]
RUNS = 3


def cpu_seconds(cluster: Cluster) -> float:
    """Of the launcher, and of all the server's processes that have ended."""

    def fields(pid: object) -> list[str]:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()

    postmaster = (cluster.data / "postmaster.pid").read_text().split()[0]
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children")
    of_type = "SELECT pid FROM pg_stat_activity WHERE backend_type = %s"
    workers = {str(pid) for (pid,) in cluster.sql(of_type, "icemaint worker")}
    eventually(lambda: not workers & set(children.read_text().split()), "the workers to end")
    time.sleep(0.1)
    ticks = fields(postmaster)[13:15] + fields(cluster.value(of_type, "icemaint launcher"))[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def ms_for_each_table(lake: Lake, operation: str, tables: int) -> tuple[float, float]:
    """Elapsed and CPU time, each the median of the runs."""
    elapsed, cpu = [], []
    for _ in range(RUNS):
        cpu_before, began = cpu_seconds(lake.cluster), time.monotonic()
        outcome = lake.cluster.wait(lake.cluster.submit(operation, f"{lake.name}.*.*"), "1 hour")
        elapsed.append(time.monotonic() - began)
        cpu.append(cpu_seconds(lake.cluster) - cpu_before)
        assert outcome.result["system.processed-objects"] == tables, outcome
        assert outcome.result["deleted-files"] == 0, outcome
    return statistics.median(elapsed) * 1000 / tables, statistics.median(cpu) * 1000 / tables


def start_latency_ms(lake: Lake) -> float:
    """From a submit to the start of its task, with no worker running."""
    waits = []
    for _ in range(21):
        time.sleep(0.05)
        outcome = lake.cluster.succeed("expire_snapshots", f"{lake.name}.many.t00001")
        waits.append(
            lake.cluster.value(
                "SELECT started_at - submitted_at FROM icemaint.get_operation(%s)", outcome.id
            ).total_seconds()
        )
    return statistics.median(waits) * 1000


def main() -> None:
    smallest: dict[str, float] = {}
    print(
        f"{'operation':20} {'tables':>7} {'ms/table':>9} {'CPU ms/table':>13} {'vs. smallest':>13}"
    )
    for tables in SIZES:
        with Cluster({"fsync": "on"}) as cluster:
            lake = sql_file_lake(cluster)
            copy_tables(lake, tables)
            for operation in OPERATIONS:
                elapsed, cpu = ms_for_each_table(lake, operation, tables)
                ratio = elapsed / smallest.setdefault(operation, elapsed)
                print(f"{operation:20} {tables:7} {elapsed:9.2f} {cpu:13.2f} {ratio:12.2f}x")
            latency = start_latency_ms(lake)
    print(f"from submit to start: {latency:.1f} ms")


if __name__ == "__main__":
    main()
