"""What overlapping requests gains on a store that is some way off.

A proxy before MinIO holds every request back, as a network would. The same dry run of orphan
removal, which lists the table and reads all of its manifests, is timed with one request in flight
and with the default number.
"""

import time
from concurrent.futures import ThreadPoolExecutor

from harness.cluster import Cluster
from harness.lake import moment, rows
from harness.proxy import ALWAYS, Proxy, Request, Response
from harness.s3 import Minio, sql_s3_lake

LATENCY_SECONDS = 0.03
SNAPSHOTS = 100
STRAYS = 3000


def delayed(request: Request) -> Response:
    time.sleep(LATENCY_SECONDS)
    return request.forward()


def main() -> None:
    with Cluster() as cluster, Minio() as minio, Proxy(minio.url) as proxy:
        lake = sql_s3_lake(cluster, minio.properties)
        table = lake.create()
        for number in range(SNAPSHOTS):
            table.append(rows(number))
        strays = (f"{table.location()}/data/day={i % 6}/{i}" for i in range(STRAYS))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda location: lake.store.write(location, b""), strays))
        lake.configure({"s3.endpoint": proxy.url})
        proxy.on(".*", "", delayed, ALWAYS)

        seconds = {}
        for in_flight in (1, 32):
            cluster.set("icemaint.max_concurrent_requests", in_flight)
            cutoff, requests, started = moment(), len(proxy.requests), time.monotonic()
            outcome = cluster.succeed(
                "remove_orphan_files", lake.target(table), older_than=cutoff, dry_run=True
            )
            seconds[in_flight] = time.monotonic() - started
            assert outcome.result["deleted-files"] == STRAYS
            print(
                f"{in_flight:2} in flight: {seconds[in_flight]:.2f} s, "
                f"{len(proxy.requests) - requests} requests"
            )
        print(f"overlapping is {seconds[1] / seconds[32]:.1f} times as fast")


if __name__ == "__main__":
    main()
