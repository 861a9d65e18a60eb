//! Finding the replicas behind a URL, and keeping a connection to each.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use verdict_runtime::tls::Live;

use crate::SetupError;
use crate::connection::Connection;
use crate::pool::{Hope, Pool};

const RESOLVE_INTERVAL: Duration = Duration::from_secs(5);
/// A lost connection starts a new lookup, but no sooner than this after the last.
const MIN_RESOLVE_INTERVAL: Duration = Duration::from_millis(500);
const RESOLVE_LIMIT: Duration = Duration::from_secs(5);
/// A lone address may be a load balancer, which picks a replica once per connection.
const CONNECTIONS_TO_LONE_ADDRESS: usize = 3;
/// Of more replicas than this, each client uses a subset of its own.
const MAX_ADDRESSES: usize = 32;
const MIN_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_millis(800);
/// How often an open connection checks whether the client's certificate has been replaced.
const CERTIFICATE_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// One URL.
pub struct Target {
    pub origin: Uri,
    pub server_name: ServerName<'static>,
    pub tls: Option<Live<ClientConfig>>,
    host: String,
    port: u16,
}

impl Target {
    pub fn parse(url: &str, tls: Option<Live<ClientConfig>>) -> Result<Self, SetupError> {
        let invalid = || SetupError::Url(url.to_owned());
        let origin: Uri = url.parse().ok().filter(|uri: &Uri| uri.path() == "/").ok_or_else(invalid)?;
        let default_port = match (origin.scheme_str(), &tls) {
            (Some("https"), Some(_)) => 443,
            (Some("http"), None) => 80,
            (Some("https"), None) => return Err(SetupError::NoTlsFolder(url.to_owned())),
            (Some("http"), Some(_)) => return Err(SetupError::NotTls(url.to_owned())),
            _ => return Err(invalid()),
        };
        let host = origin.host().ok_or_else(invalid)?.trim_matches(['[', ']']).to_owned();
        let server_name = ServerName::try_from(host.clone()).map_err(|_| invalid())?;
        Ok(Self { port: origin.port_u16().unwrap_or(default_port), origin, server_name, tls, host })
    }

    async fn resolve(&self) -> Result<BTreeSet<SocketAddr>, String> {
        let found = timeout(RESOLVE_LIMIT, tokio::net::lookup_host((self.host.as_str(), self.port))).await;
        let found = found.unwrap_or_else(|late| Err(late.into()));
        Ok(found.map_err(|error| format!("cannot resolve {}: {error}", self.host))?.collect())
    }
}

/// Keeps connections to whatever the target resolves to. When a lookup fails, the known addresses stay.
pub fn follow(target: Target, pool: Arc<Pool>, is_only_target: bool) -> impl Future<Output = ()> {
    let mut hope = Some(pool.hope());
    let (target, lost) = (Arc::new(target), Arc::new(Notify::new()));
    let subset = std::hash::RandomState::new();
    let mut keepers = HashMap::<(SocketAddr, usize), AbortOnDropHandle<()>>::new();
    async move {
        loop {
            match target.resolve().await {
                Ok(addresses) => {
                    let copies =
                        if is_only_target && addresses.len() == 1 { CONNECTIONS_TO_LONE_ADDRESS } else { 1 };
                    let mut addresses = Vec::from_iter(addresses);
                    addresses.sort_by_key(|address| std::hash::BuildHasher::hash_one(&subset, address));
                    addresses.truncate(MAX_ADDRESSES);
                    let wanted: Vec<_> = addresses
                        .iter()
                        .flat_map(|&address| (0..copies).map(move |copy| (address, copy)))
                        .collect();
                    for &(address, copy) in &wanted {
                        keepers.entry((address, copy)).or_insert_with(|| {
                            let keeper = Keeper {
                                target: target.clone(),
                                address,
                                pool: pool.clone(),
                                lost: lost.clone(),
                            };
                            AbortOnDropHandle::new(tokio::spawn(keeper.run(pool.hope())))
                        });
                    }
                    keepers.retain(|key, _| wanted.contains(key));
                }
                Err(error) => {
                    pool.note_error(error);
                    if keepers.is_empty() {
                        lost.notify_one();
                    }
                }
            }
            drop(hope.take());
            sleep(MIN_RESOLVE_INTERVAL).await;
            let _ = timeout(RESOLVE_INTERVAL, lost.notified()).await;
        }
    }
}

/// Keeps one connection to one address.
struct Keeper {
    target: Arc<Target>,
    address: SocketAddr,
    pool: Arc<Pool>,
    lost: Arc<Notify>,
}

/// A connection's place in the pool. Calls in flight finish after it is given up.
struct Member {
    pool: Arc<Pool>,
    connection: Arc<Connection>,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.pool.remove(&self.connection);
    }
}

impl Keeper {
    async fn run(self, first: Hope) {
        let mut hope = Some(first);
        let mut backoff = MIN_BACKOFF;
        let mut last_error = String::new();
        loop {
            let tls = self.target.tls.as_ref().and_then(|tls| tls.load_full());
            let emptied = self.pool.when_emptied();
            let pause = backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
            match Connection::open(&self.target, self.address).await {
                Ok((connection, closed)) => {
                    if !std::mem::take(&mut last_error).is_empty() {
                        tracing::info!(address = %self.address, "connected to the decision service");
                    }
                    let member = Member { pool: self.pool.clone(), connection: Arc::new(connection) };
                    self.pool.add(member.connection.clone());
                    drop((hope.take(), emptied));
                    let opened = Instant::now();
                    tokio::select! {
                        cause = closed => self.pool.note_error(format!("{}: {cause}", self.address)),
                        () = member.connection.broken.notified() => {}
                        () = self.certificate_replaced(tls) => {}
                    }
                    // A replica retires its connections from time to time, and then the next attempt succeeds.
                    hope = Some(self.pool.hope());
                    if opened.elapsed() > MAX_BACKOFF {
                        backoff = MIN_BACKOFF;
                        continue;
                    }
                    drop(member);
                    sleep(pause).await;
                }
                Err(error) => {
                    if error != last_error {
                        tracing::warn!(address = %self.address, error, "cannot connect to the decision service");
                    }
                    self.pool.note_error(format!("{}: {error}", self.address));
                    last_error = error;
                    drop(hope.take());
                    self.lost.notify_one();
                    hope = timeout(pause, emptied).await.ok().and_then(Result::ok);
                }
            }
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    /// Returns once new certificates are in use and have been shown to work, so that the service sees their expiry.
    /// Until they work, the connection that was made with the old ones stays.
    async fn certificate_replaced(&self, used: Option<Arc<ClientConfig>>) {
        let Some(tls) = &self.target.tls else { return std::future::pending().await };
        loop {
            sleep(CERTIFICATE_CHECK_INTERVAL.mul_f64(0.5 + fastrand::f64())).await;
            let is_replaced =
                tls.load().as_ref().zip(used.as_ref()).is_some_and(|(now, used)| !Arc::ptr_eq(now, used));
            if is_replaced && Connection::open(&self.target, self.address).await.is_ok() {
                return;
            }
        }
    }
}
