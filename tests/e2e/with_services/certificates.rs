//! What a coordinator says about the certificates and keys that people make with `openssl`.

use std::fs;
use std::process::Command;

use tenfold_testkit::services::servers;
use tenfold_testkit::{Process, free_port};

use crate::listening::coordinator;
use crate::simulator::Simulator;
use crate::support::{SIZE, fails, succeeds, tenfold};

const PLAIN: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -keyout key.pem -out cert.pem -subj /CN=localhost";

fn openssl(folder: &Simulator, arguments: &str) {
    let mut command = Command::new(servers("services").join("openssl"));
    succeeds(
        command
            .current_dir(folder.keys.path())
            .args(arguments.split_whitespace()),
    );
}

fn with_tls(folder: &Simulator, port: u16, certificate: &str, key: &str) -> Command {
    let mut command = coordinator(tenfold(), folder, port);
    command.args(["--tls-cert", certificate, "--tls-key", key]);
    command
}

fn start(folder: &Simulator, port: u16) -> Process {
    let mut server = Process::start("coordinator", with_tls(folder, port, "cert.pem", "key.pem"));
    server.wait_for_port(port);
    server
}

#[test]
fn a_plain_certificate_gets_a_warning_whose_advice_makes_one_that_the_client_accepts() {
    let (folder, port) = (&Simulator::new(SIZE), free_port());
    openssl(
        folder,
        &format!("{PLAIN} -addext extendedKeyUsage=clientAuth"),
    );
    let log = start(folder, port).log();
    for fault in ["CA:TRUE", "names no host", "lacks serverAuth"] {
        assert!(log.contains(fault), "{log}");
    }

    let advice = log.split_once("To make a good one: openssl").unwrap().1;
    let advice = advice.lines().next().unwrap().replace("HOST", "localhost");
    openssl(folder, &advice.replace("ADDRESS", "127.0.0.1"));
    let [certificate, key, trusted] =
        ["cert.pem", "key.pem", "trusted.pem"].map(|name| folder.keys.path().join(name));
    fs::copy(&certificate, &trusted).unwrap();
    // As Notepad and PowerShell save them.
    let marked = |path| {
        format!(
            "\u{feff}{}",
            fs::read_to_string(path).unwrap().replace('\n', "\r\n")
        )
    };
    fs::write(&certificate, marked(&certificate)).unwrap();
    fs::write(
        &key,
        Vec::from_iter(marked(&key).encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();

    let server = start(folder, port);
    assert!(!server.log().contains("certificate"), "{}", server.log());
    let mut drain = tenfold();
    drain
        .env("SSL_CERT_FILE", trusted)
        .args(["workers", "drain", "0123456789abcdef"]);
    // Only the coordinator can say this, so the handshake has succeeded.
    let error = fails(
        drain.arg(format!("--coordinator=https://localhost:{port}/nowhere")),
        1,
    );
    assert!(error.contains("there is no such route"), "{error}");
}

#[test]
fn an_expired_certificate_gets_a_warning() {
    let folder = &Simulator::new(SIZE);
    openssl(
        folder,
        &format!("{PLAIN} -not_before 20200101000000Z -not_after 20200102000000Z"),
    );
    let log = start(folder, free_port()).log();
    assert!(log.contains("it expired on Jan  2"), "{log}");
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_its_fault() {
    let folder = &Simulator::new(SIZE);
    openssl(folder, PLAIN);
    openssl(folder, "x509 -in cert.pem -outform der -out cert.der");
    openssl(
        folder,
        "pkey -in key.pem -aes256 -passout pass:word -out locked.pem",
    );
    openssl(
        folder,
        "genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out other.pem",
    );
    for (certificate, key, expected) in [
        (
            "key.pem",
            "cert.pem",
            "key.pem for TLS: it holds a private key and no certificate",
        ),
        (
            "cert.der",
            "key.pem",
            "cert.der for TLS: it holds no certificate in PEM",
        ),
        (
            "cert.pem",
            "locked.pem",
            "locked.pem for TLS: the key has a passphrase",
        ),
        (
            "cert.pem",
            "other.pem",
            "other.pem for TLS: it is not the key of",
        ),
        ("cert.pem", "absent.pem", "absent.pem for TLS: No such file"),
    ] {
        let error = fails(&mut with_tls(folder, free_port(), certificate, key), 1);
        assert!(error.contains(expected), "{error}");
    }
}
