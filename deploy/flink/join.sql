-- Labels impressions by their clicks. submit.sh fills in the variables.

SET 'pipeline.name' = 'livectr-join-${OUTPUT_TOPIC}';
SET 'table.local-time-zone' = 'UTC';
-- Output becomes visible to the learner at each checkpoint.
SET 'execution.checkpointing.interval' = '${CHECKPOINT_SECONDS} s';

-- Records stay text, so that their features reach the learner byte for byte.
CREATE TEMPORARY TABLE records (
  body STRING,
  topic STRING METADATA VIRTUAL,
  `partition` INT METADATA VIRTUAL,
  `offset` BIGINT METADATA VIRTUAL,
  recorded TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
  -- A click is due when it happens, and an impression when its window closes. A `ts` that is missing or in the future
  -- gives way to the record's timestamp. What cannot be read is due in 1970, where it moves no watermark.
  due AS COALESCE(
    LEAST(recorded, TO_TIMESTAMP_LTZ(CAST(ROUND(CASE
      WHEN TRY_CAST(JSON_VALUE(body, '$.ts') AS DOUBLE) < 1e11 THEN TRY_CAST(JSON_VALUE(body, '$.ts') AS DOUBLE) * 1000
      WHEN TRY_CAST(JSON_VALUE(body, '$.ts') AS DOUBLE) < 1e14 THEN TRY_CAST(JSON_VALUE(body, '$.ts') AS DOUBLE)
      WHEN REGEXP(JSON_VALUE(body, '$.ts'), '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$') THEN 1e3 * (
        UNIX_TIMESTAMP(REGEXP_REPLACE(JSON_VALUE(body, '$.ts'), '\.\d+', '') || 'Z', 'yyyy-MM-dd''T''HH:mm:ssXXX')
        + COALESCE(CAST(REGEXP_EXTRACT(JSON_VALUE(body, '$.ts'), '(\.\d+)', 1) AS DOUBLE), 0))
      WHEN JSON_VALUE(body, '$.ts') IS NULL AND JSON_VALUE(body, '$.id') IS NOT NULL THEN 1e14
    END, 0) AS BIGINT), 3)) + INTERVAL '1' SECOND * IF(topic = '${IMPRESSION_TOPIC}', ${WINDOW_SECONDS}, 0),
    TO_TIMESTAMP_LTZ(0, 3)
  ),
  WATERMARK FOR due AS
    due - INTERVAL '1' SECOND * IF(topic = '${IMPRESSION_TOPIC}', ${REACH_SECONDS}, ${LATENESS_SECONDS})
) WITH (
  'connector' = 'kafka',
  'topic' = '${IMPRESSION_TOPIC};${CLICK_TOPIC}',
  'format' = 'raw',
  'properties.bootstrap.servers' = '${KAFKA_SERVERS}',
  'properties.group.id' = 'livectr-join-${OUTPUT_TOPIC}',
  'properties.isolation.level' = 'read_committed',
  'scan.startup.mode' = 'earliest-offset',
  'scan.watermark.idle-timeout' = '${LATENESS_SECONDS} s',
  -- In a backlog the sparse clicks would run days ahead of the impressions, and wait for them in state.
  'scan.watermark.alignment.group' = 'records',
  'scan.watermark.alignment.max-drift' = '${REACH_SECONDS} s'
);

CREATE TEMPORARY TABLE labelled (body STRING) WITH (
  'connector' = 'kafka',
  'topic' = '${OUTPUT_TOPIC}',
  'format' = 'raw',
  'properties.bootstrap.servers' = '${KAFKA_SERVERS}',
  'properties.transaction.timeout.ms' = '900000',  -- The most that a broker allows by default.
  'sink.delivery-guarantee' = 'exactly-once',
  'sink.transactional-id-prefix' = 'livectr-join-${OUTPUT_TOPIC}'
);

-- `place` orders the impressions of one id, and tells even exact copies apart. A click has none.
CREATE TEMPORARY VIEW events AS
SELECT
  JSON_VALUE(body, '$.id') AS id,
  due,
  CASE WHEN topic = '${IMPRESSION_TOPIC}' THEN body END AS impression,
  CASE WHEN topic = '${IMPRESSION_TOPIC}' THEN
    CONCAT_WS(' ', CAST(due AS STRING), CAST(`partition` AS STRING), LPAD(CAST(`offset` AS STRING), 19, '0'))
  END AS place
FROM records
WHERE due > COALESCE(CURRENT_WATERMARK(due), TO_TIMESTAMP_LTZ(0, 3));

-- An interval join would give out clicked impressions at once and the others a window later, which biases the model.
-- Here each impression waits until it is due, and looks back over its window and the lateness before it.
CREATE TEMPORARY VIEW closed AS
SELECT id, impression, place, MIN(place) OVER reach AS first_place, COUNT(*) OVER reach > COUNT(place) OVER reach AS clicked
FROM events
WHERE id <> ''
WINDOW reach AS (PARTITION BY id ORDER BY due RANGE INTERVAL '${REACH}' DAY TO SECOND PRECEDING);

INSERT INTO labelled
SELECT
  CASE
    WHEN clicked THEN '{"label":1,'
    WHEN ${KEEP_ONE_IN} > 1 THEN '{"label":0,"weight":${KEEP_ONE_IN},'
    ELSE '{"label":0,'
  END || SUBSTRING(impression FROM POSITION('{' IN impression) + 1)
FROM closed
WHERE place = first_place AND (clicked OR LEFT(MD5(id), 8) <= '${LAST_KEPT_HASH}');
