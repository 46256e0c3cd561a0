# A whole cluster on one machine, for a trial: a test key, fixed passwords and no tokens. Only the
# coordinator's port is published, and only on loopback. See docs/containers.md.

x-tenfold: &tenfold
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes: ["keys:/var/lib/tenfold"]

x-settings: &settings
  TENFOLD_SECTOR_SIZE: ${SECTOR_SIZE:-2KiB}
  TENFOLD_TEST_KEYS: "true"
  TENFOLD_COORDINATOR: http://coordinator:7710

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  args: [BUILDER_IMAGE, NVRTC_IMAGE, RUNTIME_IMAGE, GPU_ARCHS]

x-worker: &worker
  <<: *tenfold
  image: tenfold-worker:${TAG:-0.2.0}
  build: {<<: *build, target: worker}
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    coordinator: {condition: service_healthy}

x-worker-settings: &worker-settings
  <<: *settings
  TENFOLD_AMQP_URL: amqp://worker:trial-worker@rabbitmq

# A bridge shares the host's network, and so meets a node of this machine on loopback.
x-bridge: &bridge
  <<: *tenfold
  image: tenfold-coordinator:${TAG:-0.2.0}
  pull_policy: never
  network_mode: host
  restart: unless-stopped
  stop_grace_period: 30m
  volumes: ["calls:/var/lib/tenfold"]
  depends_on:
    coordinator: {condition: service_healthy}

x-bridge-settings: &bridge-settings
  TENFOLD_COORDINATOR: http://127.0.0.1:${COORDINATOR_PORT:-7710}

x-store-keys: &store-keys
  AWS_ACCESS_KEY_ID: tenfold
  AWS_SECRET_ACCESS_KEY: trial-store

services:
  # Generates the test key, unless the volume has it already.
  keys:
    <<: *tenfold
    image: tenfold-coordinator:${TAG:-0.2.0}
    build: {<<: *build, target: coordinator}
    environment: *settings
    entrypoint: [sh, -c]
    command:
      - >-
        tenfold keys check --sector-size $$TENFOLD_SECTOR_SIZE 2>/dev/null | grep -q proving
        || tenfold keys generate-test --sector-size $$TENFOLD_SECTOR_SIZE --cpu

  coordinator:
    <<: *tenfold
    image: tenfold-coordinator:${TAG:-0.2.0}
    pull_policy: never
    restart: unless-stopped
    environment:
      <<: [*settings, *store-keys]
      TENFOLD_ALLOW_ANONYMOUS: "true"
      TENFOLD_AMQP_URL: amqp://coordinator:trial-coordinator@rabbitmq
      TENFOLD_REDIS_URL: redis://:trial-redis@redis
      TENFOLD_STORE_URL: s3://tenfold
      AWS_ENDPOINT: http://s3:8333
      AWS_REGION: us-east-1
    ports: ["127.0.0.1:${COORDINATOR_PORT-7710}:7710"]
    healthcheck:
      test: [CMD, tenfold, status]
      interval: 5s
      retries: 24
    depends_on:
      keys: {condition: service_completed_successfully}
      rabbitmq: {condition: service_started}
      redis: {condition: service_started}
      s3: {condition: service_healthy}

  worker:
    <<: *worker
    environment: {<<: *worker-settings, TENFOLD_CPU: "true"}
    deploy: {replicas: 2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    environment: *worker-settings
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  curio-bridge:
    <<: *bridge
    profiles: [curio]
    command: [bridge, curio, --porep-only]
    environment: {<<: *bridge-settings, TENFOLD_LISTEN: "127.0.0.1:${BRIDGE_PORT:-7711}"}

  lotus-bridge:
    <<: *bridge
    profiles: [lotus]
    command: [bridge, lotus]
    environment: {<<: *bridge-settings, TENFOLD_LISTEN: "127.0.0.1:${BRIDGE_PORT:-7712}"}

  lotus-worker-bridge:
    <<: *bridge
    profiles: [lotus-worker]
    command: [bridge, lotus-worker, --data-dir=/var/lib/tenfold]
    environment:
      <<: *bridge-settings
      TENFOLD_LISTEN: 127.0.0.1:${BRIDGE_PORT:-7713}
      MINER_API_INFO: ${MINER_API_INFO:-}

  rabbitmq:
    image: ${RABBITMQ_IMAGE:-rabbitmq:4.3}
    restart: unless-stopped
    command: [rabbitmq-server]
    environment:
      RABBITMQ_NODENAME: tenfold@localhost
      RABBITMQ_CONFIG_FILE: /config/rabbitmq.conf
    volumes: ["./rabbitmq:/config:ro", "rabbitmq:/var/lib/rabbitmq"]

  redis:
    image: ${REDIS_IMAGE:-redis:8}
    restart: unless-stopped
    command: redis-server --dir /data --appendonly yes --appendfsync always --requirepass trial-redis
    volumes: ["redis:/data"]

  s3:
    image: ${S3_IMAGE:-chrislusf/seaweedfs:4.18}
    restart: unless-stopped
    # SeaweedFS's master, volume server and filer need no credentials, so they listen on loopback.
    entrypoint: >-
      weed server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1
      -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *store-keys
    volumes: ["s3:/data"]
    # The check creates the bucket, and passes once the bucket is listed.
    healthcheck:
      test: >-
        printf 's3.bucket.create -name tenfold\ns3.bucket.list\n'
        | weed shell -master=127.0.0.1:9333 | grep -q 'tenfold.*size'
      interval: 10s
      retries: 30

volumes:
  calls:
  keys:
  rabbitmq:
  redis:
  s3:
