
-- The functions act as the extension's owner, so EXECUTE is all that guards them. Take back what
-- PUBLIC gets by default, and whatever ALTER DEFAULT PRIVILEGES has handed to other roles.
REVOKE ALL ON ALL ROUTINES IN SCHEMA icemaint FROM PUBLIC;
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_default_acl d, aclexplode(d.defaclacl) acl
        WHERE acl.grantee <> d.defaclrole AND pg_get_userbyid(d.defaclrole) = current_user
          AND pg_get_userbyid(acl.grantee)
              NOT IN ('icemaint_viewer', 'icemaint_operator', 'icemaint_admin')
    LOOP
        EXECUTE format('REVOKE ALL ON ALL ROUTINES IN SCHEMA icemaint FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA icemaint FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON ALL SEQUENCES IN SCHEMA icemaint FROM %s', grantee);
    END LOOP;
END
$$;
