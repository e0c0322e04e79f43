/*
 * rewrite_data_files.h
 *	  What other operations need to know of rewrite_data_files.
 */
#ifndef ICEMAINT_REWRITE_DATA_FILES_H
#define ICEMAINT_REWRITE_DATA_FILES_H

#include "ops/task.h"

/* Ends with NULL. */
extern const char *const rewrite_data_files_options[];

/*
 * Would a run on the local engine commit? Reads the manifests and no data file, so it is wrong
 * where only a file's own contents make the engine refuse it.
 */
extern bool rewrite_data_files_needed(const Table *table, const Arguments *arguments);

#endif
