//! A network that can be slow or cut, between two processes on loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Copy, PartialEq)]
pub enum Weather {
    /// Each direction takes this long.
    Delayed(Duration),
    /// Connections are accepted, and nothing crosses or closes.
    Partitioned,
}

pub const CLEAR: Weather = Weather::Delayed(Duration::ZERO);

pub struct Link {
    pub address: SocketAddr,
    pub weather: watch::Sender<Weather>,
}

impl Link {
    pub async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (address, (weather, forecast)) = (listener.local_addr().unwrap(), watch::channel(CLEAR));
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let Ok(far) = TcpStream::connect(target).await else { continue };
                let ((from_near, to_near), (from_far, to_far)) = (near.into_split(), far.into_split());
                tokio::spawn(carry(from_near, to_far, forecast.clone()));
                tokio::spawn(carry(from_far, to_near, forecast.clone()));
            }
        });
        Self { address, weather }
    }
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, mut weather: watch::Receiver<Weather>) {
    let (sender, mut in_transit) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        loop {
            let mut packet = Vec::with_capacity(64 << 10);
            let is_open = from.read_buf(&mut packet).await.is_ok_and(|count| count > 0);
            if sender.send((Instant::now(), packet)).is_err() || !is_open {
                return;
            }
        }
    });
    while let Some((sent, packet)) = in_transit.recv().await {
        let Ok(Weather::Delayed(delay)) =
            weather.wait_for(|now| *now != Weather::Partitioned).await.map(|now| *now)
        else {
            return;
        };
        sleep_until(sent + delay).await;
        if to.write_all(&packet).await.is_err() {
            return;
        }
    }
}
