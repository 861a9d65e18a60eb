//! The service on a socket: who is calling, how much they may send, and which method they mean.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use http::HeaderValue;
use http_body::Frame;
use hyper::body::Incoming;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;
use tower::Service as _;
use verdict_proto::decision_service_server::{DecisionService, DecisionServiceServer, SERVICE_NAME};
use verdict_proto::{self as proto, MAX_MESSAGE_BYTES};
use verdict_runtime::lifecycle::Lifecycle;
use verdict_runtime::server::{Handler, Peer, Protocol, Server};
use verdict_runtime::tls::Live;
use verdict_runtime::trace::TRACEPARENT;

use crate::admission::Ticket;
use crate::observe::METRICS;
use crate::questions::Question;
use crate::service::{Service, count_refusal};
use crate::tenant::Tenant;

/// Room for three connections from each of three adapters in a thousand clusters.
const MAX_CONNECTIONS: usize = 10_000;
/// The longest timeout of a webhook. It also bounds how long a stalled caller keeps its place.
const MAX_DEADLINE: Duration = Duration::from_secs(30);
/// A Plan stream ends after this, so that its connection can be retired.
const PLAN_STREAM_AGE: Duration = Duration::from_secs(5 * 60);
/// A gRPC message starts with one flag and its length in four bytes.
const PREFIX_BYTES: usize = 5;

/// Serves the API, health and reflection. Without TLS every caller is the cluster `plaintext_cluster`.
pub fn serve(
    service: Service,
    listener: TcpListener,
    tls: Option<Live<ServerConfig>>,
    plaintext_cluster: String,
    lifecycle: &Lifecycle,
) -> Result<(), tonic_reflection::server::Error> {
    let grpc = Grpc { service: service.clone(), lifecycle: lifecycle.clone() };
    let decisions = DecisionServiceServer::new(grpc).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let others = standard_services(lifecycle)?;
    let is_plaintext = tls.is_none();
    let server = Server { listener, tls, protocol: Protocol::Grpc, max_connections: MAX_CONNECTIONS };
    let services = Arc::new((decisions, others));
    let handler_for = move |peer: Peer| -> Handler {
        let cluster = if is_plaintext {
            Some(plaintext_cluster.clone())
        } else {
            peer.certificate.as_ref().and_then(|own| own.common_name.clone())
        };
        let caller = Arc::new(Caller { service: service.clone(), cluster, peer, tenant: OnceLock::new() });
        let services = services.clone();
        Box::new(move |request| {
            let response = route(request, caller.clone(), services.clone());
            Box::pin(response.map_ok(|response| response.map(axum::body::Body::new)))
        })
    };
    server.spawn(lifecycle, Box::new(handler_for));
    Ok(())
}

fn standard_services(lifecycle: &Lifecycle) -> Result<Routes, tonic_reflection::server::Error> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let lifecycle = lifecycle.clone();
    tokio::spawn(async move {
        reporter.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
        lifecycle.leaving().await;
        for name in ["", SERVICE_NAME] {
            reporter.set_service_status(name, ServingStatus::NotServing).await;
        }
    });
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .prepare())
}

/// The other end of one connection.
struct Caller {
    service: Service,
    cluster: Option<String>,
    peer: Peer,
    /// Empty while the cluster is not in the set, so that unlisted names take up nothing.
    tenant: OnceLock<Arc<Tenant>>,
}

impl Caller {
    fn admit(&self) -> Result<Ticket, Status> {
        if let Some(tenant) = self.tenant.get() {
            return Ticket::new(tenant.clone());
        }
        let cluster = self.cluster.as_deref();
        let tenant =
            self.service.tenant(cluster.ok_or_else(|| {
                Status::unauthenticated("the client certificate must have one common name")
            })?)?;
        self.peer.certificate.iter().for_each(|certificate| tenant.metrics.connected(certificate.not_after));
        Ticket::new(self.tenant.get_or_init(|| tenant).clone())
    }
}

/// What a method needs to know of its call.
#[derive(Clone)]
struct Call {
    tenant: Arc<Tenant>,
    traceparent: Option<HeaderValue>,
    time_left: Duration,
}

