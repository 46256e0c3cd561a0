# A trial that needs no GPU, KEDA or Secret: 2 KiB sectors on the CPU, with a test key.
sectorSizes: [2KiB]
keys: {from: generate, test: true}
anonymous: true
trial: {enabled: true}
autoscaling: {enabled: false}
coordinator:
  replicas: 1
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  disruptionBudget: {enabled: false}
worker:
  gpus: 0
  cache: {size: 4Gi, accessMode: ReadWriteOnce}
  resources:
    requests: {cpu: "1", memory: 3Gi}
  disruptionBudget: {enabled: false}
