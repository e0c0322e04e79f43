/*
 * filter_parse.c
 *	  Parses a filter.
 *
 * Filters are written for Spark as often as for PostgreSQL, so double quotes make a name before an
 * operator and a string after it, and backticks make a name too.
 */
#include "postgres.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "iceberg/filter.h"

#define MAX_DEPTH 100
#define MAX_INTERVAL_MS (MS_PER_DAY * 366 * 1000)

typedef struct Parser
{
	const char *at; /* past any spaces */
	int64 now_ms;
	int depth;
} Parser;

static Filter *parse_any_of(Parser *parser);

#define expected(parser, what)                                                                     \
	ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),                                                  \
			*(parser)->at == '\0'                                                                  \
				? errmsg("invalid filter: expected %s at its end", what)                           \
				: errmsg("invalid filter: expected %s at \"%s\"", what, (parser)->at),             \
			errhint("The local engine takes comparisons of a column with a constant, IN, "         \
					"BETWEEN, IS NULL, NOT, AND and OR. A Spark engine takes more."))

static void
advance(Parser *parser, size_t len)
{
	parser->at += len;
	parser->at += strspn(parser->at, " \t\r\n");
}

static size_t
word_length(const char *at)
{
	size_t len = 0;

	while (IS_HIGHBIT_SET(at[len]) || isalnum((uint8) at[len]) || at[len] == '_')
		len++;
	return len;
}

/* A keyword in any letter case, or a symbol. */
static bool
take(Parser *parser, const char *token)
{
	size_t len = strlen(token);

	if (pg_strncasecmp(parser->at, token, len) != 0 ||
		(word_length(token) > 0 && word_length(parser->at) != len))
		return false;
	advance(parser, len);
	return true;
}

static void
require(Parser *parser, const char *token)
{
	if (!take(parser, token))
		expected(parser, psprintf("\"%s\"", token));
}

static char *
take_span(Parser *parser, size_t len)
{
	char *text = len > 0 ? pnstrdup(parser->at, len) : NULL;

	advance(parser, len);
	return text;
}

/* NULL unless one of "quotes" comes next. A doubled quote stands for itself. */
static char *
take_quoted(Parser *parser, const char *quotes)
{
	char quote = *parser->at;
	StringInfoData text;
	char *kept;

	if (quote == '\0' || strchr(quotes, quote) == NULL)
		return NULL;
	initStringInfo(&text);
	for (parser->at++; *parser->at != quote || parser->at[1] == quote; parser->at++)
	{
		if (*parser->at == '\0')
			expected(parser, "a closing quote");
		parser->at += *parser->at == quote;
		appendStringInfoChar(&text, *parser->at);
	}
	advance(parser, 1);
	kept = pstrdup(text.data);
	pfree(text.data);
	return kept;
}

static char *
take_number(Parser *parser)
{
	const char *at = parser->at + (*parser->at == '-' || *parser->at == '+');
	size_t digits = strspn(at, "0123456789.");

	at += digits;
	if (digits > 0 && (*at == 'e' || *at == 'E'))
	{
		at += 1 + (at[1] == '-' || at[1] == '+');
		at += strspn(at, "0123456789");
	}
	return digits > 0 && word_length(at) == 0 ? take_span(parser, at - parser->at) : NULL;
}

static int64
take_unit_ms(Parser *parser)
{
	static const struct
	{
		const char *name;
		int64 seconds;
	} units[] = {
		{"second", 1},		   {"minute", SECS_PER_MINUTE}, {"hour", SECS_PER_HOUR},
		{"day", SECS_PER_DAY}, {"week", 7 * SECS_PER_DAY},
	};

	for (int i = 0; i < lengthof(units); i++)
		if (take(parser, units[i].name) || take(parser, psprintf("%ss", units[i].name)))
			return units[i].seconds * MS_PER_SECOND;
	expected(parser, "seconds, minutes, hours, days or weeks");
}

