//! `verdict check`: judges manifests and AdmissionReviews as the webhook would.

mod live;
mod report;
mod sarif;
mod writes;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use futures_util::{StreamExt, stream};
use verdict_cluster::Cluster;
use verdict_engine::load::Manifest;

use crate::inventory::Inventory;
use crate::judge::{self, DEFAULT_CLUSTER, Judge, ServiceArgs};
use crate::kinds::Kinds;
use crate::lookups::Lookups;
use crate::manifests::{self, Pairs};
use crate::problems;
use crate::request;
use crate::terminal::{self, Exit, Out, count};
use report::{Format, Report};
use writes::{Checker, Subject};

/// How many objects are on their way to a service or an API server at once.
const MAX_IN_FLIGHT: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// Manifests or AdmissionReviews: files, folders, or - for standard input. With none, the policies are only loaded
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A file or folder of policies; may be repeated
    #[arg(short, long, value_name = "PATH", required_unless_present = "service")]
    policies: Vec<PathBuf>,
    /// The objects as they were, stored or as manifests; may be repeated. A manifest with one here is an update
    #[arg(long, value_name = "FILE", requires = "files")]
    old: Vec<PathBuf>,
    /// Judge each old object that has no new manifest as a deletion
    #[arg(long, requires = "old")]
    prune: bool,
    /// All that lookups find, such as Namespaces and parameters; may be repeated
    #[arg(long, value_name = "FILE")]
    objects: Vec<PathBuf>,
    /// The cluster whose policies apply [default: default]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The namespace of manifests that name none [default: the old object's, the context's, or default]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The user who writes. An AdmissionReview has its own, which this replaces
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,
    /// The form of the output
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t)]
    output: Format,
    /// Say which policies applied, and why each of the others did not
    #[arg(long)]
    explain: bool,
    /// Exit with 1 on a violation of a policy that only warns or audits
    #[arg(long)]
    fail_on_warnings: bool,
    #[command(flatten)]
    ownership: OwnershipArgs,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    service: ServiceArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Judging an admitted object")]
struct OwnershipArgs {
    /// What the controller sent. FILE, which the API server answered, is then judged by the OwnershipPolicy
    #[arg(long, value_name = "FILE", requires = "files", conflicts_with = "old")]
    desired: Option<PathBuf>,
    /// For a Pod, the controller's own container
    #[arg(long, value_name = "NAME", requires = "desired")]
    main_container: Option<String>,
    /// The OwnershipPolicy, if there are several
    #[arg(long, value_name = "NAME", requires = "desired")]
    policy: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Against a cluster")]
struct LiveArgs {
    /// Take old objects and lookups from this cluster, and new objects from its dry runs. Nothing is stored
    #[arg(long, value_name = "FILE", conflicts_with = "old")]
    kubeconfig: Option<PathBuf>,
    /// The context of that kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,
    /// Apply as `kubectl apply --server-side --force-conflicts` does
    #[arg(long, requires = "kubeconfig")]
    server_side: bool,
    /// The field manager of a server-side apply
    #[arg(long, value_name = "NAME", default_value = "kubectl", requires = "server_side")]
    field_manager: String,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let set = (!args.policies.is_empty()).then(|| judge::load(&args.policies)).transpose()?;
    let service = Judge::connect(&args.service).await?;
    let judge = match (service, &set) {
        (Some(service), _) => {
            if args.cluster.is_some() {
                terminal::aside(
                    "warning: --cluster has no effect: a service goes by the caller's certificate",
                );
            }
            if set.is_some() {
                terminal::aside("warning: the service's policies judge; --policies gives only its CRDs");
            }
            service
        }
        (None, Some(set)) if args.files.is_empty() && args.cluster.is_none() => {
            return loaded(&args, Some(set.policies().len()), set.revision());
        }
        (None, set) => Judge::offline(
            set.as_ref().context("give --policies")?,
            args.cluster.as_deref().unwrap_or(DEFAULT_CLUSTER),
        )?,
    };
    if args.files.is_empty() {
        return loaded(&args, judge.local().map(|local| local.policies().count()), &judge.revision);
    }

    let new = manifests::read(&args.files)?;
    // An empty stream usually means that the command before the pipe failed.
    ensure!(!new.is_empty() || args.prune, "the input holds no object to judge");
    let old = manifests::read(args.ownership.desired.as_ref().map_or(&args.old, std::slice::from_ref))?;
    let objects = manifests::read(&args.objects)?;
    let cluster = match &args.live.kubeconfig {
        Some(path) => Some(Cluster::from_kubeconfig(path, args.live.context.as_deref()).await?),
        None => None,
    };
    let namespace =
        args.namespace.as_deref().or(cluster.as_ref().map(|cluster| cluster.api().default_namespace()));
    let at_hand = || objects.iter().chain(&new).map(Manifest::root);
    let kinds = Kinds::new(at_hand().chain(old.iter().map(Manifest::root)), set.as_deref(), &judge.rules);
    let is_complete = cluster.is_some() || !args.objects.is_empty();
    let inventory = Inventory::new(at_hand(), &kinds, Some(namespace.unwrap_or("default")), is_complete);
    let named_user = (args.user.is_some() || !args.groups.is_empty())
        .then(|| request::user(args.user.as_deref().unwrap_or(request::NOBODY), &args.groups));
    let user = match (&named_user, &cluster) {
        (Some(user), _) => user.clone(),
        (None, Some(cluster)) => {
            live::own_user(cluster).await.context("cannot learn who you are; give --as")?
        }
        (None, None) => request::user(request::NOBODY, &[]),
    };
    let checker = Checker {
        args: &args,
        judge: &judge,
        kinds: &kinds,
        lookups: Lookups::new(inventory, cluster.as_ref()),
        cluster: cluster.as_ref(),
        namespace: namespace.unwrap_or("default"),
        user,
        user_is_named: named_user.is_some(),
    };

    let mut report = Report::new(args.output, args.fail_on_warnings);
    let mut results = stream::iter(subjects(&args, &old, &new)?)
        .map(|subject| checker.check(subject))
        .buffered(MAX_IN_FLIGHT);
    while let Some(checked) = results.next().await {
        report.add(&checked);
    }
    report.finish()
}

fn subjects<'a>(
    args: &'a Args,
    old: &'a [Manifest],
    new: &'a [Manifest],
) -> anyhow::Result<Vec<Subject<'a>>> {
    let is_ownership = args.ownership.desired.is_some();
    // Admission may have changed the very name.
    if let ([desired], [admitted], true) = (old, new, is_ownership) {
        return Ok(vec![Subject::Admitted { desired, admitted }]);
    }
    let Pairs { pairs, removed } = Pairs::new(old, new, args.namespace.as_deref())?;
    if !args.old.is_empty() && !args.prune && pairs.iter().all(|(old, _)| old.is_none()) {
        terminal::aside(
            "warning: no object of --old has the kind, namespace and name of a new one, so all are judged as created",
        );
    }
    let subject = |(old, new): (Option<&'a Manifest>, &'a Manifest)| match old {
        Some(desired) if is_ownership => Ok(Subject::Admitted { desired, admitted: new }),
        None if is_ownership => {
            Err(new.problem(&["metadata", "name"], "--desired has no object of this kind and name"))
        }
        _ if manifests::admission_request(new.root()).is_some() => Ok(Subject::Review(new)),
        _ => Ok(Subject::Applied { old, new }),
    };
    let deleted = removed.into_iter().filter(|_| args.prune).map(|old| Ok(Subject::Deleted(old)));
    Ok(pairs.into_iter().map(subject).chain(deleted).collect::<Result<_, _>>()?)
}

fn loaded(args: &Args, policies: Option<usize>, revision: &str) -> anyhow::Result<Exit> {
    let what =
        policies.map_or("the service's policies".to_owned(), |number| count(number, "policy", "policies"));
    let line = format!("{what} loaded, revision {}", terminal::paint(terminal::STRONG, revision));
    let mut out = Out::new();
    if args.output == Format::Text {
        out.line(line)
    } else {
        terminal::aside(line)
    }
    out.finish().map(|()| if args.fail_on_warnings && problems::has_warned() { Exit::No } else { Exit::Yes })
}
