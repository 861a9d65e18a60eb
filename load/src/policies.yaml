apiVersion: verdict.dev/v1
kind: UpdatePolicy
metadata: {name: deployments}
spec:
  resources: [deployments.apps]
  mutable: [spec.replicas, "spec.template.spec.containers[*].image"]
---
apiVersion: verdict.dev/v1
kind: UpdatePolicy
metadata: {name: settings}
spec: {resources: [configmaps], guard: [data]}
---
apiVersion: verdict.dev/v1
kind: NodeRestrictionPolicy
metadata: {name: kubelets}
spec: {}
---
apiVersion: verdict.dev/v1
kind: NodeBoundPolicy
metadata: {name: agent}
spec:
  serviceAccount: {namespace: agents, name: agent}
  keyPrefixes: [example.com/]
---
apiVersion: verdict.dev/v1
kind: FederatedQuotaPolicy
metadata: {name: quotas}
spec: {}
---
apiVersion: verdict.dev/v1
kind: OwnershipPolicy
metadata: {name: web}
spec:
  rules:
    - owned: ["metadata.labels[*]", spec.restartPolicy, "spec.containers[name=$main].image"]
  pod:
    pinnedNodeLabels: [kubernetes.io/os]
    reserved: {env: [HOME, WEB_*], ports: [8080], volumes: [state], paths: [/var/lib/web]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: pods}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: object.spec.containers.all(c, c.image.matches('^registry[.]example[.]com/.+:[0-9.]+$'))
    - expression: object.spec.containers.all(c, c.?securityContext.?allowPrivilegeEscalation.orValue(true) == false)
    - expression: object.spec.containers.all(c, quantity(c.resources.limits.memory).isLessThan(quantity('8Gi')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: pods}
spec: {policyName: pods, validationActions: [Deny]}
