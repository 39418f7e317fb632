//! GNOME's keyring daemon, on a session bus of its own.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::{Run, tool, write_file};

/// With no folder of services, the bus starts nothing by itself.
const BUS: &str = "<busconfig><type>session</type><listen>unix:dir=FOLDER</listen><policy context='default'>\
                   <allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy></busconfig>";

pub struct Keyring {
    address: String,
    daemons: [Child; 2],
    _folder: TempDir,
}

impl Keyring {
    /// It is unlocked, and empty.
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("bus.conf");
        write_file(&config, BUS.replace("FOLDER", folder.path().to_str().unwrap()));
        let mut bus = Command::new(tool("dbus-daemon"));
        bus.args(["--nofork", "--print-address", "--config-file"]).arg(config);
        let mut bus = bus.stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(bus.stdout.take().unwrap()).lines().next().unwrap().unwrap();

        let mut daemon = Command::new(tool("gnome-keyring-daemon"));
        daemon.args(["--foreground", "--unlock", "--components=secrets"]).env_clear();
        daemon
            .env("DBUS_SESSION_BUS_ADDRESS", &address)
            .env("HOME", folder.path())
            .env("XDG_RUNTIME_DIR", folder.path());
        let mut daemon = daemon.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        daemon.stdin.take().unwrap().write_all(b"throwaway").unwrap();
        let mut keyring = Self { address, daemons: [daemon, bus], _folder: folder };
        while !keyring.search().stderr.is_empty() {
            assert!(keyring.daemons[0].try_wait().unwrap().is_none(), "the keyring daemon ended");
            std::thread::sleep(Duration::from_millis(20));
        }
        keyring
    }

    pub fn variable(&self) -> (&'static str, &str) {
        ("DBUS_SESSION_BUS_ADDRESS", &self.address)
    }

    /// What the desktop's own tool finds of sealcask's.
    pub fn search(&self) -> crate::Outcome {
        Command::new(tool("secret-tool")).args(["search", "--all", "service", "sealcask"]).envs([self.variable()]).run()
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}
