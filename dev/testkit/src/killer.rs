//! Killing a command at random moments of its life.

use std::process::{Command, Stdio};
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub struct Killer {
    random: TestRng,
    lifetime: Duration,
    kills: u32,
}

impl Killer {
    /// `lifetime` is a first guess of how long the command takes.
    pub fn new(lifetime: Duration) -> Self {
        Self { random: TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]), lifetime, kills: 0 }
    }

    /// Only those that came before the command's end.
    pub fn kills(&self) -> u32 {
        self.kills
    }

    /// Tells whether the kill came in time. If not, the command must have succeeded.
    #[track_caller]
    pub fn strike(&mut self, command: Command) -> bool {
        self.strike_once(command, || true)
    }

    /// Like [`Self::strike`], with the command's life counted from when it `has_begun`.
    #[track_caller]
    pub fn strike_once(&mut self, mut command: Command, has_begun: impl Fn() -> bool) -> bool {
        let mut victim = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !has_begun() && victim.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(self.lifetime.mul_f64(self.random.random()));
        let status = victim.kill().and_then(|()| victim.wait()).unwrap();
        let was_killed = status.code().is_none();
        assert!(was_killed || status.success(), "{command:?}: {status} after {} kills", self.kills);
        self.kills += u32::from(was_killed);
        // The range of moments follows the machine's load, so that it reaches just past the command's end.
        self.lifetime = self.lifetime.mul_f64(if was_killed { 1.03 } else { 0.8 });
        was_killed
    }
}
