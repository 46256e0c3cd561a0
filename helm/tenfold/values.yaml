# docs/kubernetes.md explains these values. examples/ has one set for a trial and one for production.

# The sector sizes that coordinators accept and that every worker proves.
sectorSizes: [32GiB]

keys:
  # Where the keys come from.
  #   fetch: download Filecoin's official keys, from its trusted setup ceremony.
  #   present: they are in the volumes already.
  #   generate: make test keys as pods start. This suits only 2KiB, and needs `test: true`.
  from: fetch
  # IPFS gateways or buckets to fetch from, with commas between them, in place of the public
  # gateways. A bucket's credentials go in `env`.
  source: ""
  # Accept keys other than Filecoin's official ones. The chain rejects their proofs.
  test: false

logs:
  level: info
  format: json

# Where credentials are read from: keys of a Secret that you create, called `name`. An entry can
# use another Secret, as in {name: redis, key: url}.
secrets:
  name: tenfold
  amqpUrl: {key: amqp-url}
  # The workers' URL. Its RabbitMQ user should be allowed only to consume.
  workerAmqpUrl: {key: worker-amqp-url}
  redisUrl: {key: redis-url}
  accessKeyId: {key: aws-access-key-id}
  secretAccessKey: {key: aws-secret-access-key}
  # The file that `tenfold tokens` writes.
  tokens: {key: tokens}
  # The key of its limits file in the same Secret, if any token of that file has limits.
  tokenLimitsKey: ""
  # A token from that file with the role worker.
  workerToken: {key: worker-token}
  # A token from that file with the role viewer, for KEDA and Prometheus.
  viewerToken: {key: viewer-token}

# Run without tokens. Anyone who reaches a coordinator is then an admin.
anonymous: false

store:
  url: s3://tenfold
  region: us-east-1
  # The S3 endpoint, for a store other than AWS's.
  endpoint: ""
  # The S3 endpoint that workers use, if it differs from the coordinators'.
  publicEndpoint: ""
  # Use the pod's cloud identity in place of access keys: see coordinator.serviceAccountName. With
  # an az:// store, the coordinators also get the label that AKS's workload identity needs.
  ambientCredentials: false

imagePullSecrets: []

coordinator:
  image:
    repository: tenfold-coordinator
    # If this is empty, the chart's appVersion is used.
    tag: ""
    pullPolicy: IfNotPresent
  replicas: 2
  maxBodyMiB: 768
  # A volume source for the verifying keys and the SRS (the parameters for aggregating proofs).
  # Without one, each new pod downloads them.
  keysVolume: {}
  # How long a new pod may take to get its keys and to reach RabbitMQ, Redis and the store.
  startupSeconds: 600
  service:
    type: ClusterIP
    port: 7710
    annotations: {}
  # An existing Kubernetes service account for the coordinators' pods.
  serviceAccountName: ""
  resources:
    requests: {cpu: "1", memory: 1Gi}
    # Checking a submission takes up to four times its size, so keep this above 4 × maxBodyMiB. A
    # WindowPoSt is checked beside the sealing, so add four times the largest that you send.
    limits: {memory: 4Gi}
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  # Any other setting, such as {name: TENFOLD_RETENTION, value: 48h}: see docs/configuration.md.
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

worker:
  # What these workers prove: any of porep, snap, window-post and winning-post.
  kinds: [porep]
  image:
    repository: tenfold-worker
    tag: ""
    pullPolicy: IfNotPresent
  # The GPUs of each pod. With 0, the worker proves on the CPU.
  gpus: 1
  # A limit on the memory used on each GPU, such as 16GiB.
  gpuMemory: ""
  runtimeClassName: ""
  # An existing Kubernetes service account, such as one that may read a bucket of keys.
  serviceAccountName: ""
  # The number of workers when autoscaling is off.
  replicas: 1
  # The usual time from a new pod to its first proof, including the key's download. A pod that
  # needs four times as long is restarted.
  coldStartSeconds: 900
  # How long running proofs may take after SIGTERM. The pod gets 8 s more, and the sum should fit
  # a spot machine's notice, which can be as short as 30 s.
  graceSeconds: 12
  # The volume for keys and compiled circuits.
  cache:
    # The proving keys for 32 and 64 GiB sectors take just under 48 GB each for PoRep, 36 GB for
    # SnapDeals and 63 GB for WindowPoSt.
    size: 100Gi
    # PerPod: each pod gets a volume of its own, and downloads its keys. Any storage class will do.
    # ReadWriteMany: all pods share one volume, so a new pod downloads nothing. It needs a class of
    #   shared storage, which the default classes of EKS, GKE and AKS are not.
    # ReadWriteOnce: all pods share one volume, and so must run on one node.
    # If this is empty, a shared volume that is bound already is kept. Otherwise the mode is
    # ReadWriteMany if storageClassName is set or keys.from is `present`, and PerPod if not.
    accessMode: ""
    storageClassName: ""
    # A volume source to use in place of the chart's claim. User 65532 must be able to write to it.
    volume: {}
  resources:
    # These suit a GPU of 80 GB. With a smaller one, part of the key stays in host memory: ask for 56Gi.
    requests: {cpu: "4", memory: 8Gi}
  disruptionBudget:
    enabled: true
    maxUnavailable: 25%
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
    - {key: kubernetes.azure.com/scalesetpriority, operator: Equal, value: spot, effect: NoSchedule}
    - {key: karpenter.sh/capacity-type, operator: Equal, value: spot, effect: NoSchedule}
  affinity: {}
  priorityClassName: ""

