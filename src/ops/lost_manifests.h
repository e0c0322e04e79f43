/*
 * lost_manifests.h
 *	  Settles the doubt that a walk leaves where it could not tell a cut list from drifted totals.
 */
#ifndef ICEMAINT_LOST_MANIFESTS_H
#define ICEMAINT_LOST_MANIFESTS_H

#include "base/path_set.h"
#include "catalog/catalogs.h"
#include "iceberg/walk.h"

/* After a walk of all snapshots, which reached "reached": an error if a list may have been cut. */
extern void lost_manifests_refuse(const Table *table, const Walk *walk, const PathSet *reached);

#endif
