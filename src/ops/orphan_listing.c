/*
 * orphan_listing.c
 *	  What lies in the directory that orphan removal sweeps, and whose it is.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/db.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/text.h"
#include "ops/live_files.h"
#include "ops/orphan_listing.h"

#define MAX_UUID_LENGTH 64

static bool
looks_hidden(const char *name)
{
	return name[0] == '_' || name[0] == '.';
}

static List *
add_visible_names(List *names, const json_t *fields, const char *file)
{
	for (size_t i = 0; i < json_array_size(fields); i++)
	{
		const char *name = json_require_string(json_array_get(fields, i), "name", file);

		if (looks_hidden(name))
			names = lappend(names, psprintf("%s=", name));
	}
	return names;
}

static List *
visible_names(const Table *table)
{
	const char *file = table->metadata_file;
	const json_t *specs = json_get_array(table->json, "partition-specs", file);
	List *names = add_visible_names(NIL, json_get_array(table->json, "partition-spec", file), file);

	for (size_t i = 0; i < json_array_size(specs); i++)
		names = add_visible_names(names, json_get_array(json_array_get(specs, i), "fields", file),
								  file);
	return names;
}

/* "name" may go on past its own end. */
static bool
is_hidden(const OrphanListing *listing, const char *name, bool is_directory)
{
	ListCell *cell;

	foreach(cell, listing->visible_names)
	{
		if (is_directory && text_has_prefix(name, lfirst(cell)))
			return false;
	}
	return looks_hidden(name);
}

static List *
add_file_info(List *files, const FileInfo *file, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	FileInfo *copy = palloc(sizeof(FileInfo));

	*copy = *file;
	copy->location = pstrdup(file->location);
	files = lappend(files, copy);
	MemoryContextSwitchTo(caller);
	return files;
}

static bool
note_file(void *arg, const FileInfo *file)
{
	OrphanListing *listing = arg;
	const char *name = path_file_name(file->location);
	Bytes location = bytes_of_string(file->location);

	if (is_hidden(listing, name, file->is_directory))
		return false;
	if (file->is_directory)
		return true;

	listing->scanned++;
	progress_advance(1);
	path_set_add(listing->files, location);
	if (file->modified_ms < listing->cutoff_ms)
		spool_put(listing->old_files, location, file->size);
	if (metadata_is_file_name(name))
		listing->metadata_files = add_file_info(listing->metadata_files, file, listing->context);
	return false;
}

OrphanListing *
orphan_listing_take(const Table *table, const char *directory, int64 cutoff_ms)
{
	OrphanListing *listing = palloc(sizeof(OrphanListing));

	*listing = (OrphanListing){.directory = directory,
							   .cutoff_ms = cutoff_ms,
							   .files = path_set_create(),
							   .old_files = spool_create(),
							   .visible_names = visible_names(table),
							   .context = CurrentMemoryContext};
	progress_phase("listing files", PROGRESS_UNKNOWN);
	storage_list(table->storage, directory, note_file, listing);
	return listing;
}

bool
orphan_listing_covers(const OrphanListing *listing, const char *location)
{
	Bytes path = path_parse(bytes_of_string(location)).path;
	const char *slash;

	if (!path_within(location, listing->directory))
		return false;
	slash =
		pnstrdup(path.data, path.len) + path_parse(bytes_of_string(listing->directory)).path.len;
	while ((slash = strchr(slash, '/')) != NULL)
	{
		slash++;
		if (is_hidden(listing, slash, strchr(slash, '/') != NULL))
			return false;
	}
	return true;
}

typedef struct UuidReading
{
	const List *files;
	const char **uuids;
	MemoryContext context;
	MemoryContext scratch;
	int index;
	Bytes contents;
} UuidReading;

/*
 * There may be thousands of these files, of megabytes each, so we search instead of parsing. That
 * also finds the uuid in a file that its writer never finished.
 */
static const char *
search_uuid(Bytes text, const char *key)
{
	const char *found = memmem(text.data, text.len, key, strlen(key));
	const char *value;

	if (found == NULL)
		return NULL;
	found += strlen(key);
	value = pnstrdup(found, Min(text.data + text.len - found, 4 * MAX_UUID_LENGTH));
	value += strspn(value, " \t\r\n:");
	if (*value++ != '"' || strchr(value, '"') == NULL)
		return NULL;
	return pnstrdup(value, strcspn(value, "\""));
}

