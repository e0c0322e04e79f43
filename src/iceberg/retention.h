/*
 * retention.h
 *	  Decides which snapshots and refs of a table expire. No I/O.
 */
#ifndef ICEMAINT_RETENTION_H
#define ICEMAINT_RETENTION_H

#include "iceberg/metadata.h"

#define CUTOFF_NOT_SET PG_INT64_MIN

/* What a call asks for. Where it is silent, the table's properties speak. */
typedef struct RetentionRequest
{
	int64 now_ms;
	int64 older_than_ms;		/* or CUTOFF_NOT_SET */
	int retain_last;			/* or zero */
	const json_t *snapshot_ids; /* or NULL */
} RetentionRequest;

/* Lists of Snapshot and SnapshotRef, in the current memory context. */
typedef struct Retention
{
	List *retained;
	List *expired;
	List *removed_refs;

	/* Until then, time alone expires nothing more, even if the cutoff moves along with it. */
	int64 holds_until_ms;
} Retention;

extern Retention retention_decide(const TableMetadata *metadata, const RetentionRequest *request);

#endif
