/*
 * shim.h
 *	  Enough of the server for the parsers to run without it, under the sanitizers.
 *
 * Every allocation is one of malloc's, so that a sanitizer sees its bounds.
 */
#ifndef ICEMAINT_SHIM_H
#define ICEMAINT_SHIM_H

/* Runs "work" in a memory context of its own. Returns its error's text, or NULL. */
extern const char *shim_run(void (*work)(void *arg), void *arg);

#endif
