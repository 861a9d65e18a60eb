//! Reading the policy objects of a cluster, whose CRDs may come and go.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use tokio::sync::{Notify, watch};
use verdict_cluster::{ApiError, Cluster, Pages, Target};
use verdict_engine::load::{API_VERSION, Documents, Origin, object_kinds};
use verdict_value::Document;

use crate::object::{Name, Object, document};

/// Over ten thousand ordinary policies. While a set is replaced, paths take thirty times their text in memory.
const MAX_LISTED_BYTES: usize = 12 << 20;

pub fn target<'a>(plural: &'a str, name: &'a str) -> Target<'a> {
    Target { api_version: API_VERSION, plural, name, ..Target::default() }
}

/// The plurals of the policy kinds that the cluster serves. Anyone may ask this, whereas a list would be forbidden
/// before it is found to be missing.
pub async fn served(cluster: &Cluster) -> Result<BTreeSet<String>, ApiError> {
    let resources = cluster.resources(API_VERSION).await?;
    let plurals = object_kinds().into_iter().map(|(_, plural)| plural);
    Ok(plurals.filter(|plural| resources.iter().any(|resource| resource.plural == *plural)).collect())
}

/// All the objects of these plurals, or none of them.
pub async fn list(cluster: &Cluster, plurals: &BTreeSet<String>) -> Result<BTreeMap<Name, Object>, ApiError> {
    let (mut objects, mut bytes) = (BTreeMap::new(), 0);
    for (kind, plural) in object_kinds().into_iter().filter(|(_, plural)| plurals.contains(plural)) {
        let mut pages = Pages::new(cluster, target(&plural, ""));
        while let Some(page) =
            pages.next().await.or_else(|error| if error.is(404) { Ok(None) } else { Err(error) })?
        {
            for item in page.root().items_at(&["items"]) {
                let item = Document::outline(item.raw().as_bytes(), 4)?;
                let object = Object::read(&plural, item.root());
                bytes += object.size_in_bytes();
                objects.insert((kind, item.root().str_at(&["metadata", "name"]).to_owned()), object);
            }
            if bytes > MAX_LISTED_BYTES {
                return Err(ApiError::TooLarge(format!(
                    "they take more than {} MiB",
                    MAX_LISTED_BYTES >> 20
                )));
            }
        }
    }
    Ok(objects)
}

/// Wakes `changed` whenever an object of a served kind may have changed, until the future is dropped.
pub async fn notify_of_changes(
    cluster: &Cluster,
    served: &watch::Sender<BTreeSet<String>>,
    changed: &Notify,
) {
    let follow = async |(_, plural): (_, String)| {
        let mut served = served.subscribe();
        while served.wait_for(|served| served.contains(&plural)).await.is_ok() {
            tokio::select! {
                () = cluster.notify_of_changes(target(&plural, ""), changed) => {}
                () = async { drop(served.wait_for(|served| !served.contains(&plural)).await) } => {}
            }
        }
    };
    join_all(object_kinds().into_iter().map(follow)).await;
}

/// The versions of a cluster's policy objects that their status says are enforced.
pub async fn enforced_documents(cluster: &Cluster) -> Result<Documents, ApiError> {
    let objects = list(cluster, &served(cluster).await?).await?;
    let files =
        objects.iter().filter_map(|(name, object)| Some(document(name, &object.last_good.as_ref()?.spec)));
    Ok(Documents { origin: Origin::Objects, files: files.collect() })
}
