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

/* A ref that stays, and the snapshots that stay for its sake. */
typedef struct Holder
{
	const SnapshotRef *ref;
	List *snapshots;
} Holder;

/* In the current memory context. */
typedef struct Retention
{
	List *retained; /* of Snapshot */
	List *expired;
	List *removed_refs; /* of SnapshotRef */
	List *holders;		/* main first, and then by the age of their heads, the newest first */

	/* For this long, time alone expires nothing more, even if the cutoff moves along with it. */
	int64 holds_for_ms;
} Retention;

extern Retention retention_decide(const TableMetadata *metadata, const RetentionRequest *request);

#endif
