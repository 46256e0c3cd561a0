//! RabbitMQ, Redis, MinIO and nginx, each on free loopback ports and in a scratch folder.
//!
//! `scripts/test` or `scripts/services` installs them.

mod certificates;
mod minio;
mod nginx;
mod rabbitmq;
mod redis;
mod sentinel;

use std::path::PathBuf;

pub use self::certificates::Certificates;
pub use self::minio::Minio;
pub use self::nginx::Nginx;
pub use self::rabbitmq::{Rabbit, RabbitVersion};
pub use self::redis::Redis;
pub use self::sentinel::Sentinel;

/// The password of every service. Tests check that no log or error contains it.
pub const PASSWORD: &str = "pa55-of-the-test";

/// Set by `scripts/run-suites` for the tests that it expects to start no server.
const NO_SERVICES: &str = "TENFOLD_TEST_NO_SERVICES";

/// The folder with the programs of a section of `scripts/tools.ini`. For a server, use [`servers`].
pub fn programs(section: &str) -> PathBuf {
    let home = std::env::var_os("TENFOLD_TEST_SERVICES").map_or_else(
        || std::env::home_dir().unwrap().join(".cache/tenfold-test"),
        PathBuf::from,
    );
    let folder = home.join(section);
    assert!(
        folder.join(".complete").exists(),
        "{} is missing: scripts/test installs it, with --full if only slow tests need it",
        folder.display()
    );
    folder.join("bin")
}

/// Like [`programs`], for a server or a browser. It fails a test that `scripts/test --quick` would
/// run, because that command does not install them.
pub fn servers(section: &str) -> PathBuf {
    assert!(
        std::env::var_os(NO_SERVICES).is_none(),
        "this test starts a server, so its name or its module's must contain `with_services`"
    );
    programs(section)
}