/* INTERVAL '2 days', INTERVAL '2' DAY, INTERVAL 2 DAYS; after a date, also just 2. */
static int64
parse_interval_ms(Parser *parser, bool after_date)
{
	bool has_unit = take(parser, "interval");
	Parser quoted = {has_unit ? take_quoted(parser, "'") : NULL};
	Parser *source = quoted.at != NULL ? &quoted : parser;
	const char *digits = has_unit || after_date ? take_number(source) : NULL;
	int64 unit = MS_PER_DAY;
	int64 count;

	if (digits == NULL || !text_to_int64(digits, &count))
		expected(source, "an interval");
	if (has_unit)
		unit = take_unit_ms(*source->at != '\0' ? source : parser);
	if (quoted.at != NULL && *quoted.at != '\0')
		expected(&quoted, "the end of the interval");
	if (count > MAX_INTERVAL_MS / unit || count < -MAX_INTERVAL_MS / unit)
		expected(parser, "an interval of at most a thousand years");
	return count * unit;
}

/* The present, moved by an interval, as text in UTC; NULL if something else comes next. */
static char *
take_present(Parser *parser)
{
	static const FieldType date = {TYPE_DATE};
	static const FieldType timestamp = {TYPE_TIMESTAMP};
	bool is_date = take(parser, "current_date");
	int64 ms = is_date ? parser->now_ms - parser->now_ms % MS_PER_DAY : parser->now_ms;
	ValueBuffer buffer;

	if (!is_date && !take(parser, "current_timestamp") && !take(parser, "now"))
		return NULL;
	if (take(parser, "("))
		require(parser, ")");
	if (take(parser, "-"))
		ms -= parse_interval_ms(parser, is_date);
	else if (take(parser, "+"))
		ms += parse_interval_ms(parser, is_date);

	if (is_date && ms % MS_PER_DAY == 0)
		return value_to_text(&date, value_of_integer(&date, ms / MS_PER_DAY, &buffer));
	return value_to_text(&timestamp, value_of_integer(&timestamp, (int128) ms * 1000, &buffer));
}

/* A literal takes its column's type, so the name of a type before it adds nothing. */
static char *
take_typed(Parser *parser)
{
	static const char *const types[] = {
		"date", "time", "timestamp", "timestamptz", "timestamp_ntz", "timestamp_ltz", "uuid", "x"};
	Parser ahead = *parser;

	for (int i = 0; i < lengthof(types); i++)
		if (take(&ahead, types[i]) && *ahead.at == '\'')
		{
			*parser = ahead;
			return take_quoted(parser, "'");
		}
	return NULL;
}

static const char *
parse_literal(Parser *parser)
{
	const char *text;

	if (take(parser, "true"))
		return "true";
	if (take(parser, "false"))
		return "false";
	text = take_quoted(parser, "'\"");
	text = text != NULL ? text : take_number(parser);
	text = text != NULL ? text : take_typed(parser);
	text = text != NULL ? text : take_present(parser);
	if (text == NULL)
		expected(parser, "a constant");
	return text;
}

static List *
parse_column(Parser *parser)
{
	List *levels = NIL;

	do
	{
		char *name = take_quoted(parser, "`\"");

		if (name == NULL)
			name = take_span(parser, word_length(parser->at));
		if (name == NULL)
			expected(parser, "a column");
		levels = lappend(levels, name);
	} while (take(parser, "."));
	return levels;
}

static Filter *
make_filter(Filter filter)
{
	return memcpy(palloc(sizeof(Filter)), &filter, sizeof(Filter));
}

static Filter *
comparison(Parser *parser, List *column, FilterKind kind)
{
	return make_filter((Filter){kind, .column = column, .literal = parse_literal(parser)});
}

static Filter *
negate_if(bool negated, Filter *filter)
{
	ListCell *cell;

	if (!negated)
		return filter;
	filter->kind ^= 1;
	foreach(cell, filter->parts)
		(void) negate_if(true, lfirst(cell));
	return filter;
}

