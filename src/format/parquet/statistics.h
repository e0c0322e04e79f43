/*
 * statistics.h
 *	  Counts and bounds of a column's values.
 */
#ifndef ICEMAINT_PARQUET_STATISTICS_H
#define ICEMAINT_PARQUET_STATISTICS_H

#include "format/parquet/batch.h"

/*
 * The bounds are exact, leave NaNs out, and put -0 before 0. They have NULL data if there is no
 * such value, or if we know no order for the column's type.
 */
typedef struct Statistics
{
	int64 nentries;
	int64 nnulls;
	int64 nnans;
	Bytes min;
	Bytes max;
} Statistics;

extern int statistics_count_nans(const ParquetNode *column, const void *values, int count);

/* Sets the bounds to views of the least and the greatest of some plain values. */
extern void statistics_find_bounds(Statistics *statistics, const ParquetNode *column, Bytes plain);

/*
 * Are there bounds that no reader would take to exclude one of the values? Java compares UUIDs as
 * signed numbers, so to it a range across the sign is empty.
 */
extern bool statistics_have_safe_bounds(const Statistics *statistics, const ParquetNode *column);

/* "total" owns its bounds, in the current memory context. */
extern void statistics_add(Statistics *total, const ParquetNode *column, const Statistics *part);

/*
 * Bounds of at most "length" bytes, or characters for text. They have NULL data where there is
 * none: if no greater value is that short, or the text is not UTF-8. They are allocated anew.
 */
extern Bytes bound_truncate_lower(Bytes value, int length, bool is_text);
extern Bytes bound_truncate_upper(Bytes value, int length, bool is_text);

#endif
