//! Which servers' certificates an HTTP client accepts.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// The cryptography provider for all TLS connections, incoming and outgoing.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
)]
pub fn tls_provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // A client's first group is the one that is used, and P-384 costs a server a millisecond more.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider {
        kx_groups,
        ..default_provider()
    })
}

pub(super) fn client_config() -> ClientConfig {
    static CONFIG: LazyLock<ClientConfig> = LazyLock::new(|| {
        // A bare container has no certificates at all, and plain HTTP must still work there.
        let trusted = rustls_native_certs::load_native_certs().certs;
        ClientConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()
            .expect("ring has them")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::trusting(trusted)))
            .with_no_client_auth()
    });
    CONFIG.clone()
}

/// rustls's own checks, with one exception that curl and Go make too: a server may present a
/// certificate that is marked as an authority, if that very certificate is trusted.
///
/// `openssl req -x509` marks every certificate so. The exception gives its holder nothing new, since a
/// trusted authority could issue itself any certificate. Its dates and names are still checked, and the
/// handshake still proves that the server has its key.
#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn trusting(trusted: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        Self {
            trusted,
            roots,
            algorithms: tls_provider().signature_verification_algorithms,
        }
    }
}

/// webpki gives this error only for a certificate whose dates it has accepted.
fn is_marked_as_authority(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other))
        if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, algorithms) = (ParsedCertificate::try_from(presented)?, self.algorithms.all);
        let roots = &self.roots;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            roots,
            intermediates,
            now,
            algorithms,
        ) {
            Err(error) if is_marked_as_authority(&error) => {
                if !self.trusted.iter().any(|it| it[..] == presented[..]) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
            }
            chain => chain?,
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::pki_types::pem::PemObject;

    use super::*;

    /// Two certificates with the same subject and different keys, each from
    /// `openssl req -x509 -newkey ed25519 -subj /CN=prover -addext subjectAltName=DNS:prover.example`.
    const SELF_SIGNED: &[u8] = include_bytes!("../../tests/self-signed.pem");

    /// A moment at which both are valid, in Unix seconds. Each lasts 30 days.
    const VALID_AT: u64 = 1_798_700_000;

    #[test]
    fn a_self_signed_certificate_is_accepted_only_if_trusted_current_and_for_the_host() {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(SELF_SIGNED)
            .flatten()
            .collect();
        let verifier = Verifier::trusting(certificates[..1].to_vec());
        let fault = |index: usize, host: &str, seconds| {
            let now = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            let name = host.try_into().unwrap();
            match verifier.verify_server_cert(&certificates[index], &[], &name, &[], now) {
                Ok(_) => None,
                Err(Error::InvalidCertificate(fault)) => Some(fault),
                Err(other) => panic!("{other}"),
            }
        };
        use CertificateError::*;
        let (host, year) = ("prover.example", 365 * 86_400);
        assert_eq!(fault(0, host, VALID_AT), None);
        assert_eq!(fault(1, host, VALID_AT), Some(UnknownIssuer));
        let elsewhere = fault(0, "other.example", VALID_AT);
        assert!(matches!(elsewhere, Some(NotValidForNameContext { .. })));
        let (late, early) = (
            fault(0, host, VALID_AT + year),
            fault(0, host, VALID_AT - year),
        );
        assert!(matches!(late, Some(ExpiredContext { .. })), "{late:?}");
        assert!(
            matches!(early, Some(NotValidYetContext { .. })),
            "{early:?}"
        );
    }
}