/* With "flipped", the operator that says the same with the column on its left. */
static FilterKind
parse_operator(Parser *parser, bool flipped)
{
	static const struct
	{
		const char *symbol;
		FilterKind kinds[2];
	} operators[] = {
		{"==", {FILTER_EQUAL, FILTER_EQUAL}},		  {"=", {FILTER_EQUAL, FILTER_EQUAL}},
		{"!=", {FILTER_NOT_EQUAL, FILTER_NOT_EQUAL}}, {"<>", {FILTER_NOT_EQUAL, FILTER_NOT_EQUAL}},
		{"<=", {FILTER_AT_MOST, FILTER_AT_LEAST}},	  {"<", {FILTER_LESS, FILTER_GREATER}},
		{">=", {FILTER_AT_LEAST, FILTER_AT_MOST}},	  {">", {FILTER_GREATER, FILTER_LESS}},
	};

	for (int i = 0; i < lengthof(operators); i++)
		if (take(parser, operators[i].symbol))
			return operators[i].kinds[flipped];
	expected(parser, "a comparison");
}

static Filter *
parse_in(Parser *parser, List *column)
{
	List *parts = NIL;

	require(parser, "(");
	do
		parts = lappend(parts, comparison(parser, column, FILTER_EQUAL));
	while (take(parser, ","));
	require(parser, ")");
	return make_filter((Filter){FILTER_OR, parts});
}

static Filter *
parse_between(Parser *parser, List *column)
{
	List *parts = list_make1(comparison(parser, column, FILTER_AT_LEAST));

	require(parser, "and");
	parts = lappend(parts, comparison(parser, column, FILTER_AT_MOST));
	return make_filter((Filter){FILTER_AND, parts});
}

static Filter *
parse_predicate(Parser *parser)
{
	Parser ahead = *parser;
	List *column;
	bool negated;

	if (*parser->at == '\'' || take_number(&ahead) != NULL || take_typed(&ahead) != NULL)
	{
		Filter filter = {.literal = parse_literal(parser)};

		filter.kind = parse_operator(parser, true);
		filter.column = parse_column(parser);
		return make_filter(filter);
	}

	column = parse_column(parser);
	if (take(parser, "is"))
	{
		negated = take(parser, "not");
		require(parser, "null");
		return negate_if(negated, make_filter((Filter){FILTER_IS_NULL, .column = column}));
	}
	negated = take(parser, "not");
	if (take(parser, "in"))
		return negate_if(negated, parse_in(parser, column));
	if (take(parser, "between"))
		return negate_if(negated, parse_between(parser, column));
	if (negated)
		expected(parser, "IN or BETWEEN");
	return comparison(parser, column, parse_operator(parser, false));
}

static Filter *
parse_term(Parser *parser)
{
	bool negated = false;
	Filter *filter;

	while (take(parser, "not"))
		negated = !negated;
	if (!take(parser, "("))
		return negate_if(negated, parse_predicate(parser));

	if (++parser->depth > MAX_DEPTH)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("invalid filter: parentheses are nested more than %d deep", MAX_DEPTH));
	filter = parse_any_of(parser);
	parser->depth--;
	require(parser, ")");
	return negate_if(negated, filter);
}

static Filter *
parse_all_of(Parser *parser)
{
	List *parts = NIL;

	do
		parts = lappend(parts, parse_term(parser));
	while (take(parser, "and"));
	return make_filter((Filter){FILTER_AND, parts});
}

static Filter *
parse_any_of(Parser *parser)
{
	List *parts = NIL;

	do
		parts = lappend(parts, parse_all_of(parser));
	while (take(parser, "or"));
	return make_filter((Filter){FILTER_OR, parts});
}

Filter *
filter_parse(const char *text, int64 now_ms)
{
	Parser parser = {text, now_ms};
	Filter *filter;

	limit_check(strlen(text), LIMIT_FILTER_BYTES, "filter", "bytes");
	advance(&parser, 0);
	filter = parse_any_of(&parser);
	if (*parser.at != '\0')
		expected(&parser, "AND or OR");
	return filter;
}
