/*
 * arrow.c
 *	  Reads an Arrow IPC stream of strings and integers.
 *
 * A stream is a series of messages, each a FlatBuffer that describes a body: first the schema,
 * then record batches. Every read goes through slice(), so no offset can lead outside the input.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/text.h"
#include "spark/arrow.h"

#define CONTINUATION 0xFFFFFFFF
#define MAX_COLUMNS 64
#define BUFFER_SIZE 16 /* of a batch's entry for a buffer: offset and length */

/* Slots and union tags, from Arrow's Message.fbs and Schema.fbs. */
#define MESSAGE_HEADER_TYPE 1
#define MESSAGE_HEADER 2
#define MESSAGE_BODY_LENGTH 3
#define HEADER_SCHEMA 1
#define HEADER_RECORD_BATCH 3
#define SCHEMA_ENDIANNESS 0
#define SCHEMA_FIELDS 1
#define FIELD_NAME 0
#define FIELD_TYPE_TYPE 2
#define FIELD_TYPE 3
#define FIELD_DICTIONARY 4
#define TYPE_INT 2
#define TYPE_UTF8 5
#define TYPE_LARGE_UTF8 20
#define INT_BIT_WIDTH 0
#define BATCH_LENGTH 0
#define BATCH_BUFFERS 2
#define BATCH_COMPRESSION 3

/* A FlatBuffer's table, vector or string. */
typedef struct Flat
{
	Bytes buffer;
	uint64 at;
} Flat;

typedef struct Column
{
	bool is_string;
	int width; /* in bytes, of an integer or of a string's offset */
	json_t *values;
} Column;

typedef struct Columns
{
	int count;
	Column items[MAX_COLUMNS];
} Columns;

typedef struct Body
{
	Bytes bytes;
	Bytes buffers; /* the entries of those that have not been read */
	uint64 used;
} Body;

static void
require(bool condition, const char *otherwise)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("could not read the Arrow data from Spark: %s", otherwise));
}

static Bytes
slice(Bytes bytes, uint64 at, uint64 len)
{
	require(at <= bytes.len && len <= bytes.len - at, "it is cut short or malformed");
	return (Bytes){bytes.data + at, len};
}

static uint64
number_at(Bytes bytes, uint64 at, int width)
{
	Bytes digits = slice(bytes, at, width);
	uint64 value = 0;

	while (width-- > 0)
		value = value << 8 | (unsigned char) digits.data[width];
	return value;
}

static Flat
follow(Bytes buffer, uint64 at)
{
	return (Flat){buffer, at + number_at(buffer, at, 4)};
}

/* Where a table's field lies, or zero if it is absent. */
static uint64
field_at(Flat table, int slot)
{
	uint64 vtable = table.at - (int32) number_at(table.buffer, table.at, 4);
	uint64 entry = 4 + 2 * slot;
	uint64 offset =
		entry < number_at(table.buffer, vtable, 2) ? number_at(table.buffer, vtable + entry, 2) : 0;

	return offset != 0 ? table.at + offset : 0;
}

static uint64
field_number(Flat table, int slot, int width)
{
	uint64 at = field_at(table, slot);

	return at != 0 ? number_at(table.buffer, at, width) : 0;
}

static Flat
field_object(Flat table, int slot)
{
	uint64 at = field_at(table, slot);

	require(at != 0, "a required field is missing");
	return follow(table.buffer, at);
}

static Bytes
elements(Flat vector, int element_size)
{
	return slice(vector.buffer, vector.at + 4,
				 number_at(vector.buffer, vector.at, 4) * element_size);
}

static char *
copy_text(Bytes text)
{
	require(text.len == 0 ||
				(memchr(text.data, '\0', text.len) == NULL && text_is_utf8(text.data, text.len)),
			"a string is not UTF-8");
	return pnstrdup(text.data, text.len);
}

static Column
read_field(Flat field, json_t *table)
{
	char *name = copy_text(elements(field_object(field, FIELD_NAME), 1));
	uint64 type = field_number(field, FIELD_TYPE_TYPE, 1);
	uint64 bits = type == TYPE_UTF8 ? 32 : type == TYPE_LARGE_UTF8 ? 64 : 0;

	if (type == TYPE_INT)
		bits = field_number(field_object(field, FIELD_TYPE), INT_BIT_WIDTH, 4);
	require((bits == 32 || bits == 64) && field_at(field, FIELD_DICTIONARY) == 0,
			"a column is neither a string nor an integer");
	if (json_object_get(table, name) == NULL)
		json_put(table, name, json_new_array());
	return (Column){type != TYPE_INT, (int) bits / 8, json_object_get(table, name)};
}

static void
read_schema(Flat schema, json_t *table, Columns *columns)
{
	Flat fields = field_object(schema, SCHEMA_FIELDS);
	size_t count = elements(fields, 4).len / 4;

	require(field_number(schema, SCHEMA_ENDIANNESS, 2) == 0, "it is big-endian");
	require(count <= MAX_COLUMNS, "it has too many columns");
	columns->count = (int) count;
	for (int i = 0; i < columns->count; i++)
		columns->items[i] = read_field(follow(fields.buffer, fields.at + 4 + 4 * i), table);
}

/* Buffers that overlap would let a small batch stand for a huge one. */
static Bytes
next_buffer(Body *body)
{
	Bytes buffer =
		slice(body->bytes, number_at(body->buffers, 0, 8), number_at(body->buffers, 8, 8));

	body->buffers = slice(body->buffers, BUFFER_SIZE, body->buffers.len - BUFFER_SIZE);
	body->used += buffer.len;
	require(body->used <= body->bytes.len, "its buffers overlap");
	return buffer;
}

static void
read_column(const Column *column, uint64 length, Body *body)
{
	Bytes validity = next_buffer(body);
	Bytes numbers = next_buffer(body);
	Bytes characters = column->is_string ? next_buffer(body) : (Bytes){0};
	uint64 end = 0;

	for (uint64 row = 0; row < length; row++)
	{
		uint64 value = number_at(numbers, row * column->width, column->width);

		CHECK_FOR_INTERRUPTS();
		if (validity.len > 0 && (number_at(validity, row / 8, 1) >> row % 8 & 1) == 0)
			json_append(column->values, json_null());
		else if (column->is_string)
		{
			char *text;

			require(value >= end, "its strings overlap");
			end = number_at(numbers, (row + 1) * column->width, column->width);
			text = copy_text(slice(characters, value, end - value));
			json_push_string(column->values, text);
			pfree(text);
		}
		else
			json_push_int(column->values, column->width == 4 ? (int32) value : (int64) value);
	}
}

static void
read_batch(Flat batch, Bytes bytes, const Columns *columns)
{
	uint64 length = field_number(batch, BATCH_LENGTH, 8);
	Body body = {bytes};

	if (length == 0)
		return;
	require(columns->count > 0, "it has rows but no columns");
	require(field_at(batch, BATCH_COMPRESSION) == 0, "it is compressed");

	body.buffers = elements(field_object(batch, BATCH_BUFFERS), BUFFER_SIZE);
	for (int i = 0; i < columns->count; i++)
		read_column(&columns->items[i], length, &body);
}

void
arrow_read(Bytes stream, json_t *table)
{
	Columns columns = {0};
	uint64 at = 0;

	while (at < stream.len)
	{
		uint64 size = number_at(stream, at + 4, 4);
		Flat message;
		Bytes body;
		uint64 type;

		CHECK_FOR_INTERRUPTS();
		require(number_at(stream, at, 4) == CONTINUATION, "it is not an IPC stream");
		if (size == 0)
			break;
		message = follow(slice(stream, at + 8, size), 0);
		body = slice(stream, at + 8 + size, field_number(message, MESSAGE_BODY_LENGTH, 8));
		at += 8 + size + body.len;

		type = field_number(message, MESSAGE_HEADER_TYPE, 1);
		require(type == HEADER_SCHEMA || type == HEADER_RECORD_BATCH,
				"a message is neither a schema nor a record batch");
		if (type == HEADER_SCHEMA)
			read_schema(field_object(message, MESSAGE_HEADER), table, &columns);
		else
			read_batch(field_object(message, MESSAGE_HEADER), body, &columns);
	}
}
