{{- $labels := merge (include "verdict.labels" . | fromYaml) .Values.monitoring.labels }}
{{- $metadata := dict "name" (include "verdict.name" .) "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels:
      {{- include "verdict.selector" . | nindent 6 }}
  endpoints:
    # The label `cluster` of the service's metrics is the caller, not where the Pod runs.
    - {port: admin, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "verdict.name" . }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  verdict.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
