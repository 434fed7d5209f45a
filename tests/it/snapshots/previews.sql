-- merge: incremental_ext, merge on id, name
-- The columns are inferred from the model. A run takes them from the table.

-- 1. Create the table
-- With @n INT64 = 1
CREATE TABLE IF NOT EXISTS `local`.`dev`.`merge`
PARTITION BY TIMESTAMP_TRUNC(ts, DAY)
AS (
  SELECT * FROM (
    select *
    from /* <ref:up> */`local`.`dev`.`up`/* <ref:up> */
    where id = @n
  )
  WHERE FALSE LIMIT 0
);

-- 2. Run a script for each set: 2 sets, 2 workers
--   0: @n INT64 = 1
--   1: @n INT64 = 2
-- This is the script of set 1.
-- With @n INT64 = 2
BEGIN
  DECLARE _dbt_merge_partition_dates ARRAY<DATE>;

  CREATE TEMP TABLE _dbt_ext_src AS (
    select *
    from /* <ref:up> */`local`.`dev`.`up`/* <ref:up> */
    where id = @n
  );

  IF EXISTS (SELECT 1 FROM _dbt_ext_src WHERE id IS NULL OR name IS NULL) THEN
    SET _dbt_merge_partition_dates = (
      SELECT ARRAY_AGG(dt) FROM (
        SELECT DISTINCT DATE(ts) AS dt FROM _dbt_ext_src
        WHERE ts IS NOT NULL
        UNION DISTINCT
        -- Reads the key and partition columns of the whole table, in case a key has moved.
        SELECT DATE(DBT_INTERNAL_DEST.ts) FROM `local`.`dev`.`merge` AS DBT_INTERNAL_DEST
        JOIN _dbt_ext_src AS DBT_INTERNAL_SOURCE
        ON (DBT_INTERNAL_SOURCE.id = DBT_INTERNAL_DEST.id OR (DBT_INTERNAL_SOURCE.id IS NULL AND DBT_INTERNAL_DEST.id IS NULL))
          AND (DBT_INTERNAL_SOURCE.name = DBT_INTERNAL_DEST.name OR (DBT_INTERNAL_SOURCE.name IS NULL AND DBT_INTERNAL_DEST.name IS NULL))
        WHERE (DBT_INTERNAL_DEST.ts IS NOT NULL)
      )
    );

    MERGE INTO `local`.`dev`.`merge` AS DBT_INTERNAL_DEST
    USING (
      SELECT * FROM _dbt_ext_src
    ) AS DBT_INTERNAL_SOURCE
    ON (DATE(DBT_INTERNAL_DEST.ts) IN UNNEST(IFNULL(_dbt_merge_partition_dates, [DATE '1900-01-02'])) OR DBT_INTERNAL_DEST.ts IS NULL)
      AND (DBT_INTERNAL_SOURCE.id = DBT_INTERNAL_DEST.id OR (DBT_INTERNAL_SOURCE.id IS NULL AND DBT_INTERNAL_DEST.id IS NULL))
      AND (DBT_INTERNAL_SOURCE.name = DBT_INTERNAL_DEST.name OR (DBT_INTERNAL_SOURCE.name IS NULL AND DBT_INTERNAL_DEST.name IS NULL))
    WHEN MATCHED AND (
      STRUCT(DBT_INTERNAL_SOURCE.`ts`)
      IS DISTINCT FROM
      STRUCT(DBT_INTERNAL_DEST.`ts`)
    ) THEN UPDATE SET
      `id` = DBT_INTERNAL_SOURCE.`id`,
      `name` = DBT_INTERNAL_SOURCE.`name`,
      `ts` = DBT_INTERNAL_SOURCE.`ts`
    WHEN NOT MATCHED THEN INSERT
      (`id`, `name`, `ts`)
    VALUES
      (`id`, `name`, `ts`);
  ELSE
    SET _dbt_merge_partition_dates = (
      SELECT ARRAY_AGG(dt) FROM (
        SELECT DISTINCT DATE(ts) AS dt FROM _dbt_ext_src
        WHERE ts IS NOT NULL
        UNION DISTINCT
        -- Reads the key and partition columns of the whole table, in case a key has moved.
        SELECT DATE(DBT_INTERNAL_DEST.ts) FROM `local`.`dev`.`merge` AS DBT_INTERNAL_DEST
        JOIN _dbt_ext_src AS DBT_INTERNAL_SOURCE
        ON (DBT_INTERNAL_SOURCE.id = DBT_INTERNAL_DEST.id)
          AND (DBT_INTERNAL_SOURCE.name = DBT_INTERNAL_DEST.name)
        WHERE (DBT_INTERNAL_DEST.ts IS NOT NULL)
      )
    );

    MERGE INTO `local`.`dev`.`merge` AS DBT_INTERNAL_DEST
    USING (
      SELECT * FROM _dbt_ext_src
    ) AS DBT_INTERNAL_SOURCE
    ON (DATE(DBT_INTERNAL_DEST.ts) IN UNNEST(IFNULL(_dbt_merge_partition_dates, [DATE '1900-01-02'])) OR DBT_INTERNAL_DEST.ts IS NULL)
      AND (DBT_INTERNAL_SOURCE.id = DBT_INTERNAL_DEST.id)
      AND (DBT_INTERNAL_SOURCE.name = DBT_INTERNAL_DEST.name)
    WHEN MATCHED AND (
      STRUCT(DBT_INTERNAL_SOURCE.`ts`)
      IS DISTINCT FROM
      STRUCT(DBT_INTERNAL_DEST.`ts`)
    ) THEN UPDATE SET
      `id` = DBT_INTERNAL_SOURCE.`id`,
      `name` = DBT_INTERNAL_SOURCE.`name`,
      `ts` = DBT_INTERNAL_SOURCE.`ts`
    WHEN NOT MATCHED THEN INSERT
      (`id`, `name`, `ts`)
    VALUES
      (`id`, `name`, `ts`);
  END IF;
