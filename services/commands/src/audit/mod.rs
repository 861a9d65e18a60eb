//! `verdict audit`: judges what clusters already store, as if each object were created today. It only reads.

mod fleet;

mod summary;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use verdict_audit::{Listed, Scope};
use verdict_cluster::{ApiError, Cluster, Pages, Target};
use verdict_engine::PolicySet;
use verdict_review::text::{refusal, render};
use verdict_value::Document;
use verdict_value::text::printable;

use crate::checked::Checked;
use crate::inventory::Inventory;
use crate::judge::{self, DEFAULT_CLUSTER, Judge};
use crate::kinds::Kinds;
use crate::lookups::Lookups;
use crate::outcome::exit_of;
use crate::problems;
use crate::terminal::{self, Exit, Format, Out};

use summary::Summary;

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder of policies; may be repeated
    #[arg(short, long, value_name = "PATH", required_unless_present = "service")]
    policies: Vec<PathBuf>,
    /// Take the policies from this decision service instead, with the cluster's policy objects; may be repeated
    #[arg(long, value_name = "URL", value_delimiter = ',', conflicts_with_all = ["policies", "clusters", "all_contexts"])]
    service: Vec<String>,
    /// The folder of the cluster's tls.crt and tls.key, and of the service's ca.crt. The certificate names the cluster
    #[arg(long, value_name = "DIR", requires = "service")]
    client_tls_dir: Option<PathBuf>,
    /// Let the service's policies read the values of Secrets, which their messages may then quote
    #[arg(long, requires = "service")]
    send_secret_values: bool,
    /// The kubeconfig [default: ~/.kube/config, or in a Pod its service account]
    #[arg(long, env = "KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<std::ffi::OsString>,
    /// A context to audit; may be repeated [default: the current one]
    #[arg(long = "context", value_name = "NAME")]
    contexts: Vec<String>,
    /// Audit every context of the kubeconfig
    #[arg(long, conflicts_with = "contexts")]
    all_contexts: bool,
    /// The cluster's name in the policies, once for all or once per --context [default: the context's name if a Cluster has it, or default]
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<String>,
    /// Audit only the objects in this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The form of the output
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t)]
    output: Format,
    /// List the objects that break no policy, too
    #[arg(long)]
    all: bool,
    /// Exit with 1 on a violation of a policy that only warns or audits
    #[arg(long)]
    fail_on_warnings: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<Exit> {
    ensure!(
        args.service.is_empty() || args.contexts.len() <= 1,
        "a certificate is for one cluster: give --context once"
    );
    let policies = match args.service.is_empty() {
        true => Policies::Files(judge::load(&args.policies)?),
        false => Policies::Fleet(
            fleet::documents(&args.service, args.client_tls_dir.as_deref(), args.send_secret_values).await?,
        ),
    };
    let in_home = || std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
    let kubeconfig =
        args.kubeconfig.clone().filter(|path| !path.is_empty()).map(PathBuf::from).or_else(in_home);
    let contexts = match &kubeconfig {
        Some(path) if args.contexts.is_empty() => {
            let kubeconfig = verdict_cluster::read_kubeconfig(path)?;
            let all = kubeconfig.contexts.into_iter().map(|context| context.name);
            if args.all_contexts { all.collect() } else { Vec::from_iter(kubeconfig.current_context) }
        }
        Some(_) => args.contexts.clone(),
        None => {
            ensure!(args.contexts.is_empty(), "--context needs a kubeconfig: give --kubeconfig");
            vec!["in-cluster".to_owned()]
        }
    };
    ensure!(!contexts.is_empty(), "the kubeconfig has no current context: give --context");
    ensure!(
        args.clusters.len() <= 1 || args.clusters.len() == args.contexts.len(),
        "give --cluster once, or once for each --context"
    );

    let style = ProgressStyle::with_template("{spinner} {msg} {wide_bar} {human_pos}/{human_len}")?;
    let progress = ProgressBar::new(0).with_style(style);
    let mut audit =
        Audit { args: &args, out: Out::new(), progress, summary: Summary::default(), exit: Exit::Yes };
    for (position, context) in contexts.iter().enumerate() {
        let audited = async {
            let cluster = match &kubeconfig {
                Some(path) => Cluster::from_kubeconfig(path, Some(context)).await?,
                None => Cluster::of_this_pod()?.context("there is no cluster to audit: give --kubeconfig")?,
            };
            let set = match &policies {
                Policies::Files(set) => set.clone(),
                Policies::Fleet(documents) => fleet::set(documents, &cluster).await?,
            };
            let listed = set.cluster_names().find(|name| name == context);
            let name = args.clusters.get(position).or(args.clusters.first()).map(String::as_str).or(listed);
            audit.cluster(&set, context, name.unwrap_or(DEFAULT_CLUSTER), &cluster).await
        };
        // One cluster that is down must not hide what the others hold.
        if let Err(error) = audited.await {
            audit.fail(context, &error);
        }
    }
    let Audit { mut out, progress, summary, exit, .. } = audit;
    progress.finish_and_clear();
    for line in summary.lines() {
        if args.output == Format::Text { out.line(line) } else { terminal::aside(line) }
    }
    out.finish().map(|()| exit)
}

