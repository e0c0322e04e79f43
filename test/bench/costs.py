"""Measures one operation, on icemaint's worker or on Spark's JVM."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyiceberg.table import Table

from harness import eventually
from harness.lake import Lake
from harness.spark import Spark, SparkServer

MB = 1 << 20

# Spark as it is deployed, not as the tests trim it for a quick start.
FULL_SPEED: dict[str, str | None] = {
    "spark.driver.extraJavaOptions": None,
    "spark.driver.memory": "4g",
    "spark.sql.codegen.wholeStage": None,
    "spark.default.parallelism": None,
    "spark.connect.execute.reattachable.senderMaxStreamDuration": None,
}


@dataclass
class Cost:
    elapsed: float = 0
    cpu: float = 0
    memory: int = 0  # the peak of what is resident and private
    size: int = 0


def usage(pid: int) -> tuple[float, int]:
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    resident, shared = Path(f"/proc/{pid}/statm").read_text().split()[1:3]
    memory = (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), memory


def watch(pid: int, began: float, cpu_before: float, wait: Callable[[], object]) -> Cost:
    cost, done = Cost(), threading.Event()

    def sample() -> None:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            while not done.wait(0.01):
                cpu, memory = usage(pid)
                cost.cpu, cost.memory = cpu - cpu_before, max(cost.memory, memory)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        wait()
    finally:
        done.set()
        sampler.join()
    cost.elapsed = time.monotonic() - began
    return cost


def by_icemaint(lake: Lake, operation: str, table: Table, **arguments: Any) -> Cost:
    cluster, began = lake.cluster, time.monotonic()
    id = cluster.submit(operation, lake.target(table), **arguments)
    [(pid,)] = eventually(lambda: cluster.sql("SELECT pid FROM icemaint.progress"), "the worker")

    def wait() -> None:
        outcome = cluster.wait(id, "1 hour")
        assert outcome.status == "succeeded", outcome.error

    return watch(pid, began, 0, wait)


@dataclass
class Peer:
    spark: Spark
    pid: int

    def call(self, lake: Lake, procedure: str, table: Table, more: str = "") -> Cost:
        call = f"CALL system.{procedure}(table => '{'.'.join(table.name())}'{more})"
        cpu = usage(self.pid)[0]
        return watch(self.pid, time.monotonic(), cpu, lambda: self.spark.sql(lake, call))


@contextlib.contextmanager
def spark_peer() -> Iterator[Peer]:
    with SparkServer(FULL_SPEED) as server, contextlib.closing(Spark(server.remote)) as spark:
        yield Peer(spark, server.process.pid)


def compare(work: str, ours: Cost, theirs: Cost) -> None:
    print(f"{work:26} {'elapsed s':>9} {'CPU s':>7} {'memory MB':>10}")
    for name, cost in (("icemaint", ours), ("Spark, warm", theirs)):
        print(f"{name:26} {cost.elapsed:9.1f} {cost.cpu:7.1f} {cost.memory / MB:10.0f}")
    faster, cheaper = theirs.elapsed / ours.elapsed, theirs.cpu / ours.cpu
    print(f"{faster:.1f}x faster, {cheaper:.1f}x less CPU\n", flush=True)
