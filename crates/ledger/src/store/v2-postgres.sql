-- What the closed intervals add up to on each UTC day. PostgreSQL groups rows too slowly to do that
-- for every statement. Triggers keep these sums in step with `intervals`, whoever writes there.
CREATE TABLE daily_sums (
    day BIGINT NOT NULL, -- its first second
    series BIGINT NOT NULL,
    units NUMERIC NOT NULL, -- times seconds, as is `nanos`
    nanos NUMERIC NOT NULL,
    seconds BIGINT NOT NULL,
    PRIMARY KEY (day, series)
);

-- The days from 1970 on that an interval touches, with its seconds on each.
CREATE OR REPLACE FUNCTION days_of(started BIGINT, ended BIGINT)
RETURNS TABLE (day BIGINT, seconds BIGINT) LANGUAGE sql IMMUTABLE AS $$
    SELECT day, LEAST(ended, day + 86400) - GREATEST(started, day)
    FROM generate_series(GREATEST(started, 0) / 86400 * 86400, ended - 1, 86400) AS day
$$;

-- The planner expects 1,000 days of each interval, and would compile the query for that.
SET LOCAL jit = off;
INSERT INTO daily_sums
SELECT day, series, SUM(units::numeric * seconds), SUM(nanos * seconds), SUM(seconds)
FROM intervals, days_of(started, ended) GROUP BY day, series;

-- Adds the rows in `changed`, times the trigger's argument.
CREATE OR REPLACE FUNCTION update_daily_sums() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    factor BIGINT := TG_ARGV[0];
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        DELETE FROM daily_sums;
        RETURN NULL;
    END IF;
    INSERT INTO daily_sums AS stored
    SELECT day, series, factor * SUM(units::numeric * seconds), factor * SUM(nanos * seconds), factor * SUM(seconds)
    FROM changed, days_of(started, ended) GROUP BY day, series
    ON CONFLICT (day, series) DO UPDATE SET units = stored.units + excluded.units,
        nanos = stored.nanos + excluded.nanos, seconds = stored.seconds + excluded.seconds;
    RETURN NULL;
END $$;

CREATE TRIGGER inserted AFTER INSERT ON intervals REFERENCING NEW TABLE AS changed
    EXECUTE FUNCTION update_daily_sums(1);
CREATE TRIGGER deleted AFTER DELETE ON intervals REFERENCING OLD TABLE AS changed
    EXECUTE FUNCTION update_daily_sums('-1');
CREATE TRIGGER updated_to AFTER UPDATE ON intervals REFERENCING NEW TABLE AS changed
    EXECUTE FUNCTION update_daily_sums(1);
CREATE TRIGGER updated_from AFTER UPDATE ON intervals REFERENCING OLD TABLE AS changed
    EXECUTE FUNCTION update_daily_sums('-1');
CREATE TRIGGER truncated AFTER TRUNCATE ON intervals EXECUTE FUNCTION update_daily_sums();
