//! The calls that have no safe wrapper. This is the only `unsafe` in sealcask.

use std::ffi::{CStr, OsStr, c_int, c_long};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;

use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Proof that this process is the helper, which never starts a thread.
pub(crate) struct SingleThreaded(());

impl SingleThreaded {
    /// To be called at the very start of `main`. Closes every inherited descriptor but the standard three.
    pub(crate) fn take_over_process() -> (Self, io::Result<()>) {
        // SAFETY: nothing has run yet that could own a descriptor above 2, so none is closed under its owner.
        let closed = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
        (Self(()), checked(closed).map(drop))
    }

    /// Forks with extra `CLONE_*` flags, none of which may share memory. Gives `None` in the child.
    pub(crate) fn fork(&self, flags: c_int) -> io::Result<Option<Pid>> {
        let flags = c_long::from(flags & !libc::CLONE_VM | libc::SIGCHLD);
        // SAFETY: without CLONE_VM or a new stack the child runs on a copy of our memory, and with one thread no
        // lock in that copy is held. The zeros make the order of the other arguments, which varies, irrelevant.
        let pid = checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) })?;
        Ok(Pid::from_raw(pid as i32))
    }

    /// Undoes what an `exec` inherits: ignored and blocked signals. SIGPIPE stays ignored until the next `exec`.
    pub(crate) fn reset_signals(&self) -> io::Result<()> {
        for signal in (1..=libc::SIGRTMAX()).filter(|signal| *signal != libc::SIGPIPE) {
            // SAFETY: the default action runs none of our code. The signals that cannot be changed just fail.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        block_only(&[]).map(drop)
    }

    /// Blocks `signals` and gives a descriptor to read them from.
    pub(crate) fn signal_fd(&self, signals: &[c_int]) -> io::Result<OwnedFd> {
        let set = block_only(signals)?;
        // SAFETY: `set` is initialised, and -1 asks for a new descriptor, which nothing else owns.
        unsafe { checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC)).map(|fd| OwnedFd::from_raw_fd(fd as c_int)) }
    }
}

fn block_only(signals: &[c_int]) -> io::Result<libc::sigset_t> {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before the other calls read it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        checked(libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut()))?;
        Ok(set.assume_init())
    }
}

pub(crate) fn enter_new_user_namespace() -> io::Result<()> {
    // SAFETY: only CLONE_FILES, which is not asked for, can pull descriptors from under other threads.
    Ok(unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER) }?)
}

pub(crate) fn enter_cgroup_namespace() -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsafe.
    Ok(unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWCGROUP) }?)
}

/// Adds `flags` to a mount and all below it, and cuts them off from the host's later mounts.
pub(crate) fn restrict_mounts(tree: BorrowedFd<'_>, flags: MountAttrFlags) -> io::Result<()> {
    set_mount_attributes(tree, libc::AT_RECURSIVE, &restricting(flags))
}

/// Like [`restrict_mounts`], but leaves the mounts below as they are.
pub(crate) fn restrict_top_mount(tree: BorrowedFd<'_>, flags: MountAttrFlags) -> io::Result<()> {
    set_mount_attributes(tree, 0, &restricting(flags))
}

/// Takes that flag from the mount. Its file system keeps its own.
pub(crate) fn clear_read_only(tree: BorrowedFd<'_>) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_clr: libc::MOUNT_ATTR_RDONLY, ..restricting(MountAttrFlags::empty()) };
    set_mount_attributes(tree, 0, &attributes)
}

/// The user namespace that owns `namespace`. For a user namespace, that is its parent.
pub(crate) fn owning_namespace(namespace: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    // SAFETY: this request takes no argument, and returns a new descriptor that nothing else owns.
    unsafe {
        checked(libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS)).map(|fd| OwnedFd::from_raw_fd(fd as c_int))
    }
}

/// The user who made a user namespace.
pub(crate) fn maker_of_namespace(users: BorrowedFd<'_>) -> io::Result<u32> {
    let mut user: libc::uid_t = 0;
    // SAFETY: the kernel writes one id, and keeps no pointer.
    checked(unsafe { libc::ioctl(users.as_raw_fd(), libc::NS_GET_OWNER_UID, &mut user) }).map(|_| user)
}

/// Makes a detached tree show its owners as `user_namespace` maps them.
pub(crate) fn map_mount_ids(tree: BorrowedFd<'_>, user_namespace: BorrowedFd<'_>) -> io::Result<()> {
    let userns_fd = user_namespace.as_raw_fd() as u64;
    let attributes = libc::mount_attr { userns_fd, ..restricting(MountAttrFlags::MOUNT_ATTR_IDMAP) };
    set_mount_attributes(tree, libc::AT_RECURSIVE, &attributes)
}

fn restricting(flags: MountAttrFlags) -> libc::mount_attr {
    libc::mount_attr { attr_set: flags.bits().into(), attr_clr: 0, propagation: libc::MS_PRIVATE, userns_fd: 0 }
}

fn set_mount_attributes(tree: BorrowedFd<'_>, reach: c_int, attributes: &libc::mount_attr) -> io::Result<()> {
    let (flags, size) = (libc::AT_EMPTY_PATH | reach, size_of_val(attributes));
    // SAFETY: the kernel only reads the path and `size` bytes of `attributes`, and both outlive the call.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, attributes, size) })
        .map(drop)
}

pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 } };
    // SAFETY: SIOCSIFFLAGS copies one `ifreq` and uses its name and flags, which are the parts that are set.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// The version of the kernel's Landlock interface, or 0 if it has none that we may use.
pub(crate) fn landlock_version() -> u32 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel wants a null pointer, reads nothing and makes no descriptor.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0_usize, ASK_FOR_VERSION) };
    version.try_into().unwrap_or(0)
}

