mainContainer: agent
desired:
  apiVersion: v1
  kind: Pod
  metadata: {name: task, namespace: agents, labels: {kandev.ai/task-id: "7"}}
  spec:
    containers:
      - name: agent
        image: registry.example.com/agent
        command: [/opt/kandev/agentctl]
        volumeMounts: [{name: kandev-workspace, mountPath: /workspace}]
    volumes: [{name: kandev-workspace, emptyDir: {}}]
cases:
  - name: a mesh adds its sidecar
    patch: [{op: add, path: /spec/containers/0, value: {name: proxy, image: proxy}}]
    allowed: true
  - name: the sidecar mounts the workspace
    patch:
      - op: add
        path: /spec/containers/-
        value: {name: proxy, image: proxy, volumeMounts: [{name: kandev-workspace, mountPath: /data}]}
    allowed: false
    fields: ["spec.containers[name=proxy].volumeMounts"]
  - name: the command is wrapped
    patch: [{op: add, path: /spec/containers/0/command/0, value: /inject/wrapper}]
    allowed: false
    fields: ["spec.containers[name=agent].command"]
---
desired:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: task-workspace, namespace: agents}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2048Mi}}}
cases:
  - name: the server picks a class, adds its finalizer and respells the size
    patch:
      metadata: {finalizers: [kubernetes.io/pvc-protection]}
      spec: {storageClassName: standard, resources: {requests: {storage: 2Gi}}}
    allowed: true
  - name: the claim is filled from another
    patch: {spec: {dataSource: {kind: PersistentVolumeClaim, name: planted}}}
    allowed: false
    fields: [spec.dataSource, spec.dataSourceRef]
