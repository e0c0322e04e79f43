/*
 * retention.c
 *	  Decides which snapshots and refs of a table expire.
 *
 * The rules are those of Iceberg's Java library, which also keeps young snapshots that no ref
 * reaches; the spec's list of steps leaves that out. The rule for Flink is our own.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/clock.h"
#include "base/properties.h"
#include "iceberg/retention.h"

#define DEFAULT_MAX_SNAPSHOT_AGE_MS (5 * MS_PER_DAY)
#define DEFAULT_FLINK_AGE_MS (7 * MS_PER_DAY)
#define FLINK_AGE "icemaint.expire.flink-max-age-ms"

typedef struct Decision
{
	const TableMetadata *metadata;
	int64 now_ms;
	int64 cutoff_ms;
	int64 min_snapshots;
	int64 max_ref_age_ms;
	int64 flink_cutoff_ms;
	int64 wait_ms; /* until the first thing that is kept for its youth grows old */

	/* By the snapshot's index. */
	bool *retained;
	bool *reached;
	const char **pinned_by; /* why it cannot be expired by id; or NULL */
} Decision;

static int64
retention_property(const TableMetadata *metadata, const char *key, int64 absent)
{
	int64 value = property_int(metadata->properties, key, absent);

	if (value < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the table property %s is negative", key));
	return value;
}

static Decision
begin_decision(const TableMetadata *metadata, const RetentionRequest *request)
{
	Decision decision = {
		.metadata = metadata,
		.now_ms = request->now_ms,
		.cutoff_ms = request->older_than_ms,
		.min_snapshots = request->retain_last,
		.max_ref_age_ms =
			retention_property(metadata, "history.expire.max-ref-age-ms", PG_INT64_MAX),
		.flink_cutoff_ms = clock_before(
			request->now_ms, retention_property(metadata, FLINK_AGE, DEFAULT_FLINK_AGE_MS)),
		.wait_ms = PG_INT64_MAX,
		.retained = palloc0(sizeof(bool) * metadata->nsnapshots),
		.reached = palloc0(sizeof(bool) * metadata->nsnapshots),
		.pinned_by = palloc0(sizeof(char *) * metadata->nsnapshots),
	};

	if (decision.cutoff_ms == CUTOFF_NOT_SET)
		decision.cutoff_ms = clock_before(
			decision.now_ms, retention_property(metadata, "history.expire.max-snapshot-age-ms",
												DEFAULT_MAX_SNAPSHOT_AGE_MS));
	if (decision.min_snapshots == 0)
		decision.min_snapshots =
			retention_property(metadata, "history.expire.min-snapshots-to-keep", 1);
	return decision;
}

static int
index_of(const Decision *decision, const Snapshot *snapshot)
{
	return (int) (snapshot - decision->metadata->snapshots);
}

static bool
is_main(const SnapshotRef *ref)
{
	return strcmp(ref->name, MAIN_BRANCH) == 0;
}

static bool
is_young(Decision *decision, const Snapshot *snapshot, int64 cutoff_ms)
{
	if (snapshot->timestamp_ms < cutoff_ms)
		return false;
	decision->wait_ms = Min(decision->wait_ms, clock_before(snapshot->timestamp_ms, cutoff_ms));
	return true;
}

/* From the head back. A missing parent ends it, and so does a circle of parents. */
static List *
ancestors(const Decision *decision, const Snapshot *head)
{
	List *chain = NIL;

	for (const Snapshot *snapshot = head;
		 snapshot != NULL && list_length(chain) < decision->metadata->nsnapshots;
		 snapshot = metadata_snapshot(decision->metadata, snapshot->parent_id))
		chain = lappend(chain, unconstify(Snapshot *, snapshot));
	return chain;
}

/* How many of the chain's snapshots stay. */
static int
kept_by_age_and_count(Decision *decision, const SnapshotRef *branch, const List *chain)
{
	int64 cutoff_ms = branch->max_snapshot_age_ms != NOT_SET
						  ? clock_before(decision->now_ms, branch->max_snapshot_age_ms)
						  : decision->cutoff_ms;
	int64 minimum = branch->min_snapshots_to_keep != NOT_SET ? branch->min_snapshots_to_keep
															 : decision->min_snapshots;
	int kept = 1;

	while (kept < list_length(chain) &&
		   (kept < minimum || is_young(decision, list_nth(chain, kept), cutoff_ms)))
		kept++;
	return kept;
}

/*
 * A Flink job that restores walks back from the head to its own newest commit, to learn which
 * checkpoints have been committed. With a gap on the way, it commits them again.
 */
static int
kept_for_flink(Decision *decision, const List *chain)
{
	json_t *jobs = json_new_object();
	int needed = 0;

	for (int i = 0; i < list_length(chain); i++)
	{
		const Snapshot *snapshot = list_nth(chain, i);
		const char *job = json_string_value(json_object_get(snapshot->summary, "flink.job-id"));
		const char *sink =
			json_string_value(json_object_get(snapshot->summary, "flink.operator-id"));

		if (job == NULL ||
			json_object_get(snapshot->summary, "flink.max-committed-checkpoint-id") == NULL)
			continue;

		/* Each sink of a job looks for its own. */
		job = psprintf("%s/%s", job, sink != NULL ? sink : "");
		if (json_object_get(jobs, job) == NULL &&
			is_young(decision, snapshot, decision->flink_cutoff_ms))
			needed = i + 1;
		json_put_int(jobs, job, 1);
	}
	for (int i = 0; i < needed; i++)
	{
		int index = index_of(decision, list_nth(chain, i));

		if (decision->pinned_by[index] == NULL)
			decision->pinned_by[index] =
				"a Flink job needs it to restore (see the table property " FLINK_AGE ")";
	}
	return needed;
}

/* The snapshots that the ref keeps, from its head back; NIL if it has aged out. */
static List *
retain_ref(Decision *decision, const SnapshotRef *ref)
{
	const Snapshot *head = metadata_snapshot(decision->metadata, ref->snapshot_id);
	int64 max_age_ms =
		ref->max_ref_age_ms != NOT_SET ? ref->max_ref_age_ms : decision->max_ref_age_ms;
	List *chain;
	int kept = 1;
	ListCell *cell;

	if (!is_main(ref) && !is_young(decision, head, clock_before(decision->now_ms, max_age_ms)))
		return NIL;
	decision->pinned_by[index_of(decision, head)] =
		psprintf("%s \"%s\" refers to it", ref->is_branch ? "branch" : "tag", ref->name);

	chain = ref->is_branch ? ancestors(decision, head) : list_make1(unconstify(Snapshot *, head));
	if (ref->is_branch)
	{
		int for_flink = kept_for_flink(decision, chain);

		kept = kept_by_age_and_count(decision, ref, chain);
		kept = Max(kept, for_flink);
	}
	foreach(cell, chain)
	{
		decision->reached[index_of(decision, lfirst(cell))] = true;
		decision->retained[index_of(decision, lfirst(cell))] |= foreach_current_index(cell) < kept;
	}
	return list_truncate(chain, kept);
}

static int
compare_holders(const ListCell *a, const ListCell *b)
{
	const Holder *left = lfirst(a);
	const Holder *right = lfirst(b);
	int64 left_ms = ((const Snapshot *) linitial(left->snapshots))->timestamp_ms;
	int64 right_ms = ((const Snapshot *) linitial(right->snapshots))->timestamp_ms;

	if (is_main(left->ref) != is_main(right->ref))
		return is_main(left->ref) ? -1 : 1;
	return (left_ms < right_ms) - (left_ms > right_ms);
}

/* An id that the table does not have is passed over, so that the call can be repeated. */
static void
expire_by_id(Decision *decision, const json_t *ids)
{
	for (size_t i = 0; i < json_array_size(ids); i++)
	{
		int64 id = json_integer_value(json_array_get(ids, i));
		const Snapshot *snapshot = metadata_snapshot(decision->metadata, id);

		if (snapshot == NULL)
			continue;
		if (decision->pinned_by[index_of(decision, snapshot)] != NULL)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot expire snapshot " INT64_FORMAT ": %s", id,
						   decision->pinned_by[index_of(decision, snapshot)]));
		decision->retained[index_of(decision, snapshot)] = false;
	}
}

Retention
retention_decide(const TableMetadata *metadata, const RetentionRequest *request)
{
	Decision decision = begin_decision(metadata, request);
	Retention retention = {0};

	for (int i = 0; i < metadata->nrefs; i++)
	{
		Holder *holder = palloc(sizeof(Holder));

		*holder = (Holder){&metadata->refs[i], retain_ref(&decision, &metadata->refs[i])};
		if (holder->snapshots != NIL)
			retention.holders = lappend(retention.holders, holder);
		else
			retention.removed_refs = lappend(retention.removed_refs, &metadata->refs[i]);
		CHECK_FOR_INTERRUPTS();
	}
	for (int i = 0; i < metadata->nsnapshots; i++)
	{
		if (!decision.reached[i] &&
			is_young(&decision, &metadata->snapshots[i], decision.cutoff_ms))
			decision.retained[i] = true;
	}
	expire_by_id(&decision, request->snapshot_ids);

	for (int i = 0; i < metadata->nsnapshots; i++)
	{
		List **side = decision.retained[i] ? &retention.retained : &retention.expired;

		*side = lappend(*side, &metadata->snapshots[i]);
	}
	list_sort(retention.holders, compare_holders);
	retention.holds_for_ms = decision.wait_ms;
	return retention;
}
