/*
 * groups.c
 *	  The SQL functions for object groups, and list_objects.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "api/call.h"
#include "api/submit.h"
#include "base/db.h"
#include "base/text.h"
#include "worker/expand.h"

PG_FUNCTION_INFO_V1(icemaint_create_object_group);
Datum
icemaint_create_object_group(PG_FUNCTION_ARGS)
{
	call_check_installation();
	groups_create(call_new_name(fcinfo));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(icemaint_delete_object_group);
Datum
icemaint_delete_object_group(PG_FUNCTION_ARGS)
{
	call_check_installation();
	groups_delete(call_required_text(fcinfo, 0, "name"));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(icemaint_add_group_item);
Datum
icemaint_add_group_item(PG_FUNCTION_ARGS)
{
	call_check_installation();
	call_require(fcinfo, 2, "exclude");
	groups_add_item(call_required_text(fcinfo, 0, "object_group"),
					target_parse(call_required_text(fcinfo, 1, "target")), PG_GETARG_BOOL(2));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(icemaint_remove_group_item);
Datum
icemaint_remove_group_item(PG_FUNCTION_ARGS)
{
	call_check_installation();
	groups_remove_item(call_required_text(fcinfo, 0, "object_group"),
					   target_parse(call_required_text(fcinfo, 1, "target")));
	PG_RETURN_VOID();
}

static void
raise_without_secrets(const OpenCatalogs *open, ErrorData *error)
{
	char **texts[] = {&error->message, &error->detail, &error->hint, &error->context};

	for (size_t i = 0; i < lengthof(texts); i++)
	{
		if (*texts[i] != NULL)
			*texts[i] = open_catalogs_scrub(open, text_printable(*texts[i]));
	}
	ReThrowError(error);
}

static void
add_object(FunctionCallInfo fcinfo, const char *catalog, const CatalogObject *object)
{
	Datum values[] = {CStringGetTextDatum(catalog), db_text_array(object->name.levels),
					  CStringGetTextDatum(text_printable(object->name.name)),
					  CStringGetTextDatum(catalog_kind_name(object->kind))};
	bool nulls[lengthof(values)] = {false};

	call_add_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(icemaint_list_objects);
Datum
icemaint_list_objects(PG_FUNCTION_ARGS)
{
	OpenCatalogs open = {CurrentMemoryContext};
	Selection selection;
	ListCell *cell;

	call_check_installation();
	selection = submit_check_selection(call_text(fcinfo, 0), call_text(fcinfo, 1));
	call_begin_rows(fcinfo);
	foreach(cell, expand_matches(&open, selection))
	{
		const Match *match = lfirst(cell);

		if (match->error != NULL)
			raise_without_secrets(&open, match->error);
		if (match->object != NULL)
			add_object(fcinfo, match->target->catalog, match->object);
	}
	return (Datum) 0;
}
