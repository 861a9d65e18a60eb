apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.example.com
spec:
  group: example.com
  names: {kind: Database, plural: databases}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                engine: {type: string}
                replicas: {type: integer, default: 1}
                storage:
                  x-kubernetes-int-or-string: true
                  pattern: '^[0-9.]+([KMGTPE]i|[numkMGTPE])?$'
                version: {type: string}
