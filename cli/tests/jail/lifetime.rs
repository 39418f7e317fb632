use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use sealcask_testkit::Run;

use crate::probe::Probe;
use crate::processes::{descendants, eventually};
use crate::rig::{Rig, for_each_user};

/// Makes the server ignore EOF and signals, and leave a grandchild. Gives every process of the launch.
fn dig_in(inside: &mut Probe) -> Vec<u32> {
    inside.does("linger");
    inside.does("detach|600");
    let processes = descendants(inside.pid());
    assert_eq!(processes.len(), 4, "sealcask, init, the server and its grandchild");
    processes
}

/// One whose parent was killed may wait a while to be reaped.
fn is_running(pid: &u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("(zombie)"))
}

#[test]
fn on_eof_pending_replies_arrive_and_then_nothing_survives() {
    for_each_user(|rig| {
        let mut inside = rig.inside(&[]);
        let processes = dig_in(&mut inside);
        inside.ask("nap|300");
        inside.ask("variable|GREETING");
        inside.finish().prints("ok hello");
        assert!(!processes.iter().any(is_running));
    });
}

#[test]
fn nothing_outlives_a_signalled_launcher() {
    for_each_user(|rig| {
        let launches = [Signal::TERM, Signal::INT, Signal::HUP, Signal::KILL].map(|signal| {
            let mut inside = rig.inside(&[]);
            let processes = dig_in(&mut inside);
            kill_process(Pid::from_raw(inside.pid() as i32).unwrap(), signal).unwrap();
            (inside, processes)
        });
        for (inside, processes) in launches {
            inside.wait();
            eventually("every process has ended", || !processes.iter().any(is_running));
        }
    });
}

#[test]
fn the_servers_status_is_passed_on_and_its_children_end_with_it() {
    for_each_user(|rig| {
        let mut inside = rig.inside(&[]);
        let processes = dig_in(&mut inside);
        inside.ends_after("exit|42").exits(42);
        assert!(!processes.iter().any(is_running));
        rig.inside(&[]).ends_after("crash").exits(128 + 6);
    });
}

#[test]
fn the_jail_stops_and_goes_on_with_its_launcher() {
    for_each_user(|rig| {
        let mut command = rig.run(&[]);
        // As a shell starts a job. The kernel drops Ctrl-Z for a group that no shell could continue.
        command.process_group(0);
        let mut inside = Probe::start(command);
        inside.does("detach|600");
        let (launcher, jailed) = (Pid::from_raw(inside.pid() as i32).unwrap(), descendants(inside.pid()).split_off(2));
        let is_stopped = |pid: &u32| fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("(stopped)");
        for signal in [Signal::TSTP, Signal::STOP] {
            kill_process(launcher, signal).unwrap();
            eventually("the server and its grandchild have stopped", || {
                jailed.iter().filter(|pid| is_stopped(pid)).count() == 2
            });
            kill_process(launcher, Signal::CONT).unwrap();
            inside.does("cwd");
            assert!(!jailed.iter().any(is_stopped));
        }
    });
}

#[test]
fn init_reaps_orphans() {
    let rig = Rig::ordinary();
    let mut inside = rig.inside(&[]);
    for _ in 0..5 {
        inside.does("detach|0");
    }
    eventually("only sealcask, init and the server are left", || descendants(inside.pid()).len() == 3);
}

#[test]
fn the_server_outlives_the_thread_that_started_it() {
    for_each_user(|rig| {
        let (mut inside, starter) =
            thread::scope(|scope| scope.spawn(|| (rig.inside(&[]), rustix::thread::gettid())).join().unwrap());
        eventually("the thread is gone", || !fs::exists(format!("/proc/self/task/{starter}")).unwrap());
        inside.does("nap|100");
        inside.finish().succeeds();
    });
}

#[test]
fn a_terminal_stays_outside_and_ctrl_c_ends_everything() {
    for_each_user(|rig| {
        let on_new_terminal = |program: &[&str]| {
            let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
            unlockpt(&keyboard).unwrap();
            let terminal = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
            // A session leader takes the first terminal that it opens as its own.
            let wrapper = ["setsid", "sh", "-c", r#"exec "$@" 9<>"$0""#, &terminal];
            (Probe::start(rig.command_under(&wrapper, program)), File::from(keyboard))
        };
        let terminal_of = |probe: &mut Probe| probe.does("read|/proc/self/stat").split(' ').nth(6).unwrap().to_owned();
        let (mut outside, _keyboard) = on_new_terminal(&[&rig.fixture("probe")]);
        assert_ne!(terminal_of(&mut outside), "0");

        let (mut inside, mut keyboard) = on_new_terminal(&[rig.binary(), "run", &rig.fixture("probe.cask")]);
        assert_eq!(terminal_of(&mut inside), "0");
        inside.fails("open|/dev/tty", "ENOENT");
        let processes = dig_in(&mut inside);
        keyboard.write_all(b"\x03").unwrap();
        inside.wait();
        assert!(!processes.iter().any(is_running));
    });
}

#[test]
fn two_hundred_launches_leave_no_process_mount_or_file() {
    let rig = Rig::root();
    let (granted, temporary) = (rig.folder("granted"), rig.folder("temporary"));
    // In a PID namespace of its own, every process that is left is ours.
    let script = r#"
        survey() { cat /proc/self/mountinfo; find "$TMPDIR" "$SEALCASK_HOME/state" granted; echo /proc/[0-9]*; }
        "$@" && survey > before || exit
        for launch in $(seq 200); do "$@" || exit; done
        survey > after
    "#;
    let wrapper = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"];
    let outcome = rig.run_in_own_mounts(&wrapper, &["--write", &granted]).env("TMPDIR", temporary).run().succeeds();
    assert_eq!(outcome.stderr.matches("has started").count(), 201);
    assert!(rig.read("after").ends_with("\n/proc/1\n"));
    assert_eq!(rig.read("after"), rig.read("before"));
}
