apiVersion: v2
name: verdict
description: Admission control for one Kubernetes cluster or a fleet
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [admission, policy, webhook]
annotations:
  licenses: Apache-2.0