/// Whether any process has `file` open for writing. The kernel tells only its owner and root, and only of a local file.
pub fn is_open_for_writing(file: &std::fs::File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    let fd = std::os::fd::AsRawFd::as_raw_fd(file);
    // SAFETY: these take integers alone, and `file` outlives them. A writer who comes during the lease causes a signal,
    // so that is first made one that is ignored unless it is caught.
    unsafe {
        checked(libc::fcntl(fd, F_SETSIG, libc::SIGURG)).ok()?;
        let lease = checked(libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK));
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
        lease.map_or_else(|cause| (cause.raw_os_error() == Some(libc::EAGAIN)).then_some(true), |_| Some(false))
    }
}

/// This user's home according to the user database, whatever `HOME` says.
pub fn passwd_home() -> Option<PathBuf> {
    passwd_field(|entry| entry.pw_dir).map(Into::into)
}

pub fn passwd_name() -> Option<String> {
    passwd_field(|entry| entry.pw_name)?.into_string().ok()
}

fn passwd_field(pick: fn(&libc::passwd) -> *mut libc::c_char) -> Option<std::ffi::OsString> {
    let (mut entry, mut found) = (MaybeUninit::<libc::passwd>::uninit(), ptr::null_mut());
    let mut strings = vec![0; 64 << 10];
    // SAFETY: `found` is left null or set to the filled `entry`, whose strings lie in `strings`; the field is copied
    // out before either is dropped.
    unsafe {
        libc::getpwuid_r(libc::geteuid(), entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        let field = found.as_ref().map(pick).filter(|field| !field.is_null())?;
        Some(OsStr::from_bytes(CStr::from_ptr(field).to_bytes()).into())
    }
}

/// Makes the later calls that `filter` picks, of this process and its descendants, wait for an answer on the returned
/// descriptor.
pub(crate) fn watch_system_calls(filter: &[seccompiler::sock_filter]) -> io::Result<OwnedFd> {
    let mut instructions: Vec<_> = filter
        .iter()
        .map(|&seccompiler::sock_filter { code, jt, jf, k }| libc::sock_filter { code, jt, jf, k })
        .collect();
    let program = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the kernel copies `program` and its instructions, which outlive the call, and with this flag
        // returns a new descriptor that nothing else owns.
        unsafe {
            checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))
                .map(|fd| OwnedFd::from_raw_fd(fd as c_int))
        }
    };
    // Since Linux 5.19, a signal need not interrupt a call that is being answered.
    install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))
}

pub(crate) fn receive_watched_call(watch: BorrowedFd<'_>) -> io::Result<libc::seccomp_notif> {
    let mut call = MaybeUninit::<libc::seccomp_notif>::zeroed();
    // SAFETY: the request's number encodes the size that the kernel writes, and any bytes are a valid value.
    unsafe {
        checked(libc::ioctl(watch.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, call.as_mut_ptr()))?;
        Ok(call.assume_init())
    }
}

/// Has a caller and the one who answers it take turns on one processor. Before Linux 6.6 they are only slower.
pub(crate) fn hasten_watch(watch: BorrowedFd<'_>) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: this request takes its argument by value.
    unsafe { libc::ioctl(watch.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

pub(crate) fn is_call_waiting(watch: BorrowedFd<'_>, id: u64) -> bool {
    // SAFETY: the kernel reads the eight bytes of `id`, and keeps no pointer.
    unsafe { libc::ioctl(watch.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 }
}

pub(crate) enum Answer {
    /// The kernel carries the call out, with whatever its arguments point to by then.
    Proceed,
    Done,
    Failed(c_int),
    /// The call returns a descriptor of its own for `file`.
    Opened {
        file: OwnedFd,
        closes_on_exec: bool,
    },
}

/// A caller that has died meanwhile needs no answer.
pub(crate) fn answer_watched_call(watch: BorrowedFd<'_>, id: u64, answer: Answer) {
    let (errno, flags) = match answer {
        Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Answer::Done => (0, 0),
        Answer::Failed(errno) => (errno, 0),
        Answer::Opened { file, closes_on_exec } => {
            let (flags, srcfd) = (libc::SECCOMP_ADDFD_FLAG_SEND as u32, file.as_raw_fd() as u32);
            let newfd_flags = if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
            let gift = libc::seccomp_notif_addfd { id, flags, srcfd, newfd: 0, newfd_flags };
            // SAFETY: the request's number encodes the size that the kernel reads, and it keeps no pointer.
            match checked(unsafe { libc::ioctl(watch.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &gift) }) {
                Ok(_) => return,
                Err(cause) => (cause.raw_os_error().unwrap_or(libc::EMFILE), 0),
            }
        }
    };
    let answer = libc::seccomp_notif_resp { id, val: 0, error: -errno, flags };
    // SAFETY: the request's number encodes the size that the kernel reads, and it keeps no pointer.
    unsafe { libc::ioctl(watch.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
}

/// `address` is a `sockaddr` of any family.
pub(crate) fn connect(socket: BorrowedFd<'_>, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel copies that many bytes, at any alignment, and keeps no pointer.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) }).map(drop)
}

/// Copies from another process until `buffer` is full or that process's mapping ends. Gives the count.
pub(crate) fn read_memory(pid: u32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let theirs = libc::iovec { iov_base: ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: the kernel writes only within `buffer`, and checks the other address against the other process.
    checked(unsafe { libc::process_vm_readv(pid as i32, &ours, 1, &theirs, 1, 0) } as c_long)
        .map(|count| count as usize)
}

/// Gives the heap's free pages back to the kernel, as glibc does not by itself. A launch frees megabytes for good.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
