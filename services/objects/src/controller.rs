//! The loop that keeps the set, and each object's status, in line with the objects.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{sleep, timeout};
use verdict_adapter::status;
use verdict_cluster::{ApiError, Cluster};
use verdict_decision::{Service, Tenant};
use verdict_engine::load::{Documents, Origin, object_kinds};
use verdict_runtime::lifecycle::Lifecycle;

use crate::listing;
use crate::object::{Name, document};
use crate::report::{self, Told};
use crate::standing::Standing;
use crate::tracked::Tracked;

const AWAITED: &str = "the policy objects";
/// How long the start is held up for the first list. The process is unready for as long as it takes.
const STARTUP_PATIENCE: Duration = Duration::from_secs(10);
/// Changes that follow each other this closely are loaded together.
const GATHER_TIME: Duration = Duration::from_millis(200);
/// How often the objects are held against the registration.
const TICK: Duration = Duration::from_millis(500);
/// How often a cluster that lacks some of the CRDs is asked for them, and what failed is tried again.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(3);
/// How often the objects are listed although no watch has told of a change.
const RESYNC_INTERVAL: Duration = Duration::from_secs(30);
/// Writing statuses holds up the next change for no longer than this.
const MAX_WRITING_TIME: Duration = Duration::from_secs(2);

/// Enforces the cluster's policy objects until shutdown. It returns once they are in the set, so that no replica
/// registers or judges without them.
pub async fn enforce(cluster: Cluster, service: Service, tenant: Arc<Tenant>, lifecycle: &Lifecycle) {
    lifecycle.wait_for(AWAITED);
    let (lifecycle, (loaded, first_load)) = (lifecycle.clone(), oneshot::channel());
    tokio::spawn(async move {
        let (served, changed) = (watch::Sender::default(), Notify::new());
        let mut controller = Controller {
            cluster: &cluster,
            service,
            tenant,
            served: &served,
            objects: BTreeMap::new(),
            in_set: Vec::new(),
            listed_at: None,
            discovered_at: Instant::now(),
            told: Told::default(),
        };
        let mut loaded = Some(loaded);
        let reconcile = async {
            loop {
                let (is_complete, mut problems) = controller.load().await;
                if let Some(loaded) = loaded.take_if(|_| is_complete) {
                    lifecycle.done(AWAITED);
                    let _ = loaded.send(());
                }
                problems.extend(controller.report().await);
                let pause = if problems.is_empty() || loaded.is_some() { TICK } else { DISCOVERY_INTERVAL };
                controller.told.problems(problems);
                if timeout(pause, changed.notified()).await.is_ok() {
                    sleep(GATHER_TIME).await;
                    controller.listed_at = None;
                }
            }
        };
        tokio::select! {
            () = reconcile => {}
            () = listing::notify_of_changes(&cluster, &served, &changed) => {}
            () = lifecycle.draining() => {}
        }
    });
    let _ = timeout(STARTUP_PATIENCE, first_load).await;
}

struct Controller<'a> {
    cluster: &'a Cluster,
    service: Service,
    tenant: Arc<Tenant>,
    served: &'a watch::Sender<BTreeSet<String>>,
    objects: BTreeMap<Name, Tracked>,
    /// The uid and the generation of each version that the set has.
    in_set: Vec<(String, i64)>,
    /// `None` if the objects may have changed since.
    listed_at: Option<Instant>,
    discovered_at: Instant,
    told: Told,
}

