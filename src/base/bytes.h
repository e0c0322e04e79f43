/*
 * bytes.h
 *	  A view of bytes that something else owns.
 */
#ifndef ICEMAINT_BYTES_H
#define ICEMAINT_BYTES_H

typedef struct Bytes
{
	const char *data;
	size_t len;
} Bytes;

static inline Bytes
bytes_of_string(const char *string)
{
	return (Bytes){string, strlen(string)};
}

static inline bool
bytes_equal(Bytes a, Bytes b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

#endif
