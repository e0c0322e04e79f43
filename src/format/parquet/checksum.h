/*
 * checksum.h
 *	  A digest of a column's levels and values, whatever batches they come in.
 */
#ifndef ICEMAINT_PARQUET_CHECKSUM_H
#define ICEMAINT_PARQUET_CHECKSUM_H

#include "format/parquet/batch.h"

/* All zeros to begin with. */
typedef struct ColumnChecksum
{
	int64 nentries;
	uint32 rep;
	uint32 def;
	uint64 values;
} ColumnChecksum;

extern void column_checksum_add(ColumnChecksum *checksum, const ParquetNode *column,
								const Batch *batch);

extern bool column_checksum_equal(const ColumnChecksum *a, const ColumnChecksum *b);

#endif
