# What mutating admission must leave alone in the Pods and claims of Kandev's tasks.
apiVersion: verdict.dev/v1
kind: OwnershipPolicy
metadata:
  name: kandev
spec:
  rules:
    - owned:
        - metadata.labels[kandev.ai/*]
        - metadata.labels[app.kubernetes.io/name]
        - metadata.labels[app.kubernetes.io/instance]
        - metadata.labels[app.kubernetes.io/component]
        - metadata.labels[app.kubernetes.io/managed-by]
    - kinds: [Pod, PersistentVolumeClaim]
      owned: [metadata.name, metadata.namespace, "metadata.annotations[kandev.ai/*]"]
      allowOnly: {metadata.ownerReferences: []}
    - kinds: [PersistentVolumeClaim]
      owned:
        - spec.resources.requests[*]
        - spec.resources.limits[*]
        - spec.volumeMode
        - spec.volumeAttributesClassName
        - spec.selector
        - spec.dataSource
        - spec.dataSourceRef
      ownedUnordered: [spec.accessModes]
      ownedIfSet: [spec.storageClassName]
      allowOnly: {metadata.finalizers: [kubernetes.io/pvc-protection]}
    - kinds: [Pod]
      owned:
        - spec.restartPolicy
        - spec.nodeName
        - spec.os
        - spec.automountServiceAccountToken
        - spec.containers[name=$main].command
        - spec.containers[name=$main].args
        - spec.containers[name=$main].workingDir
      allowOnly: {metadata.finalizers: []}
  pod:
    pinnedNodeLabels: [kubernetes.io/os, kubernetes.io/arch]
    reserved:
      env: [HOME, AGENTCTL_*, KANDEV_*]
      ports: [kandev-agentctl, 8765]
      volumes: [kandev-runtime, kandev-auth, kandev-workspace]
      paths: [/opt/kandev, /run/kandev, /workspace]
    grants: {kandev-workspace: /workspace}
