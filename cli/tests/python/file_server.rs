//! A private index, or a download site, on loopback.

use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use sealcask_manifests::Sha256;
use sealcask_testkit::{Run, tool, write_file};
use tempfile::TempDir;

pub(crate) const PASSWORD: &str = "s3cret-w0rd";

pub(crate) struct FileServer {
    folder: TempDir,
    child: Child,
    origin: String,
}

impl FileServer {
    pub(crate) fn http() -> Self {
        Self::start(tempfile::tempdir().unwrap(), "http", &[])
    }

    pub(crate) fn https() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key.pem -out cert.pem -subj /CN=test \
                       -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        Command::new(tool("openssl")).args(request.split_whitespace()).current_dir(&folder).run().succeeds();
        Self::start(folder, "https", &["cert.pem", "key.pem"])
    }

    fn start(folder: TempDir, scheme: &str, tls_files: &[&str]) -> Self {
        let mut command = Command::new(tool("python3"));
        command.args(["-c", include_str!("file_server.py"), &format!("me:{PASSWORD}")]).args(tls_files);
        let mut child = command.current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { folder, child, origin: format!("{scheme}://127.0.0.1:{port}") }
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn address(&self, relative: &str) -> String {
        format!("{}/{relative}", self.origin)
    }

    pub(crate) fn address_with_login(&self, relative: &str) -> String {
        self.address(relative).replace("://", &format!("://me:{PASSWORD}@"))
    }

    /// Lists a file on the index at `simple/`, as uploaded on `date` unless that is empty.
    pub(crate) fn publish(&self, file_name: &str, date: &str, bytes: &[u8]) {
        let folder = self.path("simple").join(file_name.split('-').next().unwrap().replace('_', "-"));
        write_file(&folder.join(file_name), bytes);
        let mut page = OpenOptions::new().append(true).create(true).open(folder.join("index.html")).unwrap();
        let hash = Sha256::of(bytes).hex();
        let dated = if date.is_empty() { String::new() } else { format!(" data-upload-time=\"{date}T00:00:00Z\"") };
        writeln!(page, "<a href=\"{file_name}#sha256={hash}\"{dated}>{file_name}</a>").unwrap();
    }
}

impl Drop for FileServer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
