/*
 * format.h
 *	  The numbers of the Parquet format that both reading and writing need.
 */
#ifndef ICEMAINT_PARQUET_FORMAT_H
#define ICEMAINT_PARQUET_FORMAT_H

#include "base/input_limits.h"
#include "format/codec.h"

#define PARQUET_MAGIC "PAR1"
#define PARQUET_MAGIC_SIZE 4

/* A page that is or decodes to more is refused. */
#define PARQUET_MAX_PAGE_SIZE ((size_t) LIMIT_PARQUET_PAGE_BYTES)

/* Bit-packed data is read a word at a time, so this many readable bytes must follow it. */
#define PARQUET_PADDING 16

typedef enum PageType
{
	PAGE_DATA = 0,
	PAGE_DICTIONARY = 2,
	PAGE_DATA_V2 = 3
} PageType;

typedef enum Encoding
{
	ENCODING_PLAIN = 0,
	ENCODING_PLAIN_DICTIONARY = 2,
	ENCODING_RLE = 3,
	ENCODING_DELTA_BINARY_PACKED = 5,
	ENCODING_DELTA_LENGTH_BYTE_ARRAY = 6,
	ENCODING_DELTA_BYTE_ARRAY = 7,
	ENCODING_RLE_DICTIONARY = 8,
	ENCODING_BYTE_STREAM_SPLIT = 9
} Encoding;

/* The format's number for a codec, or -1. */
static inline int
parquet_codec_number(Codec codec)
{
	static const int numbers[] = {
		[CODEC_NONE] = 0,		[CODEC_SNAPPY] = 1, [CODEC_GZIP] = 2,	 [CODEC_BROTLI] = 4,
		[CODEC_LZ4_HADOOP] = 5, [CODEC_ZSTD] = 6,	[CODEC_LZ4_RAW] = 7, [CODEC_DEFLATE] = -1,
	};

	return numbers[codec];
}

#endif
