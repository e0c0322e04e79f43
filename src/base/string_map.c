/*
 * string_map.c
 *	  The server's hash table, keyed by a pointer to a string.
 */
#include "postgres.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "utils/hsearch.h"

#include "base/string_map.h"

struct StringMap
{
	MemoryContext context;
	HTAB *table;
};

typedef struct Entry
{
	const char *key;
	void *value;
} Entry;

static uint32
hash_key(const void *entry, Size size)
{
	const char *key = *(const char *const *) entry;

	return (uint32) XXH3_64bits(key, strlen(key));
}

static int
compare_keys(const void *a, const void *b, Size size)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}

StringMap *
string_map_create(MemoryContext context)
{
	StringMap *map = MemoryContextAlloc(context, sizeof(StringMap));
	HASHCTL control = {.keysize = sizeof(char *),
					   .entrysize = sizeof(Entry),
					   .hash = hash_key,
					   .match = compare_keys,
					   .hcxt = context};

	map->context = context;
	map->table = hash_create("icemaint string map", 64, &control,
							 HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	return map;
}

void **
string_map_slot(StringMap *map, const char *key)
{
	Entry *entry = hash_search(map->table, &key, HASH_FIND, NULL);

	if (entry == NULL)
	{
		key = MemoryContextStrdup(map->context, key);
		entry = hash_search(map->table, &key, HASH_ENTER, NULL);
		entry->value = NULL;
	}
	return &entry->value;
}