impl Controller<'_> {
    /// Returns whether the set has all that waiting could bring, and what went wrong.
    async fn load(&mut self) -> (bool, Vec<String>) {
        let (mut is_complete, mut problems) = (true, Vec::new());
        if let Err(error) = self.list().await {
            is_complete = matches!(error, ApiError::MissingRule { .. });
            self.listed_at = None;
            problems.push(format!("cannot list the policy objects: {error}"));
        }
        let wanted: BTreeSet<&str> =
            self.objects.values().flat_map(|tracked| &tracked.resources).map(String::as_str).collect();
        let marks = (!wanted.is_empty())
            .then(|| self.cluster.definition_generations(|name| wanted.contains(name)))
            .flatten();
        let mut failure = None;
        for (name, tracked) in &mut self.objects {
            failure = tracked.refresh(self.cluster, name, &marks).await.err().or(failure);
        }
        problems.extend(
            failure.map(|error| format!("cannot read the CRDs that policy objects are for: {error}")),
        );

        let good = || {
            self.objects
                .iter()
                .filter_map(|(name, tracked)| Some((name, &tracked.object.uid, tracked.good.as_ref()?)))
        };
        let versions: Vec<_> = good().map(|(_, uid, good)| (uid.clone(), good.generation)).collect();
        if versions != self.in_set {
            let documents = Documents {
                origin: Origin::Objects,
                files: good().map(|(name, _, good)| document(name, &good.spec)).collect(),
            };
            let service = self.service.clone();
            let replaced = tokio::task::spawn_blocking(move || {
                service.replace_documents(documents).map_err(|error| error.to_string())
            });
            match replaced.await.unwrap_or_else(|error| Err(error.to_string())) {
                Ok(()) => self.in_set = versions,
                Err(error) => problems.push(format!("cannot load the policy objects together: {error}")),
            }
        }
        (is_complete, problems)
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let before = self.served.borrow().clone();
        let is_due = self.listed_at.is_none_or(|at| at.elapsed() > RESYNC_INTERVAL);
        if !is_due
            && (before.len() == object_kinds().len() || self.discovered_at.elapsed() < DISCOVERY_INTERVAL)
        {
            return Ok(());
        }
        let served = listing::served(self.cluster).await?;
        self.discovered_at = Instant::now();
        if !is_due && served == before {
            return Ok(());
        }
        // Only a list can say that objects are gone.
        let held = self.objects.values().map(|tracked| tracked.object.plural.clone());
        let listed = listing::list(self.cluster, &served.iter().cloned().chain(held).collect()).await?;
        self.served.send_replace(served);
        let mut before = std::mem::take(&mut self.objects);
        for (name, object) in listed {
            let tracked = Tracked::new(&name, object, before.remove(&name));
            self.objects.insert(name, tracked);
        }
        self.listed_at = Some(Instant::now());
        Ok(())
    }

    /// Returns what went wrong.
    async fn report(&mut self) -> Option<String> {
        let standings = self.standings()?;
        self.told.standings(&standings);
        let (started, mut problem) = (Instant::now(), None);
        for ((name, tracked), standing) in self.objects.iter_mut().zip(standings.values()) {
            if report::is_outdated(tracked, standing) && started.elapsed() < MAX_WRITING_TIME {
                let written = report::write_status(self.cluster.api(), name, tracked, standing).await;
                problem = problem.or(written
                    .err()
                    .map(|error| format!("cannot write the status of {}/{}: {error}", name.0, name.1)));
            }
        }
        problem
    }

    /// `None` while the set is not the one that these objects make.
    fn standings(&mut self) -> Option<BTreeMap<Name, Standing>> {
        let good = self
            .objects
            .values()
            .filter_map(|tracked| Some((&tracked.object.uid, tracked.good.as_ref()?.generation)));
        if self.objects.is_empty() || !good.eq(self.in_set.iter().map(|(uid, generation)| (uid, *generation)))
        {
            return self.objects.is_empty().then(BTreeMap::new);
        }
        let (snapshot, enforcement) = (self.service.snapshot(&self.tenant)?, status::enforcement());
        // Objects load last, so of two policies with one name theirs is the later.
        let mut own = HashMap::new();
        own.extend(
            snapshot
                .set()
                .policies()
                .iter()
                .map(|policy| ((policy.id.kind.as_str(), policy.id.name.as_str()), policy)),
        );
        let selected: std::collections::HashSet<_> = snapshot.policies().map(std::ptr::from_ref).collect();
        own.retain(|_, policy| selected.contains(&std::ptr::from_ref(*policy)));
        let is_registered = *enforcement.revision == **snapshot.set().revision();
        let standing = |(name, tracked): (&Name, &mut Tracked)| {
            tracked.registered_at =
                tracked.registered_at.or(is_registered.then(Instant::now)).filter(|_| !enforcement.is_paused);
            (
                name.clone(),
                Standing::of(name, tracked, own.get(&(name.0, name.1.as_str())).copied(), &enforcement),
            )
        };
        Some(self.objects.iter_mut().map(standing).collect())
    }
}
