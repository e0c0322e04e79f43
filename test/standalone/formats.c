/*
 * formats.c
 *	  Runs the Parquet and Puffin code on one file, without a server.
 *
 *		formats parquet IN OUT [NAME=NUMBER ...]	writes IN again, with the same schema
 *		formats vector IN OUT [NAME=NUMBER ...]		writes a deletion vector as a plain bitmap
 *
 * It prints "ok", or the refusal or error. With mutations=N it does so for N damaged copies of IN
 * instead, and writes nothing.
 */
#include "postgres.h"

#include <libdeflate.h>

#include "common/pg_prng.h"
#include "port/pg_bswap.h"

#include "format/parquet/column_reader.h"
#include "format/parquet/writer.h"
#include "format/puffin.h"

#include "shim.h"

#define INPUT "input"
#define OUTPUT "output"
#define MAX_INPUT_SIZE (64 * 1024 * 1024)
#define MAX_MUTATED_ROWS 1000000 /* more would be sound, but slow */

typedef struct Job
{
	char **settings;
	const char *output_path; /* or NULL */
	Bytes input;
	StringInfoData output;
} Job;

/* The one job is all the storage there is. */
static Job job;

void
storage_read_many(Storage *storage, const ReadRequest *requests, int count, ReadCallback callback,
				  void *arg)
{
	for (int i = 0; i < count; i++)
	{
		bool is_input = strcmp(requests[i].location, INPUT) == 0;
		Bytes file = is_input ? job.input : (Bytes){job.output.data, job.output.len};
		Bytes range = {file.data + requests[i].offset, requests[i].length};

		if (requests[i].offset < 0 || requests[i].offset + range.len > file.len)
			abort();
		callback(arg, i, &range);
	}
}

StorageWriter *
storage_create(Storage *storage, const char *location, WriteMode mode)
{
	return NULL;
}

void
storage_append(StorageWriter *writer, Bytes data)
{
	appendBinaryStringInfo(&job.output, data.data, (int) data.len);
}

bool
storage_finish(StorageWriter *writer)
{
	return true;
}

static int64
setting(const char *name, int64 absent)
{
	size_t len = strlen(name);

	for (char **setting = job.settings; *setting != NULL; setting++)
	{
		if (strncmp(*setting, name, len) == 0 && (*setting)[len] == '=')
			return strtoll(*setting + len + 1, NULL, 10);
	}
	return absent;
}

static ParquetOptions
parquet_options(int ncolumns)
{
	ColumnOptions *columns = palloc(ncolumns * sizeof(ColumnOptions));

	for (int i = 0; i < ncolumns; i++)
		columns[i] = (ColumnOptions){
			.dictionary = setting("dictionary", true),
			.statistics = true,
			.bloom = {setting("bloom", false), 0.01, 0, 65536},
		};
	return (ParquetOptions){
		.codec = (Codec) setting("codec", CODEC_NONE),
		.level = CODEC_DEFAULT_LEVEL,
		.pages_v2 = setting("v2", false),
		.page_size = setting("page_size", 1 << 20),
		.page_rows = setting("page_rows", 20000),
		.dictionary_size = setting("dictionary_size", 1 << 20),
		.columns = columns,
	};
}

/* Each slice of rows becomes a row group. */
static void
copy_row_group(ParquetFile *file, const RowGroup *group, ParquetWriter *writer)
{
	Bookmark *bookmarks = palloc0(file->schema->ncolumns * sizeof(Bookmark));
	int64 slice = setting("slice", PG_INT32_MAX);
	ColumnReader *reader = column_reader_create();
	Batch *batch = palloc(sizeof(Batch));

	parquet_file_prefetch(file, group);
	for (int64 row = 0; row < group->nrows && file->refusal == NULL; row += slice)
	{
		for (int i = 0; i < file->schema->ncolumns; i++)
		{
			column_reader_open(reader, file, group, i, &bookmarks[i],
							   Min(slice, group->nrows - row));
			while (column_reader_next(reader, batch))
				parquet_writer_append(writer, i, batch);
		}
		if (file->refusal == NULL)
			parquet_writer_end_group(writer);
	}
}

static void
stop_at_refusal(const ParquetFile *file)
{
	if (file->refusal != NULL)
		elog(ERROR, "refused: %s", file->refusal);
}

