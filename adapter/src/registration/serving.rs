//! The certificate that the adapter serves, and where it comes from.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use verdict_runtime::certs::Authority;
use verdict_runtime::first_certificate::FirstCertificate;
use verdict_runtime::lifecycle::Lifecycle;
use verdict_runtime::tls::{self, Callers, Identity, Live, TlsError};

/// A certificate that only this process knows is replaced by restarting it.
const OWN_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// What the files on disk hold.
#[derive(Clone, PartialEq)]
pub struct Files {
    /// That of the TLS folder, if one was given.
    pub identity: Option<Identity>,
    client_ca: Option<Vec<u8>>,
}

impl tls::Files for Files {
    fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }
}

impl Files {
    fn read(folder: Option<&Path>, client_ca: Option<&Path>) -> Result<Self, TlsError> {
        Ok(Self {
            identity: folder.map(Identity::read).transpose()?,
            client_ca: client_ca.map(tls::read).transpose()?,
        })
    }

    fn config(&self, identity: &Identity) -> Result<ServerConfig, TlsError> {
        let callers = self.client_ca.as_deref().map_or(Callers::Any, Callers::CertifiedBy);
        let mut config = identity.server_config(callers)?;
        // An API server offers h2 only to a webhook on loopback, and is quicker without it.
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
        Ok(config)
    }
}

pub struct Serving {
    config: Live<ServerConfig>,
    /// The last files that were usable. Empty unless the adapter registers itself.
    files: Live<Files>,
    served: Option<(Identity, Arc<Files>)>,
    first: Option<FirstCertificate>,
}

impl Serving {
    /// An adapter that registers itself changes its certificate only through [`serve`](Self::serve), once the API
    /// server trusts the new one. Any other follows its folder directly.
    pub fn new(
        folder: Option<PathBuf>,
        client_ca: Option<PathBuf>,
        registers: bool,
        lifecycle: &Lifecycle,
    ) -> Result<Self, TlsError> {
        let own = if folder.is_some() {
            Identity::default()
        } else {
            generate(&["localhost", "127.0.0.1", "::1"].map(String::from), OWN_LIFETIME)?
        };
        let first = FirstCertificate::awaited(lifecycle, "a serving certificate that is in date");
        let read = move || Files::read(folder.as_deref(), client_ca.as_deref());
        if !registers {
            let build = move |files: &Files| {
                let identity = files.identity.as_ref().unwrap_or(&own);
                files.config(identity).inspect(|_| put_to_use(identity, &first))
            };
            return Ok(Self {
                config: tls::follow(read, build)?,
                files: Live::default(),
                served: None,
                first: None,
            });
        }
        let check =
            move |files: &Files| files.config(files.identity.as_ref().unwrap_or(&own)).map(|_| files.clone());
        Ok(Self {
            config: Live::default(),
            files: tls::follow(read, check)?,
            served: None,
            first: Some(first),
        })
    }

    pub fn config(&self) -> Live<ServerConfig> {
        self.config.clone()
    }

    pub fn files(&self) -> Option<Arc<Files>> {
        self.files.load_full()
    }

    pub fn served(&self) -> Option<&Identity> {
        self.served.as_ref().map(|(identity, _)| identity)
    }

    /// Serves this identity from now on, with the current client CA, unless the served one has better dates.
    pub fn serve(&mut self, identity: Identity) -> Result<(), TlsError> {
        let Some(files) = self.files() else { return Ok(()) };
        if self.served.as_ref().is_none_or(|(served, with)| *served != identity || *with != files) {
            self.served().map_or(Ok(()), |served| identity.may_replace(served))?;
            self.config.store(Some(Arc::new(files.config(&identity)?)));
            self.first.iter().for_each(|first| put_to_use(&identity, first));
            self.served = Some((identity, files));
        }
        Ok(())
    }
}

fn put_to_use(identity: &Identity, first: &FirstCertificate) {
    tls::publish_expiry(identity, "webhook");
    first.is_now(identity);
}

/// A certificate under a CA of its own, whose key is thrown away.
pub fn generate(hosts: &[String], lifetime: Duration) -> Result<Identity, TlsError> {
    Ok(Authority::generate(lifetime)?.server(hosts, lifetime)?)
}
