//! A set's other ways to a cluster: as a follower's excerpt, and as policy objects.

use std::sync::LazyLock;

use verdict_engine::PolicySet;
use verdict_engine::load::{
    API_VERSION, Documents, FleetTerms, Manifest, Origin, audiences, load, load_sources, object_kinds,
};

use crate::{decide, seeds};

const CLUSTER: &str = "default";

fn files<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Vec<(String, Vec<u8>)> {
    manifests.map(|manifest| (manifest.name().to_owned(), manifest.root().raw().into())).collect()
}

/// What each policy makes of each request.
fn outcomes(set: &PolicySet) -> Vec<String> {
    static REQUESTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(seeds::reviews);
    let of_request = |(number, request): (usize, &Vec<u8>)| {
        let results = decide(set, request).map(|verdict| verdict.decision.results).unwrap_or_default();
        results.into_iter().map(move |result| format!("{number} {:?} {:?}", result.policy, result.outcome()))
    };
    let mut all = Vec::from_iter(REQUESTS.iter().enumerate().flat_map(of_request));
    all.sort();
    all
}

/// The documents that a follower is sent must load, and judge as the whole set does.
pub fn follower(input: &[u8]) {
    let Ok(whole) = load([("fuzz.yaml", input)]) else { return };
    if whole.set.view(CLUSTER).is_err() {
        return;
    }
    let sent = whole.manifests.iter().zip(audiences(&whole.manifests));
    let sent =
        sent.filter(|(_, audience)| audience.includes(CLUSTER, &whole.set)).map(|(manifest, _)| manifest);
    let terms = FleetTerms {
        cluster: CLUSTER.into(),
        revision: "r".into(),
        reads_secret_values: true,
        mutates: true,
    };
    let excerpt = load_sources([&Documents { origin: Origin::Fleet(terms), files: files(sent) }]);
    assert_eq!(outcomes(&excerpt.expect("an excerpt that loads").set), outcomes(&whole.set));
}

/// Objects that each load alone must load beside a cluster's files, and take nothing from what those say.
pub fn objects(input: &[u8]) {
    static FILES: LazyLock<(Documents, Vec<String>)> = LazyLock::new(|| {
        let files =
            Documents { origin: Origin::Files, files: vec![("files".into(), seeds::POLICIES.into())] };
        let alone = outcomes(&load_sources([&files]).expect("valid policies").set);
        (files, alone)
    });
    let Ok(loaded) = load([("fuzz.yaml", input)]) else { return };
    let is_valid_object = |manifest: &&Manifest| {
        manifest.api_version() == API_VERSION
            && object_kinds().iter().any(|(kind, _)| *kind == manifest.kind())
            && load([("alone", manifest.root().raw().as_bytes())]).is_ok()
    };
    let objects =
        Documents { origin: Origin::Objects, files: files(loaded.manifests.iter().filter(is_valid_object)) };
    let together = outcomes(&load_sources([&FILES.0, &objects]).expect("sources that load together").set);
    assert!(FILES.1.iter().all(|outcome| together.contains(outcome)));
}
