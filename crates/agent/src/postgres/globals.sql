-- What pg_dump leaves out, as one JSON value: the server's roles, and the properties of the database :name.
-- Columns that only some versions have are read through to_jsonb.
SET search_path = pg_catalog;
SELECT CASE WHEN has_table_privilege('pg_authid', 'SELECT') THEN 'pg_authid' ELSE 'pg_roles' END AS roles \gset

WITH settings AS (
  SELECT setdatabase, setrole, json_build_object(
    'role', CASE WHEN setrole <> 0 THEN pg_get_userbyid(setrole) END,
    'name', split_part(entry, '=', 1),
    'value', substr(entry, strpos(entry, '=') + 1)) AS setting
  FROM pg_db_role_setting, unnest(setconfig) entry
)
SELECT json_build_object(
  'roles', ARRAY(
    SELECT json_build_object(
      'name', rolname,
      'attributes', array_remove(ARRAY[
        CASE WHEN rolsuper THEN 'SUPERUSER' END,
        CASE WHEN NOT rolinherit THEN 'NOINHERIT' END,
        CASE WHEN rolcreaterole THEN 'CREATEROLE' END,
        CASE WHEN rolcreatedb THEN 'CREATEDB' END,
        CASE WHEN rolcanlogin THEN 'LOGIN' END,
        CASE WHEN rolreplication THEN 'REPLICATION' END,
        CASE WHEN rolbypassrls THEN 'BYPASSRLS' END], NULL),
      'connection_limit', rolconnlimit,
      'password', NULLIF(rolpassword, '********'),
      'valid_until', rolvaliduntil,
      'settings', ARRAY(SELECT setting FROM settings WHERE setdatabase = 0 AND setrole = r.oid))
    FROM :roles r WHERE rolname !~ '^pg_' ORDER BY rolname),
  'memberships', ARRAY(
    SELECT json_build_object(
      'role', pg_get_userbyid(roleid),
      'member', pg_get_userbyid(member),
      'admin', admin_option,
      'inherit', to_jsonb(m) -> 'inherit_option',
      'set', to_jsonb(m) -> 'set_option')
    FROM pg_auth_members m),
  'database', (
    SELECT json_build_object(
      'owner', pg_get_userbyid(datdba),
      'encoding', pg_encoding_to_char(encoding),
      'collate', datcollate,
      'ctype', datctype,
      'locale_provider', to_jsonb(d) ->> 'datlocprovider',
      'locale', coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale'),
      'icu_rules', to_jsonb(d) ->> 'daticurules',
      'tablespace', (SELECT NULLIF(spcname, 'pg_default') FROM pg_tablespace WHERE oid = dattablespace),
      'connection_limit', datconnlimit,
      'is_template', datistemplate,
      'comment', shobj_description(d.oid, 'pg_database'),
      'grants', CASE WHEN datacl IS NOT NULL THEN ARRAY(
        SELECT json_build_object(
          'grantor', pg_get_userbyid(grantor),
          'grantee', CASE WHEN grantee <> 0 THEN pg_get_userbyid(grantee) END,
          'privilege', privilege_type,
          'grantable', is_grantable)
        FROM aclexplode(NULLIF(datacl, '{}'))) END,
      'settings', ARRAY(SELECT setting FROM settings WHERE setdatabase = d.oid))
    FROM pg_database d WHERE datname = :'name'));
