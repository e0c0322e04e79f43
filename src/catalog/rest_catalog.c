/*
 * rest_catalog.c
 *	  The REST catalog driver, and its listings.
 */
#include "postgres.h"

#include "base/properties.h"
#include "base/text.h"
#include "catalog/rest.h"

#define MAX_NAMESPACE_DEPTH 64

static void
rest_open(Catalog *catalog)
{
	catalog->state = rest_client_open(catalog);
}

/*
 * The array "member" of every page of the call's URL, whose query must be open for more. NULL if
 * the first page is refused with a 4xx or 501, which the caller may know the meaning of.
 */
static json_t *
get_all_pages(RestCall *call, const char *member, const char *action)
{
	int64 page_size = property_int(call->client->properties, "rest-page-size", 0);
	const char *stem = call->url;
	json_t *entries = json_new_array();
	json_t *tokens = json_new_object();
	const char *token = "";

	if (page_size > 0)
		stem = psprintf("%spageSize=" INT64_FORMAT "&", stem, page_size);
	do
	{
		const json_t *page;

		if (json_object_get(tokens, token) != NULL)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("could not %s of catalog \"%s\": its pages go round in a circle", action,
						   call->client->catalog->config.name));
		json_put_int(tokens, token, 1);

		call->url = psprintf("%spageToken=%s", stem, url_encode(token));
		rest_send(call);
		if (*token == '\0' && (rest_not_found(call) || rest_is_unsupported(call)))
			return NULL;
		page = rest_require_reply(call, action);
		json_array_extend(entries, json_get_array(page, member, call->url));
		token = json_get_string(page, "next-page-token", call->url);
	} while (token != NULL && *token != '\0');
	return entries;
}

static List *
append_objects(List *objects, const json_t *identifiers, List *levels, ObjectKind kind)
{
	for (size_t i = 0; i < json_array_size(identifiers); i++)
	{
		const json_t *identifier = json_array_get(identifiers, i);
		CatalogObject *object = palloc0(sizeof(*object));

		object->name = (ObjectName){levels, json_require_string(identifier, "name", "a listing")};
		object->kind = kind;
		objects = lappend(objects, object);
	}
	return objects;
}

/* Adds the tables and views of a namespace; false if there is no such namespace. */
static bool
list_objects(RestClient *client, List *levels, List **objects)
{
	const char *action = psprintf("list namespace \"%s\"", text_join(levels, "."));
	const char *stem = psprintf("%s/namespaces/%s", client->uri, rest_namespace(client, levels));
	RestCall call = {client, psprintf("%s/tables?", stem)};
	const json_t *identifiers = get_all_pages(&call, "identifiers", action);

	if (identifiers == NULL && rest_not_found(&call))
		return false;
	if (identifiers == NULL)
		(void) rest_require_reply(&call, action);
	*objects = append_objects(*objects, identifiers, levels, OBJECT_KIND_TABLE);

	if (rest_may_have_views(client))
	{
		call.url = psprintf("%s/views?", stem);
		identifiers = get_all_pages(&call, "identifiers", action);
		client->lacks_views = identifiers == NULL && rest_is_unsupported(&call);
		*objects = append_objects(*objects, identifiers, levels, OBJECT_KIND_VIEW);
	}
	return true;
}

/* The level of "namespace" that follows "parent"; NULL if it does not lie below that. */
static const char *
level_below(const json_t *namespace, const List *parent)
{
	for (int i = 0; i < list_length(parent); i++)
	{
		const char *level = json_string_value(json_array_get(namespace, i));

		if (level == NULL || strcmp(level, list_nth(parent, i)) != 0)
			return NULL;
	}
	return json_string_value(json_array_get(namespace, list_length(parent)));
}

/* A server without nested namespaces refuses "parent", or ignores it and names the top ones. */
static List *
child_namespaces(RestClient *client, List *parent)
{
	static const char action[] = "list the namespaces";
	RestCall call = {client, psprintf("%s/namespaces?", client->uri)};
	json_t *seen = json_new_object();
	const json_t *namespaces;
	List *children = NIL;

	if (parent != NIL)
		call.url = psprintf("%sparent=%s&", call.url, rest_namespace(client, parent));
	namespaces = get_all_pages(&call, "namespaces", action);
	if (namespaces == NULL && parent == NIL)
		(void) rest_require_reply(&call, action);

	for (size_t i = 0; i < json_array_size(namespaces); i++)
	{
		const char *level = level_below(json_array_get(namespaces, i), parent);

		if (level == NULL || json_object_get(seen, level) != NULL)
			continue;
		json_put_int(seen, level, 1);
		children = lappend(children, lappend(list_copy(parent), pstrdup(level)));
	}
	return children;
}

static List *
rest_list(Catalog *catalog, List *levels, bool recursive)
{
	RestClient *client = rest_client(catalog);
	List *objects = NIL;
	List *waiting;

	if (levels != NIL && !list_objects(client, levels, &objects))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("namespace \"%s\" does not exist in catalog \"%s\"", text_join(levels, "."),
					   catalog->config.name));

	/* A namespace below may be dropped while we list; it is then simply empty. */
	waiting = recursive ? child_namespaces(client, levels) : NIL;
	for (int i = 0; i < list_length(waiting); i++)
	{
		List *namespace = list_nth(waiting, i);

		if (list_length(namespace) > MAX_NAMESPACE_DEPTH)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("the namespaces of catalog \"%s\" nest more than %d deep",
						   catalog->config.name, MAX_NAMESPACE_DEPTH));
		if (list_objects(client, namespace, &objects))
			waiting = list_concat(waiting, child_namespaces(client, namespace));
	}
	return objects;
}

static CatalogObject *
rest_find(Catalog *catalog, ObjectName name)
{
	RestCall call = {rest_client(catalog)};
	CatalogObject *object = palloc0(sizeof(*object));
	bool is_view;

	if (!rest_get_object(&call, name, &is_view))
		return NULL;
	object->name = name;
	object->kind = is_view ? OBJECT_KIND_VIEW : OBJECT_KIND_TABLE;
	return object;
}

const CatalogDriver rest_catalog_driver = {
	.check_properties = rest_check_properties,
	.audit_commit = rest_audit_commit,
	.open = rest_open,
	.list = rest_list,
	.find = rest_find,
	.load = rest_load,
	.commit = rest_commit,
	.keeps_own_metadata = true,
};
