//! `tenfold verify`: check a proof against its input.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use tenfold_circuit::{AnyInput, KeyDir, Kind, Miner, PROOF_BYTES};
use tenfold_engine::aggregation::AggregationKey;
use tenfold_engine::keys;

use crate::exit::WrongFlags;
use crate::flags::{InputFile, KeyFlags};
use crate::{output, progress, proof_file};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFile,

    /// The proof, as raw bytes, hexadecimal or base64. For non-interactive PoRep, the aggregate or the partitions' proofs
    proof: PathBuf,

    /// Also ask Filecoin's own verifier. For PoRep it needs the miner and the sector
    #[arg(long)]
    stock: bool,

    #[command(flatten)]
    keys: KeyFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (input, proof) = (args.input.read()?, proof_file::read(&args.proof)?);
    let (statement, keys) = (input.statement(), args.keys.key_dir());
    let owner = args.input.owner();
    ensure!(
        !args.stock || owner.is_some() || statement.circuit().kind() != Kind::PoRep,
        WrongFlags("for PoRep, --stock needs --miner and --sector")
    );
    let verifier = keys::verifier(statement.circuit(), &keys)?;
    let mut is_test_key = verifier.is_test_key();
    match statement.aggregated() {
        // A non-interactive sector's proof comes in two formats, which differ in length.
        Some(sector) if proof.len() != PROOF_BYTES * statement.partitions() => {
            let key = AggregationKey::load(&keys)?;
            verifier.verify_aggregate(&key.srs, sector, &proof)?;
            is_test_key |= key.is_test_key;
        }
        aggregated => {
            ensure!(
                aggregated.is_none() || !args.stock,
                "these are the partitions' proofs, and verify_seal takes only their aggregate"
            );
            verifier.verify_all(&statement, &proof)?;
        }
    }
    if args.stock {
        // No other kind's statement includes them.
        let (miner, sector) = owner.unwrap_or((Miner(0), 0));
        ask_stock(&keys, &input, miner, sector, &proof)?;
    }
    Ok(output::line(match is_test_key {
        true => "valid under a test key",
        false => "valid",
    })?)
}

/// Fails unless the stock verifier accepts the proof, under a key that is in `keys`.
///
/// The stock code takes its key folder from an environment variable, which is unsafe to change while
/// threads run. So for any other folder, this runs `tenfold verify` again with the variable set.
pub fn ask_stock(
    keys: &KeyDir,
    input: &AnyInput,
    miner: Miner,
    sector: u64,
    proof: &[u8],
) -> anyhow::Result<()> {
    if keys.path() == KeyDir::default_path() {
        let verify = || input.stock_verify(miner, sector, proof);
        return Ok(progress::step("asking the stock verifier", verify)?);
    }
    let scratch = tempfile::tempdir()?;
    let (input_file, proof_file) = (scratch.path().join("input"), scratch.path().join("proof"));
    std::fs::write(&input_file, input.to_json())?;
    std::fs::write(&proof_file, proof)?;
    let is_porep = input.statement().circuit().kind() == Kind::PoRep;
    let owner = [format!("--miner={miner}"), format!("--sector={sector}")];
    let status = Command::new(std::env::current_exe()?)
        .args(["verify", "--stock", "--test-keys", "--log=error"])
        .args(owner.iter().filter(|_| is_porep))
        .args([input_file, proof_file])
        .env(KeyDir::VARIABLE, keys.path())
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
