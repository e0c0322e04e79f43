/*
 * plain.c
 *	  The plain encoding, the three delta encodings and byte-stream-split.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "format/parquet/plain.h"
#include "format/parquet/rle.h"
#include "format/varint.h"

#define LENGTH_SIZE sizeof(uint32)

static bool
read_byte_arrays(Bytes *input, Bytes *views, int count)
{
	const char *next = input->data;
	const char *end = next + input->len;

	for (int i = 0; i < count; i++)
	{
		uint32 len;

		if ((size_t) (end - next) < LENGTH_SIZE)
			return false;
		memcpy(&len, next, LENGTH_SIZE);
		next += LENGTH_SIZE;
		if ((size_t) (end - next) < len)
			return false;
		views[i] = (Bytes){next, len};
		next += len;
	}
	*input = (Bytes){next, end - next};
	return true;
}

bool
plain_read(const ParquetNode *column, Bytes *input, void *values, int count)
{
	size_t width = column->width;

	if (column->type == PARQUET_BYTE_ARRAY)
		return read_byte_arrays(input, values, count);
	if (count * width > input->len)
		return false;
	if (column_has_views(column))
	{
		for (int i = 0; i < count; i++)
			((Bytes *) values)[i] = (Bytes){input->data + i * width, width};
	}
	else
		memcpy(values, input->data, count * width);
	input->data += count * width;
	input->len -= count * width;
	return true;
}

static char *
extend(StringInfo out, size_t len)
{
	enlargeStringInfo(out, (int) Min(len, MaxAllocSize));
	out->len += (int) len;
	return out->data + out->len - len;
}

void
plain_write(const ParquetNode *column, const void *values, int count, StringInfo out)
{
	bool has_lengths = column->type == PARQUET_BYTE_ARRAY;
	const Bytes *views = values;
	size_t total = has_lengths ? count * LENGTH_SIZE : 0;
	char *next;

	if (!column_has_views(column))
	{
		appendBinaryStringInfo(out, values, count * column->width);
		return;
	}
	for (int i = 0; i < count; i++)
		total += views[i].len;
	next = extend(out, total);
	for (int i = 0; i < count; i++)
	{
		uint32 len = (uint32) views[i].len;

		if (has_lengths)
		{
			memcpy(next, &len, LENGTH_SIZE);
			next += LENGTH_SIZE;
		}
		memcpy(next, views[i].data, len);
		next += len;
	}
}

typedef struct DeltaRun
{
	size_t width; /* of the numbers that come out: 4 or 8 bytes */
	char *next;
	uint64 left;
	uint64 last;
} DeltaRun;

static inline void
delta_emit(DeltaRun *run, uint64 number)
{
	if (run->width == sizeof(uint32))
		memcpy(run->next, &number, sizeof(uint32));
	else
		memcpy(run->next, &number, sizeof(uint64));
	run->next += run->width;
	run->last = number;
	run->left--;
}

static bool
read_miniblock(DeltaRun *run, Bytes *input, uint64 size, int bits, uint64 least)
{
	uint64 count = Min(size, run->left);
	size_t len = Min(size * bits / 8, input->len);
	uint64 mask;

	if (bits > 64 || count * bits > len * 8)
		return false;
	mask = bits == 64 ? PG_UINT64_MAX : (UINT64CONST(1) << bits) - 1;
	for (uint64 i = 0; i < count; i++)
	{
		uint64 delta = bits_at(input->data, i * bits);

		if (bits > 56)
			delta = (delta & PG_UINT32_MAX) | bits_at(input->data, i * bits + 32) << 32;
		delta_emit(run, run->last + least + (delta & mask));
	}
	input->data += len;
	input->len -= len;
	return true;
}

static bool
read_block(DeltaRun *run, Bytes *input, uint64 miniblocks, uint64 miniblock_size)
{
	const uint8 *widths;
	uint64 least;

	if (!varint_take(input, &least) || miniblocks > input->len)
		return false;
	widths = (const uint8 *) input->data;
	input->data += miniblocks;
	input->len -= miniblocks;
	for (uint64 i = 0; i < miniblocks && run->left > 0; i++)
	{
		if (!read_miniblock(run, input, miniblock_size, widths[i], zigzag_decode(least)))
			return false;
	}
	return true;
}

