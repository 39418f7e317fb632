//! A small HTTP server to put before a real registry, to add a fault or a feature that it lacks.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use sealcask_manifests::Sha256;
use serde_json::{Value, json};

pub(crate) const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub(crate) const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// A request or a response. Header names are in lower case.
#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    /// `GET /v2/` for a request, and `200` for a response.
    pub(crate) line: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
}

impl Message {
    pub(crate) fn new(line: impl ToString) -> Self {
        Self { line: line.to_string(), ..Self::default() }
    }

    pub(crate) fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_owned(), value.to_string());
        self
    }

    pub(crate) fn body(self, media_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self { body: body.clone(), ..self }.header("content-type", media_type).header("content-length", body.len())
    }

    pub(crate) fn is(&self, method: &str, part_of_path: &str) -> bool {
        self.line.starts_with(method) && self.line.contains(part_of_path)
    }

    pub(crate) fn path(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Sends this request to `host`. HTTP/1.0 gets an answer that simply ends with the connection.
    pub(crate) fn send(&self, host: &str) -> Self {
        let mut request = self.clone();
        request.headers.entry("host".to_owned()).or_insert(host.to_owned());
        let mut stream = TcpStream::connect(host).unwrap();
        request.write(&format!("{} HTTP/1.0", self.line), &mut stream).unwrap();
        let mut reader = BufReader::new(stream);
        let mut response = Self::read_head(&mut reader, 1..2).unwrap();
        reader.read_to_end(&mut response.body).unwrap();
        response
    }

    fn write(&self, first_line: &str, to: &mut TcpStream) -> std::io::Result<()> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        to.write_all(&[format!("{first_line}\r\n{headers}\r\n").as_bytes(), &self.body].concat())
    }

    /// `words` are those of the first line that are kept.
    fn read_head(reader: &mut impl BufRead, words: std::ops::Range<usize>) -> Option<Self> {
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next()?.split(' ').collect::<Vec<_>>().get(words)?.join(" ");
        let header =
            |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
        Some(Self { line, headers: lines.filter_map(header).collect(), body: Vec::new() })
    }

    fn read_request(reader: &mut impl BufRead) -> Option<Self> {
        // Clients try TLS first.
        reader.fill_buf().ok()?.first().filter(|byte| byte.is_ascii_uppercase())?;
        let mut request = Self::read_head(reader, 0..2)?;
        let length = request.headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_end(&mut request.body).ok()?;
        let is_chunked = request.headers.remove("transfer-encoding").is_some();
        while is_chunked && let length @ 1.. = u64::from_str_radix(&reader.lines().next()?.ok()?, 16).ok()? {
            reader.take(length).read_to_end(&mut request.body).ok()?;
            reader.lines().next()?.ok()?;
        }
        let length = request.body.len();
        Some(request.header("content-length", length))
    }
}

pub(crate) struct Front {
    pub(crate) host: String,
    seen: Arc<Mutex<Vec<Message>>>,
}

impl Front {
    /// Serves until the process ends.
    pub(crate) fn start(answer: impl Fn(&Message) -> Message + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Self { host: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let (answer, seen) = (Arc::new(answer), front.seen.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (answer, seen) = (answer.clone(), seen.clone());
                thread::spawn(move || {
                    let request = Message::read_request(&mut BufReader::new(&stream))?;
                    seen.lock().unwrap().push(request.clone());
                    let response = answer(&request).header("connection", "close");
                    response.write(&format!("HTTP/1.1 {} Status", response.line), &mut stream).ok()
                });
            }
        });
        front
    }

    /// Passes on to `registry` every request for which `fault` has no answer.
    pub(crate) fn before(registry: &str, fault: impl Fn(&Message) -> Option<Message> + Send + Sync + 'static) -> Self {
        let registry = registry.to_owned();
        Self::start(move |request| fault(request).unwrap_or_else(|| request.send(&registry)))
    }

    /// Gives `registry` the referrers API, with `page_size` entries on a page.
    pub(crate) fn with_referrers(registry: &str, page_size: usize) -> Self {
        let (registry, referrers) = (registry.to_owned(), Mutex::new(Vec::<(String, Value)>::new()));
        Self::start(move |request| {
            let mut referrers = referrers.lock().unwrap();
            if request.is("GET", "/referrers/") {
                return list_referrers(request.path(), &referrers, page_size);
            }
            let (response, manifest) = (request.send(&registry), request.json());
            if request.is("DELETE", "/manifests/") && response.line == "202" {
                referrers.retain(|(_, entry)| !request.path().ends_with(entry["digest"].as_str().unwrap()));
            }
            let Some(subject) = manifest["subject"]["digest"].as_str().filter(|_| response.line == "201") else {
                return response;
            };
            let entry = json!({
                "mediaType": OCI_MANIFEST, "digest": Sha256::of(&request.body), "size": request.body.len(),
                "artifactType": manifest["artifactType"], "annotations": manifest["annotations"],
            });
            referrers.retain(|(_, listed)| *listed != entry);
            referrers.push((subject.to_owned(), entry));
            response.header("oci-subject", subject)
        })
    }

    pub(crate) fn url(&self, rest: &str) -> String {
        format!("oci://{}/{rest}", self.host)
    }

    pub(crate) fn seen(&self) -> Vec<Message> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn count(&self, method: &str, part_of_path: &str) -> usize {
        self.seen().iter().filter(|request| request.is(method, part_of_path)).count()
    }
}

fn list_referrers(target: &str, referrers: &[(String, Value)], page_size: usize) -> Message {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let start = query.strip_prefix("from=").map_or(0, |from| from.parse().unwrap());
    let all: Vec<&Value> = referrers.iter().filter(|(subject, _)| path.ends_with(subject)).map(|it| &it.1).collect();
    let end = all.len().min(start + page_size);
    let index = json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": all[start..end]});
    let page = Message::new(200).body(OCI_INDEX, index.to_string());
    if end < all.len() { page.header("link", format!("<{path}?from={end}>; rel=\"next\"")) } else { page }
}
