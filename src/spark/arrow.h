/*
 * arrow.h
 *	  Reads an Arrow IPC stream of strings and integers, which is all that the procedures return.
 */
#ifndef ICEMAINT_ARROW_H
#define ICEMAINT_ARROW_H

#include "base/json.h"

/* Appends each column's values to the array of its name in "table". Any other type is an error. */
extern void arrow_read(Bytes stream, json_t *table);

#endif
