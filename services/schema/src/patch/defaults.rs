//! The defaults of the built-in types, which Kubernetes' OpenAPI leaves out. What admission plugins add, and
//! what a server allocates, is not here. The end-to-end suite holds this table against a real API server.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde_json::json;
use verdict_value::{Document, Kind, Value};

use super::writer;

/// The whole object, where defaults depend on that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whole {
    Pod { is_on_host_network: bool },
    Claim,
    Other,
}

impl Whole {
    pub fn of(object: Value<'_>) -> Self {
        match object.str_at(&["kind"]) {
            "Pod" => Self::Pod { is_on_host_network: object.is_true_at(&["spec", "hostNetwork"]) },
            "PersistentVolumeClaim" => Self::Claim,
            _ => Self::Other,
        }
    }
}

/// The members that an object of this type gets if it lacks them, as JSON. Those that are objects apply in depth.
pub fn of(type_name: &str, object: Value<'_>, whole: Whole) -> Option<Cow<'static, str>> {
    computed(type_name, object, whole)
        .map(Cow::Owned)
        .or_else(|| fixed(type_name, object.str_at(&["type"])).map(Cow::Borrowed))
}

/// The members that Go writes for this type even when they are zero, with those zeros.
pub fn always_written(type_name: &str) -> Option<Value<'static>> {
    #[expect(clippy::expect_used, reason = "the table is part of the program, and the tests read it")]
    static TABLE: LazyLock<Document<'static>> = LazyLock::new(|| {
        Document::parse(include_bytes!("../../data/always-written.json")).expect("valid JSON")
    });
    TABLE.root().get(type_name)
}

