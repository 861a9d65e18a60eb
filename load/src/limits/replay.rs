//! `verdict replay` on more old objects than it may keep, on the densest line that it takes, and on one past that.

use std::fs::File;
use std::io::{BufWriter, Write};

use serde_json::json;
use verdict_e2e::fixtures::update_policy;
use verdict_e2e::{Site, arg};

use crate::replay::replay;
use crate::table::{self, mebibytes, number};

pub const NAME: &str = "Replay";
const MEMORY_MIB: u64 = 64;
/// What it may take beside the old objects: for the events that wait to be sorted, and to read the densest line.
const WAITING_BYTES: u64 = 256 << 20;
const READING_BYTES: u64 = 960 << 20;

pub async fn run() {
    table::header("Replay at and past its bounds", &["Log", "Seconds", "Peak MiB"]);
    let site = Site::new(&update_policy("things", "things.example.com", "")).await;
    let mut random = (1_u64..).map(|number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let noise = format!(
        "\"{}\"",
        String::from_iter(random.by_ref().take(16 << 10).map(|bits| format!("{bits:016x}")))
    );
    let dense = |bytes: usize| format!("[{}0]", "0,".repeat(bytes / 2));
    for (name, lines, content, wanted, limit) in [
        ("1 GiB of objects", 4096, noise, "forgotten", (MEMORY_MIB << 20) + WAITING_BYTES),
        ("Lines of 63 MiB of zeros", 3, dense(63 << 20), "3 writes", READING_BYTES),
        ("Lines of 300 MiB", 2, dense(300 << 20), "64 MiB", READING_BYTES),
    ] {
        let log = site.path("audit.log");
        let mut file = BufWriter::new(File::create(&log).unwrap());
        for number in 0..lines {
            writeln!(file, "{}", creation(number).replace("\"@content\"", &content)).unwrap();
        }
        file.flush().unwrap();
        let (seconds, peak) = replay(&site, &[arg(&log), format!("--memory-mib={MEMORY_MIB}")], wanted).await;
        table::row(&[name.into(), number(seconds), mebibytes(peak)]);
        assert!(peak < limit, "over the memory limit");
    }
}

fn creation(number: usize) -> String {
    let metadata = json!({ "name": format!("thing-{number}"), "namespace": "shop", "resourceVersion": number.to_string() });
    let reference = json!({ "resource": "things", "namespace": "shop", "name": metadata["name"], "apiGroup": "example.com", "apiVersion": "v1" });
    let event = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": number.to_string(), "stage": "ResponseComplete",
        "requestURI": "/", "verb": "create", "user": { "username": "ci" }, "objectRef": reference,
        "responseStatus": { "code": 201 }, "stageTimestamp": "2027-01-01T00:00:00Z", "requestObject": {},
        "responseObject": { "apiVersion": "example.com/v1", "kind": "Thing", "metadata": metadata, "spec": { "content": "@content" } },
    });
    event.to_string()
}
