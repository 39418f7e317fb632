//! The caller's handles on a jail's private network. That network has no route out: only the caller can carry bytes.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::net::AddressFamily;

use crate::channel::{Channel, SocketWanted};
use crate::sys::{self, Answer};

const BACKLOG: i32 = 1024;

pub struct JailNetwork {
    name_server: UdpSocket,
    /// Only a process inside can make a socket there, so these were made ahead.
    unbound: Vec<OwnedFd>,
    connects: Option<ConnectWatch>,
    dialler: Dialler,
}

/// Connects to the jail's own loopback.
#[derive(Clone)]
pub struct Dialler(Arc<Mutex<Channel>>);

impl Dialler {
    pub fn connect(&self, port: u16) -> io::Result<TcpStream> {
        self.connect_to((Ipv4Addr::LOCALHOST, port).into())
            .or_else(|cause| self.connect_to((Ipv6Addr::LOCALHOST, port).into()).map_err(|_| cause))
    }

    fn connect_to(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let init = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        init.send(&SocketWanted { is_ipv6: address.is_ipv6() }, &[])?;
        let socket =
            init.receive::<()>()?.1.pop().ok_or_else(|| io::Error::other("the jail has no socket to spare"))?;
        drop(init);
        rustix::net::connect(&socket, &address)?;
        Ok(socket.into())
    }
}

impl JailNetwork {
    /// `descriptors` are the dialler's, the name server, the unbound sockets and, if `watched`, those of the watch.
    pub(crate) fn received(mut descriptors: Vec<OwnedFd>, watched: bool) -> Option<Self> {
        let mut connects = None;
        if watched {
            let [watch, calls, allowed, proc] =
                descriptors.split_off(descriptors.len().checked_sub(4)?).try_into().ok()?;
            let jail = Arc::new(Watched { watch, allowed: allowed.into(), proc });
            connects = Some(ConnectWatch { calls: calls.into(), jail });
        }
        let mut descriptors = descriptors.into_iter();
        let dialler = Dialler(Arc::new(Mutex::new(Channel::new(descriptors.next()?))));
        Some(Self { name_server: descriptors.next()?.into(), unbound: descriptors.collect(), connects, dialler })
    }

    pub fn dialler(&self) -> Dialler {
        self.dialler.clone()
    }

    /// Gets the jail's DNS queries. It does not block.
    pub fn name_server(&self) -> &UdpSocket {
        &self.name_server
    }

    /// `None` where the kernel offers no watch, or something that sealcask runs under has taken the only one.
    pub fn connects(&self) -> Option<&ConnectWatch> {
        self.connects.as_ref()
    }

    /// Listens on `port` of every address in the jail. The listener does not block.
    pub fn listen(&mut self, port: u16) -> io::Result<TcpListener> {
        let used_up = || io::Error::other("the server is past the limit on distinct ports");
        let socket = self.unbound.last().ok_or_else(used_up)?;
        let everywhere: SocketAddr = match rustix::net::sockopt::socket_domain(socket)? {
            AddressFamily::INET6 => (Ipv6Addr::UNSPECIFIED, port).into(),
            _ => (Ipv4Addr::UNSPECIFIED, port).into(),
        };
        rustix::net::bind(socket, &everywhere)?;
        let socket = self.unbound.pop().ok_or_else(used_up)?;
        rustix::net::listen(&socket, BACKLOG)?;
        Ok(socket.into())
    }
}

/// Readable while a process in the jail waits in `connect`. The address can change after it is read, so it must not
/// be what keeps a destination out of reach.
pub struct ConnectWatch {
    calls: File,
    jail: Arc<Watched>,
}

struct Watched {
    watch: OwnedFd,
    /// Takes the calls back to init that are its to make.
    allowed: File,
    /// The jail's own, in which the callers have their numbers.
    proc: OwnedFd,
}

impl ConnectWatch {
    /// `None` if the jail is gone.
    pub fn next_call(&self) -> Option<Connect> {
        Some(Connect { jail: Arc::clone(&self.jail), call: ConnectCall::read(&self.calls).ok()? })
    }
}

