//! A private certificate authority, and a server certificate for 127.0.0.1 and `prover.invalid`.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::servers;

/// PEM files in a scratch folder, with the names that MinIO expects.
pub struct Certificates {
    pub(super) dir: TempDir,
}

impl Certificates {
    /// Makes a new authority and certificate with `openssl`.
    pub fn generate() -> Self {
        let dir = TempDir::new().unwrap();
        let issue = |arguments: &str| {
            let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
            let mut openssl = Command::new(servers("services").join("openssl"));
            openssl.current_dir(&dir).args(common.split(' '));
            let output = openssl.args(arguments.split_whitespace()).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        };
        issue("-subj /CN=authority -keyout authority.key -out authority.crt");
        issue(
            "-subj /CN=localhost -keyout private.key -out public.crt \
             -CA authority.crt -CAkey authority.key \
             -addext subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:prover.invalid \
             -addext basicConstraints=critical,CA:FALSE",
        );
        Self { dir }
    }

    /// The certificate to trust.
    pub fn authority(&self) -> PathBuf {
        self.dir.path().join("authority.crt")
    }

    /// The server's certificate.
    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("public.crt")
    }

    /// The server's key.
    pub fn key(&self) -> PathBuf {
        self.dir.path().join("private.key")
    }
}
