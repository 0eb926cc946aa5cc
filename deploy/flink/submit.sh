#!/usr/bin/env bash
# Submits join.sql to the cluster that Flink's config names. Arguments go to Flink's SQL client.
set -euo pipefail

: "${FLINK_HOME:?}" "${KAFKA_SERVERS:?}"
set -a
: "${IMPRESSION_TOPIC:=impressions}" "${CLICK_TOPIC:=clicks}" "${OUTPUT_TOPIC:=labelled}"
: "${WINDOW_SECONDS:=600}" "${LATENESS_SECONDS:=60}" "${CHECKPOINT_SECONDS:=10}" "${KEEP_ONE_IN:=1}"
REACH_SECONDS=$((WINDOW_SECONDS + LATENESS_SECONDS))
REACH="$((REACH_SECONDS / 86400)) $(date -u -d "@$REACH_SECONDS" +%T)" # Flink takes no interval of 1,000 seconds.
LAST_KEPT_HASH=$(printf %08x $((0xffffffff / KEEP_ONE_IN)))

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
envsubst <"$(dirname "$0")/join.sql" >"$work/join.sql"
"$FLINK_HOME/bin/sql-client.sh" "$@" --file "$work/join.sql" | tee "$work/output"
# The client exits with 0 even when a statement has failed.
grep -q "Job ID" "$work/output"
