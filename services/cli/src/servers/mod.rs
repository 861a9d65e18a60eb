//! `verdict serve`, `adapter` and `standalone`.

mod flags;
mod fleet;
mod in_process;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use tokio::net::TcpListener;
use verdict_adapter::{Address, Decider, Registration, Secrets};
use verdict_cluster::Cluster;
use verdict_decision::{Role, Service};
use verdict_runtime::first_certificate::FirstCertificate;
use verdict_runtime::lifecycle::Lifecycle;
use verdict_runtime::tls::{self, Identity};
use verdict_runtime::{admin, logs, server, trace};

use flags::{ClusterAccess, Decisions, Process, Webhook};
use in_process::InProcess;

pub use flags::{AdapterArgs, ServeArgs, StandaloneArgs};

const SERVICE_PORT: u16 = 9443;
const DEFAULT_SERVICE: &str = "verdict";
const DEFAULT_NAMESPACE: &str = "verdict-system";
/// Workers for large requests, name lookups and scrapes.
const MAX_BLOCKING_THREADS: usize = 16;

pub fn serve(args: ServeArgs) -> anyhow::Result<()> {
    let everywhere: IpAddr =
        if args.tls_dir.is_some() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::LOCALHOST.into() };
    let address = args.listen.unwrap_or((everywhere, SERVICE_PORT).into());
    ensure!(
        args.tls_dir.is_some() || address.ip().is_loopback(),
        "without --tls-dir callers cannot be told apart, so the service listens on loopback only, not on {address}"
    );
    run("verdict-service", &args.process, async |lifecycle| {
        let service = start_service(&args.decisions, Role::Service)?;
        let follow = |folder: PathBuf| {
            let first = FirstCertificate::awaited(lifecycle, "a serving certificate that is in date");
            let service = service.clone();
            let build = move |identity: &Identity| {
                let service = service.clone();
                let mut config = identity.fleet_config(move |key| service.lists_key(key))?;
                server::offer_heartbeats(&mut config);
                tls::publish_expiry(identity, "service");
                first.is_now(identity);
                Ok(config)
            };
            tls::follow(move || Identity::read(&folder), build)
        };
        let tls = args.tls_dir.clone().map(follow).transpose().context("--tls-dir")?;
        let listener = listen(address, "service")?;
        verdict_decision::serve(service, listener, tls, args.decisions.cluster.clone(), lifecycle);
        Ok(())
    })
}

pub fn adapter(args: AdapterArgs) -> anyhow::Result<()> {
    run("verdict-adapter", &args.process, async |lifecycle| {
        let (cluster, flags) = (connect(&args.webhook.cluster).await?, &args.membership);
        let secrets = cluster.as_ref().map(|cluster| secrets(&args.webhook.cluster, cluster));
        let (client, _) = fleet::join(&args.service, flags, false, secrets.as_ref(), lifecycle).await?;
        let trust = Trust {
            sends_secret_values: flags.send_secret_values,
            allows_mutation: flags.allow_mutation,
            own_secrets: Vec::from_iter(flags.key_secret.clone()),
        };
        start_adapter(client, cluster, args.webhook, trust, lifecycle)
    })
}

pub fn standalone(args: StandaloneArgs) -> anyhow::Result<()> {
    run("verdict", &args.process, async |lifecycle| {
        let role = if args.upstream.is_empty() { Role::Standalone } else { Role::Follower };
        let service = start_service(&args.decisions, role)?;
        let (cluster, mut name) = (connect(&args.webhook.cluster).await?, args.decisions.cluster.clone());
        let mut own_secrets = Vec::new();
        if role == Role::Follower {
            let flags = &args.membership;
            let secrets = cluster.as_ref().map(|cluster| secrets(&args.webhook.cluster, cluster));
            let (client, revisions) =
                fleet::join(&args.upstream, flags, true, secrets.as_ref(), lifecycle).await?;
            own_secrets
                .extend(verdict_follower::secret_names(&args.policy_secret).chain(flags.key_secret.clone()));
            let settings = verdict_follower::Settings {
                client,
                revisions,
                store: secrets.map(|secrets| (secrets, args.policy_secret)),
                cluster: fleet::certified_name(flags),
                reads_secret_values: flags.send_secret_values,
                mutates: flags.allow_mutation,
            };
            verdict_follower::start(service.clone(), settings, lifecycle);
            // It is only for logs and metrics. The service says whose policies these are.
            name = fleet::certified_name(flags).unwrap_or(name);
        }
        let tenant =
            service.tenant(&name).map_err(|error| anyhow!("{error}: name this cluster with --cluster"))?;
        if let Some(cluster) = cluster.clone().filter(|_| !args.no_policy_objects) {
            verdict_objects::enforce(cluster, service.clone(), tenant.clone(), lifecycle).await;
        }
        if let Some(interval) = args.audit_interval {
            let audit = verdict_audit::StandingAudit {
                service: service.clone(),
                tenant: tenant.clone(),
                cluster: cluster.clone().context("--audit-interval needs a cluster: give --kubeconfig")?,
                kubeconfig: args.webhook.cluster.kubeconfig.clone(),
                interval,
                publish: verdict_adapter::status::set_audit,
            };
            audit.spawn().context("cannot start the standing audit")?;
        }
        // There is no hop for a Secret's values to cross. What a fleet's policies may not do, the engine keeps from them.
        let trust = Trust { sends_secret_values: true, allows_mutation: true, own_secrets };
        start_adapter(InProcess { service, tenant }, cluster, args.webhook, trust, lifecycle)
    })
}

