-- A namespace from `since` until its next row. The first row of a name also covers the time before.
CREATE TABLE namespaces (
    name TEXT NOT NULL,
    since BIGINT NOT NULL,
    uid TEXT NOT NULL, -- empty where schema 1 recorded none
    ancestors TEXT NOT NULL, -- those that its own labels name, separated by spaces
    PRIMARY KEY (name, since)
){clustered};
INSERT INTO namespaces SELECT name, 0, '', ancestors FROM tenants;
INSERT INTO namespaces SELECT DISTINCT tenant, 0, '', '' FROM series
    WHERE tenant NOT IN (SELECT name FROM tenants);
DROP TABLE tenants;

-- The range was measured, and is only to be searched for a fall that came back.
ALTER TABLE backfills ADD COLUMN is_dip BIGINT NOT NULL DEFAULT 0;

-- How far each bucket's traffic has been counted.
CREATE TABLE traffic (
    object BIGINT PRIMARY KEY,
    since BIGINT NOT NULL,
    counted_until BIGINT NOT NULL,
    has_start_values BIGINT NOT NULL, -- a counter that is not in `counters` began at 0
    due BIGINT NOT NULL
);

-- The last sample of each counter that has been counted.
CREATE TABLE counters (
    object BIGINT NOT NULL,
    counter TEXT NOT NULL,
    sampled BIGINT NOT NULL,
    value BIGINT NOT NULL,
    PRIMARY KEY (object, counter)
){clustered};
