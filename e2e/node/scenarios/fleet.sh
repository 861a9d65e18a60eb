# shellcheck shell=bash disable=SC2154,SC2016 # lib.sh sets the variables, and sed reads the dollar sign
# A service and an adapter by the manual, their certificates renewed, a reboot, and a rollout under load to a follower.

cat "$everything" - >main.yaml <<YAML
---
{apiVersion: verdict.dev/v1, kind: Cluster, metadata: {name: east}}
YAML

step "the manual installs both, in one cluster"
eventually none namespace "$namespace"
manual fleet "Installing the service" '/verdict serve /d'
manual fleet "Adding a cluster" '/create namespace/d; /verdict adapter /,$d; s/verdict.example.com/verdict-service.verdict-system.svc/'
rolled_out verdict-service
rolled_out verdict
eventually is_enforced

step "the manual renews both certificates"
before=$(cat pki/server/tls.crt pki/clusters/east/tls.crt)
manual fleet "Renewing certificates"
for pair in verdict-service-tls=server verdict-client-tls=clusters/east; do
  stored=$(kubectl --namespace "$namespace" get secret "${pair%=*}" --output 'jsonpath={.data.tls\.crt}' | base64 -d)
  [[ $stored == "$(<"pki/${pair#*=}/tls.crt")" && $before != *"$stored"* ]] || fail "${pair%=*} was not renewed"
done

step "both come back after a reboot"
# Until the kubelet reports again, each Pod shows as ready from before.
are_back() {
  local states
  states=$(kubectl --namespace "$namespace" get pods --output 'jsonpath={range ..containerStatuses[*]}({.restartCount} {.ready}){end}')
  echo "$states"
  [[ $states && $states != *"(0 "* && $states != *false* ]]
}
reboot_node
eventually are_back
rolled_out verdict-service
rolled_out verdict
eventually is_enforced

step "under load, the service rolls out and the adapter becomes a follower"
start_load
# Fewer replicas make fewer steps, and each must still be seamless.
helm upgrade verdict-service "$chart" --namespace "$namespace" --reuse-values --set service.replicas=1,logLevel=warn >/dev/null
helm upgrade verdict "$chart" --namespace "$namespace" --reuse-values --set mode=follower,standalone.replicas=1 >/dev/null
rolled_out verdict-service
rolled_out verdict
end_load

step "the follower goes on without the service"
helm uninstall verdict-service --namespace "$namespace" >/dev/null
kubectl --namespace "$namespace" delete pods --all --grace-period=1 >/dev/null
eventually is_enforced

uninstall "$namespace" verdict
