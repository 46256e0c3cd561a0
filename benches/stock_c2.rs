//! A 2 KiB proof on the CPU: `tenfold prove` beside the stock `seal_commit_phase2`.
//!
//! Both start from the C1 and a key file in the page cache, and verify what they make. The stock
//! crates take their folder from the environment:
//!
//! ```sh
//! FIL_PROOFS_PARAMETER_CACHE=$(tenfold keys generate-test --sector-size 2KiB) cargo bench --bench stock_c2
//! ```

use std::process::Command;
use std::time::Instant;

use anyhow::ensure;
use tenfold_circuit::{CircuitSpec, KeyDir, SAMPLE_MINER, SectorSize, sample};

fn main() -> anyhow::Result<()> {
    let (size, sector) = (SectorSize::KiB2, 1);
    // Fail now if the key is missing, since the stock code would start to generate one.
    KeyDir::new(KeyDir::default_path(), true).checked_params(CircuitSpec::porep(size))?;
    let (folder, c1) = (tempfile::tempdir()?, sample(size, sector).to_json());
    std::fs::write(folder.path().join("c1"), &c1)?;

    let start = Instant::now();
    let mut prove = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    prove
        .current_dir(&folder)
        .args(["prove", "c1", "-o", "proof", "--cpu", "--test-keys"]);
    ensure!(prove.status()?.success(), "tenfold prove failed");
    let ours = start.elapsed();

    let start = Instant::now();
    let (output, prover) = (serde_json::from_slice(&c1)?, SAMPLE_MINER.prover_id());
    filecoin_proofs_api::seal::seal_commit_phase2(output, prover, sector.into())?;
    let stock = start.elapsed();

    let ratio = stock.div_duration_f64(ours);
    println!("tenfold prove {ours:.1?}, seal_commit_phase2 {stock:.1?}: {ratio:.2} times faster");
    Ok(())
}
