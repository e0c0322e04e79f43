"""Tables of many manifests, each of 1,000 entries with statistics for 20 columns."""

import json
import os
import random
import uuid
import zlib

from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField

from harness import handmade
from harness.lake import Lake

ENTRIES, COLUMNS, PARTITIONS = 1000, 20, 500
NULL, PRESENT = b"\0", b"\2"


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
        self.paths: list[str] = []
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
        self.paths.append(path)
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


def build(lake: Lake, manifests: int, name: str = "t") -> tuple[Table, list[str]]:
    """A table of one snapshot, and the paths of its data files, which are not written."""
    fields = [NestedField(id, f"c{id}", LongType()) for id in range(1, COLUMNS + 1)]
    spec = PartitionSpec(PartitionField(1, 1000, IdentityTransform(), "c1"))
    table = lake.create(name, schema=Schema(*fields), partition_spec=spec)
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
    lake.store.delete(model["manifest_path"])
    return table, entries.paths
