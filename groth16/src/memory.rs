//! What a key needs of a device's memory and of the host's, and what there is.

use std::fmt;
use std::fs;
use std::num::NonZeroUsize;

use blstrs::Scalar;

use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::gpu::{Resident, Streamed};
use crate::key::ProvingKey;

/// What provers may take of one device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Budget {
    /// The bytes of the card's memory, or for the CPU of the host's.
    pub bytes: usize,
    /// The most proofs that share one pass over a key that streams. By default it is chosen by
    /// timing the link.
    pub batch: Option<NonZeroUsize>,
}

impl Budget {
    /// What the device has free. On a card, the whole process is to stay within `card_limit`.
    pub fn free_on(backend: &Backend, card_limit: Option<usize>) -> Result<Budget> {
        let bytes = match backend {
            Backend::Cpu => host_memory().unwrap_or(usize::MAX),
            Backend::Gpu(gpu) => gpu.room(card_limit)?,
        };
        Ok(Budget { bytes, batch: None })
    }
}

/// The bytes of a device that a key's prover takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Needs {
    /// With the whole key there.
    pub whole: usize,
    /// With as little of it as can be. Below `whole`, the host holds a copy of the key.
    pub least: usize,
}

impl Needs {
    /// The needs of `key`, if the budget meets them.
    pub fn within(key: &ProvingKey, backend: &Backend, budget: Budget) -> Result<Needs> {
        let needs = Needs::of(key, backend, budget.batch);
        if needs.least > budget.bytes {
            return Err(Error::TooSmall {
                device: backend.to_string(),
                needed: needs.least,
                available: budget.bytes,
            });
        }
        Ok(needs)
    }

    /// The needs of `key`, with batches of up to `batch`.
    pub fn of(key: &ProvingKey, backend: &Backend, batch: Option<NonZeroUsize>) -> Needs {
        let Backend::Gpu(gpu) = backend else {
            // Three vectors of rows, and about one more for the transforms and the MSMs.
            let whole = key.bytes() + (4 << key.layout().log_domain) * size_of::<Scalar>();
            return Needs {
                whole,
                least: whole,
            };
        };
        let whole = Resident::bytes(gpu, key);
        Needs {
            whole,
            least: Streamed::least_bytes(gpu, key, batch).min(whole),
        }
    }
}

/// The bytes that this process could still take without swapping or passing its container's limit.
pub fn host_memory() -> Option<usize> {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let number = |path: &str| read(path).trim().parse::<usize>().ok();
    let machine = 1024 * field(&read("/proc/meminfo"), "MemAvailable:")?;
    let container = [
        ("memory.max", "memory.stat", "anon"),
        (
            "memory/memory.limit_in_bytes",
            "memory/memory.stat",
            "total_rss",
        ),
    ]
    .into_iter()
    .find_map(|(limit, statistics, used)| {
        let limit = number(&format!("/sys/fs/cgroup/{limit}"))?;
        let used = field(&read(&format!("/sys/fs/cgroup/{statistics}")), used)?;
        Some(limit.saturating_sub(used))
    });
    Some(container.map_or(machine, |container| container.min(machine)))
}

/// The number after `name` on the line that starts with it.
fn field(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

/// Refuses what would otherwise end with the process being killed.
pub fn require_host_memory(needed: usize) -> Result<()> {
    match host_memory() {
        Some(available) if available < needed => Err(Error::TooSmall {
            device: "host".to_owned(),
            needed,
            available,
        }),
        _ => Ok(()),
    }
}

/// Displays a number of bytes in MiB or GiB.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 as f64 / f64::from(1 << 20) {
            mib @ ..1024.0 => write!(f, "{mib:.1} MiB"),
            mib => write!(f, "{:.1} GiB", mib / 1024.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let text = "anon_thp 7\nanon 4096\nMemAvailable:   23 kB\n";
        assert_eq!(field(text, "anon"), Some(4096));
        assert_eq!(field(text, "MemAvailable:"), Some(23));
        assert_eq!(field(text, "file"), None);
    }

    #[test]
    fn more_than_the_host_has_is_refused_with_the_numbers() {
        require_host_memory(1).unwrap();
        let error = require_host_memory(1 << 50).unwrap_err().to_string();
        assert!(
            error.contains("host") && error.contains("1048576.0 GiB"),
            "{error}"
        );
    }
}
