/*
 * grpc.h
 *	  gRPC calls with one request, and one response or a stream of them.
 */
#ifndef ICEMAINT_GRPC_H
#define ICEMAINT_GRPC_H

#include <protobuf-c/protobuf-c.h>

#include "base/json.h"

typedef struct GrpcService
{
	const char *url;	 /* a method's name is appended */
	json_t *metadata;	 /* strings, sent as headers */
	const char *ca_file; /* or NULL */
} GrpcService;

typedef enum GrpcCode
{
	GRPC_OK = 0,
	GRPC_CANCELLED = 1,
	GRPC_UNKNOWN = 2,
	GRPC_DEADLINE_EXCEEDED = 4,
	GRPC_PERMISSION_DENIED = 7,
	GRPC_UNIMPLEMENTED = 12,
	GRPC_INTERNAL = 13,
	GRPC_UNAVAILABLE = 14, /* also for every call that broke off */
	GRPC_UNAUTHENTICATED = 16
} GrpcCode;

typedef struct GrpcStatus
{
	int code;
	const char *message;
} GrpcStatus;

typedef struct GrpcCall
{
	const char *method;
	const ProtobufCMessage *request;
	int timeout_seconds; /* of silence */

	/* Optional. Runs in the caller's memory context; "response" lasts only for the call. */
	void (*receive)(void *arg, const void *response);
	const ProtobufCMessageDescriptor *response_type;
	void *arg;
} GrpcCall;

/* Serves interrupts. Only a response that cannot be decoded is raised as an error. */
extern GrpcStatus grpc_call(const GrpcService *service, const GrpcCall *call);

/* Decodes "%XX". Unlike in a form, "+" stands for itself. */
extern char *grpc_percent_decode(const char *text);

#endif