/* Takes one sequence of delta-packed numbers from the front of "input". */
static PlainOutcome
read_deltas(Bytes *input, size_t width, int limit, StringInfo out)
{
	DeltaRun run = {.width = width};
	uint64 block_size;
	uint64 miniblocks;
	uint64 first;

	if (!varint_take(input, &block_size) || !varint_take(input, &miniblocks) ||
		!varint_take(input, &run.left) || !varint_take(input, &first) ||
		run.left > (uint64) limit || miniblocks == 0 || miniblocks > block_size ||
		block_size > PG_INT32_MAX || block_size % (miniblocks * 8) != 0)
		return PLAIN_DAMAGED;
	if (run.left * width > PARQUET_MAX_PAGE_SIZE)
		return PLAIN_TOO_LARGE;

	run.next = extend(out, run.left * width);
	if (run.left > 0)
		delta_emit(&run, zigzag_decode(first));
	while (run.left > 0)
	{
		if (!read_block(&run, input, miniblocks, block_size / miniblocks))
			return PLAIN_DAMAGED;
	}
	return PLAIN_DONE;
}

/* Each value is the first prefixes[i] bytes of the one before, and suffixes[i] bytes of input. */
static PlainOutcome
join_byte_arrays(const ParquetNode *column, const uint32 *prefixes, const uint32 *suffixes,
				 size_t count, Bytes input, StringInfo out)
{
	size_t header = column->type == PARQUET_BYTE_ARRAY ? LENGTH_SIZE : 0;
	uint32 len = 0;

	for (size_t i = 0; i < count; i++)
	{
		uint32 prefix = prefixes ? prefixes[i] : 0;
		size_t previous = out->len - len;
		char *next;

		if (prefix > len || suffixes[i] > input.len)
			return PLAIN_DAMAGED;
		len = prefix + suffixes[i];
		if (header == 0 && len != (uint32) column->width)
			return PLAIN_DAMAGED;
		if (out->len + header + len > PARQUET_MAX_PAGE_SIZE)
			return PLAIN_TOO_LARGE;
		next = extend(out, header + len);
		memcpy(next, &len, header);
		memcpy(next + header, out->data + previous, prefix);
		memcpy(next + header + prefix, input.data, suffixes[i]);
		input.data += suffixes[i];
		input.len -= suffixes[i];
	}
	return PLAIN_DONE;
}

static PlainOutcome
read_delta_byte_arrays(const ParquetNode *column, bool has_prefixes, Bytes input, int limit,
					   StringInfo out)
{
	PlainOutcome outcome = PLAIN_DONE;
	StringInfoData prefixes;
	StringInfoData suffixes;

	initStringInfo(&prefixes);
	initStringInfo(&suffixes);
	if (has_prefixes)
		outcome = read_deltas(&input, LENGTH_SIZE, limit, &prefixes);
	if (outcome == PLAIN_DONE)
		outcome = read_deltas(&input, LENGTH_SIZE, limit, &suffixes);
	if (outcome == PLAIN_DONE && has_prefixes && prefixes.len != suffixes.len)
		outcome = PLAIN_DAMAGED;
	if (outcome == PLAIN_DONE)
		outcome =
			join_byte_arrays(column, has_prefixes ? (uint32 *) prefixes.data : NULL,
							 (uint32 *) suffixes.data, suffixes.len / LENGTH_SIZE, input, out);
	pfree(prefixes.data);
	pfree(suffixes.data);
	return outcome;
}

static PlainOutcome
join_byte_streams(size_t width, Bytes input, StringInfo out)
{
	size_t count = input.len / width;
	char *joined;

	if (input.len % width != 0)
		return PLAIN_DAMAGED;
	joined = extend(out, input.len);
	for (size_t i = 0; i < count; i++)
	{
		for (size_t stream = 0; stream < width; stream++)
			*joined++ = input.data[stream * count + i];
	}
	return PLAIN_DONE;
}

PlainOutcome
plain_from(const ParquetNode *column, Encoding encoding, Bytes input, int limit, StringInfo out)
{
	bool is_integer = column->type == PARQUET_INT32 || column->type == PARQUET_INT64;
	bool is_array = column->type == PARQUET_BYTE_ARRAY || column->type == PARQUET_FIXED;

	resetStringInfo(out);
	if (input.len == 0)
		return PLAIN_DONE;
	if (encoding == ENCODING_DELTA_BINARY_PACKED && is_integer)
		return read_deltas(&input, column->width, limit, out);
	if (encoding == ENCODING_DELTA_LENGTH_BYTE_ARRAY && is_array)
		return read_delta_byte_arrays(column, false, input, limit, out);
	if (encoding == ENCODING_DELTA_BYTE_ARRAY && is_array)
		return read_delta_byte_arrays(column, true, input, limit, out);
	if (encoding == ENCODING_BYTE_STREAM_SPLIT && column->width >= 1)
		return join_byte_streams(column->width, input, out);
	return PLAIN_UNSUPPORTED;
}
