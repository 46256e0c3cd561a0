# docs/kubernetes.md explains these, and examples/ has a trial and a production set.

# What coordinators accept and every worker proves.
sectorSizes: [32GiB]

keys:
  # fetch: download the ceremony's. present: they are in the volumes already.
  # generate: make test keys as pods start, which suits only 2KiB. It needs `test`.
  from: fetch
  # An IPFS gateway or a bucket to fetch from, in place of the public gateway. A bucket's
  # credentials go in `env`.
  source: ""
  # Accept keys that are not the ceremony's. The chain rejects their proofs.
  test: false

logs:
  level: info
  format: json

# Entries of Secrets that exist already. An entry may name a Secret of its own.
secrets:
  name: tenfold
  amqpUrl: {key: amqp-url}
  # Of a RabbitMQ user that can only read.
  workerAmqpUrl: {key: worker-amqp-url}
  redisUrl: {key: redis-url}
  accessKeyId: {key: aws-access-key-id}
  secretAccessKey: {key: aws-secret-access-key}
  # The file that `tenfold tokens` writes, and two of the tokens in it.
  tokens: {key: tokens}
  workerToken: {key: worker-token}
  # For KEDA and Prometheus.
  viewerToken: {key: viewer-token}

# No tokens: whoever reaches a coordinator is an admin.
anonymous: false

store:
  url: s3://tenfold
  region: us-east-1
  # For a store that is not AWS's.
  endpoint: ""
  # The endpoint as workers reach it, if that differs.
  publicEndpoint: ""
  # Use the pod's identity in place of keys: see coordinator.serviceAccountName.
  ambientCredentials: false

imagePullSecrets: []

coordinator:
  image:
    repository: tenfold-coordinator
    # The chart's appVersion, if empty.
    tag: ""
    pullPolicy: IfNotPresent
  replicas: 2
  maxBodyMiB: 768
  # A volume source that keeps the verifying keys and the SRS. Without one, each new pod fetches them.
  keysVolume: {}
  # How long a new pod may take to get its keys and to reach RabbitMQ, Redis and the store.
  startupSeconds: 600
  service:
    type: ClusterIP
    port: 7710
    annotations: {}
  # Of a service account that exists already.
  serviceAccountName: ""
  resources:
    requests: {cpu: "1", memory: 1Gi}
    # The largest body is checked in four times its size.
    limits: {memory: 4Gi}
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  # Any other setting, such as {name: TENFOLD_RETENTION, value: 48h}: see docs/configuration.md.
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

worker:
  image:
    repository: tenfold-worker
    tag: ""
    pullPolicy: IfNotPresent
  # Cards for each pod. With none, it proves on the CPU.
  gpus: 1
  # The most to use of each card, such as 16GiB.
  gpuMemory: ""
  runtimeClassName: ""
  # Without autoscaling.
  replicas: 1
  # The usual time from a new pod to its first proof, with the key's download. A pod that needs
  # four times as long is started again.
  coldStartSeconds: 900
  # How long running proofs may take after SIGTERM. The pod gets 8 s more, and the sum should fit
  # a spot machine's notice, which can be as short as 30 s.
  graceSeconds: 12
  # Keys and compiled circuits, kept from one pod to the next.
  cache:
    # A 32 or a 64 GiB key takes 47 GB.
    size: 100Gi
    accessMode: ReadWriteMany
    storageClassName: ""
    # A volume source in place of the chart's claim, which user 65532 can write.
    volume: {}
  resources:
    # For a card of 80 GB. Smaller ones keep part of the key in the host's memory: ask for 56Gi.
    requests: {cpu: "4", memory: 8Gi}
  disruptionBudget:
    enabled: true
    maxUnavailable: 25%
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
    - {key: kubernetes.azure.com/scalesetpriority, operator: Equal, value: spot, effect: NoSchedule}
    - {key: karpenter.sh/capacity-type, operator: Equal, value: spot, effect: NoSchedule}
  affinity: {}
  priorityClassName: ""

# Needs KEDA.
autoscaling:
  enabled: true
  minReplicas: 0
  maxReplicas: 10
  # As many workers are wanted as would clear the backlog in this time.
  clearWithin: 10m
  # How long a worker stays after it was last wanted. It must exceed worker.coldStartSeconds.
  holdSeconds: 1800
  pollSeconds: 15

ingress:
  enabled: false
  className: ""
  host: ""
  # Of a Secret with the host's certificate.
  tlsSecretName: ""
  # These add to the chart's own, which size ingress-nginx for large bodies and long polls.
  annotations: {}

# Who may connect to the pods. Where they connect to is not limited.
networkPolicy:
  enabled: false
  # Peers that may call coordinators, besides workers. Add the ingress controller.
  clients:
    - podSelector: {}
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: keda}
  # Peers that may scrape coordinators and workers.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  grafanaDashboard: false
  interval: 30s
  # Those by which your Prometheus selects monitors and rules.
  labels: {}

# One RabbitMQ, one Redis and one S3 store, with generated passwords. They replace `store` and the
# services' entries in `secrets`. Not for production: none has a second copy, or TLS.
trial:
  enabled: false
  storageClassName: ""
  rabbitmq: {image: "rabbitmq:4.2", size: 2Gi}
  redis: {image: "redis:8", size: 2Gi}
  s3: {image: "chrislusf/seaweedfs:4.18", size: 20Gi}
