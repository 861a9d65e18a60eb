//! A real etcd and kube-apiserver. There is no kubelet, scheduler or controller.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use verdict_cluster::Cluster;
use verdict_runtime::certs::Authority;

use crate::{Endpoint, Process, User, arg, eventually, free_port, program, run};

pub struct ControlPlane {
    pub api_server: Process,
    _etcd: Process,
    /// A cluster admin's.
    pub kubeconfig: PathBuf,
    /// The same admin's connection, which is much quicker than kubectl.
    pub cluster: Cluster,
    /// The same admin, for requests of any kind.
    pub admin: User,
    port: u16,
    folder: TempDir,
}

impl ControlPlane {
    /// Starts one with these flags of kube-apiserver beside the usual, and waits until it is ready.
    pub async fn start(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, content: &[u8]| {
            fs::write(folder.path().join(name), content).unwrap();
            arg(folder.path().join(name))
        };
        let [port, etcd_port, peer_port] = [(); 3].map(|()| free_port());
        let [etcd_url, peer_url] = [etcd_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd_args = [
            format!("--data-dir={}/etcd", folder.path().display()),
            format!("--listen-client-urls={etcd_url}"),
            format!("--advertise-client-urls={etcd_url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
            "--unsafe-no-fsync".to_owned(),
        ];
        let etcd = Process::spawn(&program("etcd"), &etcd_args, &[], folder.path().join("etcd.log"));

        let day = Duration::from_secs(24 * 3600);
        let serving = Authority::generate(day).unwrap().server(&["127.0.0.1".to_owned()], day).unwrap();
        let signer = rcgen::KeyPair::generate().unwrap();
        let token: String =
            verdict_runtime::tls::random_key().iter().map(|byte| format!("{byte:02x}")).collect();
        file("ca.crt", &serving.authorities);
        let usual = [
            format!("--etcd-servers={etcd_url}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={}", file("tls.crt", &serving.chain)),
            format!("--tls-private-key-file={}", file("tls.key", &serving.key)),
            format!(
                "--token-auth-file={}",
                file("tokens.csv", format!("{token},admin,admin,system:masters\n").as_bytes())
            ),
            format!("--service-account-key-file={}", file("sa.pub", signer.public_key_pem().as_bytes())),
            format!(
                "--service-account-signing-key-file={}",
                file("sa.key", signer.serialize_pem().as_bytes())
            ),
        ];
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--disable-admission-plugins=ServiceAccount",
        ];
        let args: Vec<&str> =
            usual.iter().map(String::as_str).chain(fixed).chain(flags.iter().copied()).collect();
        let api_server =
            Process::spawn(&program("kube-apiserver"), &args, &[], folder.path().join("kube-apiserver.log"));

        let kubeconfig = write_kubeconfig(&folder, port, "admin", &token);
        let cluster = Cluster::from_kubeconfig(&kubeconfig, None).await.unwrap();
        let admin =
            User::new(Endpoint::trusting(([127, 0, 0, 1], port).into(), &serving.authorities), &token);
        let mut plane = Self { api_server, _etcd: etcd, kubeconfig, cluster, admin, port, folder };
        plane.ready().await;
        plane
    }

    pub async fn ready(&mut self) {
        eventually("kube-apiserver is ready", async || {
            self.api_server.assert_running();
            let api = self.cluster.api();
            api.get_path("/readyz").await.map_err(|error| error.to_string())?;
            api.get_path("/api/v1/namespaces/default")
                .await
                .ok()
                .flatten()
                .ok_or("no default namespace yet".to_owned())
        })
        .await;
    }

    /// Runs kubectl as the admin. What it printed on standard error, such as warnings, follows its output.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String, String> {
        self.kubectl_with_input(args, "").await
    }

    pub async fn kubectl_with_input(&self, args: &[&str], stdin: &str) -> Result<String, String> {
        let mut command = Command::new(program("kubectl"));
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.folder.path().join("cache"));
        let mut output = run(command.args(args), stdin).await;
        if output.code == Some(0) {
            output.stdout += &output.stderr;
        }
        output.result()
    }

    /// `kubectl apply` of YAML or JSON.
    pub async fn apply(&self, manifests: &str) -> Result<String, String> {
        self.kubectl_with_input(&["apply", "-f", "-"], manifests).await
    }

    /// Applies CustomResourceDefinitions, and waits until they are served.
    pub async fn define(&self, definitions: &str) {
        self.kubectl_with_input(&["apply", "--server-side", "-f", "-"], definitions).await.unwrap();
        let wait = ["wait", "--for=condition=Established", "-f", "-"];
        eventually("the CRDs are established", async || self.kubectl_with_input(&wait, definitions).await)
            .await;
    }

    /// Installs what `verdict crds` prints.
    pub async fn define_policy_kinds(&self) {
        let printed = run(tokio::process::Command::new(crate::verdict()).arg("crds"), "").await;
        self.define(&printed.result().unwrap()).await;
    }

    /// What is at an API path, such as `/api/v1/nodes/a`, or `null`.
    pub async fn get(&self, path: &str) -> Value {
        let found = self.cluster.api().get_path(path).await.unwrap();
        found.map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap())
    }

    /// The ValidatingWebhookConfiguration `verdict`, or `null`.
    pub async fn webhook_configuration(&self) -> Value {
        self.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/verdict").await
    }

    /// A kubeconfig for whoever holds this token.
    pub fn kubeconfig_for(&self, name: &str, token: &str) -> PathBuf {
        write_kubeconfig(&self.folder, self.port, name, token.trim())
    }

    /// A kubeconfig for an existing service account.
    pub async fn kubeconfig_of_account(&self, namespace: &str, name: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let issued = self.admin.create(&path, &json!({ "spec": {} })).await.unwrap();
        self.kubeconfig_for(name, issued["status"]["token"].as_str().unwrap())
    }

    /// Starts a kube-controller-manager that only collects garbage.
    pub fn collect_garbage(&self) -> Process {
        let args = [
            &format!("--kubeconfig={}", self.kubeconfig.display()),
            "--controllers=garbage-collector-controller",
            "--leader-elect=false",
            "--secure-port=0",
        ];
        Process::spawn(
            &program("kube-controller-manager"),
            &args,
            &[],
            self.folder.path().join("manager.log"),
        )
    }

    /// Makes the Service `verdict-system/verdict` lead to loopback. The API server calls a Service by HTTP/1.1,
    /// as it does in production, and a loopback URL by h2.
    pub async fn add_loopback_service(&self) {
        let manifests = "{apiVersion: v1, kind: Namespace, metadata: {name: verdict-system}}\n---\n\
            {apiVersion: v1, kind: Service, metadata: {name: verdict, namespace: verdict-system}, \
            spec: {type: ExternalName, externalName: localhost}}";
        self.apply(&format!("---\n{manifests}")).await.unwrap();
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

fn write_kubeconfig(folder: &TempDir, port: u16, name: &str, token: &str) -> PathBuf {
    let cluster = json!({ "server": format!("https://127.0.0.1:{port}"), "certificate-authority": folder.path().join("ca.crt") });
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "local",
        "contexts": [{ "name": "local", "context": { "cluster": "local", "user": name } }],
        "clusters": [{ "name": "local", "cluster": cluster }],
        "users": [{ "name": name, "user": { "token": token } }],
    });
    let path = folder.path().join(format!("{name}.kubeconfig"));
    fs::write(&path, kubeconfig.to_string()).unwrap();
    path
}
