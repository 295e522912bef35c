-- One text for both databases: each replaces the words in braces.
-- Times are seconds since 1970. An interval includes its start and not its end.

-- One row. Each transaction checks `epoch`, and skips the entries up to `applied`.
CREATE TABLE tenantry_ledger (
    version BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    writer_started BIGINT NOT NULL, -- in microseconds
    applied BIGINT NOT NULL
);
INSERT INTO tenantry_ledger VALUES (0, 0, 0, 0);

-- An open interval counts until its source was last watched.
CREATE TABLE sources (
    name TEXT PRIMARY KEY,
    watched_from BIGINT NOT NULL,
    watched_until BIGINT NOT NULL
);

CREATE TABLE gaps (
    source TEXT NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (ended, source)
){clustered};

CREATE TABLE tenants (
    name TEXT PRIMARY KEY,
    ancestors TEXT NOT NULL -- separated by spaces
);

CREATE TABLE series (
    id {identity},
    tenant TEXT NOT NULL,
    resource TEXT NOT NULL,
    source TEXT NOT NULL,
    provenance TEXT NOT NULL, -- measured, held or unknown
    UNIQUE (tenant, resource, source, provenance)
);

CREATE TABLE objects (
    id {identity},
    uid TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    tenant TEXT{bytewise} NOT NULL,
    name TEXT{bytewise} NOT NULL,
    bucket TEXT NOT NULL,
    monitor TEXT NOT NULL,
    kind TEXT NOT NULL,
    type TEXT NOT NULL,
    labels TEXT NOT NULL, -- a JSON object
    began BIGINT NOT NULL,
    began_is_stated BIGINT NOT NULL,
    closed_until BIGINT NOT NULL
);

-- The amount is `units` and `nanos` billionths, of a core, a byte or a thing.
CREATE TABLE open_intervals (
    object BIGINT NOT NULL,
    series BIGINT NOT NULL,
    started BIGINT NOT NULL,
    units BIGINT NOT NULL,
    nanos BIGINT NOT NULL,
    PRIMARY KEY (object, series)
){clustered};

-- Each lies within one UTC month, numbered 12 * year + month - 1.
CREATE TABLE intervals (
    month BIGINT NOT NULL,
    series BIGINT NOT NULL,
    object BIGINT NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    units BIGINT NOT NULL,
    nanos BIGINT NOT NULL,
    PRIMARY KEY (month, series, object, started)
){clustered};
-- PostgreSQL keeps rows in the order of their arrival, and would read all months to sum one.
{postgres}CREATE INDEX intervals_by_month ON intervals USING brin (month) WITH (autosummarize = on);

-- Stretches for which raw samples are still to be asked.
CREATE TABLE backfills (
    object BIGINT NOT NULL,
    resource TEXT NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    held_data BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    due BIGINT NOT NULL,
    PRIMARY KEY (object, resource, started)
){clustered};
CREATE INDEX backfills_by_due ON backfills (due);
