apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      subresources: {scale: {specReplicasPath: .spec.count}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                count: {type: integer}
                enabled: {type: boolean}
                mode: {type: string, default: fast, enum: [fast, safe]}
                interval: {type: string}
                since: {type: string, format: date-time}
                size: &quantity {x-kubernetes-int-or-string: true, pattern: "^[0-9.]+([KMGTPE]i|[mkM])?$"}
                port: {x-kubernetes-int-or-string: true}
                limits: {type: object, additionalProperties: *quantity}
                options: {type: object, additionalProperties: {type: string}}
                args: {type: array, items: {type: string}}
                zones: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                spans:
                  type: array
                  x-kubernetes-list-type: set
                  items: {type: object, properties: {size: *quantity, shared: {type: boolean}}}
                listeners:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [number, transport]
                  items:
                    type: object
                    properties: {number: {type: integer}, transport: {type: string, default: TCP}, backend: {type: string}}
                retry: {type: object, properties: {attempts: {type: integer, default: 3}, jitter: {type: boolean}}}
                backup:
                  type: object
                  required: [target]
                  properties:
                    paused: {type: boolean}
                    verify: {type: boolean}
                    target: {type: object, required: [remote], properties: {remote: {type: boolean}, url: {type: string}}}
                tolerations:
                  type: array
                  items:
                    type: object
                    properties:
                      {key: {type: string}, operator: {type: string}, value: {type: string}, effect: {type: string},
                       tolerationSeconds: {type: integer}}
                raw: {type: object, x-kubernetes-preserve-unknown-fields: true}
