//! The programs of the release, and today's.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::e2e::{self, succeeds};

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Released,
    Today,
}

impl Version {
    /// The `tenfold` binary, with none of this machine's settings.
    pub fn tenfold(self) -> Command {
        let mut command = self.program("tenfold");
        let cache_dir = match self {
            Self::Released => released_dir(),
            Self::Today => e2e::cache_dir(),
        };
        command
            .env("TENFOLD_CACHE_DIR", cache_dir)
            .env("TENFOLD_CPU", "true")
            .env("TENFOLD_TEST_KEYS", "true");
        command
    }

    /// One of the workspace's binaries, with an empty environment.
    pub fn program(self, name: &str) -> Command {
        let path = match self {
            Self::Today => Path::new(env!("CARGO_BIN_EXE_tenfold")).with_file_name(name),
            Self::Released => {
                let folder = std::env::var_os("TENFOLD_RELEASED_BIN");
                Path::new(&folder.expect("run this test with scripts/check-compat")).join(name)
            }
        };
        let mut command = Command::new(path);
        command.env_clear();
        command
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Released => "released",
            Self::Today => "today",
        })
    }
}

/// Where what the released binary writes is kept from one run to the next.
pub fn released_dir() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("released")
}

/// The folder of the 2 KiB test key, which the released binary makes on first use.
pub fn released_keys() -> &'static Path {
    static KEYS: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = released_dir().join("test-keys");
        if !folder.join(e2e::SIZE.vk_file_name()).exists() {
            let generate = ["keys", "generate-test", "--sector-size=2KiB"];
            succeeds(Version::Released.tenfold().args(generate));
        }
        folder
    });
    &KEYS
}
