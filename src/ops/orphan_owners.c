/*
 * orphan_owners.c
 *	  Whose the metadata files are that a table does not name.
 *
 * Some are another table's. Others have this table's uuid, and show that its history went on
 * without this catalog. Maintenance may since have committed to the stale entry, so it is not
 * enough to look for descendants of the current file: the two histories may have forked earlier.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/clock.h"
#include "base/db.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/string_map.h"
#include "base/text.h"
#include "ops/orphan_owners.h"

#define MAX_UUID_LENGTH 64

/* Between a writer's clock and the store's. */
#define CLOCK_SKEW_MS (SECS_PER_HOUR * MS_PER_SECOND)

typedef struct OwnerReading
{
	const Table *table;
	const List *files;
	Ownership *owners;
	MemoryContext context;
	MemoryContext scratch;
	json_t *lineage; /* as keys, the names of the current metadata file and those in its log */
	int64 last_write_ms;
	int index;
	Bytes contents;
} OwnerReading;

/*
 * There may be thousands of these files, of megabytes each, so we search instead of parsing. That
 * also finds the uuid in a file that its writer never finished.
 */
static const char *
search_value(Bytes text, const char *key)
{
	const char *found = memmem(text.data, text.len, key, strlen(key));
	const char *value;

	if (found == NULL)
		return "";
	found += strlen(key);
	value = pnstrdup(found, Min(text.data + text.len - found, 4 * MAX_UUID_LENGTH));
	return value + strspn(value, " \t\r\n:");
}

static const char *
search_uuid(Bytes text, const char *key)
{
	const char *value = search_value(text, key);

	if (*value++ != '"' || strchr(value, '"') == NULL)
		return NULL;
	return pnstrdup(value, strcspn(value, "\""));
}

/*
 * When the rows last changed, as far back as the log goes. Once writers have gone on with this
 * history, a rival from before then was given up.
 */
static int64
last_write_ms(const TableMetadata *metadata)
{
	const json_t *log = json_get_array(metadata->json, "metadata-log", metadata->file);
	int64 ms = json_get_int(json_array_get(log, 0), "timestamp-ms", metadata->last_updated_ms,
							metadata->file);

	for (int i = 0; i < metadata->nsnapshots; i++)
	{
		const Snapshot *snapshot = &metadata->snapshots[i];
		const char *operation = json_string_value(json_object_get(snapshot->summary, "operation"));

		if (operation == NULL || strcmp(operation, "replace") != 0)
			ms = Max(ms, snapshot->timestamp_ms);
	}
	return ms;
}

static json_t *
lineage_of(const TableMetadata *metadata)
{
	json_t *names = json_new_object();
	ListCell *cell;

	foreach(cell, lappend(metadata_previous_files(metadata), pstrdup(metadata->file)))
		json_put(names, text_printable(path_file_name(lfirst(cell))), json_true());
	return names;
}

/* A commit that lost its race leaves a file that is one off our history; only a real one has two.
 */
static bool
supersedes(const OwnerReading *reading, Bytes text, const char *file)
{
	const char *current = path_file_name(reading->table->metadata_file);
	bool in_common = false;
	json_t *log;

	if (strtoll(search_value(text, "\"last-updated-ms\""), NULL, 10) <= reading->last_write_ms &&
		memmem(text.data, text.len, current, strlen(current)) == NULL)
		return false;
	log = json_get_array(json_parse(text, file), "metadata-log", file);
	for (size_t i = 0; i < json_array_size(log); i++)
	{
		const char *previous = json_require_string(json_array_get(log, i), "metadata-file", file);

		if (json_object_get(reading->lineage, path_file_name(previous)) != NULL)
			in_common = true;
		else if (in_common)
			return true;
	}
	return false;
}

static void
find_owner(void *arg)
{
	OwnerReading *reading = arg;
	const FileInfo *file = list_nth(reading->files, reading->index);
	Ownership *owner = &reading->owners[reading->index];
	Bytes text = metadata_text(reading->contents, file->location);
	const char *uuid = search_uuid(text, "\"table-uuid\"");

	if (uuid == NULL)
		uuid = search_uuid(text, "\"view-uuid\"");
	if (uuid != NULL)
		owner->uuid = MemoryContextStrdup(reading->context, uuid);
	owner->supersedes = reading->lineage != NULL && supersedes(reading, text, file->location);
}

static void
metadata_file_arrived(void *arg, int index, const Bytes *contents)
{
	OwnerReading *reading = arg;
	MemoryContext caller;
	ErrorData *error;

	progress_advance(1);
	if (contents == NULL || contents->len == 0)
		return;
	reading->index = index;
	reading->contents = *contents;

	/* What cannot be unpacked is nobody's metadata. */
	caller = MemoryContextSwitchTo(reading->scratch);
	error = db_try(find_owner, reading);
	if (error != NULL && error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		ReThrowError(error);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reading->scratch);
}

