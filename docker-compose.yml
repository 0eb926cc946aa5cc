# Kafka, the learner, the API, simulated traffic, Prometheus and Grafana, on this machine's loopback address.
name: livectr

x-livectr: &livectr
  build: .
  restart: unless-stopped
  stop_grace_period: 70s
  depends_on:
    impressions-topic: { condition: service_completed_successfully }
    clicks-topic: { condition: service_completed_successfully }
  environment:
    LIVECTR_KAFKA__SERVERS: kafka:19092
    LIVECTR_KAFKA__TOPIC: impressions
    LIVECTR_KAFKA__CLICK_TOPIC: clicks
    # Nothing is learned until the first window and the lateness have passed.
    LIVECTR_JOIN__WINDOW_SECONDS: 120
    LIVECTR_JOIN__LATENESS_SECONDS: 5
    LIVECTR_SLICE_FIELD: device
    # Taken from your shell. Without it, POST /v1/events is off.
    LIVECTR_WRITE_TOKEN:

services:
  kafka:
    image: &kafka apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_BYTES: 2000000000
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      start_period: 60s

  impressions-topic: &topic
    image: *kafka
    depends_on:
      kafka: { condition: service_healthy }
    entrypoint: [/opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --create, --if-not-exists]
    command: [--topic, impressions, --partitions, "1"]

  clicks-topic:
    <<: *topic
    command: [--topic, clicks, --partitions, "1"]

  learner:
    <<: *livectr
    command: [learn]
    volumes: ["store:/data"]
    healthcheck: { disable: true }

  api:
    <<: *livectr
    command: [serve, --workers, "2"]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["store:/data:ro"]

  traffic:
    <<: *livectr
    command: [simulate, --raw, --click-topic, clicks, --rate, "1000"]
    init: true # As process 1, the simulator would ignore SIGTERM.
    healthcheck: { disable: true }

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      # Anyone on this machine may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/livectr.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/livectr.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/livectr.yml:ro
      - ./deploy/grafana/livectr.json:/etc/grafana/dashboards/livectr.json:ro

volumes:
  kafka:
  store:
  prometheus:
