# One node:                           docker compose up --build
# Also three nodes on three NATS:     docker compose --profile cluster up --build
#
# There are no tokens, so ports are published on loopback only, and NATS's not at all.
name: weir

x-weir: &weir
  build: .
  restart: unless-stopped
  stop_grace_period: 30s

x-node: &node
  <<: *weir
  profiles: [cluster]
  depends_on: [nats-1, nats-2, nats-3]

x-node-environment: &node-environment
  WEIR_ALLOW_UNAUTHENTICATED: "true"
  WEIR_NATS: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222

x-nats: &nats
  image: nats:2.15.4-alpine
  profiles: [cluster]
  restart: unless-stopped
  entrypoint:
    - nats-server
    - --jetstream
    - --store_dir=/data
    - --cluster_name=weir
    - --cluster=nats://0.0.0.0:6222
    - --routes=nats://nats-1:6222,nats://nats-2:6222,nats://nats-3:6222

services:
  weir:
    <<: *weir
    environment:
      WEIR_ALLOW_UNAUTHENTICATED: "true"
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["data:/data"]

  weir-1:
    <<: *node
    environment: { <<: *node-environment, WEIR_ADVERTISE: "weir-1:50051" }
    ports: ["127.0.0.1:50061:50051"]
  weir-2:
    <<: *node
    environment: { <<: *node-environment, WEIR_ADVERTISE: "weir-2:50051" }
    ports: ["127.0.0.1:50062:50051"]
  weir-3:
    <<: *node
    environment: { <<: *node-environment, WEIR_ADVERTISE: "weir-3:50051" }
    ports: ["127.0.0.1:50063:50051"]

  nats-1: { <<: *nats, command: [--server_name=nats-1], volumes: ["nats-1:/data"] }
  nats-2: { <<: *nats, command: [--server_name=nats-2], volumes: ["nats-2:/data"] }
  nats-3: { <<: *nats, command: [--server_name=nats-3], volumes: ["nats-3:/data"] }

volumes:
  data:
  nats-1:
  nats-2:
  nats-3:
