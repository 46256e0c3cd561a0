apiVersion: v2
name: tenfold
description: A distributed GPU prover for Filecoin's proof of replication
type: application
version: 0.2.0
appVersion: 0.2.0
# The coordinator's preStop hook uses the `sleep` action, which needs Kubernetes 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [filecoin, porep, groth16, gpu]
