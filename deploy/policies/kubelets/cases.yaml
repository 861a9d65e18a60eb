user: {username: "system:node:node-a", groups: ["system:nodes"]}
base: {apiVersion: v1, kind: Node, metadata: {name: node-a}}
objects:
  - apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, uid: web-uid}
    spec:
      nodeName: node-a
      volumes: [{name: token, projected: {sources: [{serviceAccountToken: {audience: vault, path: token}}]}}]
  - {apiVersion: v1, kind: Pod, metadata: {name: db, namespace: default, uid: db-uid}, spec: {nodeName: node-b}}
cases:
  - name: a kubelet labels its own Node
    patch: {metadata: {labels: {topology.kubernetes.io/zone: north}}}
    allowed: true
  - name: it claims a label that administrators place workloads by
    patch: {metadata: {labels: {node-restriction.kubernetes.io/trusted: "true"}}}
    allowed: false
    fields: ["metadata.labels[node-restriction.kubernetes.io/trusted]"]
  - name: it deletes another Node
    operation: DELETE
    old: {apiVersion: v1, kind: Node, metadata: {name: node-b}}
    allowed: false
    fields: [metadata.name]
  - name: it gets a token that one of its Pods uses
    subresource: token
    object:
      apiVersion: authentication.k8s.io/v1
      kind: TokenRequest
      metadata: {name: web}
      spec: {audiences: [vault], boundObjectRef: {apiVersion: v1, kind: Pod, name: web, uid: web-uid}}
    allowed: true
  - name: it asks for the token of another node's Pod
    subresource: token
    object:
      apiVersion: authentication.k8s.io/v1
      kind: TokenRequest
      metadata: {name: db}
      spec: {audiences: [vault], boundObjectRef: {apiVersion: v1, kind: Pod, name: db, uid: db-uid}}
    allowed: false
    fields: [spec.boundObjectRef]
