//! Which set is in force.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use verdict_adapter::{Revisions, status};
use verdict_client::Client;
use verdict_decision::Service;
use verdict_engine::load::FleetTerms;
use verdict_proto::Succession;
use verdict_runtime::lifecycle::Lifecycle;
use verdict_runtime::metrics::{self, Gauge};

use crate::excerpt::Excerpt;
use crate::store::Store;
use crate::upstream::Feed;
use crate::{Settings, aside};

const AWAITED: &str = "the fleet's policies";
/// The stored set may be months old, so the service has this long to offer a better one before it is used.
const HEAD_START: Duration = Duration::from_secs(1);
const STORE_PATIENCE: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// Replicas load a set at slightly different times. One that is further behind than this is left for another.
const PATIENCE_WITH_LAG: Duration = Duration::from_secs(1);

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    connected: metrics::new("follower_connected", "1 while the fleet's policies are being streamed"),
    offer_ok: metrics::new("follower_offer_ok", "0 while the set that the service offers is refused"),
});

struct Metrics {
    connected: Gauge,
    offer_ok: Gauge,
}

struct Following {
    service: Service,
    client: Client,
    /// The name in its certificate.
    cluster: Option<String>,
    terms: FleetTerms,
    lifecycle: Lifecycle,
    held: watch::Sender<Option<Arc<Excerpt>>>,
    /// The last revision that did not load, and why, so that it is tried only once.
    refused: Option<(String, String)>,
    /// What was last logged about the offer, and about the link.
    last_problems: [Option<String>; 2],
}

pub fn spawn(service: Service, settings: Settings, lifecycle: &Lifecycle) {
    let Settings { client, revisions, store, cluster, reads_secret_values, mutates } = settings;
    lifecycle.wait_for(AWAITED);
    METRICS.offer_ok.set(1);
    let mut following = Following {
        service,
        client,
        cluster,
        terms: FleetTerms { reads_secret_values, mutates, ..FleetTerms::default() },
        lifecycle: lifecycle.clone(),
        held: watch::Sender::new(None),
        refused: None,
        last_problems: Default::default(),
    };
    let store = store.map(|(secrets, name)| Store { secrets, name });
    tokio::spawn(async move {
        let Some(store) = store else {
            tracing::warn!(
                "with no cluster to keep the fleet's set in, this follower cannot start during an outage"
            );
            return following.run(None, revisions).await;
        };
        let held = following.held.subscribe();
        tokio::join!(following.run(Some(&store), revisions), store.keep(held));
    });
}

