apiVersion: sample.test/v1
kind: Gadget
metadata:
  name: part
