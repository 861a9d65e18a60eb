//! The Node labels that only an administrator may set, since workloads are placed by them.

const RESERVED_DOMAINS: [&str; 2] = ["kubernetes.io", "k8s.io"];
const KUBELET_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
const KUBELET_KEYS: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

pub fn is_reserved(key: &str) -> bool {
    let Some((domain, _)) = key.split_once('/') else { return false };
    let is_under = |parent: &&str| {
        domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    RESERVED_DOMAINS.iter().any(is_under)
        && !KUBELET_DOMAINS.iter().any(is_under)
        && !KUBELET_KEYS.contains(&key)
}

/// [`is_reserved`] as CEL on the variable `key`.
pub fn is_reserved_condition(key: &str) -> String {
    let is_under = |domains: [&str; 2]| {
        format!("{key}.matches('^([^/]*[.])?({})/')", domains.join("|").replace('.', "[.]"))
    };
    format!(
        "{} && !{} && !({key} in ['{}'])",
        is_under(RESERVED_DOMAINS),
        is_under(KUBELET_DOMAINS),
        KUBELET_KEYS.join("','")
    )
}
