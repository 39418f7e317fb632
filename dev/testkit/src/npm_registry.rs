//! An npm registry on loopback, for packages that no real one should hold.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use sealcask_manifests::Integrity;
use serde_json::{Value, json};
use sha2::{Digest, Sha512};
use tar::{EntryType, Header};

/// A server with one tool, `echo`. Code that is put before it can set `described`, the tool's description.
pub const NODE_SERVER: &str = include_str!("../fixtures/node_server.cjs");

/// One release.
#[derive(Clone)]
pub struct NpmPackage {
    metadata: Value,
    /// What the registry says differently, key by key. A null takes the key away.
    listed: Value,
    published: String,
    top_folder: String,
    entries: Vec<(Header, Vec<u8>)>,
}

impl NpmPackage {
    /// `keys` go into its package.json.
    pub fn new(name: &str, version: &str, mut keys: Value) -> Self {
        (keys["name"], keys["version"]) = (json!(name), json!(version));
        let (published, top_folder) = ("2026-01-01T00:00:00.000Z".to_owned(), "package".to_owned());
        Self { metadata: keys, listed: json!({}), published, top_folder, entries: Vec::new() }
    }

    /// A package whose bin runs `prelude` and then [`NODE_SERVER`].
    pub fn server(name: &str, version: &str, mut keys: Value, prelude: &str) -> Self {
        keys["bin"] = json!("server.js");
        Self::new(name, version, keys).file("server.js", format!("#!/usr/bin/env node\n{prelude}\n{NODE_SERVER}"))
    }

    pub fn top_folder(self, name: &str) -> Self {
        Self { top_folder: name.to_owned(), ..self }
    }

    pub fn published(self, time: &str) -> Self {
        Self { published: time.to_owned(), ..self }
    }

    pub fn listed_with(self, keys: Value) -> Self {
        Self { listed: keys, ..self }
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let name = format!("{}/{path}", self.top_folder);
        self.entry(&name, EntryType::Regular, content)
    }

    /// An entry at mode 644, whose name is not checked. `content` is a link's target.
    pub fn entry(mut self, name: &str, kind: EntryType, content: impl AsRef<[u8]>) -> Self {
        let (target, content) =
            if kind.is_symlink() { (content.as_ref(), &[][..]) } else { (&[][..], content.as_ref()) };
        let mut header = Header::new_ustar();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target);
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.entries.push((header, content.into()));
        self
    }

    pub fn integrity(&self) -> Integrity {
        Integrity::Sha512(Sha512::digest(self.tarball()).into())
    }

    pub fn tarball(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (header, content) in self.clone().file("package.json", self.metadata.to_string()).entries {
            tar.append(&header, content.as_slice()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }
}

/// It answers only to [`Self::TOKEN`], and lasts as long as the test process.
pub struct NpmRegistry {
    address: String,
    path: &'static str,
    documents: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

impl NpmRegistry {
    pub const TOKEN: &str = "a-token-that-must-not-leak";

    pub fn serving(packages: impl IntoIterator<Item = NpmPackage>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry =
            Self { address: listener.local_addr().unwrap().to_string(), path: "", documents: Arc::default() };
        packages.into_iter().for_each(|package| registry.publish(&package));
        let documents = Arc::clone(&registry.documents);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let documents = Arc::clone(&documents);
                std::thread::spawn(move || answer(&stream, &documents));
            }
        });
        registry
    }

    /// Moves what it says of its packages below `path`, and leaves their tarballs where they are.
    pub fn below(self, path: &'static str) -> Self {
        let mut documents = self.documents.lock().unwrap();
        let packuments: Vec<_> = documents.extract_if(.., |at, _| !at.ends_with(".tgz")).collect();
        documents.extend(packuments.into_iter().map(|(at, packument)| (format!("{path}{at}"), packument)));
        drop(documents);
        Self { path, ..self }
    }

    /// The settings that lead npm here.
    pub fn npmrc(&self) -> String {
        format!("registry=http://{0}{1}/\n//{0}{1}/:_authToken={2}\n", self.address, self.path, Self::TOKEN)
    }

    pub fn serve(&self, path: &str, document: &Value) {
        self.documents.lock().unwrap().insert(path.to_owned(), document.to_string().into_bytes());
    }

    /// Adds a release, which becomes the latest. A listed `dist.tarball` is a path on this registry.
    pub fn publish(&self, package: &NpmPackage) {
        let [name, version] = ["name", "version"].map(|key| package.metadata[key].as_str().unwrap());
        let usual = format!("/{name}/-/{}-{version}.tgz", name.rsplit('/').next().unwrap());
        let path = package.listed["dist"]["tarball"].as_str().unwrap_or(&usual);
        let tarball = package.tarball();
        let mut release = package.metadata.clone();
        release["dist"] = json!({"integrity": format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(&tarball)))});
        patch(&mut release, &package.listed);
        release["dist"]["tarball"] = json!(format!("http://{}{path}", self.address));

        let mut documents = self.documents.lock().unwrap();
        let known = documents.get(&format!("/{name}")).map(|bytes| serde_json::from_slice(bytes).unwrap());
        let mut packument = known.unwrap_or_else(|| json!({"name": name}));
        packument["dist-tags"]["latest"] = json!(version);
        packument["time"][version] = json!(package.published);
        packument["versions"][version] = release;
        documents.insert(format!("/{name}"), packument.to_string().into_bytes());
        documents.insert(path.to_owned(), tarball);
    }
}

fn patch(value: &mut Value, changes: &Value) {
    for (key, change) in changes.as_object().unwrap() {
        match change {
            Value::Null => drop(value.as_object_mut().unwrap().remove(key)),
            Value::Object(_) if value[key].is_object() => patch(&mut value[key], change),
            _ => value[key] = change.clone(),
        }
    }
}

fn answer(mut stream: &TcpStream, documents: &Mutex<BTreeMap<String, Vec<u8>>>) -> std::io::Result<()> {
    let head: Vec<String> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.iter().take(1).flat_map(|line| line.split(' '));
    let (method, path) = (words.next(), words.next().unwrap_or_default().replace("%2f", "/").replace("%2F", "/"));
    let (status, body) = match documents.lock().unwrap().get(&path) {
        _ if !head.iter().any(|line| line.ends_with(NpmRegistry::TOKEN)) => ("401 Unauthorized", Vec::new()),
        Some(document) => ("200 OK", document.clone()),
        None => ("404 Not Found", Vec::new()),
    };
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
    stream.write_all(if method == Some("HEAD") { &[] } else { &body })
}
