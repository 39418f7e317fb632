//! Preparing the private network for the caller's relay.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::channel::{Channel, Report, SocketWanted};

const LOOPBACK_INDEX: u32 = 1;
/// Resolvers that are asked for IPv4 find nothing on a machine whose only address is 127.0.0.1. RFC 7600 sets this
/// one aside for a machine that has no real one.
const OWN_ADDRESS: [u8; 4] = [192, 0, 0, 8];

/// The name server's socket, and then those that the relay will listen on.
pub(super) struct RelaySockets(Vec<OwnedFd>);

impl RelaySockets {
    pub(super) fn open(ports: usize) -> io::Result<Self> {
        make_every_address_local()?;
        let name_server = UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?;
        name_server.set_nonblocking(true)?;
        let listeners = (0..ports).map(|_| unbound_socket());
        [Ok(name_server.into())].into_iter().chain(listeners).collect::<io::Result<_>>().map(Self)
    }

    /// Without `watch` the network is just as closed. The relay then explains less, and says so if it matters.
    ///
    /// Gives our end of the channel on which the relay asks for sockets to connect with.
    pub(super) fn hand_over(self, channel: &Channel, watch: Option<[BorrowedFd<'_>; 4]>) -> io::Result<Channel> {
        let (ours, theirs) = Channel::pair()?;
        let sockets = [theirs.as_fd()].into_iter().chain(self.0.iter().map(AsFd::as_fd));
        let descriptors: Vec<_> = sockets.chain(watch.into_iter().flatten()).collect();
        channel.send(&Report::Network { watched: watch.is_some(), count: descriptors.len() }, &descriptors)?;
        Ok(ours)
    }
}

/// The reply comes with no socket if none can be made.
pub(super) fn supply_socket(relay: &Channel) -> io::Result<()> {
    let (SocketWanted { is_ipv6 }, _) = relay.receive()?;
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None);
    relay.send(&(), socket.as_ref().ok().map(AsFd::as_fd).as_slice())
}

/// In a new network namespace an IPv6 socket takes IPv4 connections too.
fn unbound_socket() -> io::Result<OwnedFd> {
    let open = |family| {
        rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
    };
    Ok(open(AddressFamily::INET6).or_else(|_| open(AddressFamily::INET))?)
}

/// As `ip route add local default dev lo` does. The layouts are those of rtnetlink(7).
fn make_every_address_local() -> io::Result<()> {
    let netlink = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let device = LOOPBACK_INDEX.to_ne_bytes();
    let address_header = [libc::AF_INET as u8, 32, 0, libc::RT_SCOPE_UNIVERSE];
    request(&netlink, libc::RTM_NEWADDR, &[&address_header, &device, &attribute(libc::IFA_LOCAL, OWN_ADDRESS)])?;
    let route = |family: i32| {
        let header =
            [family as u8, 0, 0, 0, libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
        let no_flags = [0; 4];
        request(&netlink, libc::RTM_NEWROUTE, &[&header, &no_flags, &attribute(libc::RTA_OIF, device)])
    };
    // A kernel may be without IPv6. Names do not need it.
    let _ = route(libc::AF_INET6);
    route(libc::AF_INET)
}

fn attribute(kind: u16, value: [u8; 4]) -> Vec<u8> {
    [&8_u16.to_ne_bytes()[..], &kind.to_ne_bytes(), &value].concat()
}

fn request(netlink: &OwnedFd, kind: u16, body: &[&[u8]]) -> io::Result<()> {
    const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();
    let body = body.concat();
    let length = (HEADER_BYTES + body.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
    let sequence_and_sender = [0; 8];
    let message = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &sequence_and_sender, &body];
    rustix::net::send(netlink, &message.concat(), SendFlags::empty())?;
    // The acknowledgement is a header and a negated errno. The rest of it is cut off.
    let mut reply = [0; HEADER_BYTES + 4];
    rustix::net::recv(netlink, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
