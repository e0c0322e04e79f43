/*
 * runner.h
 *	  Does one piece of claimed work, and turns whatever happens into an outcome.
 */
#ifndef ICEMAINT_RUNNER_H
#define ICEMAINT_RUNNER_H

#include "base/progress.h"
#include "store/queue.h"

/* For queue_release. */
typedef struct Report
{
	Outcome outcome;
	List *tasks;
} Report;

/* Updates work->counters. The report belongs to the current memory context. */
extern Report runner_run(Work *work, Progress *progress);

#endif