static void
find_uuid(void *arg)
{
	UuidReading *reading = arg;
	const FileInfo *file = list_nth(reading->files, reading->index);
	Bytes text = metadata_text(reading->contents, file->location);
	const char *uuid = search_uuid(text, "\"table-uuid\"");

	if (uuid == NULL)
		uuid = search_uuid(text, "\"view-uuid\"");
	if (uuid != NULL)
		reading->uuids[reading->index] = MemoryContextStrdup(reading->context, uuid);
}

static void
metadata_file_arrived(void *arg, int index, const Bytes *contents)
{
	UuidReading *reading = arg;
	MemoryContext caller;
	ErrorData *error;

	progress_advance(1);
	if (contents == NULL || contents->len == 0)
		return;
	reading->index = index;
	reading->contents = *contents;

	/* What cannot be unpacked is nobody's metadata. */
	caller = MemoryContextSwitchTo(reading->scratch);
	error = db_try(find_uuid, reading);
	if (error != NULL && error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		ReThrowError(error);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reading->scratch);
}

const char **
orphan_listing_read_uuids(const Table *table, const List *files)
{
	int count = list_length(files);
	ReadRequest *requests = palloc(sizeof(ReadRequest) * count);
	UuidReading reading = {
		files, palloc0(sizeof(char *) * count), CurrentMemoryContext,
		AllocSetContextCreate(CurrentMemoryContext, "icemaint uuid", ALLOCSET_DEFAULT_SIZES)};

	for (int i = 0; i < count; i++)
		requests[i] =
			(ReadRequest){((const FileInfo *) list_nth(files, i))->location, 0, STORAGE_WHOLE_FILE};
	progress_phase("reading old metadata files", count);
	storage_read_many(table->storage, requests, count, metadata_file_arrived, &reading);
	MemoryContextDelete(reading.scratch);
	return reading.uuids;
}

typedef struct Unknowns
{
	const LiveFiles *own;
	List *files;
	MemoryContext context;
} Unknowns;

static bool
note_unknown_metadata_file(void *arg, const FileInfo *file)
{
	Unknowns *unknowns = arg;
	const char *name = path_file_name(file->location);

	if (!file->is_directory && metadata_is_file_name(name) && !looks_hidden(name) &&
		path_set_match(unknowns->own->paths, bytes_of_string(file->location)) != PATH_PRESENT)
		unknowns->files = add_file_info(unknowns->files, file, unknowns->context);
	return false;
}

static List *
unknown_metadata_files(const OrphanListing *listing, const Table *table)
{
	LiveFiles *own = live_files_create(table);
	Unknowns unknowns = {own, NIL, CurrentMemoryContext};
	char *directory = metadata_metadata_directory(table->metadata);
	ListCell *cell;

	live_files_add_metadata(own, table);
	foreach(cell, listing != NULL ? listing->metadata_files : NIL)
		note_unknown_metadata_file(&unknowns, lfirst(cell));
	if (listing == NULL || !orphan_listing_covers(listing, path_join(directory, "file")))
		storage_list_children(table->storage, directory, note_unknown_metadata_file, &unknowns);
	return unknowns.files;
}

static bool
is_among(const char *uuid, const List *uuids)
{
	ListCell *cell;

	foreach(cell, uuids)
	{
		if (lfirst(cell) != NULL && pg_strcasecmp(uuid, lfirst(cell)) == 0)
			return true;
	}
	return false;
}

void
orphan_listing_refuse_strangers(const OrphanListing *listing, const Table *table,
								const List *ignored_uuids)
{
	List *files = unknown_metadata_files(listing, table);
	const char **uuids = orphan_listing_read_uuids(table, files);
	List *accepted = lappend(list_copy(ignored_uuids), unconstify(char *, table->metadata->uuid));

	for (int i = 0; i < list_length(files); i++)
	{
		if (uuids[i] != NULL && !is_among(uuids[i], accepted))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("the location of table %s is shared: \"%s\" belongs to another table, "
						   "with the uuid %s",
						   table->label, ((const FileInfo *) list_nth(files, i))->location,
						   uuids[i]),
					errhint("If that table was dropped and its files may go, pass options => "
							"'{\"ignore_table_uuids\": [\"%s\"]}'.",
							uuids[i]));
	}
}
