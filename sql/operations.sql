\pset format unaligned
\pset tuples_only on
BEGIN;
\set ON_ERROR_ROLLBACK on
SELECT icemaint.create_catalog('lake', 'sql'), icemaint.create_object_group('g');

-- A mistake is an error at the call, and queues nothing.
SELECT icemaint.expire_snapshots();
SELECT icemaint.expire_snapshots('lake.a.b', object_group => 'g');
SELECT icemaint.expire_snapshots('pond.a.b');
SELECT icemaint.expire_snapshots(object_group => 'h');
SELECT icemaint.expire_snapshots('lake.a.b', engine => 'big');
SELECT icemaint.expire_snapshots('lake.a.b', retain_last => 0);
SELECT icemaint.expire_snapshots('lake.a.b', snapshot_ids => '{1,NULL}');
SELECT icemaint.expire_snapshots('lake.a.b', dry_run => NULL);
SELECT icemaint.remove_orphan_files('lake.a.b', location => '');
SELECT icemaint.remove_orphan_files('lake.a.b', options => '[]');
SELECT icemaint.list_objects();
SELECT icemaint.get_operation(-1);
SELECT icemaint.cancel_operation(NULL);
SELECT count(*) FROM icemaint.operations;

SELECT icemaint.expire_snapshots('lake.a.b', '3 days', 2, '{9223372036854775807}', true, NULL,
                                 'local', true) AS id \gset
SELECT operation, target, parameters, dry_run, status, result->'system.processed-objects'
FROM icemaint.get_operation(:id);
CALL icemaint.wait(:id);

-- What has not begun is cancelled at once.
SELECT icemaint.cancel_operation(:id);
SELECT status, started_at IS NULL, finished_at IS NOT NULL FROM icemaint.operations;
SELECT icemaint.cancel_operation(:id);
ROLLBACK;

CALL icemaint.wait(-1);
CALL icemaint.wait(NULL);
CALL icemaint.wait(-1, '-1 second');
