//! What a Service or a load balancer does: one address, and a backend picked for each connection.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::{Server, free_port};

/// Only the start of what clients send is kept.
const MAX_RECORDED_BYTES: usize = 1 << 20;

pub struct Balancer {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _accepting: JoinSet<()>,
}

#[derive(Default)]
struct State {
    backends: Vec<SocketAddr>,
    sent: Vec<u8>,
}

impl Balancer {
    pub async fn start(backends: &[&Server]) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, free_port())).await.unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<Mutex<State>>::default());
        let (shared, mut accepting) = (state.clone(), JoinSet::new());
        accepting.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, shared.clone()));
            }
        });
        let balancer = Self { address, state, _accepting: accepting };
        balancer.send_to(backends);
        balancer
    }

    /// New connections go to these in turn. Open ones stay where they are.
    pub fn send_to(&self, backends: &[&Server]) {
        self.state.lock().backends = backends.iter().map(|server| server.endpoint.address).collect();
    }

    /// Whether a client has sent this text.
    pub fn has_carried(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.state.lock().sent).contains(text)
    }
}

async fn relay(mut client: TcpStream, state: Arc<Mutex<State>>) -> Option<()> {
    let backend = {
        let backends = &mut state.lock().backends;
        let next = *backends.first()?;
        backends.rotate_left(1);
        next
    };
    let mut server = TcpStream::connect(backend).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let record = |bytes: &[u8]| {
        let sent = &mut state.lock().sent;
        if sent.len() < MAX_RECORDED_BYTES {
            sent.extend(bytes);
        }
    };
    tokio::join!(copy(from_client, to_server, record), copy(from_server, to_client, |_| ()));
    Some(())
}

async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, seen: impl Fn(&[u8])) {
    let mut buffer = vec![0; 32 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer).await {
        seen(&buffer[..count]);
        if to.write_all(&buffer[..count]).await.is_err() {
            break;
        }
    }
    let _ = to.shutdown().await;
}