/// Starts the servers, and returns when they have drained after a signal.
fn run(
    name: &'static str,
    process: &Process,
    start: impl AsyncFnOnce(&Lifecycle) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // Each connection is a file, and the usual soft limit is 1,024.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut builder = match process.threads.get() {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder
        .worker_threads(process.threads.get().into())
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        trace::init(name, process.log_level)?;
        let lifecycle = Lifecycle::default();
        let drained = lifecycle.shut_down_on_signal(process.shutdown_delay)?;

        start(&lifecycle).await?;
        if let Some(address) = process.admin_listen {
            admin::spawn(listen(address, "admin")?, &lifecycle);
        }
        drained.await;
        trace::shut_down().await;
        Ok(())
    });
    runtime.shutdown_background();
    logs::flush();
    result
}

fn listen(address: SocketAddr, port: &str) -> anyhow::Result<TcpListener> {
    let listener = server::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(port, address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    Ok(listener)
}

fn start_service(flags: &Decisions, role: Role) -> anyhow::Result<Service> {
    let settings = verdict_decision::Settings {
        role,
        policies: flags.policies.clone(),
        diff_cache_bytes: u64::from(flags.diff_cache_mib) << 20,
        collection_cache_bytes: (flags.collection_cache_mib as usize) << 20,
    };
    Ok(Service::start(settings)?)
}

/// What an adapter lets its policies do.
struct Trust {
    sends_secret_values: bool,
    allows_mutation: bool,
    /// The Secrets that they may not keep it from writing, beside its certificate's.
    own_secrets: Vec<String>,
}

async fn connect(flags: &ClusterAccess) -> anyhow::Result<Option<Cluster>> {
    Ok(match &flags.kubeconfig {
        Some(path) => Some(Cluster::from_kubeconfig(path, None).await?),
        None => Cluster::of_this_pod()?,
    })
}

fn secrets(flags: &ClusterAccess, cluster: &Cluster) -> Secrets {
    Secrets {
        api: cluster.api().clone(),
        namespace: own_namespace(flags, cluster),
        owner: flags.owner_cluster_role.clone(),
    }
}

/// A kubeconfig's namespace is usually `default`, which must not become a place where policies fail open.
fn own_namespace(flags: &ClusterAccess, cluster: &Cluster) -> String {
    let usual =
        if flags.kubeconfig.is_none() { cluster.api().default_namespace() } else { DEFAULT_NAMESPACE };
    flags.namespace.as_deref().unwrap_or(usual).to_owned()
}

fn start_adapter(
    decider: impl Decider,
    cluster: Option<Cluster>,
    flags: Webhook,
    Trust { sends_secret_values, allows_mutation, own_secrets }: Trust,
    lifecycle: &Lifecycle,
) -> anyhow::Result<()> {
    let access = flags.cluster;

    ensure!(
        cluster.is_some() || access.webhook_url.is_none(),
        "--webhook-url needs a cluster to register in: give --kubeconfig"
    );
    let settings = verdict_adapter::Settings {
        listener: listen(flags.listen, "webhook")?,
        tls_folder: flags.tls_dir,
        client_ca: flags.client_ca,
        client_names: flags.client_name,
        registration: cluster
            .as_ref()
            .and_then(|cluster| registration(access, cluster, allows_mutation, own_secrets)),
        cluster,
        sends_secret_values,
        allows_mutation,
    };
    verdict_adapter::start(decider, settings, lifecycle).context("cannot serve the webhook")
}

fn registration(
    flags: ClusterAccess,
    cluster: &Cluster,
    allows_mutation: bool,
    other_secrets: Vec<String>,
) -> Option<Registration> {
    let (is_pod, namespace) = (flags.kubeconfig.is_none(), own_namespace(&flags, cluster));
    let service = flags.webhook_service.or_else(|| is_pod.then(|| DEFAULT_SERVICE.to_owned()));
    let through_service = service.map(|name| Address::Service { name, port: flags.webhook_port });
    let address = flags.webhook_url.map(Address::Url).or(through_service).filter(|_| !flags.no_register)?;
    let mut recovery_namespaces =
        flags.recovery_namespace.unwrap_or_else(|| vec![namespace.clone(), "kube-system".to_owned()]);
    recovery_namespaces.retain(|name| !name.is_empty());
    Some(Registration {
        name: flags.webhook_name,
        address,
        namespace,
        secret: flags.cert_secret,
        other_secrets,
        certificate_lifetime: flags.cert_lifetime,
        recovery_namespaces,
        recovery_prefixes: flags.recovery_prefix,
        owner: flags.owner_cluster_role,
        allows_mutation,
    })
}
