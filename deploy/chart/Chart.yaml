apiVersion: v2
name: theseus
description: The Theseus worker, which replaces a cluster's nodes through Temporal workflows
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.27.0-0'
