/*
 * shim.c
 *	  Memory contexts, errors and lists, in the least form that the parsers can use.
 */
#include "postgres.h"

#include <setjmp.h>

#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "shim.h"

typedef struct Context
{
	dlist_node sibling;
	dlist_head children;
	dlist_head chunks;
	size_t size;
} Context;

typedef struct Chunk
{
	dlist_node node;
	Context *context;
	size_t size;
} Chunk;

MemoryContext CurrentMemoryContext;
volatile sig_atomic_t InterruptPending;

static jmp_buf on_error;
static char error_text[4096];

void
ProcessInterrupts(void)
{
}

MemoryContext
AllocSetContextCreateInternal(MemoryContext parent, const char *name, Size least, Size first,
							  Size most)
{
	Context *context = calloc(1, sizeof(Context));

	dlist_init(&context->children);
	dlist_init(&context->chunks);
	context->sibling.next = context->sibling.prev = &context->sibling;
	if (parent != NULL)
		dlist_push_head(&((Context *) parent)->children, &context->sibling);
	return (MemoryContext) context;
}

void
MemoryContextReset(MemoryContext handle)
{
	Context *context = (Context *) handle;

	while (!dlist_is_empty(&context->children))
		MemoryContextDelete((MemoryContext) dlist_head_node(&context->children));
	while (!dlist_is_empty(&context->chunks))
		pfree((Chunk *) dlist_head_node(&context->chunks) + 1);
}

void
MemoryContextDelete(MemoryContext context)
{
	MemoryContextReset(context);
	dlist_delete(&((Context *) context)->sibling);
	free(context);
}

Size
MemoryContextMemAllocated(MemoryContext handle, bool recurse)
{
	Context *context = (Context *) handle;
	Size size = context->size;
	dlist_iter child;

	dlist_foreach(child, &context->children) size +=
		recurse ? MemoryContextMemAllocated((MemoryContext) child.cur, true) : 0;
	return size;
}

void *
MemoryContextAlloc(MemoryContext context, Size size)
{
	Chunk *chunk;

	if (!AllocSizeIsValid(size))
		elog(ERROR, "invalid memory alloc request size %zu", size);
	chunk = malloc(sizeof(Chunk) + size);
	*chunk = (Chunk){.context = (Context *) context, .size = size};
	chunk->context->size += size;
	dlist_push_head(&chunk->context->chunks, &chunk->node);
	return chunk + 1;
}

void *
MemoryContextAllocZero(MemoryContext context, Size size)
{
	return memset(MemoryContextAlloc(context, size), 0, size);
}

char *
MemoryContextStrdup(MemoryContext context, const char *string)
{
	return memcpy(MemoryContextAlloc(context, strlen(string) + 1), string, strlen(string) + 1);
}

void *
palloc(Size size)
{
	return MemoryContextAlloc(CurrentMemoryContext, size);
}

void *
palloc0(Size size)
{
	return MemoryContextAllocZero(CurrentMemoryContext, size);
}

char *
pstrdup(const char *string)
{
	return MemoryContextStrdup(CurrentMemoryContext, string);
}

char *
pnstrdup(const char *string, Size len)
{
	len = strnlen(string, len);
	return memcpy(palloc0(len + 1), string, len);
}

void
pfree(void *pointer)
{
	Chunk *chunk = (Chunk *) pointer - 1;

	chunk->context->size -= chunk->size;
	dlist_delete(&chunk->node);
	free(chunk);
}

void *
repalloc(void *pointer, Size size)
{
	Chunk *chunk = (Chunk *) pointer - 1;
	void *moved = MemoryContextAlloc((MemoryContext) chunk->context, size);

	memcpy(moved, pointer, Min(size, chunk->size));
	pfree(pointer);
	return moved;
}

/*
 * The linker puts this in place of libpgcommon's, which exits where the server raises an error,
 * and whose spare room would hide an overrun.
 */
extern void __wrap_enlargeStringInfo(StringInfo string, int needed);

void
__wrap_enlargeStringInfo(StringInfo string, int needed)
{
	size_t size = (size_t) string->len + (uint32) needed + 1;

	if (string->len > 0 && size <= (size_t) string->maxlen)
		return;
	size = Max(size, Min(2 * (size_t) string->len, MaxAllocSize));
	string->data = repalloc(string->data, size);
	string->maxlen = (int) size;
}

List *
lappend(List *list, void *item)
{
	if (list == NIL)
	{
		list = palloc0(sizeof(List));
		list->type = T_List;
		list->elements = palloc(0);
	}
	if (list->length == list->max_length)
	{
		list->max_length = 2 * list->length + 1;
		list->elements = repalloc(list->elements, list->max_length * sizeof(ListCell));
	}
	lfirst(&list->elements[list->length++]) = item;
	return list;
}

bool
errstart(int level, const char *domain)
{
	error_text[0] = '\0';
	return level >= ERROR;
}

bool
errstart_cold(int level, const char *domain)
{
	return errstart(level, domain);
}

void
errfinish(const char *file, int line, const char *function)
{
	longjmp(on_error, 1);
}

int
errcode(int code)
{
	return 0;
}

#define ADDS_TO_ERROR(function)                                                                    \
	int function(const char *format, ...)                                                          \
	{                                                                                              \
		size_t len = strlcat(error_text, " ", sizeof(error_text) - 1);                             \
		va_list arguments;                                                                         \
                                                                                                   \
		len = Min(len, sizeof(error_text) - 1);                                                    \
		va_start(arguments, format);                                                               \
		vsnprintf(error_text + len, sizeof(error_text) - len, format, arguments);                  \
		va_end(arguments);                                                                         \
		return 0;                                                                                  \
	}

ADDS_TO_ERROR(errmsg)
ADDS_TO_ERROR(errmsg_internal)
ADDS_TO_ERROR(errdetail)
ADDS_TO_ERROR(errhint)

const char *
shim_run(void (*work)(void *arg), void *arg)
{
	MemoryContext context = AllocSetContextCreate(NULL, "shim", ALLOCSET_DEFAULT_SIZES);

	CurrentMemoryContext = context;
	if (setjmp(on_error) == 0)
	{
		work(arg);
		error_text[0] = '\0';
	}
	MemoryContextDelete(context);
	return error_text[0] != '\0' ? error_text + 1 : NULL;
}