fn fixed(type_name: &str, variant: &str) -> Option<&'static str> {
    let is_rolling = matches!(variant, "" | "RollingUpdate");
    Some(match type_name {
        "core.v1.PodTemplateSpec" | "core.v1.PersistentVolumeClaimTemplate" | "batch.v1.JobTemplateSpec" => {
            r#"{"metadata":{}}"#
        }
        "core.v1.Pod" => r#"{"spec":{"enableServiceLinks":true}}"#,
        "core.v1.PodSpec" => {
            r#"{"dnsPolicy":"ClusterFirst","restartPolicy":"Always","schedulerName":"default-scheduler",
                "securityContext":{},"terminationGracePeriodSeconds":30}"#
        }
        "core.v1.ContainerPort" | "core.v1.EndpointPort" | "networking.v1.NetworkPolicyPort" => {
            r#"{"protocol":"TCP"}"#
        }
        "discovery.v1.EndpointPort" => r#"{"name":"","protocol":"TCP"}"#,
        "core.v1.Probe" => {
            r#"{"timeoutSeconds":1,"periodSeconds":10,"successThreshold":1,"failureThreshold":3}"#
        }
        "core.v1.HTTPGetAction" => r#"{"path":"/","scheme":"HTTP"}"#,
        "core.v1.HTTPHeader" | "core.v1.Sysctl" => r#"{"value":""}"#,
        "core.v1.SleepAction" => r#"{"seconds":0}"#,
        "core.v1.GRPCAction" => r#"{"service":""}"#,
        "core.v1.ObjectFieldSelector" => r#"{"apiVersion":"v1"}"#,
        "core.v1.ResourceFieldSelector" => r#"{"divisor":"0"}"#,
        "core.v1.ConfigMapVolumeSource"
        | "core.v1.SecretVolumeSource"
        | "core.v1.DownwardAPIVolumeSource"
        | "core.v1.ProjectedVolumeSource" => r#"{"defaultMode":420}"#,
        "core.v1.ServiceAccountTokenProjection" => r#"{"expirationSeconds":3600}"#,
        "core.v1.HostPathVolumeSource" => r#"{"type":""}"#,
        "core.v1.PersistentVolumeClaim" => {
            r#"{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{},"status":{"phase":"Pending"}}"#
        }
        "core.v1.PersistentVolumeClaimSpec" => r#"{"volumeMode":"Filesystem","resources":{}}"#,
        "core.v1.PersistentVolumeSpec" => {
            r#"{"volumeMode":"Filesystem","persistentVolumeReclaimPolicy":"Retain"}"#
        }
        "core.v1.Secret" => r#"{"type":"Opaque"}"#,
        "core.v1.ReplicationControllerSpec" | "apps.v1.ReplicaSetSpec" => r#"{"replicas":1}"#,
        "apps.v1.DeploymentSpec" => {
            r#"{"replicas":1,"revisionHistoryLimit":10,"progressDeadlineSeconds":600,"strategy":{}}"#
        }
        "apps.v1.DeploymentStrategy" if is_rolling => {
            r#"{"type":"RollingUpdate","rollingUpdate":{"maxSurge":"25%","maxUnavailable":"25%"}}"#
        }
        "apps.v1.DaemonSetSpec" => r#"{"revisionHistoryLimit":10,"updateStrategy":{}}"#,
        "apps.v1.DaemonSetUpdateStrategy" if is_rolling => {
            r#"{"type":"RollingUpdate","rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}"#
        }
        "apps.v1.StatefulSetSpec" => {
            r#"{"replicas":1,"revisionHistoryLimit":10,"podManagementPolicy":"OrderedReady","serviceName":"",
                "updateStrategy":{},"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain","whenScaled":"Retain"}}"#
        }
        "apps.v1.StatefulSetUpdateStrategy" if variant.is_empty() => {
            r#"{"type":"RollingUpdate","rollingUpdate":{}}"#
        }
        "apps.v1.RollingUpdateStatefulSetStrategy" => r#"{"partition":0}"#,
        "apps.v1.StatefulSetOrdinals" => r#"{"start":0}"#,
        "batch.v1.CronJobSpec" => {
            r#"{"concurrencyPolicy":"Allow","suspend":false,"successfulJobsHistoryLimit":3,"failedJobsHistoryLimit":1}"#
        }
        "batch.v1.PodFailurePolicyOnPodConditionsPattern" => r#"{"status":"True"}"#,
        "autoscaling.v1.HorizontalPodAutoscalerSpec" => r#"{"minReplicas":1}"#,
        "autoscaling.v2.HorizontalPodAutoscalerSpec" => {
            r#"{"minReplicas":1,"metrics":[{"type":"Resource",
                "resource":{"name":"cpu","target":{"type":"Utilization","averageUtilization":80}}}]}"#
        }
        "autoscaling.v2.HorizontalPodAutoscalerBehavior" => {
            r#"{"scaleUp":{"stabilizationWindowSeconds":0,"selectPolicy":"Max",
                "policies":[{"type":"Pods","value":4,"periodSeconds":15},{"type":"Percent","value":100,"periodSeconds":15}]},
                "scaleDown":{"selectPolicy":"Max","policies":[{"type":"Percent","value":100,"periodSeconds":15}]}}"#
        }
        "rbac.v1.RoleRef" => r#"{"apiGroup":"rbac.authorization.k8s.io"}"#,
        "scheduling.v1.PriorityClass" => r#"{"value":0,"preemptionPolicy":"PreemptLowerPriority"}"#,
        "storage.v1.StorageClass" => r#"{"reclaimPolicy":"Delete","volumeBindingMode":"Immediate"}"#,
        "storage.v1.CSIDriverSpec" => {
            r#"{"attachRequired":true,"podInfoOnMount":false,"storageCapacity":false,"requiresRepublish":false,
                "seLinuxMount":false,"fsGroupPolicy":"ReadWriteOnceWithFSType","volumeLifecycleModes":["Persistent"]}"#
        }
        "admissionregistration.v1.ValidatingWebhook" => {
            r#"{"failurePolicy":"Fail","matchPolicy":"Equivalent","namespaceSelector":{},"objectSelector":{},"timeoutSeconds":10}"#
        }
        "admissionregistration.v1.MutatingWebhook" => {
            r#"{"failurePolicy":"Fail","matchPolicy":"Equivalent","namespaceSelector":{},"objectSelector":{},
                "timeoutSeconds":10,"reinvocationPolicy":"Never"}"#
        }
        "admissionregistration.v1.MatchResources" => {
            r#"{"matchPolicy":"Equivalent","namespaceSelector":{},"objectSelector":{}}"#
        }
        "admissionregistration.v1.ValidatingAdmissionPolicySpec"
        | "admissionregistration.v1.MutatingAdmissionPolicySpec" => r#"{"failurePolicy":"Fail"}"#,
        "admissionregistration.v1.RuleWithOperations"
        | "admissionregistration.v1.NamedRuleWithOperations" => r#"{"scope":"*"}"#,
        _ if type_name.ends_with(".v1.ServiceReference") => r#"{"port":443}"#,
        "core.v1.FileKeySelector" => r#"{"optional":false}"#,
        "core.v1.ISCSIVolumeSource" | "core.v1.ISCSIPersistentVolumeSource" => {
            r#"{"iscsiInterface":"default"}"#
        }
        "core.v1.RBDVolumeSource" | "core.v1.RBDPersistentVolumeSource" => {
            r#"{"pool":"rbd","user":"admin","keyring":"/etc/ceph/keyring"}"#
        }
        "core.v1.ScaleIOVolumeSource" | "core.v1.ScaleIOPersistentVolumeSource" => {
            r#"{"storageMode":"ThinProvisioned","fsType":"xfs"}"#
        }
        "core.v1.AzureDiskVolumeSource" => {
            r#"{"cachingMode":"ReadWrite","fsType":"ext4","readOnly":false,"kind":"Shared"}"#
        }
        "certificates.v1.PodCertificateRequestSpec" => r#"{"maxExpirationSeconds":86400}"#,
        "networking.v1.IngressClassParametersReference" => r#"{"scope":"Cluster"}"#,
        "flowcontrol.v1.FlowSchemaSpec" => r#"{"matchingPrecedence":1000}"#,
        "flowcontrol.v1.LimitedPriorityLevelConfiguration" => {
            r#"{"nominalConcurrencyShares":30,"lendablePercent":0}"#
        }
        "flowcontrol.v1.ExemptPriorityLevelConfiguration" => {
            r#"{"nominalConcurrencyShares":0,"lendablePercent":0}"#
        }
        "flowcontrol.v1.QueuingConfiguration" => r#"{"queues":64,"handSize":8,"queueLengthLimit":50}"#,
        "resource.v1.DeviceToleration" => r#"{"operator":"Equal"}"#,
        _ => return None,
    })
}

