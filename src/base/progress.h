/*
 * progress.h
 *	  How a running task says what it is doing. Outside a worker, these do nothing.
 */
#ifndef ICEMAINT_PROGRESS_H
#define ICEMAINT_PROGRESS_H

#define PROGRESS_UNKNOWN (-1)

/* Begins a phase, such as "reading manifests", of "total" steps. */
extern void progress_phase(const char *phase, int64 total);

/* Cheap enough to call for every file. */
extern void progress_advance(int64 steps);

#endif
