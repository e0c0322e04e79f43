/*
 * orphan_listing.h
 *	  What lies in the directory that orphan removal sweeps, and whose it is.
 */
#ifndef ICEMAINT_ORPHAN_LISTING_H
#define ICEMAINT_ORPHAN_LISTING_H

#include "base/path_set.h"
#include "base/spool.h"
#include "catalog/catalogs.h"

/* In the memory context in which it was made. Hidden names are left out of all of it. */
typedef struct OrphanListing
{
	const char *directory;
	int64 cutoff_ms;
	int64 scanned;
	PathSet *files;
	Spool *old_files;	  /* with their sizes */
	List *metadata_files; /* of FileInfo, whatever their age */
	List *visible_names;  /* "_field=", for each partition field that looks hidden */
	MemoryContext context;
} OrphanListing;

extern OrphanListing *orphan_listing_take(const Table *table, const char *directory,
										  int64 cutoff_ms);

/* Would the listing have had this file, if it was there? */
extern bool orphan_listing_covers(const OrphanListing *listing, const char *location);

/* The uuid that each of "files", a List of FileInfo, carries; NULL for one that has none. */
extern const char **orphan_listing_read_uuids(const Table *table, const List *files);

/*
 * An error if the listing, or the table's metadata directory, has a metadata file of another
 * table, unless its uuid is one of "ignored_uuids". "listing" may be NULL.
 */
extern void orphan_listing_refuse_strangers(const OrphanListing *listing, const Table *table,
											const List *ignored_uuids);

#endif
