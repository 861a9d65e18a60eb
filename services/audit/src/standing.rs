//! The standing audit: one pass after another, on a thread and a connection of its own, so that no review waits for it.

use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::runtime::Handle;
use tokio::time::sleep;
use verdict_cluster::{ApiError, Cluster, Pages};
use verdict_decision::{Service, Snapshot, Tenant};
use verdict_engine::Policy;
use verdict_model::{Answer, Decision, Error, ErrorKind, Part, Question, Reply};
use verdict_proto::AuditSummary;
use verdict_review::{Decider, Inquiry, Rounds, SecretValues};

use crate::facts::Facts;
use crate::findings::{self, Findings};
use crate::listed::Listed;
use crate::scope::Scope;

/// After working for a slice of time it rests this many times as long. A container's CPU limit would otherwise stop the
/// webhook's thread too.
const SLICE: Duration = Duration::from_millis(5);
const REST_FACTOR: u32 = 3;
/// For a pass that could not begin.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// What a standing audit needs.
pub struct StandingAudit {
    /// Has the policies.
    pub service: Service,
    /// The cluster, as the service knows it.
    pub tenant: Arc<Tenant>,
    /// Where facts are looked up.
    pub cluster: Cluster,
    /// Where that connection came from, unless from the Pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// From the end of one pass to the start of the next.
    pub interval: Duration,
    /// Is given the result of each pass.
    pub publish: fn(AuditSummary),
}

impl StandingAudit {
    /// Audits for as long as the process runs. Call it within the runtime of `cluster`.
    pub fn spawn(self) -> io::Result<()> {
        findings::register();
        let (shared, own) =
            (Handle::current(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        std::thread::Builder::new()
            .name("audit".to_owned())
            .spawn(move || own.block_on(self.run(&shared)))
            .map(drop)
    }

    async fn run(&self, runtime: &Handle) {
        let (mut previous, mut last_problem) = (Findings::default(), String::new());
        loop {
            let started = Instant::now();
            let Some(snapshot) = self.service.snapshot(&self.tenant) else {
                sleep(RETRY_DELAY.min(self.interval)).await;
                continue;
            };
            let delay = match self.pass(snapshot, runtime).await {
                Ok(findings) => {
                    (self.publish)(findings.publish(&previous, started.elapsed()));
                    (previous, last_problem) = (findings, String::new());
                    // Replicas that started together drift apart.
                    self.interval.mul_f64(0.9 + 0.2 * fastrand::f64())
                }
                Err(error) => {
                    let problem = format!("{error:#}");
                    if problem != last_problem {
                        tracing::warn!(problem, "cannot audit; the last counts stay");
                    }
                    last_problem = problem;
                    RETRY_DELAY
                }
            };
            sleep(delay).await;
        }
    }

    async fn pass(&self, snapshot: Snapshot, runtime: &Handle) -> anyhow::Result<Findings> {
        let cluster = match &self.kubeconfig {
            Some(path) => Cluster::from_kubeconfig(path, None).await?,
            None => Cluster::of_this_pod()?.context("there is no cluster")?,
        };
        let scope = Scope::new(snapshot.policies());
        let mut pass = Pass {
            judge: Judge { snapshot: &snapshot, worked: Cell::default() },
            facts: Facts::new(&self.cluster, runtime),
            findings: Findings::new(&scope.judged),
        };
        for versions in cluster.api_versions().await? {
            let (resources, errors) = scope.resources(&cluster, &versions).await;
            for error in errors {
                tracing::warn!(problem = %error, "the audit leaves out an API group");
                let group =
                    versions.first().map_or("", |version| verdict_value::names::group_version(version).0);
                let is_for_group = |policy: &&Policy| {
                    policy
                        .creation_rules()
                        .flat_map(|rule| &rule.groups)
                        .any(|named| named == "*" || named == group)
                };
                pass.findings.add_error(scope.judged.iter().copied().filter(is_for_group));
            }
            for listed in &resources {
                let resource = &listed.resource;
                let concerned = |policy: &&Policy| {
                    policy
                        .creation_rules()
                        .any(|rule| rule.reaches(resource.group_version().0, &resource.plural))
                };
                let policies: Vec<&Policy> = scope.judged.iter().copied().filter(concerned).collect();
                if let Err(error) = pass.resource(&cluster, listed, &policies).await {
                    anyhow::ensure!(!matches!(error, ApiError::Unreachable(_)), error);
                    tracing::warn!(resource = resource.plural, problem = %error, "the audit cannot list a resource");
                    pass.findings.add_error(policies.into_iter());
                }
            }
        }
        Ok(pass.findings)
    }
}

struct Pass<'a> {
    judge: Judge<'a>,
    facts: Facts<'a>,
    findings: Findings,
}

impl Pass<'_> {
    async fn resource(
        &mut self,
        cluster: &Cluster,
        listed: &Listed<'_>,
        policies: &[&Policy],
    ) -> Result<(), ApiError> {
        let mut pages = Pages::new(cluster, listed.resource.target("", ""));
        while let Some(page) = pages.next().await? {
            for item in page.root().items_at(&["items"]) {
                let failures = RefCell::default();
                match listed
                    .judge(cluster, item, async |question| self.decide(question, &failures).await)
                    .await?
                {
                    Ok(decision) => self.findings.add(&decision, &failures.take()),
                    Err(_) => self.findings.add_error(policies.iter().copied()),
                }
                if self.judge.worked.get() >= SLICE {
                    sleep(self.judge.worked.take() * REST_FACTOR).await;
                }
            }
        }
        Ok(())
    }

    /// Adds to `failures` the cause of each lookup that failed.
    async fn decide(&self, question: Question, failures: &RefCell<Vec<String>>) -> Result<Decision, Error> {
        let mut inquiry = Inquiry::new(question)?;
        let rounds =
            Rounds { decider: &self.judge, source: &self.facts, deadline: None, secrets: SecretValues::Sent };
        let decision = rounds.run(&mut inquiry, vec![Part::ManagedFields]).await;
        let cause = |(_, answer)| if let Answer::Failed(cause) = answer { Some(cause) } else { None };
        failures.borrow_mut().extend(inquiry.question.facts.answers.into_iter().filter_map(cause));
        decision
    }
}

struct Judge<'a> {
    snapshot: &'a Snapshot,
    /// Since the last rest.
    worked: Cell<Duration>,
}

impl Decider for Judge<'_> {
    type Output = Decision;

    async fn ask(&self, question: &Question) -> Result<Reply<Decision>, Error> {
        let started = Instant::now();
        // As in a review, a panic costs one object and leaves nothing broken.
        let reply = catch_unwind(AssertUnwindSafe(|| self.snapshot.decide(question)));
        self.worked.update(|worked| worked + started.elapsed());
        reply.unwrap_or_else(|_| Err(ErrorKind::Internal.because("the engine failed on this object")))
    }
}