static void
transcode(void)
{
	ParquetSource source = {INPUT, (int64) job.input.len};
	size_t budget = setting("budget", MAX_INPUT_SIZE);
	ParquetFile *file = parquet_queue_next(parquet_queue_create(NULL, &source, 1, budget, false));
	ParquetOptions options;
	ParquetWriter *writer;

	if (job.output_path == NULL && file->nrows > MAX_MUTATED_ROWS)
		parquet_file_refuse(file, "it has too many rows");
	stop_at_refusal(file);
	options = parquet_options(file->schema->ncolumns);
	writer = parquet_writer_create(NULL, OUTPUT, file->schema, &options);
	for (int i = 0; i < file->ngroups; i++)
		copy_row_group(file, &file->groups[i], writer);
	stop_at_refusal(file);
	parquet_read_back(NULL, parquet_writer_finish(writer), budget);
}

static void
expand_vector(void)
{
	int64 nrows = setting("rows", 1 << 20);
	int size = (int) (nrows + 63) / 64 * 8;
	uint64 *bitmap = palloc0(size);

	puffin_read_deletion_vector(job.input, bitmap, nrows, INPUT);
	appendBinaryStringInfo(&job.output, (char *) bitmap, size);
}

static void
run(void *is_vector)
{
	FILE *file;

	initStringInfo(&job.output);
	if (*(bool *) is_vector)
		expand_vector();
	else
		transcode();
	if (job.output_path == NULL)
		return;
	file = fopen(job.output_path, "wb");
	if (file == NULL ||
		fwrite(job.output.data, 1, job.output.len, file) != (size_t) job.output.len ||
		fclose(file) != 0)
		elog(ERROR, "could not write \"%s\"", job.output_path);
}

static void
run_and_report(bool is_vector)
{
	const char *error = shim_run(run, &is_vector);

	for (const char *c = error ? error : "ok"; *c != '\0'; c++)
		putchar(*c < ' ' ? '?' : *c);
	putchar('\n');
}

/* A vector gets its checksum mended, or the damage would go no further than that. */
static void
mutate(char *data, size_t len, bool is_vector, pg_prng_state *random)
{
	static const uint8 extremes[] = {0, 1, 2, 0x7f, 0x80, 0xff};

	for (uint64 changes = pg_prng_uint64_range(random, 1, 3); changes > 0; changes--)
	{
		size_t at = pg_prng_uint64_range(random, 0, len - 1);
		uint32 choice = pg_prng_uint32(random);
		size_t run = Min(len - at, 1 + (choice >> 8) % 5);

		if (choice % 4 == 0)
			memset(data + at, extremes[(choice >> 16) % lengthof(extremes)], run);
		else
			data[at] =
				(char) (data[at] ^ (choice % 4 == 1 ? choice >> 8 : 1u << (choice >> 8) % 8));
	}
	if (is_vector && len >= 8)
	{
		uint32 crc = pg_hton32(libdeflate_crc32(0, data + 4, len - 8));

		memcpy(data + len - 4, &crc, sizeof(crc));
	}
}

int
main(int argc, char **argv)
{
	static char original[MAX_INPUT_SIZE];
	FILE *file = argc >= 4 ? fopen(argv[2], "rb") : NULL;
	pg_prng_state random;
	int64 mutations;
	size_t len;
	char *copy;

	if (file == NULL)
	{
		fprintf(stderr, "usage: formats parquet|vector IN OUT [NAME=NUMBER ...]\n");
		return 2;
	}
	len = fread(original, 1, sizeof(original), file);
	fclose(file);
	copy = malloc(len);
	job = (Job){argv + 4, NULL, {copy, len}};
	mutations = setting("mutations", 0);
	job.output_path = mutations == 0 ? argv[3] : NULL;
	pg_prng_seed(&random, setting("seed", 0));
	for (int64 i = 0; i < Max(mutations, 1); i++)
	{
		bool is_vector = strcmp(argv[1], "vector") == 0;

		memcpy(copy, original, len);
		if (mutations > 0)
			mutate(copy, len, is_vector, &random);
		run_and_report(is_vector);
	}
	free(copy);
	return 0;
}
