/*
 * totals.c
 *	  Holds what a snapshot's manifests contain against the totals in its summary.
 *
 * Writers carry the totals forward from the parent, and on healthy tables they drift upward: a
 * path that was added twice and then deleted loses two entries, but lowers the total by one. So a
 * shortfall is a fault only as far as it is new, and more than the snapshot's own deletes explain.
 */
#include "postgres.h"

#include "base/properties.h"
#include "iceberg/totals.h"

#define OVERRIDE "icemaint.check-snapshot-totals"

static const struct
{
	const char *total;
	const char *added;
	const char *removed;
} keys[MANIFEST_CONTENTS] = {
	[MANIFEST_DATA] = {"total-data-files", "added-data-files", "deleted-data-files"},
	[MANIFEST_DELETES] = {"total-delete-files", "added-delete-files", "removed-delete-files"},
};

static int64
shortfall(const Snapshot *snapshot, const SnapshotTally *tally, ManifestContent content)
{
	return Max(snapshot_summary_int(snapshot, keys[content].total) - tally->live[content], 0);
}

bool
totals_are_met(const Snapshot *snapshot, const SnapshotTally *tally)
{
	return shortfall(snapshot, tally, MANIFEST_DATA) == 0 &&
		   shortfall(snapshot, tally, MANIFEST_DELETES) == 0;
}

/* An append removes nothing, so it has just the drift that its parent had. */
static const Snapshot *
appending_child(const TableMetadata *metadata, const Snapshot *snapshot)
{
	for (int i = 0; i < metadata->nsnapshots; i++)
	{
		const Snapshot *child = &metadata->snapshots[i];
		const char *operation = json_string_value(json_object_get(child->summary, "operation"));

		if (child->parent_id == snapshot->id && operation != NULL &&
			strcmp(operation, "append") == 0)
			return child;
	}
	return NULL;
}

/* The largest shortfall that the snapshot can have inherited. */
static int64
inherited_drift(const TableMetadata *metadata, const Snapshot *snapshot, ManifestContent content,
				TallyFunction count, void *arg)
{
	const Snapshot *relatives[] = {metadata_snapshot(metadata, snapshot->parent_id),
								   appending_child(metadata, snapshot)};
	SnapshotTally tally;

	/* Even with nothing to compare, the files that it added must be there. */
	int64 most = snapshot_summary_int(snapshot, keys[content].total) -
				 Max(snapshot_summary_int(snapshot, keys[content].added), 0);

	for (size_t i = 0; i < lengthof(relatives); i++)
	{
		if (relatives[i] != NULL &&
			snapshot_summary_int(relatives[i], keys[content].total) != NOT_SET &&
			count(arg, relatives[i], &tally))
			return Min(shortfall(relatives[i], &tally, content), most);
	}
	return most;
}

void
totals_check(const TableMetadata *metadata, const Snapshot *snapshot, const SnapshotTally *tally,
			 TallyFunction count, void *arg)
{
	for (ManifestContent content = 0; content < MANIFEST_CONTENTS; content++)
	{
		int64 removed = Max(snapshot_summary_int(snapshot, keys[content].removed), 0);
		int64 unexplained =
			shortfall(snapshot, tally, content) - Max(tally->deleted_by_it[content] - removed, 0);

		if (unexplained <= 0 || !property_bool(metadata->properties, OVERRIDE, true) ||
			unexplained <= inherited_drift(metadata, snapshot, content, count, arg))
			continue;
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("manifest list \"%s\" seems to be cut short: it reaches " INT64_FORMAT
					   " files, but snapshot " INT64_FORMAT " has %s=" INT64_FORMAT,
					   snapshot->manifest_list != NULL ? snapshot->manifest_list : metadata->file,
					   tally->live[content], snapshot->id, keys[content].total,
					   snapshot_summary_int(snapshot, keys[content].total)),
				errhint("Restore the file. If you know that it is whole and the summary is wrong, "
						"set the table property %s=false.",
						OVERRIDE));
	}
}
