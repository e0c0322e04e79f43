/*
 * file_kind.h
 *	  What a file is to its table.
 */
#ifndef ICEMAINT_FILE_KIND_H
#define ICEMAINT_FILE_KIND_H

/* The first three are the values of a manifest entry's "content". */
typedef enum FileKind
{
	FILE_DATA = 0,
	FILE_POSITION_DELETES = 1,
	FILE_EQUALITY_DELETES = 2,
	FILE_MANIFEST,
	FILE_MANIFEST_LIST,
	FILE_STATISTICS,
	FILE_METADATA,
	FILE_ORPHAN
} FileKind;

#define FILE_CONTENT_KINDS 3
#define FILE_KINDS (FILE_ORPHAN + 1)

/* Sizes come from metadata that anyone may have written; capped at this, their sums cannot wrap. */
#define MAX_FILE_SIZE (INT64CONST(1) << 43)

#endif
