/*
 * orphan_listing.h
 *	  What lies in the directory that orphan removal sweeps.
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

/* Appends a copy of the file, made in "context". */
extern List *orphan_listing_keep(List *files, const FileInfo *file, MemoryContext context);

#endif