# Scales the workers with the backlog. It needs KEDA.
autoscaling:
  enabled: true
  minReplicas: 0
  maxReplicas: 10
  # The autoscaler asks for enough workers to clear the backlog in this time.
  clearWithin: 10m
  # If a backlog lasts longer, as when a node sends a few sectors at a time, it asks for enough
  # workers for a job to take this long.
  targetWait: 30s
  # How long a worker stays after it was last needed. It must exceed worker.coldStartSeconds.
  holdSeconds: 1800
  pollSeconds: 15

# Further sets of workers, by name, such as one for PoSt on machines that are not reclaimed. Each has
# the values of `worker` and `autoscaling`, with its own laid over them:
#   post:
#     worker: {kinds: [window-post, winning-post]}
#     autoscaling: {minReplicas: 2}
pools: {}

# Bridges to storage providers' nodes, by name. Each runs the coordinators' image.
#   f01000:
#     # curio, lotus-worker or lotus, and any further flags of that `tenfold bridge` command.
#     node: lotus-worker
#     args: [--max-calls=64]
#     # The Secret and the key that hold a token with the role submitter.
#     token: {name: f01000, key: token}
#     # The peers that may call it, as in a NetworkPolicy. Only lotus-worker checks its callers itself,
#     # so the others need this.
#     allowFrom: [{ipBlock: {cidr: 10.0.0.7/32}}]
#     service: {type: ClusterIP, annotations: {}}
#     # For lotus-worker: the Secret and the key of MINER_API_INFO, the address at which the miner
#     # reaches the Service if that is not its name in the cluster, and the volume for open calls.
#     minerApiInfo: {name: f01000, key: miner-api-info}
#     advertise: 10.0.1.5:7713
#     size: 10Gi
#     storageClassName: ""
# A bridge also takes resources, env, podAnnotations, podLabels, nodeSelector, tolerations, affinity and
# priorityClassName.
bridges: {}

# Reaches the coordinators from outside through a Gateway. It needs the Gateway API, 1.2 or later.
httpRoute:
  enabled: false
  # The Gateway, such as {name: public, namespace: gateways, sectionName: https}. It holds the TLS
  # certificate, and must allow routes from this namespace.
  parentRefs: []
  hostnames: []
  # The limit on a request, which must cover a slow upload and the longest long poll, 300 s. Leave it
  # empty for a Gateway that does not support timeouts in a route, and set one in the Gateway's way.
  timeout: 1h
  annotations: {}

# The same through an Ingress. Let its controller pass bodies of coordinator.maxBodyMiB, and wait 360 s
# for an answer.
ingress:
  enabled: false
  className: ""
  host: ""
  # An existing Secret with the host's TLS certificate.
  tlsSecretName: ""
  # Added to the chart's own annotations. Those configure ingress-nginx, which has been retired, and
  # which you should replace.
  annotations: {}

# Limits incoming connections to the pods. Outgoing connections are not limited.
networkPolicy:
  enabled: false
  # Peers that may call coordinators, besides workers. Add the Gateway or the ingress controller.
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
  # The labels by which your Prometheus selects ServiceMonitors and rules.
  labels: {}

# One RabbitMQ, one Redis and one S3 store, with generated passwords. They replace `store` and the
# services' entries in `secrets`. Not for production: they have no replicas and no TLS.
trial:
  enabled: false
  storageClassName: ""
  rabbitmq: {image: "rabbitmq:4.3", size: 2Gi}
  redis: {image: "redis:8", size: 2Gi}
  s3: {image: "chrislusf/seaweedfs:4.18", size: 20Gi}
