/*
 * string_map.h
 *	  A map from strings of any length to pointers.
 */
#ifndef ICEMAINT_STRING_MAP_H
#define ICEMAINT_STRING_MAP_H

typedef struct StringMap StringMap;

extern StringMap *string_map_create(MemoryContext context);

/* Where the key's value is kept. A new key is copied, and its value starts as NULL. */
extern void **string_map_slot(StringMap *map, const char *key);

#endif
