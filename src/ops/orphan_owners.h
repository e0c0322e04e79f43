/*
 * orphan_owners.h
 *	  Whose the metadata files are that a table does not name.
 */
#ifndef ICEMAINT_ORPHAN_OWNERS_H
#define ICEMAINT_ORPHAN_OWNERS_H

#include "ops/orphan_listing.h"

typedef struct Ownership
{
	const char *uuid; /* NULL if the file has none */
	bool supersedes;  /* it has two or more commits that the table's own history lacks */
} Ownership;

/* One for each of "files", a List of FileInfo. */
extern Ownership *orphan_owners_read(const Table *table, const List *files);

/*
 * An error if the listing, which may be NULL, or the table's metadata directory shows that another
 * table lives there, other than those of "ignored_uuids", or that this one has moved on without
 * its catalog.
 */
extern void orphan_owners_check(const Table *table, const OrphanListing *listing,
								const List *ignored_uuids);

/* Only the last of those, for which few files need to be read. */
extern void orphan_owners_check_stale(const Table *table, const List *ignored_uuids);

#endif
