//! Callers that stall, hang up, or never read.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use verdict_e2e::fixtures::review;
use verdict_e2e::{Endpoint, Http};

use super::{FLOOD, Trial, floods};

fn head(body: &[u8]) -> Vec<u8> {
    format!(
        "POST /validate?timeout=10s HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n",
        body.len()
    )
    .into()
}

/// Sends the start of a review, and then not the rest.
pub async fn send_part(trial: Trial, endpoint: &Endpoint, body: &Bytes) -> String {
    let (mut reader, mut writer) = tokio::io::split(endpoint.connect_tls(Http::One).await.unwrap());
    writer.write_all(&[&head(body)[..], &body[..5000]].concat()).await.unwrap();
    writer.flush().await.unwrap();
    if trial == Trial::CallersThatHangUp {
        return "gone".to_owned();
    }
    let trickle = async {
        while trial == Trial::TricklingCallers && writer.write_all(b"x").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        std::future::pending().await
    };
    let mut answer = Vec::new();
    tokio::select! {
        _ = reader.read_to_end(&mut answer) => {}
        () = trickle => {}
    }
    let answer = String::from_utf8_lossy(&answer);
    assert!(!answer.contains("\"allowed\":true"), "a wrong allow");
    answer.split_once("\"code\":").map_or("closed", |(_, rest)| &rest[..3]).to_owned()
}

pub async fn stay_idle(endpoint: &Endpoint) -> Vec<String> {
    let mut held = Vec::new();
    for _ in 0..2500 {
        held.push(endpoint.connect_tls(Http::One).await);
    }
    held.iter().map(|connection| if connection.is_ok() { "accepted" } else { "refused" }.to_owned()).collect()
}

/// Each connection sends reviews until the answers have filled every buffer on their way, or it has sent thirty.
pub async fn never_read(endpoint: &Endpoint) -> Vec<String> {
    const STUCK_AFTER: Duration = Duration::from_secs(3);
    let body = review(&floods::wordy(1000, 0));
    let request = [&head(body.as_bytes())[..], body.as_bytes()].concat();
    let send = async |_| {
        let mut stream = endpoint.connect_tls(Http::One).await.unwrap();
        for _ in 0..30 {
            if !matches!(tokio::time::timeout(STUCK_AFTER, stream.write_all(&request)).await, Ok(Ok(()))) {
                return ("stuck", stream);
            }
        }
        ("all sent", stream)
    };
    join_all((0..FLOOD).map(send)).await.iter().map(|(end, _)| (*end).to_owned()).collect()
}

pub async fn never_read_h2(endpoint: &Endpoint, path: &str, body: Bytes) -> Vec<String> {
    let (connection, mut unread) = (endpoint.connect(Http::Two).await.unwrap(), Vec::new());
    for _ in 0..1000 {
        unread.push(connection.post_unread(path, body.clone()).await.unwrap());
    }
    unread.iter().map(|answer| floods::status_of(answer.headers())).collect()
}
