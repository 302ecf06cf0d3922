apiVersion: v2
name: slipstream
description: An LLM serving cluster that gives the same tokens for the same request
version: 0.1.0
appVersion: 0.1.0
# The first with a preStop hook that sleeps.
kubeVersion: ">=1.30.0-0"
