//! The socket between the caller and the helper. It is also the jail's lifeline: init ends when it closes.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::setup_error::SetupError;

/// The most that the kernel passes in one message.
const MAX_DESCRIPTORS: usize = 253;
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));

/// What the helper tells the caller, in this order. A failure can take the place of any.
#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// Init exists, as a child of the caller's.
    Forked {
        pid: i32,
    },
    /// Comes with the empty root, each shared tree with our mount namespace, and any cache. The caller answers [`Filled`].
    /// Left out if the root is a scratch folder.
    RootMade {
        /// For each shared tree.
        are_borrowed: Vec<bool>,
    },
    /// Comes with what [`crate::JailNetwork`] holds. Left out unless the network is relayed.
    Network {
        watched: bool,
        count: usize,
    },
    /// Comes with stdin, stdout, stderr, the refusals, the pulse, `/proc`, the temporary folder, `/dev/shm` and the home.
    Started,
    /// The program's exit status, or 128 plus the signal that ended it.
    Exited {
        status: u8,
    },
    Failed(SetupError),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Filled;

/// From the program to init, with the watch on its calls if it has one; and init's answer.
#[derive(Serialize, Deserialize)]
pub(crate) struct Watched;

/// From the relay to init, on a channel of their own.
#[derive(Serialize, Deserialize)]
pub(crate) struct SocketWanted {
    pub(crate) is_ipv6: bool,
}

pub(crate) struct Channel(UnixStream);

impl Channel {
    pub(crate) fn new(socket: impl Into<UnixStream>) -> Self {
        Self(socket.into())
    }

    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    pub(crate) fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let body = serde_json::to_vec(message)?;
        let frame = [&(body.len() as u64).to_ne_bytes()[..], &body].concat();
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        let mut rest = &frame[..];
        while !rest.is_empty() {
            let send = || rustix::net::sendmsg(&self.0, &[IoSlice::new(rest)], &mut ancillary, SendFlags::NOSIGNAL);
            rest = &rest[retry_on_intr(send)?..];
            ancillary.clear();
        }
        Ok(())
    }

    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut header = [0; 8];
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            rustix::net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut header)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)
        })?;
        let mut descriptors = Vec::new();
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        (&self.0).read_exact(&mut header[received.bytes..])?;
        let mut body = Vec::new();
        (&self.0).take(u64::from_ne_bytes(header)).read_to_end(&mut body)?;
        Ok((serde_json::from_slice(&body)?, descriptors))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