enum Policies {
    Files(Arc<PolicySet>),
    Fleet(verdict_engine::load::Documents),
}

struct Audit<'a> {
    args: &'a Args,
    out: Out,
    progress: ProgressBar,
    summary: Summary,
    exit: Exit,
}

/// One cluster that is being audited.
struct Audited<'a> {
    context: &'a str,
    cluster: &'a Cluster,
    judge: &'a Judge,
    lookups: Lookups<'a>,
    scope: Scope<'a>,
}

impl Audit<'_> {
    async fn cluster(
        &mut self,
        set: &Arc<PolicySet>,
        context: &str,
        name: &str,
        cluster: &Cluster,
    ) -> anyhow::Result<()> {
        let judge = Judge::offline(set, name)?;
        let kinds = Kinds::new([], Some(set), &[]);
        let lookups = Lookups::new(Inventory::new([], &kinds, None, true), Some(cluster));
        let scope = Scope::new(judge.local().into_iter().flat_map(|local| local.policies()));
        if let Some(name) = &self.args.namespace {
            let target = Target { api_version: "v1", plural: "namespaces", name, ..Target::default() };
            // One who may not read Namespaces can still audit their own.
            ensure!(!matches!(cluster.api().get(&target).await, Ok(None)), "there is no namespace {name}");
        }
        self.summary.begin(context, &scope);
        let audited = Audited { context, cluster, judge: &judge, lookups, scope };
        for versions in cluster.api_versions().await? {
            let (resources, errors) = audited.scope.resources(cluster, &versions).await;
            errors.iter().for_each(|error| self.fail(context, error));
            for listed in
                resources.iter().filter(|listed| listed.resource.namespaced || self.args.namespace.is_none())
            {
                if let Err(error) = self.resource(&audited, listed).await {
                    self.fail(context, &anyhow::anyhow!("cannot list {}: {error}", listed.resource.plural));
                }
            }
        }
        Ok(())
    }

    async fn resource(&mut self, audited: &Audited<'_>, listed: &Listed<'_>) -> Result<(), ApiError> {
        let resource = &listed.resource;
        self.progress.reset();
        self.progress
            .set_message(printable(&format!("{}: {}", audited.context, resource.plural)).into_owned());
        let mut pages = Pages::new(
            audited.cluster,
            resource.target(self.args.namespace.as_deref().unwrap_or_default(), ""),
        );
        while let Some(page) = pages.next().await? {
            let items = page.root().items_at(&["items"]);
            self.progress.set_length(self.progress.position() + items.len() as u64 + pages.remaining);
            for item in items {
                let json = resource.with_type(item);
                let object = Document::outline(json.as_bytes(), 2)?;
                let decide = async |mut question| {
                    Ok(audited.judge.ask(&mut question, &audited.lookups).await?.decision)
                };
                let decided = listed.judge(audited.cluster, object.root(), decide).await?;
                let verdict = decided.map_or_else(|error| refusal(&error), render);
                self.report(&Checked {
                    context: Some(audited.context),
                    verdict,
                    ..Checked::named(object.root())
                });
            }
            self.out.flush();
        }
        Ok(())
    }

    fn report(&mut self, checked: &Checked<'_>) {
        let verdict = &checked.verdict;
        self.progress.inc(1);
        self.summary.add(verdict);
        self.exit = self.exit.max(checked.exit(self.args.fail_on_warnings));
        if self.args.all || exit_of(verdict) != Exit::Yes || checked.has_warnings() {
            let has_bar = !self.progress.is_hidden();
            self.progress.suspend(|| {
                if self.args.output == Format::Text {
                    checked.write_text(&mut self.out)
                } else {
                    checked.write_json(&mut self.out)
                }
                if has_bar {
                    self.out.flush();
                }
            });
        }
    }

    fn fail(&mut self, context: &str, error: &anyhow::Error) {
        self.exit = Exit::Error;
        self.summary.is_partial = true;
        self.progress.suspend(|| problems::show_error(&anyhow::anyhow!("{context}: {error:#}")));
    }
}
