//! Bodies, which pass as they come. A request's is only looked at, and a reply's has the real values taken out.

use std::error::Error as _;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::http::response;
use hyper::{HeaderMap, Version, header};

use crate::route::{Route, hide_in_headers};
use crate::swap::{Scrubber, Swaps};

type Next = Poll<Option<hyper::Result<Frame<Bytes>>>>;

pub(crate) struct Watched {
    pub(crate) body: Incoming,
    pub(crate) route: Arc<Route>,
}

pub(crate) struct Scrubbed {
    /// `None` once it has ended.
    body: Option<Incoming>,
    scrubber: Scrubber,
    trailers: Option<HeaderMap>,
    ends_with_connection: bool,
    /// A gRPC client waits for the last byte of a message, and its host may wait for the client.
    grpc: Option<GrpcMessages>,
}

/// Where a stream of messages stands, each of which follows a flag and a length of four bytes.
#[derive(Default)]
struct GrpcMessages {
    header: Vec<u8>,
    unread: usize,
}

impl GrpcMessages {
    fn end_with(&mut self, mut bytes: &[u8]) -> bool {
        while let Some(next) = bytes.split_off(..self.unread.clamp(1, bytes.len().max(1))) {
            match (self.unread, &self.header[..]) {
                (0, [_, a, b, c]) => {
                    self.unread = u32::from_be_bytes([*a, *b, *c, next[0]]) as usize;
                    self.header.clear();
                }
                (0, _) => self.header.push(next[0]),
                _ => self.unread -= next.len(),
            }
        }
        self.unread == 0 && self.header.is_empty()
    }
}

impl Body for Watched {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Next {
        let next = ready!(Pin::new(&mut self.body).poll_frame(context));
        next.iter().flatten().filter_map(Frame::data_ref).for_each(|data| self.route.report_stand_ins(data, "body"));
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Scrubbed {
    pub(crate) fn new(body: Incoming, head: &response::Parts, hiding: Swaps) -> Self {
        let is_framed =
            [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].iter().any(|it| head.headers.contains_key(it));
        let ends_with_connection = head.version < Version::HTTP_2 && !is_framed;
        let is_grpc =
            head.headers.get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
        Self {
            body: Some(body),
            scrubber: Scrubber::new(hiding),
            trailers: None,
            ends_with_connection,
            grpc: is_grpc.then(GrpcMessages::default),
        }
    }
}

impl Body for Scrubbed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Next {
        while let Some(body) = &mut self.body {
            let (next, is_last) = (ready!(Pin::new(&mut *body).poll_frame(context)), body.is_end_stream());
            let (data, is_last) = match next.map(|next| next.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => (data, is_last),
                Some(Ok(Err(other))) => {
                    self.trailers = other.into_trailers().ok();
                    (Bytes::new(), true)
                }
                // Many hosts close without TLS's farewell, and the servers' own libraries let that pass.
                Some(Err(cause)) if !(self.ends_with_connection && is_abrupt_end(&cause)) => {
                    return Poll::Ready(Some(Err(cause)));
                }
                Some(Err(_)) | None => (Bytes::new(), true),
            };
            self.body.take_if(|_| is_last);
            let is_whole = is_last || self.grpc.as_mut().is_some_and(|messages| messages.end_with(&data));
            let clean = self.scrubber.push(&data, is_whole);
            if !clean.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(clean.into()))));
            }
        }
        let mut trailers = self.trailers.take();
        trailers.iter_mut().for_each(|trailers| hide_in_headers(trailers, &self.scrubber.swaps));
        Poll::Ready(trailers.map(|trailers| Ok(Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.trailers.is_none() && self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}

fn is_abrupt_end(cause: &hyper::Error) -> bool {
    cause
        .source()
        .and_then(|it| it.downcast_ref())
        .is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::UnexpectedEof)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_end_of_a_grpc_message_is_known_however_it_comes() {
        let mut messages = super::GrpcMessages::default();
        let chunks: [&[u8]; 4] = [b"\0\0\0", b"\0\x03ab", b"c\0\0\0\0\0", b"\0\0\0\x01\0abc"];
        assert_eq!(chunks.map(|chunk| messages.end_with(chunk)), [false, false, true, false]);
    }
}
