/*
 * neighbours.c
 *	  Where the other objects of a catalog keep their files.
 *
 * Finding out means loading every object, so a worker does it at most once for an operation, and
 * keeps the places sorted: sweeping N tables then costs N loads, not N squared. Operations take
 * turns, so a survey serves all that had started when it was taken. A table that is made later is
 * not seen here, but its files are young, and its metadata files give it away in the listing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/clock.h"
#include "base/db.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/properties.h"
#include "base/string_map.h"
#include "ops/neighbours.h"

/* What older writers take for write.data.path. */
static const char *const legacy_data_paths[] = {"write.folder-storage.path",
												"write.object-storage.path"};

typedef struct Place
{
	char *key; /* the path alone, with a trailing slash */
	const char *directory;
	const char *owner;
	bool holds_files; /* at any depth; a table's location by itself does not say so */
} Place;

/* An object that may be healthy for its owner, and whose places we could not learn. */
typedef struct Unreadable
{
	const char *owner;
	const char *metadata_file; /* or NULL */
	const char *error;
} Unreadable;

typedef struct Survey
{
	MemoryContext context;
	int64 operation_id;
	int64 taken_ms;
	List *places;	  /* by key */
	List *unreadable; /* of Unreadable */
} Survey;

/* The latest of each catalog, by its name. In TopMemoryContext. */
static StringMap *surveys = NULL;

typedef struct Visit
{
	Survey *survey;
	Catalog *catalog;
	const CatalogObject *object;
} Visit;

static char *
key_of(const char *directory)
{
	Bytes path = path_parse(bytes_of_string(path_without_trailing_slash(directory))).path;

	return psprintf("%.*s/", (int) path.len, path.data);
}

static void
add_place(const Visit *visit, const char *directory, bool holds_files)
{
	const char *key = key_of(directory);
	const char *owner = object_name_text(visit->catalog->config.name, visit->object->name);
	MemoryContext caller = MemoryContextSwitchTo(visit->survey->context);
	Place *place = palloc(sizeof(Place));

	*place = (Place){pstrdup(key), pstrdup(directory), pstrdup(owner), holds_files};
	visit->survey->places = lappend(visit->survey->places, place);
	MemoryContextSwitchTo(caller);
}

static void
add_places_of_object(void *arg)
{
	const Visit *visit = arg;
	const Table *table = catalog_peek(visit->catalog, visit->object->name);
	List *own;
	ListCell *cell;

	if (table == NULL)
		return;
	own = metadata_own_directories(table->json, table->metadata_file);
	add_place(visit, path_join(linitial(own), "data"), true);
	foreach(cell, own)
		add_place(visit, lfirst(cell), foreach_current_index(cell) > 0);
	add_place(visit, path_directory(table->metadata_file), true);
	for (size_t i = 0; i < lengthof(legacy_data_paths); i++)
	{
		const char *path =
			property_string(json_object_get(table->json, "properties"), legacy_data_paths[i]);

		if (path != NULL)
			add_place(visit, path, true);
	}
}

/*
 * One broken table must not stop the sweep of all others, so for that we go by where its metadata
 * file lies, if the listing says. A table that only we cannot read is another matter.
 */
static void
add_places_of_broken_object(const Visit *visit, const ErrorData *error)
{
	const char *file = visit->object->metadata_file;
	const char *directory = file != NULL ? path_directory(file) : NULL;

	if (error->sqlerrcode != ERRCODE_DATA_CORRUPTED && error->sqlerrcode != ERRCODE_UNDEFINED_FILE)
	{
		MemoryContext caller = MemoryContextSwitchTo(visit->survey->context);
		Unreadable *unreadable = palloc(sizeof(Unreadable));

		*unreadable =
			(Unreadable){object_name_text(visit->catalog->config.name, visit->object->name),
						 file != NULL ? pstrdup(file) : NULL, pstrdup(error->message)};
		visit->survey->unreadable = lappend(visit->survey->unreadable, unreadable);
		MemoryContextSwitchTo(caller);
	}
	if (directory == NULL)
		return;
	add_place(visit, directory, true);
	if (strcmp(path_file_name(directory), "metadata") == 0)
		add_place(visit, path_join(path_directory(directory), "data"), true);
}

/* Hive reads only the directory and its partitions, so a table deeper down is not in its way. */
static void
add_foreign_places(Survey *survey, Catalog *catalog)
{
	List *places = catalog_foreign_places(catalog);
	ListCell *cell;

	foreach(cell, places)
	{
		const ForeignPlace *place = lfirst(cell);

		add_place(&(Visit){survey, catalog, &(CatalogObject){place->owner}}, place->directory,
				  false);
	}
}

static int
compare_places(const ListCell *a, const ListCell *b)
{
	return strcmp(((const Place *) lfirst(a))->key, ((const Place *) lfirst(b))->key);
}

