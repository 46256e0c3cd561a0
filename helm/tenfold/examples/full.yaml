# Production, with every option on: two cards of 24 GB for each worker.
sectorSizes: [512MiB, 32GiB]
keys:
  source: https://ipfs.example.com/ipfs/,https://mirror.example.com/ipfs/
secrets:
  redisUrl: {name: redis, key: url}
store:
  url: s3://proofs/tenfold
  region: eu-west-1
  endpoint: https://s3.internal.example.com
  publicEndpoint: https://s3.example.com
  ambientCredentials: true
imagePullSecrets: [{name: registry}]
coordinator:
  image: {repository: registry.example.com/tenfold-coordinator}
  replicas: 3
  maxBodyMiB: 512
  keysVolume: {persistentVolumeClaim: {claimName: tenfold-verifying-keys}}
  serviceAccountName: tenfold-store
  env:
    - {name: TENFOLD_RETENTION, value: 48h}
    - {name: SSL_CERT_DIR, value: /authorities}
  volumes: [{name: authorities, configMap: {name: authorities}}]
  volumeMounts: [{name: authorities, mountPath: /authorities, readOnly: true}]
worker:
  image: {repository: registry.example.com/tenfold-worker}
  kinds: [porep, snap]
  gpus: 2
  gpuMemory: 22GiB
  runtimeClassName: nvidia
  podLabels: {team: sealing}
  cache: {size: 128Gi, accessMode: ReadWriteMany, storageClassName: shared}
  resources:
    requests: {cpu: "8", memory: 56Gi}
  env: [{name: TENFOLD_BATCH, value: "2"}]
  nodeSelector: {nvidia.com/gpu.present: "true"}
autoscaling: {maxReplicas: 40, clearWithin: 15m}
pools:
  # Two machines that are always there, and are not spot machines.
  post:
    worker:
      kinds: [window-post, winning-post]
      gpus: 1
      resources:
        requests: {memory: 72Gi}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      disruptionBudget: {maxUnavailable: 1}
    autoscaling: {minReplicas: 2, maxReplicas: 4}
bridges:
  f01000:
    node: lotus-worker
    args: [--window-post, --winning-post]
    token: {name: f01000, key: token}
    minerApiInfo: {name: f01000, key: miner-api-info}
  f02000:
    node: curio
    args: [--all-kinds]
    token: {name: f02000, key: token}
    allowFrom: [{podSelector: {matchLabels: {app: curio}}}]
httpRoute:
  enabled: true
  parentRefs: [{name: public, namespace: gateways, sectionName: https}]
  hostnames: [prover.example.com]
ingress:
  enabled: true
  className: internal
  host: prover.internal.example.com
  tlsSecretName: prover-tls
networkPolicy:
  enabled: true
  clients:
    - namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: [keda, gateways, ingress, lotus]}
monitoring:
  serviceMonitor: true
  rules: true
  grafanaDashboard: true
  labels: {release: prometheus}
