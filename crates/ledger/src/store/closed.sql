-- Closed months. These tables are in no version of the schema, and the operator never touches them,
-- so a month can be closed beside an operator of any release. Each statement has its own version.
CREATE TABLE IF NOT EXISTS closed_months (
    month TEXT PRIMARY KEY, -- such as 2026-03
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    zone TEXT NOT NULL,
    digest TEXT NOT NULL, -- of `statement`
    attempt BIGINT NOT NULL,
    statement TEXT NOT NULL
);

-- Written before the month's row, a page in each transaction. Only the row's attempt counts.
CREATE TABLE IF NOT EXISTS closed_workloads (
    month TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    page BIGINT NOT NULL,
    workloads TEXT NOT NULL,
    PRIMARY KEY (month, attempt, page)
);
