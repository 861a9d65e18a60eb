# What may change in a CacheRuntime once it exists.
apiVersion: verdict.dev/v1
kind: UpdatePolicy
metadata:
  name: cacheruntime
spec:
  resources: [cacheruntimes.data.fluid.io]
  guard: [spec]
  mutable:
    - spec.master.replicas
    - spec.master.runtimeVersion.image
    - spec.master.runtimeVersion.imageTag
    - spec.master.resources
    - spec.worker.replicas
    - spec.worker.runtimeVersion.image
    - spec.worker.runtimeVersion.imageTag
    - spec.worker.resources
  presence: # Fluid's own pointers that can hold a zero
    - spec.worker.tieredStore.levels[*].processMemory
    - spec.worker.tieredStore.levels[*].emptyDir
    - spec.worker.tieredStore.levels[*].hostPath.type
    - spec.client.tieredStore.levels[*].processMemory
    - spec.client.tieredStore.levels[*].emptyDir
    - spec.client.tieredStore.levels[*].hostPath.type
  message: To change anything else, delete the CacheRuntime and create it again.
---
# Fluid's CSI DaemonSet labels its own Node. A stolen token must reach no other Node, and no other key.
apiVersion: verdict.dev/v1
kind: NodeBoundPolicy
metadata:
  name: fluid-csi
spec:
  serviceAccount: {namespace: fluid-system, name: fluid-csi}
  keyPrefixes: [fluid.io/]
