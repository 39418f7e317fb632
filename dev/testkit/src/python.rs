//! Python servers that are sealed once and shared, and wheels made to order.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use zip::write::SimpleFileOptions;

use crate::{Run, User, ensure_built, write_file};

/// The source of a server whose tool `run` takes `{"code": …}` and answers with what that Python prints.
pub const PYTHON_PROBE: &str = include_str!("../fixtures/python_probe.py");

const PROBE_PROJECT: &str = r#"
[project]
name = "probe"
dynamic = ["version"]
dependencies = ["httpx", "first-half", "second-half"]
scripts = { probe = "probe.server:main", probe-version = "probe:show_version" }

[build-system]
requires = ["a-backend-that-is-never-needed"]
build-backend = "never.run"

[tool.uv.sources]
first-half = { path = "wheels/first_half-1.0-py3-none-any.whl" }
second-half = { path = "wheels/second_half-1.0-py3-none-any.whl" }
"#;

/// A folder with the spec, the lock and the unsigned `time.cask` of the real mcp-server-time.
pub fn sealed_time(binary: &str) -> PathBuf {
    ensure_built(binary, "python-time", |folder| {
        let spec = "name = \"time\"\nsource = \"pypi:mcp-server-time==2026.10.19\"\nbefore = \"2026-12-01\"\n";
        write_file(&folder.join("sealcask.toml"), spec);
        seal(binary, folder, "time.cask");
    })
}

/// A project that serves [`PYTHON_PROBE`] and can import httpx, with its lock and the unsigned `probe.cask`.
///
/// Its own two wheels use each part of the format, and it holds files that must not be packed.
pub fn sealed_python_probe(binary: &str) -> PathBuf {
    ensure_built(binary, "python-probe", |folder| {
        // The `.pth` file leaves a mark beside the project if it is ever run where that can be reached.
        let hook = format!(
            "import os, sys; sys.hooked = True; os.path.isdir({folder:?}) and open({:?}, 'w')\n",
            folder.join("hook-ran")
        );
        let first = [
            ("halves/first.py", "NAME = 'first'\n"),
            ("halves/__pycache__/first.cpython-312.pyc", "not from this source"),
            ("halves/template.py", "{% not python %}\n"),
            ("first_half.pth", &hook),
        ];
        let second = [
            ("second_half-1.0.data/purelib/halves/second.py", "NAME = 'second'\n"),
            ("second_half-1.0.data/platlib/halves/third.py", "NAME = 'third'\n"),
            ("second_half-1.0.data/scripts/greet", "#!python\nprint('hello')\n"),
            ("second_half-1.0.data/headers/half.h", "\n"),
            ("second_half-1.0.data/data/share/half.txt", "data\n"),
        ];
        for (name, files) in [("first_half", &first[..]), ("second_half", &second)] {
            write_file(&folder.join(format!("wheels/{name}-1.0-py3-none-any.whl")), wheel(name, "1.0", &[], files));
        }
        for (name, text) in [
            ("sealcask.toml", "name = \"probe\"\nsource = \"path:.\"\nbefore = \"2026-12-01\"\n"),
            ("pyproject.toml", PROBE_PROJECT),
            ("src/probe/__init__.py", "__version__ = '1.2'\n\ndef show_version():\n    print(__version__)\n"),
            ("src/probe/server.py", PYTHON_PROBE),
            ("src/probe/words.txt", "packed\n"),
            ("src/probe/.env", "TOKEN=private\n"),
            ("src/probe/signing.pem", "-----BEGIN PRIVATE KEY-----\nprivate\n-----END PRIVATE KEY-----\n"),
            ("src/probe/old.cask", "private\n"),
            ("src/probe/local.json", "private\n"),
            (".gitignore", "local.json\n"),
            ("tests/test_probe.py", "private = True\n"),
        ] {
            write_file(&folder.join(name), text);
        }
        seal(binary, folder, "probe.cask");
    })
}

fn seal(binary: &str, folder: &Path, cask: &str) {
    let user = User::sealing(binary);
    user.command(["lock"]).current_dir(folder).run().succeeds();
    user.command(["build", "-o", cask]).current_dir(folder).run().succeeds();
}

/// A wheel for any platform. `name` is spelt as in a file name, with underscores.
pub fn wheel(name: &str, version: &str, requires: &[&str], files: &[(&str, &str)]) -> Vec<u8> {
    let requires: String = requires.iter().map(|wanted| format!("Requires-Dist: {wanted}\n")).collect();
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}");
    let about = [("METADATA", &*metadata), ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")];
    let dist_info = format!("{name}-{version}.dist-info");
    let mut members: Vec<(String, String)> =
        files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
    members.extend(about.map(|(file, text)| (format!("{dist_info}/{file}"), text.to_owned())));
    let record = members.iter().map(|(path, _)| format!("{path},,\n")).collect::<String>();
    members.push((format!("{dist_info}/RECORD"), format!("{record}{dist_info}/RECORD,,\n")));

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, text) in members {
        archive.start_file(path, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
