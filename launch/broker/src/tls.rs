//! The two handshakes. The host's comes first, so that the server is offered what the host has agreed to.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::Acceptor;
use rustls::{ClientConfig, ServerConfig};
use sealcask_supervisor::Passage;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};

use crate::route::Route;
use crate::{Broker, exchange};

const HTTP2: &[u8] = b"h2";
const HTTP1: &[u8] = b"http/1.1";
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2";
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(30);

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) async fn carry(broker: Arc<Broker>, passage: Passage) -> Result<(), Failure> {
    let Passage { inside, outside, opening, destination, server_name, report } = passage;
    let route = Arc::new(Route::new(Arc::clone(&broker), destination.clone(), report));
    let (is_http2, outside) = (opening.starts_with(HTTP2_PREFACE), TcpStream::from_std(outside)?);
    let (reading, writing) = TcpStream::from_std(inside)?.into_split();
    let inside = tokio::io::join(Cursor::new(opening).chain(reading), writing);
    let Some(name) = server_name else { return Ok(exchange::converse(inside, outside, is_http2, route).await?) };

    let hello = LazyConfigAcceptor::new(Acceptor::default(), inside).await?;
    let mut ours = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(broker.host_check.clone())
        .with_no_client_auth();
    let is_http = |protocol: &&[u8]| [HTTP2, HTTP1].contains(protocol);
    ours.alpn_protocols.extend(hello.client_hello().alpn().into_iter().flatten().filter(is_http).map(<[u8]>::to_vec));
    let connecting = TlsConnector::from(Arc::new(ours)).connect(name.clone().try_into()?, outside);
    let outside = tokio::time::timeout(HANDSHAKE_PATIENCE, connecting).await.map_err(io::Error::from).flatten();
    let outside = outside.inspect_err(|cause| {
        let is_distrust =
            matches!(cause.get_ref().and_then(|it| it.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)));
        let advice = if is_distrust {
            "; if its certificate is from an authority of your own, name that with `--ca-file`"
        } else {
            ""
        };
        route.report(format!("the secret broker has no TLS connection to {destination}: {cause}{advice}"));
    })?;

    let (certificate, key) = broker.authority.certify(&name)?;
    let mut theirs = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    theirs.alpn_protocols.extend(outside.get_ref().1.alpn_protocol().map(<[u8]>::to_vec));
    // No later connection could use one.
    theirs.send_tls13_tickets = 0;
    let is_http2 = theirs.alpn_protocols == [HTTP2];
    let inside = hello.into_stream(Arc::new(theirs)).await.inspect_err(|cause| {
        if cause.kind() == io::ErrorKind::InvalidData {
            route.report_of_each("it does not accept the certificate of the broker that does so");
        }
    })?;
    Ok(exchange::converse(inside, outside, is_http2, route).await?)
}