impl Following {
    async fn run(&mut self, mut unread: Option<&Store>, mut revisions: watch::Receiver<Revisions>) {
        let mut last_error = None;
        loop {
            // The API server may be away too when the Pod starts.
            if let Some(store) = unread.take().filter(|_| self.held.borrow().is_none()) {
                let read = timeout(STORE_PATIENCE, store.read()).await;
                let read = read.unwrap_or_else(|_| Err("no answer in time".to_owned()));
                match read.and_then(|stored| stored.map(|stored| self.if_own(stored)).transpose()) {
                    Ok(Some(stored)) => self.resume(Arc::new(stored)).await,
                    Ok(None) => unread = Some(store),
                    Err(error) => {
                        unread = Some(store);
                        if last_error.replace(error.clone()).as_ref() != Some(&error) {
                            tracing::error!(error, secret = store.name, "cannot use the stored set");
                        }
                    }
                }
            }
            let _ = timeout(HEAD_START, self.client.until_all_were_tried()).await;
            let ended = self.listen(&mut revisions).await;
            if let Err(error) = ended {
                METRICS.connected.set(0);
                if self.last_problems[1].replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(error, "cannot follow the fleet's policies");
                }
                status::set_problems("upstream", [format!("cannot follow the fleet's policies: {error}")]);
                sleep(RETRY_DELAY.mul_f64(0.5 + fastrand::f64())).await;
            }
        }
    }

    /// A backup may have been restored in another cluster.
    fn if_own(&self, stored: Excerpt) -> Result<Excerpt, String> {
        match &self.cluster {
            Some(own) if *own != stored.cluster => {
                Err(format!("it is for cluster {}, and this is {own}", stored.cluster))
            }
            _ => Ok(stored),
        }
    }

    async fn resume(&mut self, stored: Arc<Excerpt>) {
        let offered = timeout(HEAD_START, async {
            self.client.until_all_were_tried().await;
            Feed::best(&self.client, Some(&stored)).await
        });
        if let Ok(Ok((feed, Succession::Newer))) = offered.await
            && self.load(&feed.offer, Some(&stored)).await.is_ok()
        {
            return;
        }
        match self.load(&stored, None).await {
            Ok(()) => tracing::info!(revision = stored.lineage.revision, "enforcing the stored set"),
            Err(error) => tracing::error!(error, "cannot use the stored set"),
        }
    }

    /// Follows one replica, until its stream ends or another has something else.
    async fn listen(&mut self, revisions: &mut watch::Receiver<Revisions>) -> Result<(), String> {
        revisions.mark_unchanged();
        let held = self.held.borrow().clone();
        let (mut feed, mut order) = Feed::best(&self.client, held.as_ref()).await?;
        METRICS.connected.set(1);
        status::set_problems("upstream", []);
        self.last_problems[1] = None;
        loop {
            let is_in_step = self.consider(&feed.offer, order).await;
            let offered = feed.offer.lineage.revision.clone();
            let others_differ = async {
                while revisions.changed().await.is_ok() {
                    if revisions.borrow_and_update().values().any(|revision| *revision != offered) {
                        return sleep(PATIENCE_WITH_LAG).await;
                    }
                }
                std::future::pending().await
            };
            tokio::select! {
                has_more = feed.advance() => if !has_more? { return Ok(()) },
                () = others_differ => return Ok(()),
            }
            // The others are looked at again, as what woke this may have been about them.
            revisions.mark_changed();
            order = match self.held.borrow().as_ref().map(|held| feed.offer.compared_with(held)) {
                Some(order) if !is_in_step || order == Succession::Same => order,
                _ => Succession::Newer,
            };
        }
    }

    /// Returns whether the offer is now in force.
    async fn consider(&mut self, offer: &Excerpt, order: Succession) -> bool {
        let held = self.held.borrow().clone();
        let problem = match order {
            Succession::Same => None,
            Succession::Newer | Succession::Revived => self.load(offer, held.as_deref()).await.err(),
            Succession::Older => {
                Some(format!("the service offers only an older set, revision {}", offer.lineage.revision))
            }
        };
        METRICS.offer_ok.set(problem.is_none().into());
        status::set_problems("offer", problem.clone());
        if problem.is_some() && problem != self.last_problems[0] {
            let kept = held.as_ref().map(|held| held.lineage.revision.as_str());
            tracing::error!(problem, kept, "refused the fleet's set; the last good one stays");
        }
        self.last_problems[0] = problem;
        self.last_problems[0].is_none()
    }

    async fn load(&mut self, offer: &Excerpt, previous: Option<&Excerpt>) -> Result<(), String> {
        let revision = &offer.lineage.revision;
        if let Some((_, cause)) = self.refused.as_ref().filter(|(refused, _)| refused == revision) {
            return Err(cause.clone());
        }
        let (service, documents) = (self.service.clone(), offer.documents(&self.terms));
        if let Err(error) =
            aside(move || service.replace_documents(documents).map_err(|error| error.to_string())).await
        {
            let cause =
                format!("version {} cannot load revision {revision}: {error}", env!("CARGO_PKG_VERSION"));
            self.refused = Some((revision.clone(), cause.clone()));
            return Err(cause);
        }
        let mut taken = offer.clone();
        if let Some(previous) = previous {
            taken.lineage = taken.lineage.after(&previous.lineage);
        }
        self.held.send_replace(Some(Arc::new(taken)));
        status::set_declined_mutations(self.service.declined_mutations());
        self.lifecycle.done(AWAITED);
        Ok(())
    }
}
