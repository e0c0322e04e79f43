/*
 * engine.h
 *	  A Spark engine's properties: where its Connect server is, and the settings of its sessions.
 */
#ifndef ICEMAINT_ENGINE_H
#define ICEMAINT_ENGINE_H

#include "spark/grpc.h"

typedef struct SparkEngine
{
	const char *name;
	const char *address; /* host:port, for messages */
	bool is_loopback;
	GrpcService service;
	char *user_id;
	char *user_agent;
	json_t *settings; /* the spark.* properties, as strings */
} SparkEngine;

/* Refuses properties that cannot work. No I/O, and an error never quotes "remote". */
extern void spark_check_properties(const json_t *properties);

/* The same, with the result in the current memory context. */
extern SparkEngine *spark_engine_parse(const char *name, const json_t *properties);

#endif