static Survey *
take_survey(const Task *task)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "icemaint neighbours", ALLOCSET_DEFAULT_SIZES);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "icemaint neighbour", ALLOCSET_DEFAULT_SIZES);
	Survey *survey = MemoryContextAlloc(context, sizeof(Survey));
	int64 taken_ms = clock_now_ms();
	List *objects = catalog_list(task->catalog, NIL, true);
	ListCell *cell;

	*survey = (Survey){context, task->operation_id, taken_ms};
	progress_phase("finding other tables' locations", list_length(objects));
	foreach(cell, objects)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		Visit visit = {survey, task->catalog, lfirst(cell)};
		ErrorData *error = db_try(add_places_of_object, &visit);

		/* A writer may just have deleted the metadata file that it replaced. */
		if (error != NULL && error->sqlerrcode == ERRCODE_UNDEFINED_FILE)
			error = db_try(add_places_of_object, &visit);
		if (error != NULL)
			add_places_of_broken_object(&visit, error);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		progress_advance(1);
		CHECK_FOR_INTERRUPTS();
	}
	add_foreign_places(survey, task->catalog);
	list_sort(survey->places, compare_places);
	MemoryContextSetParent(context, TopMemoryContext);
	return survey;
}

static const Survey *
find_survey(const Task *task)
{
	Survey **kept;

	if (surveys == NULL)
		surveys = string_map_create(TopMemoryContext);
	kept = (Survey **) string_map_slot(surveys, task->catalog->config.name);
	if (*kept != NULL && (*kept)->operation_id != task->operation_id &&
		(*kept)->taken_ms <= task->operation_started_ms)
	{
		MemoryContextDelete((*kept)->context);
		*kept = NULL;
	}
	if (*kept == NULL)
		*kept = take_survey(task);
	return *kept;
}

/* The index of the first place whose key is not before "key". */
static int
lower_bound(const List *places, const char *key)
{
	int low = 0;
	int high = list_length(places);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (strcmp(((const Place *) list_nth(places, middle))->key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Only two different S3 buckets are surely different stores; a name node goes by many names. */
static bool
may_be_same_store(const char *a, const char *b)
{
	PathParts left = path_parse(bytes_of_string(a));
	PathParts right = path_parse(bytes_of_string(b));

	if (path_has_scheme(a, "s3") || path_has_scheme(b, "s3"))
		return bytes_equal(left.authority, right.authority);
	return left.scheme.len == 0 || right.scheme.len == 0 ||
		   path_has_scheme(a, "file") == path_has_scheme(b, "file");
}

/* Another object's place with this key; with "below", also one whose key begins with it. */
static const Place *
find_place(const List *places, const char *key, bool below, const Table *table,
		   const char *directory)
{
	ListCell *cell;

	for_each_from(cell, places, lower_bound(places, key))
	{
		const Place *place = lfirst(cell);

		if (strncmp(place->key, key, strlen(key) + (below ? 0 : 1)) != 0)
			break;
		if ((below || place->holds_files) && strcmp(place->owner, table->label) != 0 &&
			may_be_same_store(place->directory, directory))
			return place;
	}
	return NULL;
}

/* A table on other storage, or outside icemaint.file_roots, is taken to keep its files there. */
static void
refuse_unreadable(const Survey *survey, const Table *table, const char *directory)
{
	ListCell *cell;

	foreach(cell, survey->unreadable)
	{
		const Unreadable *other = lfirst(cell);
		const char *file = other->metadata_file;

		if (strcmp(other->owner, table->label) != 0 &&
			(file == NULL ||
			 (may_be_same_store(file, directory) && storage_refusal(table->storage, file) == NULL)))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot tell whether %s keeps files in \"%s\" of table %s: %s",
						   other->owner, directory, table->label, other->error),
					errhint("Let icemaint read it. If you know that it does not, pass options => "
							"'{\"ignore_unreadable_tables\": true}'."));
	}
}

void
neighbours_refuse_shared(const Task *task, const Table *table, const char *directory,
						 bool ignore_unreadable)
{
	const Survey *survey = find_survey(task);
	const List *places = survey->places;
	char *key = key_of(directory);
	const Place *place = find_place(places, key, true, table, directory);

	for (size_t len = strlen(key) - 1; place == NULL && len > 0; len--)
	{
		key[len] = '\0';
		if (key[len - 1] == '/')
			place = find_place(places, key, false, table, directory);
	}
	if (place != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("\"%s\" of table %s is shared with %s, which keeps files in \"%s\"",
					   directory, table->label, place->owner, place->directory),
				errhint("The other's files would be taken for orphans. Give each table a location "
						"of its own."));
	if (!ignore_unreadable)
		refuse_unreadable(survey, table, directory);
}
