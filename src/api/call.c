/*
 * call.c
 *	  Checks of the installation, arguments, and sets of rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/dbcommands.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/call.h"
#include "base/settings.h"
#include "base/text.h"
#include "worker/slots.h"

#define MAX_NAME_BYTES 255

void
call_check_installation(void)
{
	const char *database;

	if (!slots_installed())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("icemaint is not in shared_preload_libraries"),
				errhint("Add icemaint to shared_preload_libraries, and restart the server."));

	database = get_database_name(MyDatabaseId);
	if (strcmp(database, setting_database) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("icemaint works only in database \"%s\", as icemaint.database says",
					   setting_database),
				errhint("Connect to that database; or set icemaint.database = '%s', and restart "
						"the server.",
						database));

	if (GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("icemaint needs a database with encoding UTF8, not %s",
					   GetDatabaseEncodingName()),
				errhint("Create one with ENCODING 'UTF8', and name it in icemaint.database."));
}

PG_FUNCTION_INFO_V1(icemaint_check_installation);
Datum
icemaint_check_installation(PG_FUNCTION_ARGS)
{
	call_check_installation();
	PG_RETURN_VOID();
}

char *
call_text(FunctionCallInfo fcinfo, int position)
{
	char *string = PG_ARGISNULL(position) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(position));

	/* A SQL_ASCII database lets anything through. */
	if (string != NULL)
		(void) pg_verify_mbstr(PG_UTF8, string, (int) strlen(string), false);
	return string;
}

static json_t *
parse_jsonb(Datum jsonb)
{
	return json_try_parse(bytes_of_string(DatumGetCString(DirectFunctionCall1(jsonb_out, jsonb))));
}

/* A huge fraction is stored as an integer, which could not be read again. */
static bool
survives_storing(const json_t *json)
{
	return parse_jsonb(DirectFunctionCall1(jsonb_in, CStringGetDatum(json_to_text(json)))) != NULL;
}

json_t *
call_json_object(FunctionCallInfo fcinfo, int position, const char *name)
{
	json_t *json;

	if (PG_ARGISNULL(position))
		return NULL;
	json = parse_jsonb(PG_GETARG_DATUM(position));
	if (!json_is_object(json) || !survives_storing(json))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" must be a JSON object", name),
				errhint("Write it as '{\"key\": \"value\"}', with numbers that fit in 64 bits."));
	return json;
}

void
call_require(FunctionCallInfo fcinfo, int position, const char *name)
{
	if (PG_ARGISNULL(position))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("\"%s\" must not be null", name), errhint("Pass a value for it."));
}

char *
call_required_text(FunctionCallInfo fcinfo, int position, const char *name)
{
	call_require(fcinfo, position, name);
	return call_text(fcinfo, position);
}

char *
call_new_name(FunctionCallInfo fcinfo)
{
	char *name = call_required_text(fcinfo, 0, "name");

	if (*text_trim(name) == '\0' || strlen(name) > MAX_NAME_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid name \"%s\"", name),
				errhint("A name is not blank, and has at most %d bytes.", MAX_NAME_BYTES));
	return name;
}

void
call_begin_rows(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, 0);
}

void
call_add_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
}

Datum
call_return_rows(FunctionCallInfo fcinfo, const List *rows)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	call_begin_rows(fcinfo);
	foreach(cell, rows)
	{
		HeapTupleHeader row = lfirst(cell);
		HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};

		tuplestore_puttuple(set->setResult, &tuple);
	}
	return (Datum) 0;
}
