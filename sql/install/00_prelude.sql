\echo Use "CREATE EXTENSION icemaint" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

-- CREATE EXTENSION adopts a schema that anybody made, and its owner could replace our objects.
DO $$
BEGIN
    IF NOT (SELECT r.rolsuper
            FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner
            WHERE n.nspname = 'icemaint') THEN
        RAISE EXCEPTION 'schema "icemaint" is not owned by a superuser'
            USING ERRCODE = 'insufficient_privilege', HINT = 'Drop or rename that schema.';
    END IF;
END
$$;

CREATE FUNCTION icemaint.check_installation() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'icemaint_check_installation';
SELECT icemaint.check_installation();
DROP FUNCTION icemaint.check_installation();

-- Roles belong to the cluster, so they outlast DROP EXTENSION.
DO $$
DECLARE
    included text;
    role text;
BEGIN
    FOREACH role IN ARRAY '{icemaint_viewer,icemaint_operator,icemaint_admin}'::text[] LOOP
        IF to_regrole(role) IS NULL THEN
            EXECUTE format('CREATE ROLE %I', role);
        END IF;
        IF included IS NOT NULL AND NOT pg_has_role(role, included, 'MEMBER') THEN
            EXECUTE format('GRANT %I TO %I', included, role);
        END IF;
        included := role;
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA icemaint TO icemaint_viewer;
