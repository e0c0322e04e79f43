
-- Catalogs and engines.
CREATE TABLE icemaint.registration (
    kind text NOT NULL CHECK (kind IN ('catalog', 'engine')),
    name text NOT NULL,
    type text NOT NULL,
    properties jsonb NOT NULL,      -- with the secrets masked
    secret_keys text[] NOT NULL,
    owner name NOT NULL,            -- by name, so that it means the same after a restore
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (kind, name)
);
SELECT pg_extension_config_dump('icemaint.registration', '');

-- Never dumped. Row security with no policy also keeps out pg_read_all_data.
CREATE TABLE icemaint.secret (
    kind text NOT NULL,
    name text NOT NULL,
    properties jsonb NOT NULL,
    PRIMARY KEY (kind, name),
    FOREIGN KEY (kind, name) REFERENCES icemaint.registration ON DELETE CASCADE
);
ALTER TABLE icemaint.secret ENABLE ROW LEVEL SECURITY;

-- That role can read pg_statistic and TOAST tables, which have no row security.
ALTER TABLE icemaint.secret ALTER properties SET STATISTICS 0, ALTER properties SET STORAGE MAIN;

CREATE VIEW icemaint.registration_state AS
SELECT r.kind, r.name, r.type, r.properties, r.owner, r.created_at,
       ARRAY(SELECT key FROM unnest(r.secret_keys) AS key
             WHERE NOT coalesce(s.properties ? key, false)) AS missing_secrets
FROM icemaint.registration r
LEFT JOIN icemaint.secret s USING (kind, name);

CREATE VIEW icemaint.catalogs AS
SELECT name, type, properties, missing_secrets, owner, created_at
FROM icemaint.registration_state
WHERE kind = 'catalog';

CREATE VIEW icemaint.engines AS
SELECT name, type, properties, missing_secrets, created_at
FROM icemaint.registration_state
WHERE kind = 'engine'
UNION ALL
SELECT 'local', 'local', '{}', '{}', NULL;

CREATE FUNCTION icemaint.create_catalog(name text, type text, properties jsonb = '{}') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'icemaint_create_catalog';
CREATE FUNCTION icemaint.update_catalog(name text, properties jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'icemaint_update_catalog';
CREATE FUNCTION icemaint.delete_catalog(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'icemaint_delete_catalog';

CREATE FUNCTION icemaint.create_engine(name text, type text, properties jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'icemaint_create_engine';
CREATE FUNCTION icemaint.update_engine(name text, properties jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'icemaint_update_engine';
CREATE FUNCTION icemaint.delete_engine(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'icemaint_delete_engine';

GRANT SELECT ON icemaint.catalogs, icemaint.engines TO icemaint_viewer;
GRANT EXECUTE ON FUNCTION
    icemaint.create_catalog, icemaint.update_catalog, icemaint.delete_catalog,
    icemaint.create_engine, icemaint.update_engine, icemaint.delete_engine
TO icemaint_admin;
