//! The `caBundle`. While replicas serve certificates of different CAs it must hold them all.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use verdict_runtime::tls::Identity;

/// How long a CA that another replica published is kept. That replica publishes it again if it still needs it.
const FOREIGN_KEPT_FOR: Duration = Duration::from_secs(10 * 60);
const MAX_FOREIGN: usize = 4;

/// The PEM certificates of a text, each in one spelling.
pub fn certificates(pem: &[u8]) -> Vec<String> {
    let blocks = pem::parse_many(pem).unwrap_or_default();
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    blocks
        .iter()
        .filter(|block| block.tag() == "CERTIFICATE")
        .map(|block| pem::encode_config(block, config))
        .collect()
}

/// What the API server must trust to accept an identity. Without a `ca.crt`, that is its own chain.
pub fn authorities(identity: &Identity) -> Vec<String> {
    certificates(if identity.authorities.is_empty() { &identity.chain } else { &identity.authorities })
}

/// Remembers since when each CA has been in the stored bundle without being this replica's.
#[derive(Default)]
pub struct Foreign(HashMap<String, Instant>);

impl Foreign {
    /// The bundle to publish: this replica's CAs, and for a while those that other replicas published.
    pub fn merge(&mut self, own: BTreeSet<String>, published: &[String]) -> BTreeSet<String> {
        let foreign = || published.iter().filter(|authority| !own.contains(*authority));
        self.0.retain(|authority, _| foreign().any(|other| other == authority));
        let mut ages: Vec<_> = foreign()
            .map(|authority| {
                (self.0.entry(authority.clone()).or_insert_with(Instant::now).elapsed(), authority)
            })
            .collect();
        ages.sort();
        let kept = ages.into_iter().filter(|(age, _)| *age < FOREIGN_KEPT_FOR).take(MAX_FOREIGN);
        kept.map(|(_, authority)| authority.clone()).chain(own).collect()
    }
}
