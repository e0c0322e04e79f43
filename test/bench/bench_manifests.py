"""rewrite_manifests beside Spark's, on small manifests that each span every partition.

The argument is the number of manifests (1,000, which takes Spark a long while).
"""

import sys

from bench.big_tables import build
from bench.costs import by_icemaint, compare, spark_peer
from harness.cluster import Cluster
from harness.lake import sql_file_lake

MANIFESTS = int(sys.argv[1]) if len(sys.argv) > 1 else 1000

DIGEST = (
    "SELECT count(*), bit_xor(xxhash64(data_file.file_path, data_file.partition, sequence_number,"
    " snapshot_id, data_file.lower_bounds[7], data_file.column_sizes[20])) FROM db.t.entries"
)


def main() -> None:
    with Cluster({"fsync": "on"}) as cluster, spark_peer() as peer:
        lake = sql_file_lake(cluster)
        peer.call(lake, "rewrite_manifests", build(lake, MANIFESTS // 10, "warm_up")[0])

        table, _ = build(lake, MANIFESTS)
        start = table.metadata_location
        ours = by_icemaint(lake, "rewrite_manifests", table)
        digest = peer.spark.sql(lake, DIGEST)

        lake.repoint(table, start)
        theirs = peer.call(lake, "rewrite_manifests", table)
        assert peer.spark.sql(lake, DIGEST) == digest
        compare(f"{MANIFESTS} manifests", ours, theirs)


if __name__ == "__main__":
    main()
