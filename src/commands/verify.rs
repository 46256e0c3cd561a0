//! `tenfold verify`: whether a proof is a C1's.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use tenfold_circuit::{C1, KeyDir, Miner, PROOF_BYTES, stock};

use crate::files::{self, C1File};
use crate::options::KeyOptions;
use crate::output;
use crate::porep::AggregationKey;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    c1: C1File,

    /// The proof's raw bytes. For non-interactive PoRep, the aggregate or the partitions' proofs
    proof: PathBuf,

    /// Also ask Filecoin's own verify_seal, which needs the miner and the sector
    #[arg(long, requires = "miner")]
    stock: bool,

    #[command(flatten)]
    keys: KeyOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (c1, proof) = (args.c1.read()?, files::read(&args.proof)?);
    let statement = c1.statement();
    let verifier = args.keys.verifier(statement.sector_size())?;
    let mut is_test_key = verifier.is_test_key();
    let is_interactive = !statement.proof_type().is_aggregated();
    if is_interactive || proof.len() == PROOF_BYTES * statement.partitions() {
        let unfit = "these are the partitions' proofs, and verify_seal takes only their aggregate";
        ensure!(is_interactive || !args.stock, unfit);
        verifier.verify_sector(statement, &proof)?;
    } else {
        let key = AggregationKey::load(&args.keys.key_dir())?;
        verifier.verify_aggregate(&key.srs, statement, &proof)?;
        is_test_key |= key.is_test_key;
    }
    if let (true, Some(miner), Some(sector)) = (args.stock, args.c1.miner, args.c1.sector) {
        ask_stock(&args.keys.folder(), &c1, miner, sector, &proof)?;
    }
    Ok(output::line(match is_test_key {
        true => "valid under a test key",
        false => "valid",
    })?)
}

/// Fails unless the stock `verify_seal` accepts the proof, under a key that is in `keys`.
///
/// It reads its folder from the environment, once for the process. Changing that is not safe while
/// threads run, so for any other folder a child process is asked.
pub fn ask_stock(
    keys: &Path,
    c1: &C1,
    miner: Miner,
    sector: u64,
    proof: &[u8],
) -> anyhow::Result<()> {
    if keys == KeyDir::default_path() {
        return Ok(stock::verify_seal(c1, miner, sector, proof)?);
    }
    let scratch = tempfile::tempdir()?;
    let (c1_file, proof_file) = (scratch.path().join("c1"), scratch.path().join("proof"));
    std::fs::write(&c1_file, c1.to_json())?;
    std::fs::write(&proof_file, proof)?;
    let status = Command::new(std::env::current_exe()?)
        .args(["verify", "--stock", "--test-keys", "--log=error"])
        .args([format!("--miner={miner}"), format!("--sector={sector}")])
        .args([c1_file, proof_file])
        .env(KeyDir::VARIABLE, keys)
        .env_remove("TENFOLD_KEYS")
        .stdout(Stdio::null())
        .status()
        .context("cannot start the stock verifier")?;
    ensure!(
        status.success(),
        "the stock verifier did not accept the proof"
    );
    Ok(())
}