impl AsFd for ConnectWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.calls.as_fd()
    }
}

/// What init passes on of a call.
pub(crate) struct ConnectCall {
    pub(crate) id: u64,
    pub(crate) thread: u64,
    pub(crate) socket: u64,
    pub(crate) pointer: u64,
    pub(crate) length: u64,
    /// Whether init makes it, and not the kernel.
    is_inits: bool,
}

impl ConnectCall {
    pub(crate) fn new(call: &libc::seccomp_notif, is_inits: bool) -> Self {
        let [socket, pointer, length, ..] = call.data.args;
        Self { id: call.id, thread: call.pid.into(), socket, pointer, length, is_inits }
    }

    pub(crate) fn write(&self, mut pipe: impl Write) -> io::Result<()> {
        let Self { id, thread, socket, pointer, length, is_inits } = *self;
        pipe.write_all(&[id, thread, socket, pointer, length, is_inits.into()].map(u64::to_ne_bytes).concat())
    }

    pub(crate) fn read(mut pipe: impl Read) -> io::Result<Self> {
        let mut words = [[0; 8]; 6];
        pipe.read_exact(words.as_flattened_mut())?;
        let [id, thread, socket, pointer, length, is_inits] = words.map(u64::from_ne_bytes);
        Ok(Self { id, thread, socket, pointer, length, is_inits: is_inits != 0 })
    }
}

/// One `connect` call, which waits for its answer.
#[must_use]
pub struct Connect {
    jail: Arc<Watched>,
    call: ConnectCall,
}

impl Connect {
    /// `None` for any other kind of socket, and where this host does not let us look.
    pub fn tcp_address(&self) -> Option<SocketAddr> {
        let ConnectCall { socket, pointer, length, .. } = self.call;
        let mut protocol = [0; 16];
        let socket = self.callers(&format!("fd/{}", socket as i32));
        rustix::fs::getxattr(socket, "system.sockprotoname", &mut protocol[..]).ok()?;
        if !protocol.starts_with(b"TCP") {
            return None;
        }
        let mut address = [0; size_of::<libc::sockaddr_in6>()];
        let address = &mut address[..(length as u32 as usize).min(size_of::<libc::sockaddr_in6>())];
        File::open(self.callers("mem")).ok()?.read_exact_at(address, pointer).ok()?;
        parse_socket_address(address)
    }

    /// Whether a process in the jail listens on `port`.
    pub fn has_listener_on(&self, port: u16) -> bool {
        const LISTENING: &str = "0A";
        let suffix = format!(":{port:04X}");
        let listens = |row: &str| matches!(row.split_whitespace().collect::<Vec<_>>()[..], [_, local, _, LISTENING, ..] if local.ends_with(&suffix));
        let table = |name| fs::read_to_string(self.callers(&format!("net/{name}"))).unwrap_or_default();
        ["tcp", "tcp6"].into_iter().any(|name| table(name).lines().any(listens))
    }

    pub fn proceed(self) {
        if self.call.is_inits {
            // It fails only if the jail is gone.
            return drop(self.call.write(&self.jail.allowed));
        }
        sys::answer_watched_call(self.jail.watch.as_fd(), self.call.id, Answer::Proceed);
    }

    /// Fails the call as a closed port would, which every client is prepared for.
    pub fn refuse(self) {
        sys::answer_watched_call(self.jail.watch.as_fd(), self.call.id, Answer::Failed(libc::ECONNREFUSED));
    }

    fn callers(&self, file: &str) -> String {
        format!("/proc/self/fd/{}/{}/{file}", self.jail.proc.as_raw_fd(), self.call.thread)
    }
}

fn parse_socket_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let port = u16::from_be_bytes(*port);
    match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => Some((*rest.first_chunk::<4>()?, port).into()),
        // The flow label comes first.
        libc::AF_INET6 => Some((*rest.get(4..)?.first_chunk::<16>()?, port).into()),
        _ => None,
    }
}
