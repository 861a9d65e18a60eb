# A kubelet touches only its own Node and the Pods that run there. Each adapter finds out its cluster's API audiences.
apiVersion: verdict.dev/v1
kind: NodeRestrictionPolicy
metadata:
  name: kubelets
spec: {}
