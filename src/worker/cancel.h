/*
 * cancel.h
 *	  Lets a cancel interrupt the work that it is meant for, and nothing else.
 */
#ifndef ICEMAINT_CANCEL_H
#define ICEMAINT_CANCEL_H

extern void cancel_install_handlers(void);

/*
 * Like db_catch, but "body" is interrupted when its operation is cancelled, or by
 * pg_cancel_backend. *cancelled says whether that is why it ended in an error.
 */
extern ErrorData *cancel_catch(int64 operation_id, void (*body)(void *arg), void *arg,
							   bool *cancelled);

/* For signal handlers: interrupts the body that is running, if one is. */
extern void cancel_interrupt(void);

/* Like db_catch, but "body" is interrupted after so long. */
extern ErrorData *cancel_catch_within(int ms, void (*body)(void *arg), void *arg);

#endif
