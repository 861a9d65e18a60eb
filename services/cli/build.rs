//! Keeps the code that servers run together in a release build.
//!
//! Mapped code is most of a server's memory, and the kernel maps it in runs of 64 KiB and more, so functions that are
//! scattered among unused ones cost many times their size. A name in `hot-code.txt` that is stale or missing costs
//! only memory. `load/list-hot-code` writes that list.

use std::env::{var, var_os};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=hot-code.txt");
    if var("PROFILE")? != "release" || var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let script = PathBuf::from(var("OUT_DIR")?).join("layout.ld");
    std::fs::write(&script, linker_script())?;
    let argument = format!("-T{}", script.display());
    if links_with(&argument)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    } else {
        println!("cargo::warning=this linker cannot order code, so each server will map a few MiB more");
    }
    Ok(())
}

fn linker_script() -> String {
    let sections = |name| match name {
        // The standard library, whose names have another form, and drop glue, whose names vary as equal functions are merged.
        "shared" => "*(.text._R* .text.unlikely._R* .text._ZN4core3ptr*drop_in_place*)\n".to_owned(),
        _ => format!("*(.text.{name}17h* .text.unlikely.{name}17h*)\n"),
    };
    let sections: String = include_str!("hot-code.txt").lines().map(sections).collect();
    format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT AFTER .text;\n")
}

/// lld and GNU ld take such a script. gold and mold do not.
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