Ownership *
orphan_owners_read(const Table *table, const List *files)
{
	int count = list_length(files);
	ReadRequest *requests = palloc(sizeof(ReadRequest) * count);
	OwnerReading reading = {
		table, files, palloc0(sizeof(Ownership) * count), CurrentMemoryContext,
		AllocSetContextCreate(CurrentMemoryContext, "icemaint uuid", ALLOCSET_DEFAULT_SIZES)};

	if (table->metadata != NULL)
	{
		reading.lineage = lineage_of(table->metadata);
		reading.last_write_ms = last_write_ms(table->metadata);
	}
	for (int i = 0; i < count; i++)
		requests[i] =
			(ReadRequest){((const FileInfo *) list_nth(files, i))->location, 0, STORAGE_WHOLE_FILE};
	progress_phase("reading old metadata files", count);
	storage_read_many(table->storage, requests, count, metadata_file_arrived, &reading);
	MemoryContextDelete(reading.scratch);
	return reading.owners;
}

typedef struct Unknowns
{
	StringMap *own; /* by path, and exact: a collision of hashes would hide another table */
	List *files;
	MemoryContext context;
} Unknowns;

static void **
own_slot(const Unknowns *unknowns, const char *location)
{
	PathParts parts = path_parse(bytes_of_string(location));
	char *path = pnstrdup(parts.path.data, parts.path.len);
	void **slot = string_map_slot(unknowns->own, path);

	pfree(path);
	path_release(&parts);
	return slot;
}

static bool
note_unknown_metadata_file(void *arg, const FileInfo *file)
{
	Unknowns *unknowns = arg;
	const char *own;

	if (file->is_directory || !metadata_is_file_name(path_file_name(file->location)))
		return false;
	own = *own_slot(unknowns, file->location);
	if (own == NULL || !path_within(file->location, own))
		unknowns->files = orphan_listing_keep(unknowns->files, file, unknowns->context);
	return false;
}

static List *
unknown_metadata_files(const OrphanListing *listing, const Table *table)
{
	List *own = lappend(metadata_previous_files(table->metadata), pstrdup(table->metadata_file));
	Unknowns unknowns = {string_map_create(CurrentMemoryContext), NIL, CurrentMemoryContext};
	char *directory = metadata_metadata_directory(table->metadata);
	ListCell *cell;

	foreach(cell, own)
		*own_slot(&unknowns, lfirst(cell)) = lfirst(cell);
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

static void
refuse_stale(const Table *table, const FileInfo *file, const Ownership *owner,
			 const List *ignored_uuids)
{
	const char *uuid = table->metadata->uuid;

	if (!owner->supersedes ||
		(owner->uuid != NULL && (is_among(owner->uuid, ignored_uuids) ||
								 (uuid != NULL && pg_strcasecmp(owner->uuid, uuid) != 0))))
		return;

	/* Unless it was committed to this very catalog, after we loaded the table. */
	if (strcmp(catalog_reload(table)->metadata_file, table->metadata_file) == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the catalog's entry for table %s is stale: \"%s\" has several commits that "
					   "it lacks",
					   table->label, file->location),
				errdetail("The table may have moved to another catalog, or this one was restored "
						  "from a backup. Files that are in use would be taken for garbage."),
				errhint("If those commits were given up on purpose, pass options => "
						"'{\"ignore_table_uuids\": [\"%s\"]}'.",
						uuid != NULL ? uuid : "..."));
}

void
orphan_owners_check_stale(const Table *table, const List *ignored_uuids)
{
	int64 since_ms = clock_before(last_write_ms(table->metadata), CLOCK_SKEW_MS);
	const Ownership *owners;
	List *files = NIL;
	ListCell *cell;

	progress_phase("looking for newer metadata files", PROGRESS_UNKNOWN);
	foreach(cell, unknown_metadata_files(NULL, table))
	{
		if (((const FileInfo *) lfirst(cell))->modified_ms > since_ms)
			files = lappend(files, lfirst(cell));
	}
	owners = orphan_owners_read(table, files);
	foreach(cell, files)
		refuse_stale(table, lfirst(cell), &owners[foreach_current_index(cell)], ignored_uuids);
}

void
orphan_owners_check(const Table *table, const OrphanListing *listing, const List *ignored_uuids)
{
	List *files = unknown_metadata_files(listing, table);
	const Ownership *owners = orphan_owners_read(table, files);
	List *accepted = lappend(list_copy(ignored_uuids), unconstify(char *, table->metadata->uuid));

	for (int i = 0; i < list_length(files); i++)
	{
		const FileInfo *file = list_nth(files, i);
		const char *uuid = owners[i].uuid;

		if (uuid != NULL && !is_among(uuid, accepted))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("the location of table %s is shared: \"%s\" belongs to another table, "
						   "with the uuid %s",
						   table->label, file->location, uuid),
					errhint("If that table was dropped and its files may go, pass options => "
							"'{\"ignore_table_uuids\": [\"%s\"]}'.",
							uuid));
		refuse_stale(table, file, &owners[i], ignored_uuids);
	}
}