END;

-- 3. Check that no key is there twice
SELECT DBT_INTERNAL_DEST.id, DBT_INTERNAL_DEST.name
FROM `local`.`dev`.`merge` AS DBT_INTERNAL_DEST
GROUP BY DBT_INTERNAL_DEST.id, DBT_INTERNAL_DEST.name HAVING COUNT(*) > 1 LIMIT 5;


-- overwrite: incremental_ext, overwrite on dt, by day
-- The columns are inferred from the model. A run takes them from the table.

-- 1. Create the table
-- With @day DATE = DATE '2026-09-01'
CREATE TABLE IF NOT EXISTS `local`.`dev`.`overwrite`
PARTITION BY dt
AS (
  SELECT * FROM (
    select @day as dt
  )
  WHERE FALSE LIMIT 0
);

-- 2. Run a script for each set: 3 sets, 1 worker, as `consistency` requires
--   0: @day DATE = DATE '2026-09-01'
--   1: @day DATE = DATE '2026-09-02'
--   2: @day DATE = DATE '2026-09-03'
-- This is the script of set 0.
-- With @day DATE = DATE '2026-09-01'
BEGIN
  CREATE TEMP TABLE _dbt_ext_src AS (
    select @day as dt
  );

  BEGIN TRANSACTION;

  DELETE FROM `local`.`dev`.`overwrite`
  WHERE dt >= DATE '2026-09-01' AND dt < DATE '2026-09-02';

  MERGE INTO `local`.`dev`.`overwrite` AS DBT_INTERNAL_DEST
  USING (
    SELECT * FROM _dbt_ext_src
    WHERE dt >= DATE '2026-09-01' AND dt < DATE '2026-09-02'
  ) AS DBT_INTERNAL_SOURCE
  ON (FALSE)
  WHEN NOT MATCHED THEN INSERT
    (`dt`)
  VALUES
    (`dt`);

  COMMIT TRANSACTION;

  SELECT 0 AS position, COUNTIF(dt >= DATE '2026-09-01' AND dt < DATE '2026-09-02') AS written, COUNT(*) AS staged
  FROM _dbt_ext_src;
