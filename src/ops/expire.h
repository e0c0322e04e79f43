/*
 * expire.h
 *	  What other operations ask of expiry.
 */
#ifndef ICEMAINT_EXPIRE_H
#define ICEMAINT_EXPIRE_H

#include "ops/task.h"

/* What expire_snapshots would do to the table now. No I/O. */
extern Retention expire_decide(const Table *table, const Arguments *arguments);

#endif
