/*
 * data_file.c
 *	  A manifest entry's metrics and lists.
 */
#include "postgres.h"

#include "format/avro_writer.h"
#include "iceberg/data_file.h"

/* The encodings come from a manifest that has been read, or from us, so they are well formed. */
#define SOURCE "manifest entry"

DataFile *
data_file_create(const char *location, const Spec *spec, const Bytes *partition, int64 record_count,
				 int64 size)
{
	DataFile *file = palloc(sizeof(DataFile));

	*file = (DataFile){
		.content = FILE_DATA,
		.location = bytes_of_string(location),
		.format = bytes_of_string("PARQUET"),
		.spec = spec,
		.partition = partition,
		.record_count = record_count,
		.size = size,
		.sort_order_id = 0,
		.first_row_id = NOT_SET,
		.content_offset = NOT_SET,
		.content_size = NOT_SET,
	};
	return file;
}

/* Each of these is NULL for a map of the other sort. */
static int64 *
count_in(ColumnMetrics *column, MetricMap map)
{
	int64 *const counts[METRIC_MAPS] = {&column->size, &column->values, &column->nulls,
										&column->nans};

	return counts[map];
}

static Bytes *
bound_in(ColumnMetrics *column, MetricMap map)
{
	Bytes *const bounds[METRIC_MAPS] = {[METRIC_LOWER_BOUNDS] = &column->lower_bound,
										[METRIC_UPPER_BOUNDS] = &column->upper_bound};

	return bounds[map];
}

static Bytes
encode_array(int count, StringInfo items)
{
	StringInfo out = makeStringInfo();

	if (count > 0)
		avro_write_long(out, count);
	appendBinaryStringInfo(out, items->data, items->len);
	avro_write_long(out, 0);
	pfree(items->data);
	return (Bytes){repalloc(out->data, out->len), out->len};
}

void
data_file_set_metrics(DataFile *file, const ColumnMetrics *columns, int ncolumns)
{
	for (MetricMap map = 0; map < METRIC_MAPS; map++)
	{
		StringInfo items = makeStringInfo();
		int nitems = 0;

		for (int i = 0; i < ncolumns; i++)
		{
			ColumnMetrics column = columns[i];
			const int64 *count = count_in(&column, map);
			const Bytes *bound = bound_in(&column, map);

			if (count != NULL ? *count == NOT_SET : bound->data == NULL)
				continue;
			nitems++;
			avro_write_long(items, column.field_id);
			if (count != NULL)
				avro_write_long(items, *count);
			else
				avro_write_bytes(items, *bound);
		}
		file->metrics[map] = encode_array(nitems, items);
	}
}

void
data_file_set_split_offsets(DataFile *file, const int64 *offsets, int count)
{
	StringInfo items = makeStringInfo();

	for (int i = 0; i < count; i++)
		avro_write_long(items, offsets[i]);
	file->split_offsets = encode_array(count, items);
}

static void
find_metric(Bytes encoded, MetricMap map, ColumnMetrics *column)
{
	AvroCursor cursor = avro_cursor(encoded, SOURCE);
	int64 *count = count_in(column, map);
	int64 left;

	while ((left = avro_read_block_count(&cursor)) > 0)
		for (; left > 0; left--)
		{
			bool found = avro_read_long(&cursor) == column->field_id;
			int64 number = count != NULL ? avro_read_long(&cursor) : 0;
			Bytes bound = count == NULL ? avro_read_bytes(&cursor) : NULL_VALUE;

			if (!found)
				continue;
			if (count != NULL)
				*count = number >= 0 ? number : NOT_SET;
			else
				*bound_in(column, map) = bound;
			return;
		}
}

ColumnMetrics
data_file_metrics(const DataFile *file, int field_id)
{
	ColumnMetrics column = {field_id, NOT_SET, NOT_SET, NOT_SET, NOT_SET};

	for (MetricMap map = 0; map < METRIC_MAPS; map++)
		if (file->metrics[map].data != NULL)
			find_metric(file->metrics[map], map, &column);
	return column;
}

List *
data_file_equality_ids(const DataFile *file)
{
	AvroCursor cursor = avro_cursor(file->equality_ids, SOURCE);
	List *ids = NIL;
	int64 left;

	while (file->equality_ids.data != NULL && (left = avro_read_block_count(&cursor)) > 0)
		for (; left > 0; left--)
			ids = lappend_int(ids, (int) avro_read_long(&cursor));
	return ids;
}

bool
data_file_has_format(const DataFile *file, const char *format)
{
	return file->format.len == strlen(format) &&
		   pg_strncasecmp(file->format.data, format, file->format.len) == 0;
}

bool
data_file_is_deletion_vector(const DataFile *file)
{
	return file->content == FILE_POSITION_DELETES && data_file_has_format(file, "puffin");
}

ManifestEntry *
manifest_entry_copy(const ManifestEntry *entry, bool with_metrics)
{
	ManifestEntry *copy = palloc(sizeof(ManifestEntry));
	DataFile *file = &copy->file;

	*copy = *entry;
	file->location = value_copy(file->location);
	file->format = value_copy(file->format);
	file->partition = partition_copy(file->spec, file->partition);
	for (MetricMap map = 0; map < METRIC_MAPS; map++)
		file->metrics[map] = with_metrics ? value_copy(file->metrics[map]) : NULL_VALUE;
	file->key_metadata = value_copy(file->key_metadata);
	file->split_offsets = with_metrics ? value_copy(file->split_offsets) : NULL_VALUE;
	file->equality_ids = value_copy(file->equality_ids);
	file->referenced_data_file = value_copy(file->referenced_data_file);
	return copy;
}
