# Manifests as people write them: no defaults, some zero values, and quantities as numbers.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null}
spec:
  paused: false
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec:
      hostNetwork: false
      serviceAccountName: web
      automountServiceAccountToken: false
      tolerations: [{key: a, operator: Exists, value: "", effect: NoExecute, tolerationSeconds: 0}]
      initContainers: [{name: setup, image: "registry:5000/setup", imagePullPolicy: ""}]
      containers:
        - name: app
          image: web:1
          args: []
          ports: [{containerPort: 80, hostPort: 0}]
          env:
            - {name: EMPTY, value: ""}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          resources: {limits: {cpu: 0.5, memory: 1024Mi}}
          securityContext: {privileged: false, runAsUser: 0}
          livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: X-Empty, value: ""}]}, initialDelaySeconds: 0}
          readinessProbe: {grpc: {port: 81}}
          volumeMounts: [{name: config, mountPath: /etc/web, readOnly: false}]
      volumes:
        - {name: config, configMap: {name: web}}
        - {name: secret, secret: {secretName: web}}
        - {name: host, hostPath: {path: /var/log}}
        - {name: scratch}
        - {name: claim, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}
        - name: mixed
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
status: {}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:latest"}]}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: agent, image: "agent:1"}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "run:1"}]}}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "run:1"}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: single}
spec: {tolerations: [{key: a, operator: Exists}], containers: [{name: app, image: "web:1", resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 100m}}}]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, sessionAffinity: ClientIP, clusterIP: "", ports: [{port: 80, nodePort: null}]}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {user: YWRh}
stringData: {password: MARKER}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}], egress: [{ports: [{port: 53}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: User, name: ada}, {kind: ServiceAccount, name: web, apiGroup: ""}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, behavior: {scaleDown: {stabilizationWindowSeconds: 0}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: limited}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: limited}
spec: {limits: [{type: Container, max: {cpu: 2}, min: {memory: 1Mi}}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: example.com/fast
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: fast.example.com}
spec: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: idle}
webhooks:
  - name: idle.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: default, name: idle}}
    rules: [{apiGroups: [idle.example.com], apiVersions: [v1], operations: [CREATE], resources: [nothings]}]
