# Needs four secrets in .env; docs/how-to/deploying.md shows how to make them.
name: runscore

x-service: &service
  build: .
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 20s
  environment:
    DATABASE_URL: postgresql://runscore:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/runscore
    NATS_URL: nats://${NATS_TOKEN:?set it in .env}@nats:4222
    ADMIN_KEY: ${ADMIN_KEY:?set it in .env}
    # Set it to nothing to score nothing.
    EVALUATOR_ENDPOINT: ${EVALUATOR_ENDPOINT-http://evaluator:9000}
    EVALUATOR_TOKEN: ${EVALUATOR_TOKEN:?set it in .env}
    OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
    # The trace viewer takes no metrics.
    OTEL_METRICS_EXPORTER: ${OTEL_METRICS_EXPORTER:-none}
  # Any other setting in .env reaches the services too.
  env_file: [{path: .env, required: false}]
  depends_on:
    migrate: {condition: service_completed_successfully}
  healthcheck: &healthcheck
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/ready', timeout=5)"]
    interval: 10s
    timeout: 8s
    start_period: 20s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 512m
    # The detail of a failed statement can quote a transcript.
    command: [postgres, -c, log_error_verbosity=terse, -c, random_page_cost=1.1, -c, shared_buffers=512MB,
              -c, work_mem=32MB, -c, max_wal_size=4GB]
    environment:
      POSTGRES_USER: runscore
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=runscore]
      interval: 3s
      retries: 40

  nats:
    image: nats:2.10-alpine
    restart: unless-stopped
    command: [nats-server, --config, /etc/nats/runscore.conf]
    environment:
      # Quoted, because the server parses the value, and a token may start with a digit.
      NATS_TOKEN: '"${NATS_TOKEN:?set it in .env}"'
    volumes: [nats:/data, ./deploy/nats.conf:/etc/nats/runscore.conf:ro]
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 3s
      retries: 40

  migrate:
    <<: *service
    command: [runscore, migrate]
    restart: on-failure
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}
      nats: {condition: service_healthy}

  ingest:
    <<: *service
    command: [runscore, serve, ingest, --host, 0.0.0.0, --port, "8080"]

  scheduler:
    <<: *service
    command: [runscore, serve, scheduler, --host, 0.0.0.0, --port, "8080"]

  dispatcher:
    <<: *service
    command: [runscore, serve, dispatcher, --host, 0.0.0.0, --port, "8080"]

  query:
    <<: *service
    command: [runscore, serve, query, --host, 0.0.0.0, --port, "8080"]

  evaluator:
    <<: *service
    command: [uvicorn, "runscore.reference_evaluator:app", --host, 0.0.0.0, --port, "9000"]
    env_file: []
    depends_on: {}
    environment:
      EVALUATOR_TOKEN: ${EVALUATOR_TOKEN:?set it in .env}
      OTEL_SERVICE_NAME: evaluator
      OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
      OTEL_METRICS_EXPORTER: ${OTEL_METRICS_EXPORTER:-none}
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9000/health', timeout=5)"]

  gateway:
    image: caddy:2-alpine
    restart: unless-stopped
    ports: ["${RUNSCORE_LISTEN:-127.0.0.1:8080}:8080"]
    volumes: [./deploy/Caddyfile:/etc/caddy/Caddyfile:ro]
    depends_on: [ingest, query]
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:8080/ready"]
      interval: 10s

  jaeger:
    image: jaegertracing/all-in-one:1.62.0
    profiles: [tracing]
    ports: ["127.0.0.1:16686:16686"]

volumes:
  postgres:
  nats:
