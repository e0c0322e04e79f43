/*
 * spool.c
 *	  Records in a buffer, and whole buffers in a temporary file.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "base/settings.h"
#include "base/spool.h"

#define MAX_BUFFER_KB (64 * 1024)

struct Spool
{
	StringInfoData buffer;
	bool reading;
	File file; /* -1 until the first spill; it holds buffers, each after its length */
	off_t written;
	off_t read;
	MemoryContextCallback closer;
};

static void
close_file(void *arg)
{
	Spool *spool = arg;

	if (spool->file >= 0)
		FileClose(spool->file);
}

Spool *
spool_create(void)
{
	Spool *spool = palloc0(sizeof(Spool));

	initStringInfo(&spool->buffer);
	spool->file = -1;
	spool->closer = (MemoryContextCallback){.func = close_file, .arg = spool};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &spool->closer);
	return spool;
}

static void
write_out(Spool *spool, void *data, int len)
{
	if (FileWrite(spool->file, data, len, spool->written, PG_WAIT_EXTENSION) != len)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not write a temporary file: %m"));
	spool->written += len;
}

static void
read_in(Spool *spool, void *data, int len)
{
	if (FileRead(spool->file, data, len, spool->read, PG_WAIT_EXTENSION) != len)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read a temporary file: %m"));
	spool->read += len;
}

static void
spill(Spool *spool)
{
	if (spool->file < 0)
		spool->file = OpenTemporaryFile(true);
	write_out(spool, &spool->buffer.len, sizeof(int));
	write_out(spool, spool->buffer.data, spool->buffer.len);
	resetStringInfo(&spool->buffer);
}

void
spool_put(Spool *spool, Bytes location, int64 number)
{
	if (spool->buffer.len / 1024 >= Min(setting_work_mem / 16, MAX_BUFFER_KB))
		spill(spool);
	appendBinaryStringInfo(&spool->buffer, (const char *) &number, sizeof(number));
	appendBinaryStringInfo(&spool->buffer, location.data, (int) location.len);
	appendStringInfoChar(&spool->buffer, '\0');
}

const char *
spool_next(Spool *spool, int64 *number)
{
	StringInfo buffer = &spool->buffer;
	const char *location;

	CHECK_FOR_INTERRUPTS();
	if (!spool->reading && spool->file >= 0)
		spill(spool);
	spool->reading = true;

	/* The buffer has held each of these before, so it has the room. */
	while (buffer->cursor == buffer->len)
	{
		if (spool->read == spool->written)
			return NULL;
		read_in(spool, &buffer->len, sizeof(int));
		read_in(spool, buffer->data, buffer->len);
		buffer->cursor = 0;
	}
	memcpy(number, buffer->data + buffer->cursor, sizeof(*number));
	location = buffer->data + buffer->cursor + sizeof(*number);
	buffer->cursor += (int) (sizeof(*number) + strlen(location) + 1);
	return location;
}
