//! A 2 KiB proof of each kind on the CPU: `tenfold prove` beside the stock prover.
//!
//! Both start from the vanilla proofs and a key file in the page cache. Ours also checks the input
//! and verifies the proof, which not every stock prover does. The stock crates take their folder
//! from the environment:
//!
//! ```sh
//! export FIL_PROOFS_PARAMETER_CACHE=$(tenfold keys generate-test --sector-size 2KiB \
//!     --kind porep,snap,window-post,winning-post)
//! cargo bench --bench stock_c2            # every kind
//! cargo bench --bench stock_c2 -- snap    # or only some
//! ```

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use filecoin_proofs_api::{PartitionProofBytes, post, seal, update};
use tenfold_circuit::{AnyInput, CircuitSpec, KeyDir, Kind, SAMPLE_MINER, SectorSize};

/// The seed of the samples, which is also the number of a PoRep's sector.
const SEED: u64 = 1;

fn main() -> anyhow::Result<()> {
    // Cargo adds `--bench` to the arguments.
    let names = std::env::args().skip(1).filter(|it| it != "--bench");
    let named = names.map(|name| name.parse());
    let kinds = named.collect::<Result<Vec<Kind>, _>>()?;
    let kinds = if kinds.is_empty() { Kind::ALL } else { &kinds };
    kinds.iter().try_for_each(|&kind| compare(kind))
}

fn compare(kind: Kind) -> anyhow::Result<()> {
    let circuit = CircuitSpec::new(kind, SectorSize::KiB2);
    // Fail now if the key is missing, since the stock code would start to generate one.
    KeyDir::new(KeyDir::default_path(), true).checked_params(circuit)?;
    let (folder, input) = (tempfile::tempdir()?, AnyInput::sample(circuit, SEED));
    std::fs::write(folder.path().join("input"), input.to_json())?;

    let start = Instant::now();
    let mut prove = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    prove
        .current_dir(&folder)
        .args(["prove", "input", "-o", "proof", "--cpu", "--test-keys"]);
    ensure!(prove.status()?.success(), "tenfold prove failed");
    let ours = start.elapsed();

    let start = Instant::now();
    let proof = stock_proof(&input)?;
    let stock = start.elapsed();
    input.stock_verify(SAMPLE_MINER, SEED, &proof)?;

    let (title, ratio) = (kind.title(), stock.div_duration_f64(ours));
    println!("{title}: tenfold prove {ours:.1?}, stock {stock:.1?}: {ratio:.2} times faster");
    Ok(())
}

/// Calls the stock function that a node calls for this kind of input.
fn stock_proof(input: &AnyInput) -> anyhow::Result<Vec<u8>> {
    let prover = SAMPLE_MINER.prover_id();
    let Some(request) = input.to_request() else {
        let output = serde_json::from_slice(&input.to_json())?;
        return Ok(seal::seal_commit_phase2(output, prover, SEED.into())?.proof);
    };
    let proof_type = serde_json::Value::from(input.statement().proof_type_name());
    let given = |value: Option<[u8; 32]>| value.context("the sample lacks a value");
    let prove_post = match request.kind {
        Kind::WindowPost => post::generate_window_post_with_vanilla,
        Kind::WinningPost => post::generate_winning_post_with_vanilla,
        Kind::Snap => {
            let proof = update::generate_empty_sector_update_proof_with_vanilla(
                serde_json::from_value(proof_type)?,
                (request.vanilla_proofs.into_iter().map(PartitionProofBytes)).collect(),
                given(request.comm_r_old)?,
                given(request.comm_r_new)?,
                given(request.comm_d_new)?,
            )?;
            return Ok(proof.0);
        }
        other => bail!("no stock prover is known for {other}"),
    };
    let (proof_type, randomness) = (
        serde_json::from_value(proof_type)?,
        given(request.randomness)?,
    );
    let proofs = prove_post(proof_type, &randomness, prover, &request.vanilla_proofs)?;
    Ok(proofs.into_iter().flat_map(|(_, proof)| proof).collect())
}
