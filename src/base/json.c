/*
 * json.c
 *	  jansson values that belong to a memory context.
 */
#include "postgres.h"

#include "base/json.h"

/* A table property may hold a zero byte, and must survive our commits. */
#define PARSE_FLAGS (JSON_DECODE_ANY | JSON_ALLOW_NUL)

static void
release(void *value)
{
	json_decref(value);
}

static void
check_memory(bool enough)
{
	if (!enough)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not build a JSON value"),
				errdetail("Memory ran out, or a string is not UTF-8."));
}

json_t *
json_own(json_t *value)
{
	MemoryContextCallback *callback = palloc_extended(sizeof(*callback), MCXT_ALLOC_NO_OOM);

	if (callback == NULL)
		json_decref(value);
	check_memory(value != NULL && callback != NULL);
	*callback = (MemoryContextCallback){.func = release, .arg = value};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	return value;
}

json_t *
json_new_object(void)
{
	return json_own(json_pack("{}"));
}

json_t *
json_new_array(void)
{
	return json_own(json_pack("[]"));
}

json_t *
json_shallow_copy(json_t *value)
{
	return json_own(json_copy(value));
}

json_t *
json_parse(Bytes text, const char *source)
{
	json_error_t error;
	json_t *value = json_loadb(text.data ? text.data : "", text.len, PARSE_FLAGS, &error);
	char *quotation;

	if (value != NULL)
		return json_own(value);

	/* jansson quotes the text at fault, which may be a secret. */
	quotation = strstr(error.text, " near ");
	if (quotation != NULL)
		*quotation = '\0';
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("\"%s\" is not valid JSON: %s at byte %d of %zu", source, error.text,
				   error.position, text.len));
}

json_t *
json_try_parse(Bytes text)
{
	json_t *value = json_loadb(text.data, text.len, PARSE_FLAGS, NULL);

	return value != NULL ? json_own(value) : NULL;
}

char *
json_to_text(const json_t *value)
{
	char *dumped = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
	size_t size = dumped != NULL ? strlen(dumped) + 1 : 0;
	char *text = dumped != NULL ? palloc_extended(size, MCXT_ALLOC_NO_OOM | MCXT_ALLOC_HUGE) : NULL;

	if (text != NULL)
		memcpy(text, dumped, size);
	free(dumped);
	check_memory(text != NULL);
	return text;
}

void
json_put(json_t *object, const char *key, json_t *value)
{
	check_memory(json_object_set(object, key, value) == 0);
}

void
json_append(json_t *array, json_t *value)
{
	check_memory(json_array_append(array, value) == 0);
}

void
json_put_string(json_t *object, const char *key, const char *value)
{
	if (value != NULL)
		check_memory(json_object_set_new(object, key, json_string(value)) == 0);
}

void
json_put_int(json_t *object, const char *key, int64 value)
{
	check_memory(json_object_set_new(object, key, json_integer(value)) == 0);
}

void
json_push_string(json_t *array, const char *value)
{
	check_memory(json_array_append_new(array, json_string(value)) == 0);
}

void
json_push_int(json_t *array, int64 value)
{
	check_memory(json_array_append_new(array, json_integer(value)) == 0);
}

void
json_add_int(json_t *object, const char *key, int64 amount)
{
	json_put_int(object, key, json_integer_value(json_object_get(object, key)) + amount);
}

void
json_add_ints(json_t *object, const json_t *amounts)
{
	const char *key;
	json_t *amount;

	json_object_foreach(unconstify(json_t *, amounts), key, amount)
		json_add_int(object, key, json_integer_value(amount));
}

static json_t *
member(const json_t *object, const char *key, json_type type, bool required, const char *source)
{
	static const char *const type_names[] = {
		[JSON_OBJECT] = "an object",
		[JSON_ARRAY] = "an array",
		[JSON_STRING] = "a string",
		[JSON_INTEGER] = "an integer",
	};
	json_t *value = json_object_get(object, key);

	if (!json_is_object(object) && object != NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("\"%s\" has no object where \"%s\" should be", source, key));
	if (value == NULL || json_is_null(value))
	{
		if (required)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("\"%s\" lacks \"%s\"", source, key));
		return NULL;
	}
	if (json_typeof(value) != type)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("\"%s\" in \"%s\" is not %s", key, source, type_names[type]));
	if (type == JSON_STRING && strlen(json_string_value(value)) != json_string_length(value))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("\"%s\" in \"%s\" has a zero byte", key, source));
	return value;
}

json_t *
json_get_object(const json_t *object, const char *key, const char *source)
{
	return member(object, key, JSON_OBJECT, false, source);
}

json_t *
json_get_array(const json_t *object, const char *key, const char *source)
{
	return member(object, key, JSON_ARRAY, false, source);
}

const char *
json_get_string(const json_t *object, const char *key, const char *source)
{
	return json_string_value(member(object, key, JSON_STRING, false, source));
}

int64
json_get_int(const json_t *object, const char *key, int64 absent, const char *source)
{
	json_t *value = member(object, key, JSON_INTEGER, false, source);

	return value != NULL ? json_integer_value(value) : absent;
}

json_t *
json_require_object(const json_t *object, const char *key, const char *source)
{
	return member(object, key, JSON_OBJECT, true, source);
}

json_t *
json_require_array(const json_t *object, const char *key, const char *source)
{
	return member(object, key, JSON_ARRAY, true, source);
}

const char *
json_require_string(const json_t *object, const char *key, const char *source)
{
	return json_string_value(member(object, key, JSON_STRING, true, source));
}

int64
json_require_int(const json_t *object, const char *key, const char *source)
{
	return json_integer_value(member(object, key, JSON_INTEGER, true, source));
}
