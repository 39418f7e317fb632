//! Debian's `docker-registry`, on the loopback of a test's own network namespace.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use sealcask_manifests::Sha256;
use sealcask_testkit::tool;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::front::{Message, OCI_INDEX, OCI_MANIFEST};

pub(crate) const USER: &str = "engineer";
pub(crate) const PASSWORD: &str = "open-sesame";
const PASSWORD_HASH: &str = "$2b$04$wFOapML61feNpYt4J66jU.DFA/M4gUnuIIgVWlfSPiMQaDlRvyx5q";

pub(crate) struct Registry {
    pub(crate) host: String,
    pub(crate) port: u16,
    folder: TempDir,
    process: Child,
}

impl Registry {
    /// One that refuses deletes, as it does by default.
    pub(crate) fn start() -> Self {
        Self::configured(|_| {})
    }

    pub(crate) fn with_deletes() -> Self {
        Self::configured(|config| config["storage"]["delete"] = json!({"enabled": true}))
    }

    pub(crate) fn with_password() -> Self {
        Self::configured(|config| config["auth"] = json!({"htpasswd": {"realm": "test", "path": "htpasswd"}}))
    }

    pub(crate) fn configured(edit: impl FnOnce(&mut Value)) -> Self {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(5000);
        super::assert_isolated();
        let (port, folder) = (NEXT_PORT.fetch_add(1, Ordering::Relaxed), TempDir::new().unwrap());
        let mut config = json!({
            "version": "0.1", "http": {"addr": format!(":{port}")},
            "storage": {"filesystem": {"rootdirectory": folder.path()}},
        });
        edit(&mut config);
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        fs::write(folder.path().join("htpasswd"), format!("{USER}:{PASSWORD_HASH}\n")).unwrap();
        let mut command = Command::new(tool("docker-registry"));
        command.args(["serve", "config.yml"]).current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null());
        let mut registry = Self { host: format!("127.0.0.1:{port}"), port, folder, process: command.spawn().unwrap() };
        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(&registry.host).is_err() {
            assert!(registry.process.try_wait().unwrap().is_none() && Instant::now() < deadline, "no registry");
            std::thread::sleep(Duration::from_millis(20));
        }
        registry
    }

    pub(crate) fn url(&self, rest: &str) -> String {
        format!("oci://{}/{rest}", self.host)
    }

    /// Where the registry keeps a blob or a manifest.
    pub(crate) fn file_of(&self, digest: &str) -> PathBuf {
        let hex = digest.strip_prefix("sha256:").unwrap();
        self.folder.path().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    pub(crate) fn manifest(&self, repository: &str, name: &str) -> Message {
        let request = Message::new(format!("GET /v2/{repository}/manifests/{name}"));
        request.header("accept", format!("{OCI_MANIFEST}, {OCI_INDEX}")).send(&self.host)
    }

    pub(crate) fn put_manifest(&self, repository: &str, name: &str, manifest: &Value) {
        let request = Message::new(format!("PUT /v2/{repository}/manifests/{name}"));
        let response = request.body(manifest["mediaType"].as_str().unwrap(), manifest.to_string()).send(&self.host);
        assert_eq!(response.line, "201", "{}", response.json());
    }

    /// Attaches a Sigstore bundle to the image at `tag`, as the only referrer under the fallback tag.
    pub(crate) fn attach(&self, repository: &str, tag: &str, bundle: &Value) {
        const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
        self.attach_beside(repository, tag, BUNDLE, bundle.to_string().as_bytes(), Vec::new());
    }

    /// Attaches `content` to the manifest `name`, and lists it after `others`. Gives the referrer's digest.
    pub(crate) fn attach_beside(
        &self,
        repository: &str,
        name: &str,
        kind: &str,
        content: &[u8],
        mut others: Vec<Value>,
    ) -> Sha256 {
        let subject = self.manifest(repository, name).body;
        let referrer = json!({
            "schemaVersion": 2, "mediaType": OCI_MANIFEST, "artifactType": kind, "subject": descriptor(OCI_MANIFEST, &subject),
            "config": self.put_blob(repository, "application/vnd.oci.empty.v1+json", b"{}"),
            "layers": [self.put_blob(repository, kind, content)],
        });
        let bytes = referrer.to_string().into_bytes();
        self.put_manifest(repository, &Sha256::of(&bytes).to_string(), &referrer);
        others.push(descriptor(OCI_MANIFEST, &bytes));
        let index = json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": others});
        self.put_manifest(repository, &fallback_tag(Sha256::of(&subject)), &index);
        Sha256::of(&bytes)
    }

    fn put_blob(&self, repository: &str, media_type: &str, bytes: &[u8]) -> Value {
        let started = Message::new(format!("POST /v2/{repository}/blobs/uploads/")).send(&self.host);
        let (_, path) = started.headers["location"].split_once(&self.host).unwrap();
        let request = Message::new(format!("PUT {path}&digest={}", Sha256::of(bytes)));
        assert_eq!(request.body("application/octet-stream", bytes).send(&self.host).line, "201");
        descriptor(media_type, bytes)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

pub(crate) fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": Sha256::of(bytes), "size": bytes.len()})
}

pub(crate) fn fallback_tag(image: Sha256) -> String {
    format!("sha256-{}", image.hex())
}
