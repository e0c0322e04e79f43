/*
 * path_set.c
 *	  A set of locations, as an open-addressed table of hashes.
 *
 * A table's files have very few different prefixes (scheme and authority). Those are kept exactly,
 * and an entry is the hash of the path plus a multiple of its prefix's number. So a look-up hashes
 * once, tries each prefix, and learns under which ones the path is there.
 */
#include "postgres.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/path.h"
#include "base/path_set.h"

#define MAX_PREFIXES 64
#define INITIAL_SLOTS 1024
#define FREE 0

typedef struct Prefix
{
	Bytes scheme;
	Bytes authority;
} Prefix;

struct PathSet
{
	MemoryContext context;
	const json_t *equal_schemes;
	const json_t *equal_authorities;
	int nprefixes;
	Prefix prefixes[MAX_PREFIXES];
	uint64 count;
	uint64 nslots; /* a power of two */
	uint64 *slots;
};

static void
allocate_slots(PathSet *set, uint64 nslots)
{
	set->slots = MemoryContextAllocExtended(set->context, nslots * sizeof(uint64),
											MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	set->nslots = nslots;
}

PathSet *
path_set_create(void)
{
	PathSet *set = palloc0(sizeof(PathSet));

	set->context = CurrentMemoryContext;
	allocate_slots(set, INITIAL_SLOTS);
	return set;
}

void
path_set_equate(PathSet *set, const json_t *schemes, const json_t *authorities)
{
	set->equal_schemes = schemes;
	set->equal_authorities = authorities;
}

static Bytes
stands_for(const json_t *equals, Bytes name)
{
	const json_t *other = equals != NULL ? json_object_getn(equals, name.data, name.len) : NULL;

	return other != NULL ? bytes_of_string(json_string_value(other)) : name;
}

static Prefix
prefix_of(const PathSet *set, PathParts parts)
{
	return (Prefix){stands_for(set->equal_schemes, parts.scheme),
					stands_for(set->equal_authorities, parts.authority)};
}

static Bytes
keep(const PathSet *set, Bytes bytes)
{
	return (Bytes){memcpy(MemoryContextAlloc(set->context, bytes.len), bytes.data, bytes.len),
				   bytes.len};
}

static int
number_prefix(PathSet *set, Prefix prefix)
{
	for (int i = 0; i < set->nprefixes; i++)
	{
		if (bytes_equal(set->prefixes[i].scheme, prefix.scheme) &&
			bytes_equal(set->prefixes[i].authority, prefix.authority))
			return i;
	}

	/* The last one is empty, and so matches any: all further prefixes share it. */
	if (set->nprefixes >= MAX_PREFIXES - 1)
	{
		set->nprefixes = MAX_PREFIXES;
		return MAX_PREFIXES - 1;
	}
	set->prefixes[set->nprefixes] = (Prefix){keep(set, prefix.scheme), keep(set, prefix.authority)};
	return set->nprefixes++;
}

static uint64
entry_of(uint64 path_hash, int prefix)
{
	uint64 entry = path_hash + (uint64) prefix * UINT64CONST(0x9e3779b97f4a7c15);

	return entry != FREE ? entry : FREE + 1;
}

/* The slot that holds the entry, or the free one where it belongs. */
static uint64 *
find_slot(const PathSet *set, uint64 entry)
{
	uint64 at = entry & (set->nslots - 1);

	while (set->slots[at] != entry && set->slots[at] != FREE)
		at = (at + 1) & (set->nslots - 1);
	return &set->slots[at];
}

static void
grow(PathSet *set)
{
	uint64 *old = set->slots;
	uint64 nold = set->nslots;

	allocate_slots(set, nold * 2);
	for (uint64 i = 0; i < nold; i++)
	{
		if (old[i] != FREE)
			*find_slot(set, old[i]) = old[i];
		CHECK_FOR_INTERRUPTS();
	}
	pfree(old);
}

void
path_set_add(PathSet *set, Bytes location)
{
	PathParts parts = path_parse(location);
	uint64 entry = entry_of(XXH3_64bits(parts.path.data, parts.path.len),
							number_prefix(set, prefix_of(set, parts)));
	uint64 *slot = find_slot(set, entry);

	if (*slot != FREE)
		return;
	*slot = entry;
	if (++set->count > set->nslots / 4 * 3)
		grow(set);
}

static bool
equal_or_absent(Bytes a, Bytes b)
{
	return a.len == 0 || b.len == 0 || bytes_equal(a, b);
}

PathMatch
path_set_match(const PathSet *set, Bytes location)
{
	PathParts parts = path_parse(location);
	Prefix prefix = prefix_of(set, parts);
	uint64 hash = XXH3_64bits(parts.path.data, parts.path.len);
	PathMatch match = PATH_ABSENT;

	for (int i = 0; i < set->nprefixes; i++)
	{
		if (*find_slot(set, entry_of(hash, i)) == FREE)
			continue;
		if (equal_or_absent(set->prefixes[i].scheme, prefix.scheme) &&
			equal_or_absent(set->prefixes[i].authority, prefix.authority))
			return PATH_PRESENT;
		match = PATH_OTHER_PREFIX;
	}
	return match;
}
