//! One pass of registration: find the certificate, publish the configuration, and serve what is trusted.

use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use verdict_cluster::{Api, ApiError, Target, Verb};
use verdict_proto::Plan;
use verdict_runtime::tls::Identity;

use super::serving::{self, Serving};
use super::{FIELD_MANAGER, Registration, bundle, configuration, fetch, secret};
use crate::metrics::REGISTRATION;

/// While this annotation is `true`, the adapter leaves the configuration alone.
const PAUSED: &str = "verdict.dev/paused";
/// The policy set that the entries are from, and when the service loaded it.
const REVISION: &str = "verdict.dev/revision";
const LOADED_AT: &str = "verdict.dev/loaded-at";
/// A digest of the bundle as an adapter wrote it. Only such a bundle's CAs are kept by another.
const BUNDLE_DIGEST: &str = "verdict.dev/ca-digest";

const RESYNC_INTERVAL: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long a Plan defers to entries from a newer one. It outlasts the kubelet's delay in updating a ConfigMap.
const DEFERENCE: Duration = Duration::from_secs(120);
/// How long every API server is given to learn of a new CA.
const TRUST_DELAY: Duration = Duration::from_secs(3);
/// An adapter that has nothing to serve yet waits no longer than this for the API server.
const STARTUP_PATIENCE: Duration = Duration::from_secs(5);

pub struct Registrar<'a> {
    api: &'a Api,
    registration: &'a Registration,
    pub serving: Serving,
    foreign: bundle::Foreign,
    /// The identity that is not served yet, and since when the configuration has trusted it.
    trusted_since: Option<(Identity, Instant)>,
    /// The newer revision that the configuration is from, and since when.
    deferring_since: Option<(String, Instant)>,
    last_problems: Vec<String>,
}

/// How the configuration stands after a pass.
#[derive(PartialEq)]
enum Published {
    /// It trusts the identity, and did before this pass.
    Unchanged,
    /// It trusts the identity since this pass.
    NewBundle,
    /// It has no entry, so there is no one to surprise.
    Nothing,
    Paused,
}

impl<'a> Registrar<'a> {
    pub fn new(api: &'a Api, registration: &'a Registration, serving: Serving) -> Self {
        Self {
            api,
            registration,
            serving,
            foreign: Default::default(),
            trusted_since: None,
            deferring_since: None,
            last_problems: Vec::new(),
        }
    }

    /// Returns when to do it again at the latest. Whatever fails, the adapter ends up serving.
    pub async fn reconcile(&mut self, plan: Option<&Plan>) -> Duration {
        let mut problems = Vec::new();
        let owners = self.patiently(self.owners()).await;
        let wanted = match self.serving.files().and_then(|files| files.identity.clone()) {
            Some(from_folder) => Ok(from_folder),
            None => self.shared_identity(&owners).await.or_else(|error| {
                problems.push(format!(
                    "cannot keep the certificate in Secret {}/{}: {error}",
                    self.registration.namespace, self.registration.secret
                ));
                self.own_identity()
            }),
        };
        let mut again_in = RESYNC_INTERVAL;
        match wanted {
            Ok(wanted) => {
                if self.serving.served().is_none() {
                    problems.extend(self.serving.serve(wanted.clone()).err().map(|error| error.to_string()));
                }
                let published = match owners {
                    Ok(owners) => self.publish(plan, &wanted, owners).await,
                    Err(error) => Err(error),
                };
                let name = &self.registration.name;
                let published = published.map_err(|error| {
                    problems.push(format!("cannot register ValidatingWebhookConfiguration {name}: {error}"))
                });
                REGISTRATION.paused.set((published == Ok(Published::Paused)).into());
                again_in = again_in.min(secret::time_to_renewal(&wanted).max(RETRY_INTERVAL));
                problems.extend(self.switch_to(wanted, published.ok()).err());
            }
            Err(problem) => problems.push(problem),
        }
        REGISTRATION.ok.set(problems.is_empty().into());
        problems
            .iter()
            .filter(|problem| !self.last_problems.contains(problem))
            .for_each(|problem| tracing::error!(problem, "registration failed"));
        self.last_problems = problems;
        let is_settled =
            self.last_problems.is_empty() && self.trusted_since.is_none() && self.deferring_since.is_none();
        if is_settled { again_in } else { RETRY_INTERVAL }
    }

