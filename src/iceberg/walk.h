/*
 * walk.h
 *	  Visits the files that snapshots reach, reading each manifest once.
 *
 * A Walk remembers the snapshots and manifests that it has seen, and passes over them in later
 * calls. So walking the retained snapshots first and the expired ones next visits, the second
 * time, only what the expired ones have to themselves. It belongs to the memory context in which
 * it was made.
 */
#ifndef ICEMAINT_WALK_H
#define ICEMAINT_WALK_H

#include "iceberg/file_kind.h"
#include "iceberg/metadata.h"

/* Lasts only for the call. A data or delete file is visited once for each live entry naming it. */
typedef struct ReachedFile
{
	Bytes location; /* not terminated */
	FileKind kind;
	int64 size;			 /* STORAGE_MISSING if the metadata does not say */
	const char *problem; /* WALK_LENIENT only: it is missing or unreadable, and why */
} ReachedFile;

typedef void (*WalkCallback)(void *arg, const ReachedFile *file);

typedef enum WalkMode
{
	WALK_STRICT, /* anything missing, cut short or not understood is an error that names it */
	WALK_LENIENT /* a missing list or manifest is reported and passed over */
} WalkMode;

typedef struct Walk Walk;

extern Walk *walk_create(Storage *storage);

/* "snapshots" is a List of Snapshot, of "metadata". Their statistics files are visited too. */
extern void walk_snapshots(Walk *walk, const TableMetadata *metadata, const List *snapshots,
						   WalkMode mode, WalkCallback callback, void *arg);

/*
 * Holds one snapshot's list and manifests against each other and against its summary, as a strict
 * walk does. For a rewrite, before it builds on that snapshot.
 */
extern void walk_check_snapshot(Storage *storage, const TableMetadata *metadata,
								const Snapshot *snapshot);

#endif