/// The defaults that depend on other members.
fn computed(type_name: &str, object: Value<'_>, whole: Whole) -> Option<String> {
    let text = |key| object.str_at(&[key]);
    let defaults = match type_name {
        "core.v1.Container" | "core.v1.EphemeralContainer" => {
            let rest = r#""resources":{},"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File""#;
            return Some(format!(r#"{{"imagePullPolicy":"{}",{rest}}}"#, pull_policy(text("image"))));
        }
        "core.v1.ImageVolumeSource" => json!({ "pullPolicy": pull_policy(text("reference")) }),
        "core.v1.Volume" if object.members().all(|(_, source)| source.kind() != Kind::Object) => {
            json!({ "emptyDir": {} })
        }
        "core.v1.ContainerPort" if whole == (Whole::Pod { is_on_host_network: true }) => {
            json!({ "protocol": "TCP", "hostPort": object.at(&["containerPort"])?.as_i64()? })
        }
        "core.v1.PersistentVolumeClaimSpec" if whole == Whole::Claim => return data_sources(object),
        "core.v1.ResourceRequirements" if matches!(whole, Whole::Pod { .. }) => {
            return Some(format!(
                r#"{{"requests":{}}}"#,
                object.at(&["limits"]).filter(|limits| !limits.is_empty())?.raw()
            ));
        }
        "core.v1.LimitRangeItem" if text("type") == "Container" => return container_limits(object),
        "core.v1.Namespace" => json!({
            "metadata": { "labels": { "kubernetes.io/metadata.name": object.str_at(&["metadata", "name"]) } },
            "spec": { "finalizers": ["kubernetes"] },
        }),
        "core.v1.ServicePort" => {
            json!({ "protocol": "TCP", "targetPort": object.at(&["port"]).and_then(Value::as_i64).unwrap_or(0) })
        }
        "core.v1.ServiceSpec" => service(object),
        "batch.v1.Job" => {
            json!({ "metadata": labels_of_template(object, &["metadata", "labels"]), "spec": job(object.at(&["spec"])?) })
        }
        "autoscaling.v1.HorizontalPodAutoscaler"
            if object
                .at(&["metadata", "annotations", "autoscaling.alpha.kubernetes.io/metrics"])
                .is_none() =>
        {
            json!({ "spec": { "targetCPUUtilizationPercentage": 80 } })
        }
        "core.v1.ReplicationController" => json!({
            "metadata": labels_of_template(object, &["metadata", "labels"]),
            "spec": labels_of_template(object, &["spec", "selector"]),
        }),
        "resource.v1.ExactDeviceRequest" | "resource.v1.DeviceSubRequest"
            if text("allocationMode") != "All" =>
        {
            json!({ "allocationMode": "ExactCount", "count": 1 })
        }
        _ if type_name.ends_with(".v1.CustomResourceDefinitionSpec") => {
            let kind = object.str_at(&["names", "kind"]);
            json!({
                "names": { "singular": kind.to_lowercase(), "listKind": format!("{kind}List") },
                "conversion": { "strategy": "None" },
            })
        }
        "networking.v1.NetworkPolicySpec" => {
            let directions = if object.items_at(&["egress"]).len() > 0 {
                &["Ingress", "Egress"][..]
            } else {
                &["Ingress"]
            };
            json!({ "podSelector": {}, "policyTypes": directions })
        }
        "rbac.v1.Subject" if text("kind") != "ServiceAccount" => {
            json!({ "apiGroup": "rbac.authorization.k8s.io" })
        }
        _ => return None,
    };
    Some(defaults.to_string())
}

/// Each of a claim's two fields is filled from the other, unless the source is in another namespace.
fn data_sources(spec: Value<'_>) -> Option<String> {
    let (missing, source) = match ["dataSource", "dataSourceRef"].map(|key| spec.at(&[key])) {
        [Some(source), None] => ("dataSourceRef", source),
        [None, Some(source)] if source.str_at(&["namespace"]).is_empty() => ("dataSource", source),
        _ => return None,
    };
    Some(format!(r#"{{"volumeMode":"Filesystem","resources":{{}},"{missing}":{}}}"#, source.raw()))
}

/// The Pod template's labels, as the last member of this path, unless the object has some there.
fn labels_of_template(object: Value<'_>, path: &[&str; 2]) -> serde_json::Value {
    let labels = object.members_at(&["spec", "template", "metadata", "labels"]);
    let labels: serde_json::Map<_, _> =
        labels.map(|(key, value)| (key.to_owned(), json!(value.as_str()))).collect();
    let is_due = !labels.is_empty() && object.at(path).is_none_or(Value::is_empty);
    if is_due { json!({ path[1]: labels }) } else { json!({}) }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() && !image.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

/// The default limit falls back on the maximum, and the default request on that limit and then on the minimum.
fn container_limits(item: Value<'_>) -> Option<String> {
    let first_of = |keys: &[&str]| {
        let amounts = keys.iter().rev().flat_map(|key| item.members_at(&[key]));
        let amounts: std::collections::BTreeMap<_, _> =
            amounts.map(|(name, amount)| (name, amount.raw())).collect();
        (!amounts.is_empty()).then(|| writer::object(amounts.into_iter()))
    };
    let members = [
        ("default", first_of(&["default", "max"])),
        ("defaultRequest", first_of(&["default", "max", "min"])),
    ];
    Some(writer::object(members.into_iter().filter_map(|(key, json)| Some((key, json?)))))
}

fn service(spec: Value<'_>) -> serde_json::Value {
    let variant = spec.str_at(&["type"]);
    let mut defaults = json!({ "type": "ClusterIP", "sessionAffinity": "None" });
    if variant != "ExternalName" {
        defaults["internalTrafficPolicy"] = "Cluster".into();
    }
    if matches!(variant, "NodePort" | "LoadBalancer") || spec.items_at(&["externalIPs"]).len() > 0 {
        defaults["externalTrafficPolicy"] = "Cluster".into();
    }
    if variant == "LoadBalancer" {
        defaults["allocateLoadBalancerNodePorts"] = true.into();
    }
    if spec.str_at(&["sessionAffinity"]) == "ClientIP" {
        defaults["sessionAffinityConfig"] = json!({ "clientIP": { "timeoutSeconds": 10_800 } });
    }
    defaults
}

fn job(spec: Value<'_>) -> serde_json::Value {
    let has = |key| spec.at(&[key]).is_some();
    let mut defaults = json!({
        "parallelism": 1,
        "backoffLimit": if has("backoffLimitPerIndex") { i32::MAX } else { 6 },
        "completionMode": "NonIndexed",
        "suspend": false,
        "manualSelector": false,
        "podReplacementPolicy": if has("podFailurePolicy") { "Failed" } else { "TerminatingOrFailed" },
    });
    if !has("parallelism") {
        defaults["completions"] = 1.into();
    }
    defaults
}
