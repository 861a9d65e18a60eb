//! The Rust client of Verdict's decision service. The adapter and controllers share it.
//!
//! It connects to every replica that it can find, sends each call to one that is idle, and repeats the
//! call on another if the first fails or stalls. Decisions are safe to repeat.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use verdict_client::{Call, Client, proto};
//!
//! let client = Client::new(&["https://verdict.example.com:9443"], Some("/etc/verdict".as_ref()))?;
//! let request = proto::ValidateQuotaRequest { name: "team".into(), ..Default::default() };
//! let response = client.validate_quota(&request, &Call::default()).await?;
//! // With needs and no decision, this is false.
//! let allowed = response.decision.is_some_and(|decision| decision.allowed);
//! # Ok(()) }
//! ```

mod connection;
mod discovery;
mod pool;

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::HeaderValue;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Request, Response, Streaming};
use verdict_runtime::tls::{self, Identity, TlsError};

use connection::Stub;
use pool::{Lease, Pool};
pub use tonic::Status;
pub use verdict_proto as proto;

/// How many connections one call may fail on.
const MAX_ATTEMPTS: usize = 4;
/// A call that has had no answer for this long is sent to a second replica as well, and its own is asked for a
/// sign of life.
const HEDGE_DELAY: Duration = Duration::from_millis(400);
/// A large message gets this much longer per MiB before it counts as stalled.
const HEDGE_DELAY_PER_MIB: Duration = Duration::from_millis(250);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// The client cannot be set up.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum SetupError {
    #[error("\"{0}\" is not the URL of a decision service, such as https://verdict.example.com:9443")]
    Url(String),
    #[error("no URL of a decision service was given")]
    NoUrl,
    #[error("{0} needs a TLS folder with the cluster's certificate")]
    NoTlsFolder(String),
    #[error("{0} would not use the TLS folder: write https://")]
    NotTls(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

/// What goes with one call.
#[derive(Debug, Clone)]
pub struct Call {
    /// When to give up. The service is told. By default, in ten seconds.
    pub deadline: Instant,
    /// The W3C trace context that the service's span continues.
    pub traceparent: Option<HeaderValue>,
}

impl Default for Call {
    fn default() -> Self {
        Self { deadline: Instant::now() + DEFAULT_TIMEOUT, traceparent: None }
    }
}

/// Whether an error means that no replica could be asked, rather than that one refused this request.
pub fn is_outage(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Unavailable | Code::DeadlineExceeded | Code::Unauthenticated | Code::PermissionDenied
    )
}

/// A client for all the replicas of one service. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    pool: Arc<Pool>,
    /// How many calls have succeeded, which tells a service that is slow from one that is gone.
    answers: Arc<AtomicU64>,
    _discovery: Arc<Vec<AbortOnDropHandle<()>>>,
}

macro_rules! unary {
    ($(#[$doc:meta] $method:ident($request:ident) -> $response:ident;)*) => {$(
        #[$doc]
        pub async fn $method(&self, request: &proto::$request, call: &Call) -> Result<proto::$response, Status> {
            self.send(request, call, |mut stub, request| async move { stub.$method(request).await }).await
        }
    )*};
}

impl Client {
    /// Starts connecting in the background, so it must be called within a Tokio runtime. A name may resolve to many
    /// replicas. The TLS folder holds `tls.crt`, `tls.key` and `ca.crt`, and is followed as it changes.
    pub fn new(urls: &[impl AsRef<str>], tls_folder: Option<&Path>) -> Result<Self, SetupError> {
        let tls = tls_folder.map(Path::to_owned).map(|folder| {
            tls::follow(
                move || Identity::read(&folder),
                |identity| identity.client_config().inspect(|_| identity.publish_expiry("client")),
            )
        });
        let tls = tls.transpose()?;
        let targets = urls
            .iter()
            .map(|url| discovery::Target::parse(url.as_ref(), tls.clone()))
            .collect::<Result<Vec<_>, _>>()?;
        if targets.is_empty() {
            return Err(SetupError::NoUrl);
        }
        let pool = Arc::new(Pool::new());
        let is_only = targets.len() == 1;
        let follow =
            |target| AbortOnDropHandle::new(tokio::spawn(discovery::follow(target, pool.clone(), is_only)));
        Ok(Self {
            _discovery: Arc::new(targets.into_iter().map(follow).collect()),
            pool,
            answers: Arc::default(),
        })
    }

