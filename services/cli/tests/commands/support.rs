//! A scratch folder to run `verdict` in, and a policy and a manifest to run it on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_verdict");

pub const POLICY: &str = "\
apiVersion: verdict.dev/v1
kind: UpdatePolicy
metadata:
  name: deployments
spec:
  resources: [deployments.apps]
  mutable:
    - spec.replicas
    - spec.template.spec.containers[*].image
";

pub const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: app
          image: web:1
          workingDir: /srv
";

pub const SECRET_POLICY: &str = "{apiVersion: verdict.dev/v1, kind: UpdatePolicy, metadata: {name: secrets}, spec: {resources: [secrets], guard: [data]}}";

/// A Secret whose one value starts with `MARKER`, which is `TUFSS0VS` in base64.
pub fn secret(suffix: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData:\n  password: MARKER{suffix}\n")
}

pub fn has_secret_value(text: &str) -> bool {
    text.contains("MARKER") || text.contains("TUFSS0VS")
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub struct Scratch(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    /// It holds `policies/main.yaml` and `web.yaml`.
    pub fn new() -> Self {
        let scratch = Self::empty();
        scratch.write("policies/main.yaml", POLICY).write("web.yaml", WEB);
        scratch
    }

    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    pub fn verdict(&self, arguments: &str) -> Ran {
        self.shell(&format!("verdict {arguments}"))
    }

    /// Runs a script with `verdict` on its path.
    pub fn shell(&self, script: &str) -> Ran {
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(self.path())
            .env_clear()
            .env("PATH", path)
            .stdin(Stdio::null());
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}{}", self.stderr, self.stdout);
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The denied paths of every line of JSON.
    pub fn fields(&self) -> Vec<String> {
        let violations =
            self.lines().into_iter().flat_map(|line| line["violations"].as_array().unwrap().clone());
        violations.map(|violation| violation["field"].as_str().unwrap().to_owned()).collect()
    }
}