END;


-- overwrite: incremental_ext, overwrite on dt, by day
-- The columns are inferred from the model. A run takes them from the table.

-- 1. Create the table
-- With @day DATE = DATE '2026-09-01'
CREATE TABLE IF NOT EXISTS `local`.`dev`.`overwrite`
PARTITION BY dt
AS (
  SELECT * FROM (
    select @day as dt
  )
  WHERE FALSE LIMIT 0
);

-- 2. Run a script for each batch of 2: 3 sets, 2 workers
--   0: @day DATE = DATE '2026-09-01'
--   1: @day DATE = DATE '2026-09-02'
--   2: @day DATE = DATE '2026-09-03'
-- This is the script of sets 0 to 1.
-- With @day__0 DATE = DATE '2026-09-01', @day__1 DATE = DATE '2026-09-02'
BEGIN
  CREATE TEMP TABLE _dbt_ext_src AS (
    SELECT *, 0 AS _dbt_set, (dt >= DATE '2026-09-01' AND dt < DATE '2026-09-02') AS _dbt_kept
    FROM (
      select @day__0 as dt
    )
    UNION ALL
    SELECT *, 1 AS _dbt_set, (dt >= DATE '2026-09-02' AND dt < DATE '2026-09-03') AS _dbt_kept
    FROM (
      select @day__1 as dt
    )
  );

  MERGE INTO `local`.`dev`.`overwrite` AS DBT_INTERNAL_DEST
  USING (
    SELECT * FROM _dbt_ext_src WHERE _dbt_kept
  ) AS DBT_INTERNAL_SOURCE
  ON (FALSE)
  WHEN NOT MATCHED BY SOURCE AND (
    DBT_INTERNAL_DEST.dt >= DATE '2026-09-01' AND DBT_INTERNAL_DEST.dt < DATE '2026-09-03'
  ) THEN DELETE
  WHEN NOT MATCHED THEN INSERT
    (`dt`)
  VALUES
    (`dt`);

  SELECT _dbt_set AS position, COUNTIF(_dbt_kept) AS written, COUNT(*) AS staged
  FROM _dbt_ext_src GROUP BY _dbt_set;
END;


-- unknown: incremental_ext, merge on id
-- The model's columns are unknown offline. A run takes them from the table, as `--online` does.

-- 1. Find the variable sets
select 1 as n;

-- 2. Create the table
CREATE TABLE IF NOT EXISTS `local`.`dev`.`unknown`
AS (
  SELECT * FROM (
    select * from /* <source:raw:src> */`local`.`dev`.`src`/* <source:raw:src> */ where id = @n
  )
  WHERE FALSE LIMIT 0
);

-- 3. Run a script for each set, with 4 workers
-- The sets are unknown offline; `--online` shows them.
-- Their parameters: @n INT64
BEGIN
  CREATE TEMP TABLE _dbt_ext_src AS (
    select * from /* <source:raw:src> */`local`.`dev`.`src`/* <source:raw:src> */ where id = @n
  );

  MERGE INTO `local`.`dev`.`unknown` AS DBT_INTERNAL_DEST
  USING (
    SELECT * FROM _dbt_ext_src
  ) AS DBT_INTERNAL_SOURCE
  ON (DBT_INTERNAL_SOURCE.id = DBT_INTERNAL_DEST.id)
  WHEN MATCHED THEN UPDATE SET
    /* the table's columns, which are unknown offline */
  WHEN NOT MATCHED THEN INSERT
    (/* the table's columns, which are unknown offline */)
  VALUES
    (/* the table's columns, which are unknown offline */);
END;

-- 4. Check that no key is there twice
SELECT DBT_INTERNAL_DEST.id
FROM `local`.`dev`.`unknown` AS DBT_INTERNAL_DEST
WHERE (DBT_INTERNAL_DEST.id IS NOT NULL)
GROUP BY DBT_INTERNAL_DEST.id HAVING COUNT(*) > 1 LIMIT 5;
