/*
 * puffin.h
 *	  Deletion vectors, the one kind of Puffin blob that we read.
 *
 * A manifest gives each vector's place in its file, so the file's own footer is not needed.
 */
#ifndef ICEMAINT_PUFFIN_H
#define ICEMAINT_PUFFIN_H

#include "base/bytes.h"

/*
 * Sets a bit in "bitmap", from the lowest of each word up, for each position below "nrows".
 * Returns how many positions the vector holds. A damaged one is an error that names "source".
 */
extern int64 puffin_read_deletion_vector(Bytes blob, uint64 *bitmap, int64 nrows,
										 const char *source);

#endif
