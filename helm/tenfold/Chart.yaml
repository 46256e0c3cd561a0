apiVersion: v2
name: tenfold
description: A distributed GPU prover for Filecoin's proof of replication
type: application
version: 0.1.0
appVersion: 0.1.0
# For the sleep before a coordinator stops.
kubeVersion: ">=1.30.0-0"
keywords: [filecoin, porep, groth16, gpu]
