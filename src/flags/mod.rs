//! The flags that several commands share. Each is declared once, here, and a default that a library
//! also has is taken from that library. A command adjusts a flag's help with `mut_arg`.
//!
//! A flag that may hold a secret sets `hide_env_values`, which keeps its value out of `--help`.

mod address;
mod circuits;
mod client;
mod fetch;
mod input;
mod keys;
mod node;
mod prover;
mod server;
mod units;
mod worker;

use clap::builder::{PossibleValuesParser, TypedValueParser};

pub use self::address::ListenAddress;
pub use self::circuits::{CircuitFlags, CircuitListFlags, KINDS, SIZES, flags_naming};
pub use self::client::{BrokerFlag, ClientFlags, ConnectionFlags, FormatFlag, PriorityFlag};
pub use self::fetch::{FetchFlags, SourceFlags};
pub use self::input::{ClaimFlags, FormFlag, InputFile, ProofTypeFlag, SampleFlags};
pub use self::keys::{KeyFlags, KeyFolderFlag, StockKeyFlag};
pub use self::node::{MinerFlags, ReadFlags, lotus_path};
pub use self::prover::{CacheFlag, ProverFlags};
pub use self::server::{ApiFlags, BodyFlag, ListenFlags, PolicyFlags, TokensFlag};
pub use self::units::{Size, Time};
pub use self::worker::{ExitFlags, WorkerFlags};

/// Where a coordinator listens, and so where its clients look for it.
const DEFAULT_ADDRESS: &str = "127.0.0.1:7710";

/// A type that clap can parse a flag's value into.
pub trait Value:
    std::str::FromStr<Err: Into<Box<dyn std::error::Error + Send + Sync>>>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<T> Value for T where
    T: std::str::FromStr<Err: Into<Box<dyn std::error::Error + Send + Sync>>>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// A parser for a flag whose values have these names, which the help then lists.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    named: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let named: Vec<_> = named.into_iter().collect();
    PossibleValuesParser::new(named.iter().map(|(name, _)| *name)).map(move |typed| {
        let found = named.iter().find(|(name, _)| *name == typed);
        found.expect("clap accepts only these names").1
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use crate::Cli;

    #[test]
    fn every_command_is_well_formed() {
        Cli::command().debug_assert();
    }

    /// Most of these come from the libraries, where a change would not look like a change of flags.
    #[test]
    fn the_released_defaults_stay() {
        let defaults = [
            ("serve", "listen", "127.0.0.1:7710"),
            ("serve", "max-body", "768MiB"),
            ("serve", "intake-memory", "1GiB"),
            ("serve", "client-timeout", "30s"),
            ("serve", "lease", "12s"),
            ("serve", "attempt-limit", "30m"),
            ("serve", "job-deadline", "24h"),
            ("serve", "retention", "24h"),
            ("serve", "straggler-factor", "3"),
            ("serve", "quarantine-after", "5"),
            ("serve", "max-open-jobs", "1000"),
            ("serve", "clear-within", "10m"),
            ("worker", "grace", "12s"),
            ("worker", "coordinator", "http://127.0.0.1:7710"),
            ("bridge", "cancel-after", "10m"),
            ("bridge curio", "listen", "127.0.0.1:7711"),
            ("bridge lotus", "listen", "127.0.0.1:7712"),
            ("bridge lotus", "max-body", "768MiB"),
            ("demo", "sector-size", "2KiB"),
            ("demo", "kind", "porep"),
            ("serve", "kind", "porep"),
            ("worker", "kind", "porep"),
            ("keys fetch", "kind", "porep"),
        ];
        let root = Cli::command();
        for (path, flag, default) in defaults {
            let command =
                (path.split(' ')).fold(&root, |it, name| it.find_subcommand(name).unwrap());
            let found = command
                .get_arguments()
                .find(|it| it.get_long() == Some(flag));
            assert_eq!(
                found.unwrap().get_default_values(),
                [default],
                "{path} --{flag}"
            );
        }
    }
}
