/*
 * input_limits.c
 *	  The errors for inputs past a limit.
 */
#include "postgres.h"

#include "common/int.h"

#include "base/input_limits.h"

void
limit_exceeded(int64 most, const char *source, const char *unit)
{
	ereport(
		ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		errmsg("\"%s\" is past a limit: it has more than " INT64_FORMAT " %s", source, most, unit),
		errhint("If it is not damaged, another tool may be able to maintain the table."));
}

int64
limit_add_rows(int64 a, int64 b, const char *source)
{
	int64 sum;

	if (pg_add_s64_overflow(a, b, &sum))
		limit_exceeded(PG_INT64_MAX, source, "rows");
	return sum;
}
