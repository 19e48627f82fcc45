apiVersion: v2
name: sample
version: 1.0.0
dependencies:
  - {name: part, version: 1.0.0, condition: part.enabled}
