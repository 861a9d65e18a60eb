apiVersion: example.com/v1
kind: Queue
metadata:
  name: jobs
spec:
  broker: nats
  replicas: 1
  retention: 1h
