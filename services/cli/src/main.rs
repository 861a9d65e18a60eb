//! The `verdict` command: flags and wiring.

mod apply;
mod audit;
mod certs;
mod check;
mod checked;
mod demo;
mod diff;
mod init;
mod inventory;
mod judge;
mod kinds;
mod lookups;
mod manifests;
mod request;
mod schemas;
mod servers;
mod terminal;
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use terminal::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Admission control for a fleet of Kubernetes clusters.
#[derive(Parser)]
#[command(name = "verdict", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the service and an adapter on this machine, and show them judging two edits
    Demo,
    /// Write a starter policy and its cases, for a CRD or a built-in resource
    Init(init::Args),
    /// Judge manifests or AdmissionReviews by the policies
    Check(Box<check::Args>),
    /// Show how two manifests differ in meaning
    Diff(diff::Args),
    /// Run the test suites at and below each folder
    Test(test::Args),
    /// Judge what a cluster already stores
    Audit(audit::Args),
    /// Run the decision service
    Serve(servers::ServeArgs),
    /// Run the adapter, which serves one cluster's webhook
    Adapter(servers::AdapterArgs),
    /// Run the adapter and the decision service in one process
    Standalone(servers::StandaloneArgs),
    /// Make a CA and the TLS folders of the service and of each cluster
    Certs(certs::Args),
    /// Print a cluster's built-in schemas, in the form that is compiled into Verdict
    Schemas(schemas::Args),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let succeeded = |()| Exit::Yes;
    let mut arguments = std::env::args_os().collect();
    diff::reorder_for_kubectl(&mut arguments);
    let result = match Cli::parse_from(arguments).command {
        Command::Demo => demo::run().map(succeeded),
        Command::Init(args) => init::run(args).map(succeeded),
        Command::Audit(args) => audit::run(args),
        Command::Completions { shell } => completions(shell).map(succeeded),
        Command::Check(args) => check::run(*args),
        Command::Diff(args) => diff::run(args),
        Command::Test(args) => test::run(args),
        Command::Serve(args) => servers::serve(args).map(succeeded),
        Command::Adapter(args) => servers::adapter(args).map(succeeded),
        Command::Standalone(args) => servers::standalone(args).map(succeeded),
        Command::Certs(args) => certs::run(args).map(succeeded),
        Command::Schemas(args) => schemas::run(args).map(succeeded),
    };
    result.inspect_err(terminal::show_error).unwrap_or(Exit::Error).into()
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "verdict", &mut script);
    let mut out = terminal::Out::new();
    out.line(String::from_utf8_lossy(&script).trim_end());
    out.finish()
}
