//! `verdict schemas`: regenerates the table of built-in schemas from a real API server.

use std::io::Write;
use std::path::PathBuf;

use verdict_cluster::Cluster;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster to read
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let table = Cluster::from_kubeconfig(&args.kubeconfig, None).await?.built_in_schemas().await?;
    Ok(std::io::stdout().write_all(table.as_bytes())?)
}
