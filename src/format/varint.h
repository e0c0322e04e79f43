/*
 * varint.h
 *	  Integers in seven bits to the byte, and their zigzag form for signed ones.
 */
#ifndef ICEMAINT_VARINT_H
#define ICEMAINT_VARINT_H

#include "lib/stringinfo.h"

#include "base/bytes.h"

#define VARINT_MAX_SIZE 10

/* False, with the input as it was, if the number is cut short or too long. */
static inline bool
varint_take(Bytes *input, uint64 *value)
{
	size_t limit = Min(input->len, VARINT_MAX_SIZE);

	*value = 0;
	for (size_t i = 0; i < limit; i++)
	{
		uint8 byte = input->data[i];

		*value |= (uint64) (byte & 0x7f) << (7 * i);
		if (byte < 0x80)
		{
			input->data += i + 1;
			input->len -= i + 1;
			return true;
		}
	}
	return false;
}

static inline void
varint_append(StringInfo out, uint64 value)
{
	for (; value >= 0x80; value >>= 7)
		appendStringInfoCharMacro(out, (char) (value | 0x80));
	appendStringInfoCharMacro(out, (char) value);
}

static inline uint64
zigzag_encode(int64 value)
{
	return ((uint64) value << 1) ^ (uint64) (value >> 63);
}

static inline int64
zigzag_decode(uint64 value)
{
	return (int64) ((value >> 1) ^ -(value & 1));
}

#endif
