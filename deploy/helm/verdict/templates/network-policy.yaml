{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "verdict.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "verdict.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: {{ include "verdict.port" $ }}}]
      {{- with .from }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: {{ $.Values.adminPort }}}]
      {{- with .adminFrom }}
      from: {{ toJson . }}
      {{- end }}
  {{- with .egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
