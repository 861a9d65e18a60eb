# What a first install runs until it is given policies. It blocks nothing.
apiVersion: verdict.dev/v1
kind: UpdatePolicy
metadata:
  name: starter-reclaim-policy
spec:
  resources: [persistentvolumes]
  guard: [spec.persistentVolumeReclaimPolicy]
  action: Warn
  message: With the reclaim policy Delete, deleting the claim deletes the data.
