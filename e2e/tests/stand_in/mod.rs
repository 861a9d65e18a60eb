//! A small JSON server that stands in for a party other than Verdict.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use verdict_e2e::Site;
use verdict_runtime::tls::{Callers, Identity};

/// Serves HTTPS on loopback, with the site's certificate, until the runtime ends. `answer` gets the URI and the
/// body, and its `None` is a 404.
pub async fn serve(
    site: &Site,
    answer: impl Fn(&http::Uri, Value) -> Option<Value> + Send + Sync + 'static,
) -> SocketAddr {
    let mut config = Identity::read(&site.path("pki/server")).unwrap().server_config(Callers::Any).unwrap();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    let (acceptor, answer) = (TlsAcceptor::from(Arc::new(config)), Arc::new(answer));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
            let found = answer(&head.uri, serde_json::from_slice(&body).unwrap_or_default());
            let response = http::Response::builder()
                .status(if found.is_some() { 200 } else { 404 })
                .header("content-type", "application/json");
            Ok::<_, Infallible>(
                response.body(Full::<Bytes>::from(found.unwrap_or_default().to_string())).unwrap(),
            )
        }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let (handshake, service) = (acceptor.accept(stream), service.clone());
            tokio::spawn(async move {
                http1::Builder::new()
                    .serve_connection(TokioIo::new(handshake.await.ok()?), service)
                    .await
                    .ok()
            });
        }
    });
    address
}
