//! The checks of a storage provider's node: the settings that would lose work or PoSt with a bridge.

mod config;
mod curio;
mod damocles;
mod lotus;

use std::path::PathBuf;

use self::config::Config;
use super::Findings;
use crate::runtime::block_on;

#[derive(clap::Subcommand)]
pub enum Node {
    /// Check a running Lotus miner, from the machine of its bridge
    #[command(after_help = crate::examples::DOCTOR_LOTUS)]
    Lotus(lotus::Args),
    /// Check the configuration of one Curio process
    #[command(after_help = crate::examples::DOCTOR_CURIO)]
    Curio {
        /// Its layers, as `curio config get` prints them, in their order and starting with base
        #[arg(required = true, value_name = "FILE")]
        layers: Vec<PathBuf>,
    },
    /// Check the processors of damocles-worker or damocles-manager
    #[command(after_help = crate::examples::DOCTOR_DAMOCLES)]
    Damocles {
        /// damocles-worker.toml or ext-prover.cfg
        #[arg(value_name = "FILE")]
        config: PathBuf,
    },
}

impl Node {
    pub(super) fn check(&self, findings: &mut Findings) -> anyhow::Result<()> {
        match self {
            Self::Lotus(args) => block_on(lotus::check(findings, args)),
            Self::Curio { layers } => {
                let layers: Result<Vec<_>, _> = layers.iter().map(|it| Config::read(it)).collect();
                curio::check(findings, &layers?)
            }
            Self::Damocles { config } => damocles::check(findings, &Config::read(config)?),
        }
    }
}
