/*
 * groups.h
 *	  Object groups. A group that does not exist is an error everywhere.
 */
#ifndef ICEMAINT_GROUPS_H
#define ICEMAINT_GROUPS_H

#include "catalog/target.h"

/* What an operation is to act on: two Lists of Target. */
typedef struct Selection
{
	List *included;
	List *excluded;
} Selection;

extern void groups_create(const char *group);

/* Refused while a job names it. */
extern void groups_delete(const char *group);

/* Adding an item that is there already does nothing. */
extern void groups_add_item(const char *group, const Target *target, bool exclude);
extern void groups_remove_item(const char *group, const Target *target);

/* From a target or a group, whichever is not NULL. */
extern Selection groups_select(const char *target, const char *group);

#endif
