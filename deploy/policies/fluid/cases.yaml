base:
  apiVersion: data.fluid.io/v1alpha1
  kind: CacheRuntime
  metadata: {name: training-data}
  spec:
    runtimeClassName: fast
    master: {replicas: 1}
    worker:
      replicas: 2
      runtimeVersion: {image: registry.example.com/cache, imageTag: "1.0"}
cases:
  - name: workers are scaled and upgraded
    patch: {spec: {worker: {replicas: 5, runtimeVersion: {imageTag: "1.1"}}}}
    allowed: true
  - name: a finalizer is added
    patch: {metadata: {finalizers: [example.com/cleanup]}}
    allowed: true
  - name: the runtime class is swapped along with a scale
    patch: {spec: {runtimeClassName: slow, worker: {replicas: 5}}}
    allowed: false
    fields: [spec.runtimeClassName]
---
user:
  username: system:serviceaccount:fluid-system:fluid-csi
  extra: {authentication.kubernetes.io/node-name: [node-a]}
base: {apiVersion: v1, kind: Node, metadata: {name: node-a}}
cases:
  - name: the CSI plugin labels its own Node
    patch: {metadata: {labels: {fluid.io/f-default-training-data: "true"}}}
    allowed: true
  - name: it labels another Node
    base: {apiVersion: v1, kind: Node, metadata: {name: node-b}}
    patch: {metadata: {labels: {fluid.io/f-default-training-data: "true"}}}
    allowed: false
    fields: [metadata.name]
  - name: it cordons its own Node
    patch: {spec: {unschedulable: true}}
    allowed: false
    fields: [spec.unschedulable]
  - name: its token is bound to no node
    user: system:serviceaccount:fluid-system:fluid-csi
    patch: {metadata: {labels: {fluid.io/f-default-training-data: "true"}}}
    allowed: false
    messageContains: bound to no node
