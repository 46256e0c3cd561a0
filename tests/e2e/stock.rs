//! Our results, compared with the stock crates' own.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use bellperson::groth16::{self, Parameters};
use blstrs::Bls12;
use filecoin_proofs_api::RegisteredSealProof;
use rand::SeedableRng;
use tenfold_circuit::stock::{StockCircuit, reference_witness};
use tenfold_circuit::{C1, Claims, KeyDir, ProofType, sample};
use tenfold_groth16::{Backend, Blinding, Device, KeySource, Prover};

use crate::support::{CIRCUIT, SIZE, cache_dir, keys, seal, succeeds, tenfold};

fn load(params: &Path, backend: &Backend) -> Prover {
    let pce = Arc::new(CIRCUIT.load_pce(&cache_dir()).unwrap());
    Prover::new(KeySource::File(params), pce, backend, &|_, _| {}).unwrap()
}

#[test]
fn a_sealed_sector_of_each_family_is_read_whole_and_satisfies_the_circuit() {
    let pce = CIRCUIT.load_pce(&cache_dir()).unwrap();
    for proof_type in ProofType::all().filter(|kind| kind.sector_size() == SIZE) {
        let sealed = seal(proof_type.stock(), 5);
        let claims = Claims {
            miner: Some(sealed.miner),
            sector: Some(sealed.sector),
            proof_type: Some(proof_type),
        };
        let c1 = C1::read(&sealed.json(), &claims).unwrap();
        assert!(c1.to_json() == sealed.json());
        let last = c1.partitions().last().unwrap();
        let witness = last.witness();
        assert!(witness == reference_witness(last).unwrap());
        assert_eq!(pce.first_unsatisfied(&witness).unwrap(), None);
    }
}

#[test]
#[ignore = "slow: bellperson's proof takes minutes of CPU"]
fn our_proof_is_bellpersons_byte_for_byte() {
    let (c1, blinding) = (sample(SIZE, 4), Blinding::random());
    let (partition, params) = (c1.partition(0), keys().join(CIRCUIT.params_file_name()));
    let ours = load(&params, &Backend::Cpu).prove_with(&partition.witness(), blinding);

    let key = Parameters::<Bls12>::build_mapped_parameters(params, false).unwrap();
    let stock = groth16::create_proof(StockCircuit::of(partition), &key, blinding.r, blinding.s);
    let mut expected = Vec::new();
    stock.unwrap().write(&mut expected).unwrap();
    assert_eq!(ours.unwrap().proof, expected[..]);
}

#[test]
#[ignore = "slow: bellperson's generator takes ten minutes"]
fn we_prove_with_a_key_that_bellperson_made() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let blank = StockCircuit::blank(SIZE, CIRCUIT.blocks());
    let key = groth16::generate_random_parameters::<Bls12, _, _>(blank, &mut rng).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (params, vk) = KeyDir::new(folder.path().into(), true)
        .paths_for_test_key(CIRCUIT)
        .unwrap();
    let mut file = BufWriter::new(File::create(params).unwrap());
    key.write(&mut file).and_then(|()| file.flush()).unwrap();
    key.vk.write(File::create(vk).unwrap()).unwrap();

    let sealed = seal(RegisteredSealProof::StackedDrg2KiBV1, 3);
    fs::write(folder.path().join("c1"), sealed.json()).unwrap();
    let run = |arguments: &[&str]| {
        let mut command = tenfold();
        command.current_dir(&folder).args(arguments);
        succeeds(command.args(["--keys=.", "--test-keys", "--miner=1234", "--sector=3"]))
    };
    run(&["prove", "c1", "-o", "proof"]);
    assert_eq!(
        run(&["verify", "c1", "proof", "--stock"]),
        "valid under a test key\n"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_the_proof_is_the_cpus_byte_for_byte() {
    let (witness, blinding) = (sample(SIZE, 5).partition(0).witness(), Blinding::random());
    let [cpu, gpu] = [Device::Cpu, Device::Gpu(0)].map(|device| {
        let backend = Backend::open(device, &cache_dir()).unwrap();
        let prover = load(&keys().join(CIRCUIT.params_file_name()), &backend);
        prover.prove_with(&witness, blinding).unwrap().proof
    });
    assert_eq!(gpu, cpu);
}
