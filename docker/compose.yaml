# Splitway in front of two backends, with Prometheus:
#
#   docker compose --file docker/compose.yaml up --build
#   curl localhost:8080
#
# Edit the weights in example/splitway.toml while it runs. At localhost:9090, graph
# `sum by (variant) (rate(splitway_requests_total[30s]))`.
name: splitway

services:
  splitway:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports: ["127.0.0.1:8080:8080"]
    # The directory: a mounted file would not follow an editor that saves by renaming.
    volumes: ["./example:/etc/splitway:ro"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Above shutdown.delay plus shutdown.deadline.
    stop_grace_period: 30s
    depends_on: [v1, v2]

  v1:
    image: hashicorp/http-echo:1.0
    command: [-listen=:8000, -text=v1]

  v2:
    image: hashicorp/http-echo:1.0
    command: [-listen=:8000, -text=v2]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./example/prometheus.yml:/etc/prometheus/prometheus.yml:ro"]
