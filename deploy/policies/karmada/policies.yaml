# A FederatedResourceQuota is well formed, and its assignments fit its total.
apiVersion: verdict.dev/v1
kind: FederatedQuotaPolicy
metadata:
  name: karmada
spec: {}
