# A one-node Citus with the example schema, and the service beside it.
#   POSTGRES_PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: lifecycle

services:
  citus:
    image: citusdata/citus:13.2
    command: [postgres, -c, citus.enable_statistics_collection=off]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - data:/var/lib/postgresql/data
      - ../examples/citus/schema.sql:/docker-entrypoint-initdb.d/100-schema.sql:ro
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 60

  lifecycle:
    build: ..
    command: [serve, --listen, "0.0.0.0:9187"]
    environment:
      LIFECYCLE_DSN: host=citus user=postgres dbname=postgres
      PGPASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - ../examples/citus:/etc/lifecycle:ro
    ports:
      - "127.0.0.1:9187:9187"
    read_only: true
    restart: unless-stopped
    depends_on:
      citus:
        condition: service_healthy

volumes:
  data:
