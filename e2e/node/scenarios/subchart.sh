# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# As a dependency in another chart's namespace, on the host's network, with a stand-in for git-sync over SSH.

mkdir -p shop/{charts,templates}
cp -R "$chart" shop/charts
cat >shop/Chart.yaml <<YAML
{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: verdict, version: "*", condition: verdict.enabled}]}
YAML
cat >shop/values.yaml <<YAML
policies: first
verdict:
  enabled: true
  image: {repository: $image}
  standalone: {replicas: 1}
  hostNetwork: true
  shutdownDelaySeconds: 0
  policyConfigMaps: ["{{ .Release.Name }}-first"]
  gitSync: {repo: "git@git.example.com:policies", secretName: "{{ .Release.Name }}-git", image: "$tools_image"}
YAML
cp "$everything" shop/everything.yaml
cat >shop/templates/inputs.yaml <<'YAML'
apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}-git"}
stringData: {main.yaml: {{ .Files.Get "everything.yaml" | toJson }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-{{ .Values.policies }}"}
data: {main.yaml: "{apiVersion: verdict.dev/v1, kind: Cluster, metadata: {name: default}}"}
YAML

step "it installs"
helm install shop shop --namespace shop --create-namespace >/dev/null
eventually is_enforced

step "it rolls out on its one node, to a ConfigMap that the same upgrade makes"
helm upgrade shop shop --namespace shop --set policies=second --set 'verdict.policyConfigMaps={shop-second}' >/dev/null
rolled_out shop-verdict shop

step "in an outage the host's objects wait, and Verdict's own do not"
stop_verdict() {
  kubectl --namespace shop scale deploy/shop-verdict --replicas 0 >/dev/null
  eventually refused "failed calling webhook" kubectl --namespace shop create configmap shop-settings --dry-run=server
}
stop_verdict
kubectl --namespace shop scale deploy/shop-verdict --replicas 1 >/dev/null
eventually is_enforced
refused "is marked" kubectl --namespace shop label --dry-run=server deploy/shop-verdict forbidden=yes

step "the manual uninstalls it, though the host's deletions are judged and Verdict is down"
stop_verdict
manual install "As a subchart"
eventually none validatingwebhookconfigurations,mutatingwebhookconfigurations
kubectl delete namespace shop --wait=false >/dev/null
