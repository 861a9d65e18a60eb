operation: CREATE
base:
  apiVersion: policy.karmada.io/v1alpha1
  kind: FederatedResourceQuota
  metadata: {name: research}
  spec:
    overall: {cpu: 10, memory: 1Ti}
    staticAssignments:
      - {clusterName: east, hard: {cpu: 6, memory: 512Gi}}
      - {clusterName: west, hard: {cpu: 4000m, memory: 0.5Ti}}
cases:
  - name: the assignments add up to the total
    allowed: true
  - name: the total is one millicore short
    patch: {spec: {overall: {cpu: 9999m}}}
    allowed: false
    fields: ["spec.overall[cpu]"]
  - name: a cluster gets a resource that has no total
    patch: [{op: add, path: /spec/staticAssignments/1/hard/pods, value: 100}]
    allowed: false
    fields: ["spec.staticAssignments[1].hard[pods]"]
  - name: a cluster is named twice
    patch: [{op: replace, path: /spec/staticAssignments/1/clusterName, value: east}]
    allowed: true
    warnings: 1
