//! What the service keeps for each calling cluster.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use parking_lot::Mutex;
use tonic::Status;
use verdict_engine::{PolicySet, View};

use crate::admission::Share;
use crate::observe::ClusterMetrics;
use crate::policies::Revision;
use crate::schemas::Shelf;

/// Ten times the design point. Every name was signed by the fleet's CA, and this bounds the labels of metrics.
const MAX_CLUSTERS: usize = 10_000;

/// One calling cluster.
pub struct Tenant {
    pub(crate) name: String,
    pub(crate) share: Share,
    pub(crate) schemas: Shelf,
    pub(crate) metrics: ClusterMetrics,
    /// The cluster's part of the set that was loaded at that time.
    view: ArcSwapOption<(Timestamp, Arc<View>)>,
}

impl Tenant {
    /// The cluster's part of a set. Asked on every request, so removing a Cluster shuts it out at once.
    pub(crate) fn view(&self, revision: &Revision) -> Result<Arc<View>, Status> {
        if let Some((_, view)) =
            self.view.load().as_deref().filter(|(loaded_at, _)| *loaded_at == revision.loaded_at)
        {
            return Ok(view.clone());
        }
        let view = view_of(&revision.set, &self.name)?;
        self.view.store(Some(Arc::new((revision.loaded_at, view.clone()))));
        Ok(view)
    }
}

pub fn view_of(set: &PolicySet, cluster: &str) -> Result<Arc<View>, Status> {
    set.view(cluster).ok_or_else(|| {
        Status::permission_denied(format!("the policy set has no Cluster named \"{cluster}\""))
    })
}

/// Whether a cluster can be called this. The name goes into labels, logs and paths as it is.
pub fn is_cluster_name(name: &str) -> bool {
    name.len() <= 253
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:@".contains(&byte))
}

#[derive(Default)]
pub struct Tenants(Mutex<HashMap<String, Arc<Tenant>>>);

impl Tenants {
    pub fn get(&self, name: &str) -> Result<Arc<Tenant>, Status> {
        if !is_cluster_name(name) {
            return Err(Status::unauthenticated(
                "a cluster's name may hold only letters, digits and - _ . : @",
            ));
        }
        let mut tenants = self.0.lock();
        if tenants.len() >= MAX_CLUSTERS && !tenants.contains_key(name) {
            return Err(Status::resource_exhausted(format!(
                "this replica already serves {MAX_CLUSTERS} clusters"
            )));
        }
        let new = || Tenant {
            name: name.to_owned(),
            share: Share::default(),
            schemas: Shelf::default(),
            metrics: ClusterMetrics::new(name),
            view: ArcSwapOption::empty(),
        };
        Ok(tenants.entry(name.to_owned()).or_insert_with(|| Arc::new(new())).clone())
    }
}
