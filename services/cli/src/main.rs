//! The `verdict` command: flags and wiring.

mod certs;
mod inventory;
mod schemas;
mod servers;
mod test;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit status for an error. 1 is for a denial, a difference or a failed case.
const ERROR: u8 = 2;

/// Admission control for a fleet of Kubernetes clusters.
#[derive(Parser)]
#[command(name = "verdict", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the test suites at and below each folder
    Test(test::Args),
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
}

fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match Cli::parse().command {
        Command::Test(args) => test::run(args),
        Command::Serve(args) => servers::serve(args).map(succeeded),
        Command::Adapter(args) => servers::adapter(args).map(succeeded),
        Command::Standalone(args) => servers::standalone(args).map(succeeded),
        Command::Certs(args) => certs::run(args).map(succeeded),
        Command::Schemas(args) => schemas::run(args).map(succeeded),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(ERROR)
    })
}
