apiVersion: v2
name: hostplane
description: The operator that hosts Kubernetes control planes as pods
version: 0.1.0
appVersion: 0.1.0
