//! The serving certificate that an adapter's replicas share through a Secret.

use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use verdict_cluster::{Api, ApiError, Target, Verb};
use verdict_runtime::certs::BACKDATING;
use verdict_runtime::tls::{Callers, Identity};

use super::{FIELD_MANAGER, Registration, bundle, fetch, serving};

pub fn target(registration: &Registration) -> Target<'_> {
    Target {
        api_version: "v1",
        plural: "secrets",
        namespace: &registration.namespace,
        name: &registration.secret,
        subresource: "",
    }
}

/// How long until an identity should be replaced: at two thirds of its life.
pub fn time_to_renewal(identity: &Identity) -> Duration {
    let Some(certificate) = identity.certificate() else { return Duration::ZERO };
    let issued = certificate.not_before + BACKDATING.as_secs() as i64;
    let due = u64::try_from(issued + (certificate.not_after - issued) * 2 / 3).unwrap_or(0);
    (SystemTime::UNIX_EPOCH + Duration::from_secs(due)).duration_since(SystemTime::now()).unwrap_or_default()
}

/// The Secret's identity, after making or renewing it if that is due. Of replicas that try at once, one wins and
/// the others get a conflict.
pub async fn ensure(
    api: &Api,
    registration: &Registration,
    owners: Option<&Value>,
) -> Result<Identity, ApiError> {
    let target = target(registration);
    let mut secret = match fetch(api, &target).await? {
        Some(secret) => secret,
        None => {
            let empty = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": target.name, "ownerReferences": owners } });
            super::parse(&api.send(Verb::APPLY, &target, &[FIELD_MANAGER], empty.to_string().into()).await?)?
        }
    };
    let part = |key: &str| {
        secret["data"][key].as_str().and_then(|text| STANDARD.decode(text).ok()).unwrap_or_default()
    };
    let stored = Identity { chain: part("tls.crt"), key: part("tls.key"), authorities: part("ca.crt") };
    let (host, stored_hosts) =
        (registration.host(), stored.certificate().map(|certificate| certificate.hosts).unwrap_or_default());
    let is_usable = stored_hosts.contains(&host)
        && !stored.authorities.is_empty()
        && stored.server_config(Callers::Any).is_ok();
    if is_usable && !time_to_renewal(&stored).is_zero() {
        return Ok(stored);
    }
    // During a change of address, replicas with the old one must not replace the certificate again.
    const MAX_HOSTS: usize = 4;
    let hosts: Vec<String> = [host.clone()]
        .into_iter()
        .chain(stored_hosts.into_iter().filter(|old| *old != host))
        .take(MAX_HOSTS)
        .collect();
    let mut renewed = serving::generate(&hosts, registration.certificate_lifetime)
        .map_err(|error| ApiError::Other(error.to_string()))?;
    // Replicas serve the old certificate until the API server knows the new CA, so both stay trusted.
    renewed.authorities.extend(
        bundle::certificates(&stored.authorities).first().into_iter().flat_map(|previous| previous.bytes()),
    );
    for (key, value) in
        [("tls.crt", &renewed.chain), ("tls.key", &renewed.key), ("ca.crt", &renewed.authorities)]
    {
        secret["data"][key] = STANDARD.encode(value).into();
    }
    api.send(Verb::Update, &target, &[FIELD_MANAGER], secret.to_string().into()).await?;
    tracing::info!(secret = target.name, "issued a serving certificate");
    Ok(renewed)
}
