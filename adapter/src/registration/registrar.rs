//! One pass of registration: find the certificate, publish the configuration, and serve what is trusted.

use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use verdict_cluster::{Api, ApiError, Target, Verb};
use verdict_proto::Plan;
use verdict_runtime::tls::Identity;

use super::precedence::Precedence;
use super::serving::{self, Serving};
use super::{FIELD_MANAGER, Registration, annotation, bundle, configuration, digest, fetch, secret};
use crate::metrics::REGISTRATION;

/// While this annotation is `true`, the adapter leaves the configuration alone.
const PAUSED: &str = "verdict.dev/paused";
/// A digest of the bundle as an adapter wrote it. Only such a bundle's CAs are kept by another.
const BUNDLE_DIGEST: &str = "verdict.dev/ca-digest";
/// Without this AKS adds selectors to every entry, which exempt namespaces, and adds them again after each repair.
const NO_AKS_ENFORCER: &str = "admissions.enforcer/disabled";

const RESYNC_INTERVAL: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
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
    /// When the API server will have learnt of the first identity that was served, if that was new to it.
    usable_at: Option<Instant>,
    precedence: Precedence,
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
            usable_at: None,
            precedence: Precedence::new(),
            last_problems: Vec::new(),
        }
    }

    /// Whether the API server can be sent here.
    pub fn is_ready(&self) -> bool {
        self.serving.served().is_some() && self.usable_at.is_none_or(|time| time <= Instant::now())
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
                let is_first = self.serving.served().is_none();
                if is_first {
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
                if is_first && published == Ok(Published::NewBundle) {
                    self.usable_at = Some(Instant::now() + TRUST_DELAY);
                }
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
        let is_settled = self.last_problems.is_empty()
            && self.trusted_since.is_none()
            && !self.precedence.is_deferring()
            && self.is_ready();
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
        if annotation(&before, PAUSED) == "true" {
            return Ok(Published::Paused);
        }

        let stored_bundle = before["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap_or_default();
        let is_ours = annotation(&before, BUNDLE_DIGEST) == digest(stored_bundle);
        let published = bundle::certificates(
            &STANDARD.decode(stored_bundle).ok().filter(|_| is_ours).unwrap_or_default(),
        );
        let own = self.serving.served().into_iter().chain([wanted]).flat_map(bundle::authorities).collect();
        let new_bundle = STANDARD.encode(self.foreign.merge(own, &published).into_iter().collect::<String>());

        // With no Plan, or while another adapter's entries stand, only their bundle is kept up.
        let planned = plan.map(|plan| (plan, configuration::webhooks(plan, registration)));
        let planned =
            planned.filter(|(plan, own)| !self.precedence.gives_way(plan, own, &before, registration));
        let (plan, webhooks) = planned.unzip();
        let mut webhooks = webhooks.unwrap_or_else(|| configuration::without_bundles(&before));
        webhooks
            .iter_mut()
            .for_each(|webhook| webhook["clientConfig"]["caBundle"] = new_bundle.as_str().into());
        let outcome = match () {
            () if webhooks.is_empty() => Published::Nothing,
            () if new_bundle == stored_bundle => Published::Unchanged,
            () => Published::NewBundle,
        };
        let mut after = before.clone();
        // The API server leaves an empty list out.
        if !webhooks.is_empty() || !before["webhooks"].is_null() {
            after["webhooks"] = webhooks.into();
            after["metadata"]["annotations"][BUNDLE_DIGEST] = digest(&new_bundle).into();
            after["metadata"]["annotations"][NO_AKS_ENFORCER] = "true".into();
        }
        plan.into_iter().for_each(|plan| self.precedence.stamp(plan, &mut after));
        owners.into_iter().for_each(|owners| after["metadata"]["ownerReferences"] = owners);
        if stored.as_ref() == Some(&after) {
            return Ok(outcome);
        }

        // An apply would keep a match condition that someone else added, so repairs replace the whole object.
        let verb = if stored.is_some() { Verb::Update } else { Verb::APPLY };
        match self.api.send(verb, &target, &[FIELD_MANAGER], yaml_safe_json(&after).into()).await {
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
}

fn blank(target: Target<'_>) -> Value {
    json!({ "apiVersion": target.api_version, "kind": "ValidatingWebhookConfiguration", "metadata": { "name": target.name } })
}

/// The API server reads an apply as YAML, which refuses or folds some characters that JSON leaves as they are.
fn yaml_safe_json(object: &Value) -> String {
    let mut text = String::new();
    for character in object.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
    }
    text
}
