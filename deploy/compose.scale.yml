# The parts of docs/scaling.md on one machine: Kafka, the join on Flink, an object store, a learner and two replicas.
name: livectr-scale

x-keys: &keys
  # The object store is published on no port.
  AWS_ACCESS_KEY_ID: livectr
  AWS_SECRET_ACCESS_KEY: ${SEAWEED_SECRET:?Set SEAWEED_SECRET to any long random text}

x-livectr: &livectr
  build: ..
  restart: unless-stopped
  stop_grace_period: 70s
  depends_on:
    topics: { condition: service_completed_successfully }
    bucket: { condition: service_completed_successfully }
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://seaweed:8333
    LIVECTR_STORE: s3://livectr/store
    LIVECTR_LOCAL_FOLDER: /data
    LIVECTR_KAFKA__SERVERS: kafka:19092
    LIVECTR_KAFKA__TOPIC: labelled

x-flink: &flink
  build: flink
  volumes: ["checkpoints:/checkpoints"]
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      rest.address: jobmanager
      taskmanager.numberOfTaskSlots: 2
      parallelism.default: 2
      state.backend.type: rocksdb
      execution.checkpointing.dir: file:///checkpoints
    KAFKA_SERVERS: kafka:19092
    WINDOW_SECONDS: 120
    LATENESS_SECONDS: 5

services:
  kafka:
    extends: { file: ../docker-compose.yml, service: kafka }

  topics:
    image: apache/kafka:4.4.0
    depends_on:
      kafka: { condition: service_healthy }
    entrypoint: [sh, -ec]
    command:
      - >-
        for topic in impressions clicks labelled; do /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic $$topic --partitions 2; done

  seaweed:
    image: &seaweed chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -ip=seaweed, -ip.bind=0.0.0.0, -master.telemetry=false, -master.volumeSizeLimitMB=1024]
    environment: *keys
    volumes: ["seaweed:/data"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  bucket:
    image: *seaweed
    depends_on:
      seaweed: { condition: service_healthy }
    entrypoint: [sh, -ec]
    command: ["echo 'fs.mkdir /buckets/livectr' | weed shell -master=seaweed:9333"]

  jobmanager:
    <<: *flink
    command: [jobmanager]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8081/overview"]
      interval: 5s
      start_period: 60s

  taskmanager:
    <<: *flink
    command: [taskmanager]
    restart: unless-stopped

  join:
    <<: *flink
    depends_on:
      topics: { condition: service_completed_successfully }
      jobmanager: { condition: service_healthy }
    command: [bash, -c, "flink list | grep livectr-join || /opt/livectr/submit.sh"]

  learner:
    <<: *livectr
    command: [learn]
    healthcheck: { disable: true }

  api:
    <<: *livectr
    command: [serve]
    deploy: { replicas: 2 }
    ports: ["127.0.0.1:8000-8001:8000"]

  traffic:
    <<: *livectr
    command: [simulate, --raw, --topic, impressions, --click-topic, clicks, --rate, "1000"]
    init: true # As process 1, the simulator would ignore SIGTERM.
    healthcheck: { disable: true }

volumes:
  kafka:
  seaweed:
  checkpoints:
