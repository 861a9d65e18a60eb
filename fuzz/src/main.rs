//! The libFuzzer program. `fuzz/run` builds it, and names the target in `FUZZ_TARGET`.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use verdict_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET");
    TARGETS.iter().find(|target| target.name == name).expect("the name of a target")
});

libfuzzer_sys::fuzz_target!(
    init: {
        let corpus = std::env::var("FUZZ_CORPUS").expect("FUZZ_CORPUS");
        for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
            std::fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).expect("a corpus folder");
        }
    },
    |input: &[u8]| (TARGET.run)(input)
);
