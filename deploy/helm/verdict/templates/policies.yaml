{{- if ne .Values.mode "adapter" }}
{{- $name := include "verdict.name" . }}
{{- if include "verdict.usesStarter" . }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace $name }}
{{- $files := dig "data" dict (lookup "v1" "ConfigMap" .Release.Namespace (print $name "-policies")) }}
{{- if and $running (not (hasKey $files "starter-policy.yaml")) }}
{{- fail "these values hold no policy, so the upgrade would drop all that are in force: give policies, policyConfigMaps or gitSync.repo" }}
{{- end }}
{{- end }}
{{- with include "verdict.policyFiles" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "verdict.metadata" (list $ "-policies") | nindent 2 }}
data:
  {{- trim . | nindent 2 }}
{{- end }}
{{- else if not (include "verdict.usesStarter" .) }}
{{- fail "an adapter holds no policies: give them to the release whose mode is service" }}
{{- end }}
