/*
 * neighbours.h
 *	  Where the other objects of a catalog keep their files.
 */
#ifndef ICEMAINT_NEIGHBOURS_H
#define ICEMAINT_NEIGHBOURS_H

#include "ops/task.h"

/* An error if another object has files in "directory", may put some there, or cannot be read. */
extern void neighbours_refuse_shared(const Task *task, const Table *table, const char *directory,
									 bool ignore_unreadable);

#endif
