# Splitway in front of two backends, with a rollout, an experiment and Prometheus. From this directory:
#
#   docker compose up --build --detach
#   curl localhost:8080
#   docker compose exec splitway splitway rollout status app --watch
#
# Open localhost:8080/checkout in a browser and then localhost:8080/thanks, which is the experiment's goal:
#
#   docker compose exec splitway splitway experiment status
#
# Edit example/splitway.toml while it runs. At localhost:9090, graph
# `sum by (variant) (rate(splitway_requests_total[30s]))`.
name: splitway

services:
  splitway:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      # The directory: a mounted file would not follow an editor that saves by renaming.
      - ./example:/etc/splitway:ro
      - state:/var/lib/splitway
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

volumes:
  # Rollouts, experiments and certificates outlive the container here.
  state:
