//! RabbitMQ, Redis and MinIO, each on free loopback ports and in a scratch folder.
//!
//! `scripts/services` installs them.

mod certificates;
mod minio;
mod rabbitmq;
mod redis;

use std::path::PathBuf;

pub use self::certificates::Certificates;
pub use self::minio::Minio;
pub use self::rabbitmq::{Rabbit, RabbitVersion};
pub use self::redis::Redis;

/// The password of every service. No log or error may hold it.
pub const PASSWORD: &str = "pa55-of-the-test";

/// The folder with the programs of one of the script's installations.
pub fn programs(installation: &str) -> PathBuf {
    let home = std::env::var_os("TENFOLD_TEST_SERVICES").map_or_else(
        || std::env::home_dir().unwrap().join(".cache/tenfold-test"),
        PathBuf::from,
    );
    let prefix = home.join(installation);
    assert!(
        prefix.join(".complete").exists(),
        "{} is missing: run scripts/services, with --full for RabbitMQ 3.10",
        prefix.display()
    );
    prefix.join("bin")
}
