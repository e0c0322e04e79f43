/*
 * totals.h
 *	  Holds what a snapshot's manifests contain against the totals in its summary.
 *
 * That is the only way to notice a manifest list that was cut at a block boundary.
 */
#ifndef ICEMAINT_TOTALS_H
#define ICEMAINT_TOTALS_H

#include "iceberg/manifest_list.h"

#define MANIFEST_CONTENTS 2

/* Entries as we counted them, by ManifestContent. */
typedef struct SnapshotTally
{
	int64 live[MANIFEST_CONTENTS];
	int64 deleted_by_it[MANIFEST_CONTENTS];
} SnapshotTally;

/* Counts another snapshot of the table; false if its files are missing. */
typedef bool (*TallyFunction)(void *arg, const Snapshot *snapshot, SnapshotTally *tally);

extern bool totals_are_met(const Snapshot *snapshot, const SnapshotTally *tally);

/* A snapshot that reaches fewer files than its summary says. */
typedef struct Shortfall
{
	const Snapshot *snapshot; /* NULL if there is none */
	ManifestContent content;
	int64 reached;
} Shortfall;

/*
 * An error if the snapshot has lost files. Where its parent has expired there may be no telling;
 * then the shortfall is returned.
 */
extern Shortfall totals_check(const TableMetadata *metadata, const Snapshot *snapshot,
							  const SnapshotTally *tally, TallyFunction count, void *arg);

/* Raises that error. */
extern void totals_refuse(const Shortfall *found);

#endif