    unary! {
        /// Judges an admission request by every policy that matches it.
        validate(ValidateRequest) -> ValidateResponse;
        /// Judges an update by the resource's UpdatePolicies, or by rules sent along.
        validate_update(ValidateUpdateRequest) -> ValidateUpdateResponse;
        /// Checks that a multi-cluster quota is well formed and adds up.
        validate_quota(ValidateQuotaRequest) -> ValidateQuotaResponse;
        /// Checks that mutating admission left a controller's own fields alone.
        validate_admitted(ValidateAdmittedRequest) -> ValidateAdmittedResponse;
        /// Lists the paths at which two objects differ in meaning.
        diff(DiffRequest) -> DiffResponse;
    }

    /// The cluster's Plan, now and after each reload, from one replica. When the stream ends, call again.
    pub async fn watch_plan(&self) -> Result<Streaming<proto::WatchPlanResponse>, Status> {
        let deadline = Call::default().deadline;
        let lease = self.pool.lease(&[], deadline).await?;
        let opened = timeout_at(deadline, lease.stub().watch_plan(proto::WatchPlanRequest {})).await;
        lease.settle(opened.unwrap_or_else(|_| Err(late())))
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.pool.len()
    }

    async fn send<Q: prost::Message + Clone, R, F: Future<Output = Result<Response<R>, Status>>>(
        &self,
        message: &Q,
        call: &Call,
        method: impl Fn(Stub, Request<Q>) -> F,
    ) -> Result<R, Status> {
        let attempt = |lease: Lease| {
            let answer = method(lease.stub(), request(message.clone(), call));
            async move {
                let answer = lease.settle(answer.await);
                self.answers.fetch_add(answer.is_ok().into(), Relaxed);
                answer.map_err(
                    |status| if status.code() == Code::DeadlineExceeded { overloaded() } else { status },
                )
            }
        };
        let (mut tried, answers) = (Vec::new(), self.answers.load(Relaxed));
        loop {
            let lease = self.pool.lease(&tried, call.deadline).await?;
            let connection = lease.connection.clone();
            let mut first = pin!(attempt(lease));
            let answer = match timeout_at(call.deadline.min(Instant::now() + HEDGE_DELAY), &mut first).await {
                Ok(answer) => answer,
                Err(_) => {
                    // Boxed, as they are rare and would double the size of every call's future.
                    let rescue = Box::pin(async {
                        sleep(HEDGE_DELAY_PER_MIB * (message.encoded_len() >> 20) as u32).await;
                        let others = [&tried[..], std::slice::from_ref(&connection)].concat();
                        let answer = attempt(self.pool.try_lease(&others)?).await.ok()?;
                        connection.suspect();
                        Some(answer)
                    });
                    let give_up = Box::pin(async {
                        let is_alive =
                            matches!(timeout_at(call.deadline, connection.probe()).await, Ok(Ok(())));
                        sleep_until(call.deadline).await;
                        if is_alive || self.answers.load(Relaxed) != answers { overloaded() } else { late() }
                    });
                    tokio::select! {
                        biased;
                        answer = &mut first => answer,
                        status = give_up => return Err(status),
                        Some(answer) = rescue => Ok(answer),
                    }
                }
            };
            match answer {
                Err(status) if status.code() == Code::Unavailable && tried.len() + 1 < MAX_ATTEMPTS => {
                    tried.push(connection)
                }
                answer => return answer,
            }
        }
    }
}

fn request<Q>(message: Q, call: &Call) -> Request<Q> {
    let mut headers = http::HeaderMap::with_capacity(4);
    // Rounded down to a few values, which HTTP/2 then sends as one byte each.
    let millis = call.deadline.saturating_duration_since(Instant::now()).as_millis().min(99_999_999);
    let millis = if millis > 1000 { millis - millis % 250 } else { millis };
    headers.extend(HeaderValue::try_from(format!("{millis}m")).ok().map(|timeout| (GRPC_TIMEOUT, timeout)));
    headers.extend(call.traceparent.clone().map(|header| (TRACEPARENT, header)));
    Request::from_parts(tonic::metadata::MetadataMap::from_headers(headers), Default::default(), message)
}

const GRPC_TIMEOUT: http::HeaderName = http::HeaderName::from_static("grpc-timeout");
const TRACEPARENT: http::HeaderName = http::HeaderName::from_static(verdict_runtime::trace::TRACEPARENT);

fn late() -> Status {
    Status::deadline_exceeded("no replica of the decision service answered in time")
}

/// No outage: otherwise a request that is made slow on purpose would pass in the recovery namespaces.
fn overloaded() -> Status {
    Status::resource_exhausted("the decision service is up, but did not judge this request in time")
}
