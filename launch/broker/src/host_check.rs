//! Checking a host's certificate in the server's place, by this machine's authorities and those of `--ca-file`.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub(crate) struct HostCheck {
    added: Vec<CertificateDer<'static>>,
    /// The machine's are read at the first connection, which keeps that off the launch.
    usual: OnceLock<Option<Arc<WebPkiServerVerifier>>>,
}

impl HostCheck {
    pub(crate) fn new(added: &str) -> Self {
        Self { added: CertificateDer::pem_slice_iter(added.as_bytes()).flatten().collect(), usual: OnceLock::new() }
    }

    fn usual(&self) -> Result<&WebPkiServerVerifier, Error> {
        let usual = self.usual.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                [rustls_native_certs::load_native_certs().certs, self.added.clone()].concat(),
            );
            WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into()).build().ok()
        });
        usual.as_deref().ok_or(CertificateError::UnknownIssuer.into())
    }
}

impl ServerCertVerifier for HostCheck {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual()?.verify_server_cert(own, intermediates, name, ocsp, now) {
            // OpenSSL takes a self-signed certificate that was named as an authority. webpki has checked its dates.
            Err(Error::InvalidCertificate(CertificateError::Other(cause)))
                if cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) && self.added.contains(own) =>
            {
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual()?.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual()?.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
