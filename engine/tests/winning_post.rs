//! A WinningPoSt on the CPU waits for no other work. This test is a program of its own, since it
//! occupies rayon's global pool.

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use tenfold_circuit::{CircuitSpec, KeyDir, Kind, SectorSize};
use tenfold_engine::{Hardware, Machine, NoProgress, ProvingEngine, Verifiers, keys};
use tenfold_groth16::Device;
use tenfold_worker::Engine;

#[test]
#[ignore = "slow: makes a test key and a real proof"]
fn a_winning_post_is_proved_while_every_shared_thread_is_busy() {
    let folder = tempfile::tempdir().unwrap();
    let keys = KeyDir::new(folder.path().into(), true);
    let hardware = Hardware::new(vec![Device::Cpu], folder.path().into());
    let circuits = [CircuitSpec::new(Kind::WinningPost, SectorSize::KiB2)];
    keys::generate_test(circuits[0], 1, false, &keys, &hardware, &NoProgress).unwrap();
    let machine = Machine::plan(&hardware, &circuits, &keys, &NoProgress).unwrap();
    let verifiers = Verifiers::load(&keys, &circuits).unwrap();
    let engine = ProvingEngine::load(machine, &verifiers, &keys, &NoProgress).unwrap();
    let circuit = engine.circuits().remove(0);
    let input = engine.sample(&circuit).unwrap();

    // This stands for another proof, which keeps every thread until the process ends.
    let all_busy = Arc::new(Barrier::new(rayon::current_num_threads() + 1));
    let arrived = all_busy.clone();
    rayon::spawn_broadcast(move |_| {
        arrived.wait();
        loop {
            std::thread::park();
        }
    });
    all_busy.wait();

    let (sender, verdict) = mpsc::channel();
    std::thread::spawn(move || {
        let (witness, check) = engine.prepare(&circuit, &input).unwrap();
        let proved = engine.prove_urgently(0, witness).unwrap();
        sender.send(engine.verify(&check, &proved.proof))
    });
    let verdict = verdict.recv_timeout(Duration::from_secs(600));
    verdict.expect("it waits for the shared threads").unwrap();
}
