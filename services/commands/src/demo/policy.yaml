apiVersion: verdict.dev/v1
kind: UpdatePolicy
metadata:
  name: databases
spec:
  resources: [databases.example.com]
  mutable:
    - spec.replicas
    - spec.version
  message: To change the engine or the storage, restore a backup into a new Database.