async fn route(
    request: http::Request<Incoming>,
    caller: Arc<Caller>,
    services: Arc<(DecisionServiceServer<Grpc>, Routes)>,
) -> Result<http::Response<tonic::body::Body>, Infallible> {
    let refuse = |status: Status| {
        count_refusal(&status);
        Ok(status.into_http())
    };
    if !request.uri().path().starts_with("/verdict.v1.") {
        return Box::pin(services.1.clone().call(request)).await;
    }
    let ticket = match caller.admit() {
        Ok(ticket) => Arc::new(ticket),
        Err(status) => return refuse(status),
    };
    let time_left = request
        .headers()
        .get("grpc-timeout")
        .and_then(parse_timeout)
        .map_or(MAX_DEADLINE, |left| left.min(MAX_DEADLINE));
    let call = Call {
        tenant: ticket.tenant.clone(),
        traceparent: request.headers().get(TRACEPARENT).cloned(),
        time_left,
    };
    let mut request = request.map(|body| Metered { body, ticket: ticket.clone(), seen: 0, declared: 0 });
    request.extensions_mut().insert(call);
    let response = tokio::time::timeout(time_left, services.0.clone().call(request)).await;
    response.unwrap_or_else(|_| {
        refuse(Status::deadline_exceeded("the deadline passed before the request was judged"))
    })
}

fn parse_timeout(header: &HeaderValue) -> Option<Duration> {
    let (unit, digits) = header.as_bytes().split_last()?;
    let unit = match unit {
        b'H' => Duration::from_secs(3600),
        b'M' => Duration::from_secs(60),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(str::from_utf8(digits).ok()?.parse().ok()?)
}

/// A request's body, which claims room for its one message as soon as the length is known.
struct Metered {
    body: Incoming,
    ticket: Arc<Ticket>,
    seen: usize,
    declared: usize,
}

impl Metered {
    fn account(&mut self, data: &[u8]) -> Result<(), Status> {
        for (position, &byte) in (self.seen..PREFIX_BYTES).zip(data) {
            self.declared = if position == 0 { 0 } else { self.declared << 8 | usize::from(byte) };
            // tonic refuses an oversized message itself, in better words.
            if position + 1 == PREFIX_BYTES && self.declared <= MAX_MESSAGE_BYTES {
                self.ticket.claim(self.declared)?;
            }
        }
        self.seen += data.len();
        if self.seen > PREFIX_BYTES + self.declared {
            Err(Status::invalid_argument("a call takes one message"))
        } else {
            Ok(())
        }
    }
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(frame.map(|frame| {
            let frame = frame.map_err(|error| Status::from_error(error.into()))?;
            frame.data_ref().map_or(Ok(()), |data| self.account(data)).inspect_err(count_refusal)?;
            Ok(frame)
        }))
    }
}

struct Grpc {
    service: Service,
    lifecycle: Lifecycle,
}

fn split<T>(request: Request<T>) -> Result<(Call, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(|| Status::internal("the call was not admitted"))?, message))
}

impl Grpc {
    async fn unary<Q: Question>(&self, request: Request<Q>) -> Result<Response<Q::Reply>, Status> {
        let (call, question) = split(request)?;
        self.service
            .answer(&call.tenant, question, call.traceparent.as_ref(), call.time_left)
            .await
            .map(Response::new)
    }
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl DecisionService for Grpc {
    type WatchPlanStream = BoxStream<'static, Result<proto::WatchPlanResponse, Status>>;

    async fn validate(&self, request: Request<proto::ValidateRequest>) -> Reply<proto::ValidateResponse> {
        self.unary(request).await
    }

    async fn validate_update(
        &self,
        request: Request<proto::ValidateUpdateRequest>,
    ) -> Reply<proto::ValidateUpdateResponse> {
        self.unary(request).await
    }

    async fn validate_quota(
        &self,
        request: Request<proto::ValidateQuotaRequest>,
    ) -> Reply<proto::ValidateQuotaResponse> {
        self.unary(request).await
    }

    async fn validate_admitted(
        &self,
        request: Request<proto::ValidateAdmittedRequest>,
    ) -> Reply<proto::ValidateAdmittedResponse> {
        self.unary(request).await
    }

    async fn diff(&self, request: Request<proto::DiffRequest>) -> Reply<proto::DiffResponse> {
        self.unary(request).await
    }

    async fn watch_plan(&self, request: Request<proto::WatchPlanRequest>) -> Reply<Self::WatchPlanStream> {
        let (call, _) = split(request)?;
        // A stream counts as a request for as long as it is open.
        let open = OpenStream::new(Ticket::new(call.tenant.clone())?);
        let lifecycle = self.lifecycle.clone();
        let end = async move {
            let _open = open;
            let _ = tokio::time::timeout(PLAN_STREAM_AGE, lifecycle.draining()).await;
        };
        let plans =
            self.service.plans(call.tenant).map_ok(|plan| proto::WatchPlanResponse { plan: Some(plan) });
        Ok(Response::new(plans.take_until(end).boxed()))
    }
}

struct OpenStream {
    _ticket: Ticket,
}

impl OpenStream {
    fn new(ticket: Ticket) -> Self {
        METRICS.plan_streams.inc();
        Self { _ticket: ticket }
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        METRICS.plan_streams.dec();
    }
}
