/*
 * cancel.c
 *	  A worker's signal handlers for cancels.
 *
 * A signal may arrive when the worker has moved on to another operation, or is recording an
 * outcome. It is then ignored; the launcher repeats it for as long as it applies.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/latch.h"

#include "base/db.h"
#include "worker/cancel.h"
#include "worker/slots.h"

static volatile sig_atomic_t interruptible = false;
static volatile sig_atomic_t interrupted = false;
static volatile int64 current_operation = 0; /* changes only while not interruptible */

typedef struct Call
{
	void (*body)(void *arg);
	void *arg;
} Call;

static void
handle_cancel(SIGNAL_ARGS)
{
	int saved_errno = errno;

	if (interruptible &&
		(postgres_signal_arg == SIGINT || slots_cancelled_operation() == current_operation))
	{
		interrupted = true;
		QueryCancelPending = true;
		InterruptPending = true;
		SetLatch(MyLatch);
	}
	errno = saved_errno;
}

void
cancel_install_handlers(void)
{
	pqsignal(SIGINT, handle_cancel);
	pqsignal(CANCEL_SIGNAL, handle_cancel);
}

static void
call_interruptibly(void *arg)
{
	const Call *call = arg;

	PG_TRY();
	{
		interruptible = true;
		handle_cancel(CANCEL_SIGNAL);
		CHECK_FOR_INTERRUPTS();
		call->body(call->arg);
	}
	PG_FINALLY();
	{
		interruptible = false;
		QueryCancelPending = false;
	}
	PG_END_TRY();
}

ErrorData *
cancel_catch(int64 operation_id, void (*body)(void *arg), void *arg, bool *cancelled)
{
	Call call = {body, arg};
	ErrorData *error;

	current_operation = operation_id;
	interrupted = false;
	error = db_catch(call_interruptibly, &call);
	*cancelled = error != NULL && interrupted;
	return error;
}
