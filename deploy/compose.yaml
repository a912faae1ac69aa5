# A whole stack on one machine, fed with synthetic pages: see docs/deployment.md.
name: spamicity

x-spamicity: &spamicity
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-tool: &tool
  <<: *spamicity
  build: {context: .., target: full}
  entrypoint: [sh, -ec]
  healthcheck: {disable: true}
  tmpfs: [/tmp]

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,STACK://:9094
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,STACK:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  train:
    <<: *tool
    depends_on: [pushgateway]
    volumes: ["models:/models"]
    environment:
      SPAMICITY_PUSHGATEWAY: http://pushgateway:9091
    # This runs at each `up`, so it goes through the gate. Status 3 means that the old model stays.
    command:
      - |
        spamicity generate --crawl /tmp/crawl --hosts 3000 --seed 0
        spamicity extract /tmp/crawl/crawl.warc.gz --output /tmp/hosts.parquet
        spamicity retrain /tmp/hosts.parquet --labels /tmp/crawl/labels.csv \
          --registry /models --generations 2 --max-fpr 0.01 || [ $$? = 3 ]

  ingest:
    <<: *spamicity
    build: {context: .., target: full}
    command: [ingest]
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on: [kafka]
    tmpfs: [/tmp]
    environment:
      SPAMICITY_BOOTSTRAP: kafka:9094
      SPAMICITY_PORT: 9466 # For the image's health check.

  serve:
    <<: *spamicity
    build: {context: .., target: serving}
    restart: unless-stopped
    stop_grace_period: 30s
    deploy: {replicas: 2}
    depends_on:
      kafka: {condition: service_started}
      train: {condition: service_completed_successfully}
    volumes: ["models:/models:ro"]
    environment:
      SPAMICITY_BOOTSTRAP: kafka:9094

  lookup:
    <<: *spamicity
    build: {context: .., target: serving}
    command: [lookup]
    restart: unless-stopped
    depends_on: [serve]
    ports: ["127.0.0.1:9465:9465"]
    tmpfs: [/tmp]
    environment:
      SPAMICITY_BOOTSTRAP: kafka:9094
      SPAMICITY_PORT: 9465 # For the image's health check.

  feed:
    <<: *tool
    restart: on-failure
    depends_on: [ingest, serve]
    environment:
      SPAMICITY_BOOTSTRAP: kafka:9094
    # It ends after half a million sites, so that a forgotten stack does not fill the disk.
    command:
      - |
        for seed in $$(seq 500); do
          spamicity generate --crawl /tmp/crawl --hosts 1000 --seed $$seed
          spamicity send --pages /tmp/crawl/pages.jsonl
          sleep 2
        done

  pushgateway:
    image: prom/pushgateway:v1.11.1
    restart: unless-stopped
    command: [--persistence.file=/pushgateway/metrics]
    volumes: ["pushgateway:/pushgateway"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    # Anyone on this machine may look, and there is no account to log in to.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/spam.json

volumes:
  kafka:
  models:
  prometheus:
  pushgateway:
