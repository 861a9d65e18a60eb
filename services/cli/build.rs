//! Links a release build with `layout.ld`. lld and GNU ld take it; other linkers give a binary that maps more.

use std::env::{var, var_os};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=layout.ld");
    if var("PROFILE")? != "release" || var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let script = Path::new(&var("CARGO_MANIFEST_DIR")?).join("layout.ld");
    let argument = format!("-T{}", script.display());
    if links_with(&argument)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    } else {
        println!(
            "cargo::warning=this linker does not take layout.ld, so each server will map about 3 MiB more"
        );
    }
    Ok(())
}

fn links_with(argument: &str) -> Result<bool, Box<dyn Error>> {
    let folder = PathBuf::from(var("OUT_DIR")?);
    std::fs::write(folder.join("empty.rs"), "fn main() {}")?;
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args([Path::new("--out-dir"), &folder, &folder.join("empty.rs")]);
    rustc.args(["--target", &var("TARGET")?, &format!("-Clink-arg={argument}")]);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(var_os("RUSTC_LINKER").map(|linker| format!("-Clinker={}", linker.display())));
    Ok(rustc.output()?.status.success())
}
