#!/usr/bin/env bash
# Runs one Apache Kafka broker in the foreground, on loopback, for trials and tests.
# Usage: start.sh JARS DATA PORT CONTROLLER_PORT [SETTING=VALUE]...
# HEAP is its memory, PLUGINS a further class path, and CLUSTER the id that several brokers share.
set -euo pipefail
jars=$1 data=$2 port=$3 controller=$4
shift 4
mkdir -p "$data"
printf '%s\n' \
  process.roles=broker,controller \
  node.id=1 \
  "controller.quorum.voters=1@127.0.0.1:$controller" \
  "listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller" \
  controller.listener.names=CONTROLLER \
  "log.dirs=$data/logs" \
  group.initial.rebalance.delay.ms=0 \
  offsets.topic.num.partitions=1 \
  offsets.topic.replication.factor=1 \
  transaction.state.log.num.partitions=1 \
  transaction.state.log.replication.factor=1 \
  transaction.state.log.min.isr=1 \
  log.cleaner.dedupe.buffer.size=16777216 \
  "$@" > "$data/server.properties"
java=(java "-Xmx${HEAP:-1g}" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn 
  -cp "$jars/*${PLUGINS:+:$PLUGINS}")
if [ ! -f "$data/logs/meta.properties" ]; then
  "${java[@]}" kafka.tools.StorageTool format --config "$data/server.properties" \
    --cluster-id "${CLUSTER:-$(head -c 16 /dev/urandom | base64 | tr '+/' 'ab' | tr -d =)}" > /dev/null
fi
echo "Kafka is starting on 127.0.0.1:$port"
exec "${java[@]}" kafka.Kafka "$data/server.properties"