    async fn patiently<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let patience = if self.serving.served().is_some() { RESYNC_INTERVAL } else { STARTUP_PATIENCE };
        tokio::time::timeout(patience, request)
            .await
            .unwrap_or_else(|_| Err(ApiError::Unreachable("no answer in time".to_owned())))
    }

    /// An owner that is gone is an error: Verdict is being uninstalled, and must not come back.
    async fn owners(&self) -> Result<Option<Value>, ApiError> {
        const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
        let Some(name) = &self.registration.owner else { return Ok(None) };
        let role = fetch(
            self.api,
            &Target { api_version: API_VERSION, plural: "clusterroles", name, ..Target::default() },
        )
        .await?;
        let role =
            role.ok_or_else(|| ApiError::Other(format!("its owner, ClusterRole {name}, does not exist")))?;
        Ok(Some(
            json!([{ "apiVersion": API_VERSION, "kind": "ClusterRole", "name": name, "uid": role["metadata"]["uid"] }]),
        ))
    }

    async fn shared_identity(&self, owners: &Result<Option<Value>, ApiError>) -> Result<Identity, ApiError> {
        let ensure = || {
            self.patiently(secret::ensure(
                self.api,
                self.registration,
                owners.as_ref().ok().and_then(Option::as_ref),
            ))
        };
        owners.as_ref().map_err(ApiError::clone)?;
        match ensure().await {
            // Another replica wrote first, and its certificate will do.
            Err(error) if error.is(409) => ensure().await,
            ensured => ensured,
        }
    }

    /// What to serve while the Secret is out of reach: what is served already, or a certificate of this replica's own.
    fn own_identity(&self) -> Result<Identity, String> {
        let candidates = self.trusted_since.iter().map(|(identity, _)| identity).chain(self.serving.served());
        match candidates.into_iter().find(|identity| !secret::time_to_renewal(identity).is_zero()) {
            Some(identity) => Ok(identity.clone()),
            None => serving::generate(&[self.registration.host()], self.registration.certificate_lifetime)
                .map_err(|error| error.to_string()),
        }
    }

    /// Serves the wanted identity once the API server has had time to trust it. Until then the old one stays.
    fn switch_to(&mut self, wanted: Identity, published: Option<Published>) -> Result<(), String> {
        let served = self.serving.served().cloned().unwrap_or_default();
        let has_same_ca = bundle::authorities(&served) == bundle::authorities(&wanted);
        let since = match self.trusted_since.take() {
            Some((pending, since)) if pending == wanted && published == Some(Published::Unchanged) => since,
            _ => Instant::now(),
        };
        let is_expired = served.certificate().is_none_or(|certificate| certificate.has_expired());
        let is_ready = has_same_ca
            || is_expired
            || published == Some(Published::Nothing)
            || since.elapsed() >= TRUST_DELAY;
        self.trusted_since = (!is_ready).then(|| (wanted.clone(), since));
        self.serving.serve(if is_ready { wanted } else { served }).map_err(|error| error.to_string())
    }

    async fn publish(
        &mut self,
        plan: Option<&Plan>,
        wanted: &Identity,
        owners: Option<Value>,
    ) -> Result<Published, ApiError> {
        let registration = self.registration;
        let target = registration.target();
        let stored = self.patiently(fetch(self.api, &target)).await?;
        let Some(before) = stored.clone().or_else(|| plan.map(|_| blank(target))) else {
            return Ok(Published::Nothing);
        };
        let annotation = |key: &str| before["metadata"]["annotations"][key].as_str().unwrap_or_default();
        if annotation(PAUSED) == "true" {
            return Ok(Published::Paused);
        }

        let stored_bundle = before["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap_or_default();
        let is_ours = annotation(BUNDLE_DIGEST) == digest(stored_bundle);
        let published = bundle::certificates(
            &STANDARD.decode(stored_bundle).ok().filter(|_| is_ours).unwrap_or_default(),
        );
        let own = self.serving.served().into_iter().chain([wanted]).flat_map(bundle::authorities).collect();
        let new_bundle = STANDARD.encode(self.foreign.merge(own, &published).into_iter().collect::<String>());

        // With no Plan, or an older one than the entries are from, only their bundle is kept up.
        let plan = plan.filter(|plan| !self.defers(plan, annotation(REVISION), annotation(LOADED_AT)));
        let stored_webhooks = before["webhooks"].as_array().cloned().unwrap_or_default();
        let mut webhooks =
            plan.map_or_else(|| stored_webhooks.clone(), |plan| configuration::webhooks(plan, registration));
        webhooks
            .iter_mut()
            .for_each(|webhook| webhook["clientConfig"]["caBundle"] = new_bundle.as_str().into());
        let outcome = match () {
            () if webhooks.is_empty() => Published::Nothing,
            () if new_bundle == stored_bundle => Published::Unchanged,
            () => Published::NewBundle,
        };
        let is_owned = owners.as_ref().is_none_or(|owners| *owners == before["metadata"]["ownerReferences"]);
        let is_current = plan.is_none_or(|plan| annotation(REVISION) == plan.revision);
        if stored.is_some() && webhooks == stored_webhooks && is_owned && is_current {
            return Ok(outcome);
        }

        let mut after = before.clone();
        after["webhooks"] = webhooks.into();
        let metadata = &mut after["metadata"];
        metadata["annotations"][BUNDLE_DIGEST] = digest(&new_bundle).into();
        if let Some(plan) = plan {
            metadata["annotations"][REVISION] = plan.revision.as_str().into();
            metadata["annotations"][LOADED_AT] = plan.loaded_at_unix_ms.to_string().into();
        }
        owners.into_iter().for_each(|owners| metadata["ownerReferences"] = owners);
        // An apply would keep a match condition that someone else added, so repairs replace the whole object.
        let verb = if stored.is_some() { Verb::Update } else { Verb::APPLY };
        match self.api.send(verb, &target, &[FIELD_MANAGER], after.to_string().into()).await {
            // Another writer came first, and the watch reports that.
            Err(error) if error.is(409) => return Ok(Published::NewBundle),
            written => written?,
        };
        REGISTRATION.writes.inc();
        tracing::info!(
            name = target.name,
            entries = after["webhooks"].as_array().map_or(0, Vec::len),
            "wrote the webhook configuration"
        );
        Ok(outcome)
    }

    /// Replicas of the service load a new set at slightly different times. Adapters that follow different ones
    /// would undo each other's entries, so the older Plan gives way for a while.
    fn defers(&mut self, plan: &Plan, revision: &str, loaded_at: &str) -> bool {
        let is_behind = revision != plan.revision
            && loaded_at.parse().is_ok_and(|time: i64| time > plan.loaded_at_unix_ms);
        let since = self
            .deferring_since
            .take()
            .filter(|(newer, _)| newer == revision)
            .map_or_else(Instant::now, |(_, since)| since);
        self.deferring_since = is_behind.then(|| (revision.to_owned(), since));
        is_behind && since.elapsed() < DEFERENCE
    }
}

fn blank(target: Target<'_>) -> Value {
    json!({ "apiVersion": target.api_version, "kind": "ValidatingWebhookConfiguration", "metadata": { "name": target.name } })
}

fn digest(bundle: &str) -> String {
    blake3::hash(bundle.as_bytes()).to_hex()[..16].to_owned()
}
