//! Outgoing HTTP and TLS, set up the same way everywhere.
//!
//! HTTP, AMQP, Redis and S3 all trust the system's certificates, or those that `SSL_CERT_FILE` and
//! `SSL_CERT_DIR` name.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::ClientBuilder;
use reqwest::redirect::Policy;
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};

use crate::text::describe;

/// The cryptography provider for all TLS connections, incoming and outgoing.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
)]
pub fn tls_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn tls_config() -> ClientConfig {
    static CONFIG: OnceLock<ClientConfig> = OnceLock::new();
    let config = CONFIG.get_or_init(|| {
        // A bare container has no certificates at all, and plain HTTP must still work there.
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        ClientConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()
            .expect("ring has them")
            .with_root_certificates(roots)
            .with_no_client_auth()
    });
    config.clone()
}

/// An HTTP client whose requests end within `timeout`, unless they set their own.
///
/// It follows no redirect, since that could send a token or a presigned URL to another host.
pub fn http_client(timeout: Duration) -> reqwest::Client {
    build(|client| client.timeout(timeout).redirect(Policy::none()))
}

/// An HTTP client for large public files. A response may take any time, but may not stall for 60 s.
pub(crate) fn download_client() -> reqwest::Client {
    build(|client| {
        client
            .read_timeout(Duration::from_secs(60))
            .redirect(Policy::limited(5))
    })
}

fn build(adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> reqwest::Client {
    adjust(reqwest::Client::builder())
        .tls_backend_preconfigured(tls_config())
        .user_agent(concat!("tenfold/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(5))
        // Close an idle connection before the coordinator does, so that no request races its close.
        .pool_idle_timeout(Duration::from_secs(10))
        .build()
        .expect("the settings are constant and valid")
}

/// Describes a failed request without its URL, which may be presigned and so is a secret.
pub fn describe_request_error(error: reqwest::Error) -> String {
    describe(&error.without_url())
}
