//! Each attempt is also made outside the jail, on things that the test set up, to show that it can succeed.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

use crate::probe::Probe;
use crate::processes::{descendants, field};
use crate::rig::{Rig, for_each_user};

#[test]
fn the_hosts_environment_files_network_and_processes_are_out_of_reach() {
    for_each_user(|rig| {
        let file = rig.write("private.txt", "host file");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let bystander = rig.outside();
        let pid = bystander.pid();
        let (mut outside, mut inside) = (rig.outside(), rig.inside(&[]));
        for (attempt, refusal) in [
            ("variable|ONLY_ON_THE_HOST".to_owned(), "ENOENT"),
            (format!("read|{file}"), "ENOENT"),
            (format!("connect|{port}"), "ECONNREFUSED"),
            (format!("read|/proc/{pid}/cmdline"), "ENOENT"),
            (format!("signal|{pid}"), "ESRCH"),
        ] {
            outside.does(&attempt);
            inside.fails(&attempt, refusal);
        }
        assert_eq!(inside.does("variables"), "BROWSER GREETING HOME PATH");
        assert_eq!(inside.does("list|/"), "cask dev etc proc tmp");
        assert_eq!(inside.does("list|/dev"), "fd full null random shm stderr stdin stdout urandom zero");
    });
}

#[test]
fn a_server_can_neither_change_its_code_nor_run_what_it_writes() {
    for_each_user(|rig| {
        let code = rig.write("unjailed/code.js", "signed");
        let mut outside = rig.outside();
        outside.does(&format!("write|{code}|changed"));
        outside.does(&format!("run-copy|{}", rig.path("unjailed/copy")));

        let granted = rig.folder("granted");
        let mut inside = rig.inside(&["--write", &granted]);
        for attempt in ["write|@/code.js|changed", "write|@/new.js|x", "delete|@/code.js", "chmod|@/code.js|666"] {
            inside.fails(&attempt.replace('@', "/cask/app"), "EROFS");
        }
        assert_eq!(inside.does("read|/cask/app/code.js"), "signed");
        for folder in ["/cask/home", "/tmp", "/dev/shm", "/cask/app/data", &granted] {
            inside.fails(&format!("run-copy|{folder}/copy"), "EACCES");
        }
    });
}

#[test]
fn a_server_has_no_privileges_and_is_nobody_special_on_the_host() {
    for_each_user(|rig| {
        let mut inside = rig.inside(&[]);
        let status = inside.does("read|/proc/self/status");
        for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "SigBlk"] {
            assert_eq!(field(&status, set), "0000000000000000", "{set}");
        }
        assert_eq!(
            ["Uid", "Gid", "NoNewPrivs", "Seccomp"].map(|name| field(&status, name)),
            ["65532", "65532", "1", "2"]
        );
        inside.fails("read|/proc/1/environ", "ENOENT");

        let [_, _init, server] = descendants(inside.pid())[..] else { panic!("not one server") };
        let on_host = fs::read_to_string(format!("/proc/{server}/status")).unwrap();
        assert!(field(&on_host, "Uid") != "0" && field(&on_host, "Gid") != "0", "{on_host}");
        for kind in ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"] {
            let of = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/{kind}")).unwrap();
            assert_ne!(of(server), of(inside.pid()), "{kind}");
        }
        let niceness =
            |pid: u32| rustix::process::getpriority_process(rustix::process::Pid::from_raw(pid as i32)).unwrap();
        assert_eq!(niceness(server), (niceness(inside.pid()) + 5).min(19));
    });
}

#[test]
fn no_descriptor_or_ignored_signal_is_inherited() {
    for_each_user(|rig| {
        let careless = ["sh", "-c", r#"trap '' CHLD USR1; exec "$@" 7</dev/null"#, "sh"];
        let mut outside = Probe::start(rig.command_under(&careless, &[&rig.fixture("probe")]));
        assert!(outside.does("list|/proc/self/fd").ends_with('7'));
        let mut inside = Probe::start(rig.run_under(&careless, &[]));
        // The fourth is the listing's own.
        assert_eq!(inside.does("list|/proc/self/fd"), "0 1 2 3");
        // Signals 32 and 33, which glibc keeps to itself, are left as they are.
        assert!(field(&inside.does("read|/proc/self/status"), "SigIgn").ends_with("0000000"));
        inside.ends_after("exit|7").exits(7);
    });
}

#[test]
fn dangerous_system_calls_and_kernel_settings_are_refused() {
    for_each_user(|rig| {
        // As root of its own namespaces the control may do these things, and they touch nothing else.
        let own_namespaces = ["unshare", "--map-root-user", "--mount", "--net"];
        let mut outside = Probe::start(Rig::plain(&own_namespaces, &[&rig.fixture("probe")]));
        let mut inside = rig.inside(&[]);
        outside.does("open|/proc/sys/net/ipv4/ip_forward");
        assert!(inside.attempt("open|/proc/sys/net/ipv4/ip_forward").is_err_and(|errno| errno != "ENOENT"));
        for call in ["ptrace", "mount", "unshare", "clone3"] {
            outside.does(&format!("call|{call}"));
            inside.fails(&format!("call|{call}"), "ENOSYS");
        }
        for call in ["clone", "packet"] {
            outside.does(&format!("call|{call}"));
            inside.fails(&format!("call|{call}"), "EPERM");
        }
        // These are made with bad arguments, so outside it is the kernel's own handler that turns them down.
        for (call, refusal) in [
            ("bpf", "ENOSYS"),
            ("keyctl", "ENOSYS"),
            ("io_uring", "ENOSYS"),
            ("tiocsti", "EPERM"),
            ("wide-tiocsti", "EPERM"),
            ("file-flags", "EPERM"),
            ("subvolume", "EPERM"),
        ] {
            assert_ne!(outside.attempt(&format!("call|{call}")).unwrap_err(), refusal, "{call}");
            inside.fails(&format!("call|{call}"), refusal);
        }
        // The kernel itself would find fault with its arguments.
        inside.fails("call|prlimit", "EPERM");
        #[cfg(target_arch = "x86_64")]
        {
            assert_ne!(outside.does("call|i386"), "SIGSYS");
            assert_eq!(inside.does("call|i386"), "SIGSYS");
        }
    });
}

#[test]
fn what_a_server_writes_in_a_grant_is_the_owners_and_never_setuid() {
    for_each_user(|rig| {
        let granted = rig.folder("granted");
        let mut outside = rig.outside();
        outside.does(&format!("write|{granted}/control||4700"));
        assert_eq!(fs::metadata(format!("{granted}/control")).unwrap().mode() & 0o6000, 0o4000);

        let mut inside = rig.inside(&["--write", &granted]);
        inside.does(&format!("write|{granted}/made|x|755"));
        for mode in ["4755", "2755"] {
            inside.fails(&format!("chmod|{granted}/made|{mode}"), "EPERM");
            inside.fails(&format!("write|{granted}/{mode}|x|{mode}"), "EPERM");
        }
        let (folder, made) = (fs::metadata(&granted).unwrap(), fs::metadata(format!("{granted}/made")).unwrap());
        assert_eq!((made.uid(), made.gid(), made.mode() & 0o6000), (folder.uid(), folder.gid(), 0));
    });
}
