//! The policies of `verdict audit --service`. They are fetched and run here, so no object leaves this machine.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::time::timeout;
use verdict_client::Client;
use verdict_cluster::{ApiError, Cluster};
use verdict_engine::PolicySet;
use verdict_engine::load::{Documents, FleetTerms, Problem, load_sources};

use crate::problems;

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// The part of the fleet's set that is for the cluster which the certificate names.
pub async fn documents(
    urls: &[String],
    tls_folder: Option<&Path>,
    reads_secret_values: bool,
) -> anyhow::Result<Documents> {
    let client = Client::new(urls, tls_folder).context("cannot set up the client of --service")?;
    // One replica is enough, so one that never connects is no error.
    let _ = timeout(CONNECT_PATIENCE, client.until_all_were_tried()).await;
    let excerpt = verdict_follower::fetch(&client)
        .await
        .map_err(|cause| anyhow!("cannot ask the decision service: {cause}"))?;
    Ok(excerpt.documents(&FleetTerms { reads_secret_values, mutates: true, ..FleetTerms::default() }))
}

/// Those documents, and the policy objects that the cluster enforces beside them.
pub async fn set(fleet: &Documents, cluster: &Cluster) -> anyhow::Result<Arc<PolicySet>> {
    let objects = match verdict_objects::enforced_documents(cluster).await {
        Err(error @ ApiError::MissingRule { .. }) => {
            problems::warn(&Problem::new(format!("the cluster's policy objects are left out: {error}")));
            None
        }
        objects => Some(objects?),
    };
    Ok(Arc::new(load_sources([fleet].into_iter().chain(&objects))?.set))
}
