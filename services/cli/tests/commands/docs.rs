//! The manual's commands work as they are written. Those that need a cluster run in the end-to-end suite.

use std::fs;

use crate::markdown::{Step, steps};
use crate::support::{POLICY, Scratch, in_repository};

fn run(scratch: &Scratch, step: &Step) {
    let ran = scratch.shell(&step.script);
    step.check(ran.code, &(ran.stdout + &ran.stderr)).unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn the_tutorial_works_up_to_the_cluster() {
    let scratch = Scratch::empty();
    scratch.shell(&format!("cp '{}'/* .", in_repository("examples/tutorial").display())).exits(0);
    let steps = steps(&fs::read_to_string(in_repository("docs/tutorial.md")).unwrap());
    let offline = steps.iter().position(|step| step.heading == "Preview on a cluster").unwrap();
    assert!(offline >= 5);
    steps[..offline].iter().for_each(|step| run(&scratch, step));
}

/// The README's `cargo test` is what runs this, and `cargo run` would only build the binary again.
#[test]
fn the_offline_commands_of_the_top_pages_and_of_the_command_reference_work() {
    let top = fs::read_dir(in_repository("")).unwrap().map(|entry| entry.unwrap().path());
    let mut commands = 0;
    for page in top
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain([in_repository("docs/commands.md")])
    {
        let scratch = Scratch::empty();
        for folder in ["examples", "deploy"] {
            std::os::unix::fs::symlink(in_repository(folder), scratch.path().join(folder)).unwrap();
        }
        for step in steps(&fs::read_to_string(page).unwrap()) {
            let script = step.script.replace("\\\n", " ").replace("cargo run -q -- ", "verdict ");
            let is_offline = |line: &&str| {
                ["demo", "init", "check", "diff", "test", "completions"]
                    .iter()
                    .any(|name| line.starts_with(&format!("verdict {name}")))
                    && !["--kubeconfig", "--service"].iter().any(|flag| line.contains(flag))
            };
            for line in script.lines().map(|line| line.trim_start_matches("$ ")).filter(is_offline) {
                run(&scratch, &Step { heading: String::new(), script: line.to_owned(), shown: Vec::new() });
                commands += 1;
            }
        }
    }
    assert!(commands >= 3);
}

#[test]
fn the_cases_on_the_testing_page_pass() {
    let page = fs::read_to_string(in_repository("docs/testing.md")).unwrap();
    let scratch = Scratch::empty();
    let nodes =
        "{apiVersion: verdict.dev/v1, kind: NodeRestrictionPolicy, metadata: {name: nodes}, spec: {}}";
    scratch.write("policies.yaml", format!("{POLICY}---\n{nodes}"));
    for (number, block) in page.split("```yaml\n").skip(1).enumerate() {
        scratch.write(&format!("{number}.cases.yaml"), block.split("```").next().unwrap());
    }
    scratch.verdict("test --require-coverage .").exits(0).prints("3 passed, 0 failed");
}

#[test]
fn the_demo_runs_anywhere_and_leaves_nothing_behind() {
    let scratch = Scratch::empty();
    let ran = scratch.shell("TMPDIR=$PWD VERDICT_KUBECONFIG=missing verdict demo").exits(0);
    let ran = ran.prints("orders patched").prints("spec.engine: may not change");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    let address = ran.stdout.split("listens on ").nth(1).and_then(|rest| rest.split(',').next()).unwrap();
    assert!(std::net::TcpStream::connect(address).is_err());
}
