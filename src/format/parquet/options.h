/*
 * options.h
 *	  How a Parquet file is to be written.
 */
#ifndef ICEMAINT_PARQUET_OPTIONS_H
#define ICEMAINT_PARQUET_OPTIONS_H

#include "format/codec.h"
#include "format/parquet/bloom.h"

typedef struct ColumnOptions
{
	bool dictionary;
	bool statistics; /* whether the file shows them */
	BloomOptions bloom;
} ColumnOptions;

typedef struct ParquetOptions
{
	Codec codec;
	int level;
	bool pages_v2;
	int64 page_size; /* of the plain values */
	int64 page_rows;
	int64 dictionary_size;
	const ColumnOptions *columns;
	const char *key; /* one pair for the footer's metadata; or NULL */
	const char *value;
} ParquetOptions;

#endif
