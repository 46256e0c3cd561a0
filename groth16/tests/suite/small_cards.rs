//! What a GPU must do when a key does not fit in its budget. Each call of `open` gives a new
//! handle, which counts its own allocations from zero.

use std::fs;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;

use tenfold_groth16::{Backend, Budget, Error, KeyCache, KeySource, Needs, Prover, ProvingKey};
use tenfold_pce::toy::Toy;

use super::{TOY, blinding, load, test_key, verifies};

macro_rules! small_cards {
    ($open:expr $(, #[$attribute:meta])?; slow: #[$slow:meta]) => {
        suite!(@each small_cards, $open, [$(#[$attribute])?],
            any_budget_gives_the_same_proof_and_is_not_exceeded,
            a_key_that_streams_is_checked_as_well
        );
        suite!(@each dense, $open, [$(#[$attribute])?],
            a_dense_key_streams_within_any_budget,
            a_pinned_key_is_never_evicted
        );
        suite!(@each derived, $open, [$(#[$attribute])?], a_derived_key_streams_within_its_budget);
        suite!(@each small_cards, $open, [#[$slow]],
            a_batch_shares_one_pass_over_the_key,
            two_devices_share_the_hosts_copy,
            the_least_recently_used_key_is_dropped
        );
    };
}

const SEED: KeySource<'_> = KeySource::TestSeed(5);

pub(super) fn allocated(backend: &Backend) -> usize {
    match backend {
        Backend::Gpu(gpu) => gpu.allocated(),
        Backend::Cpu => panic!("these tests are for a card"),
    }
}

fn key(source: KeySource<'_>, toy: Toy) -> ProvingKey {
    ProvingKey::new(source, Arc::new(toy.pce()))
}

/// A budget that `bytes` chooses from the key's needs.
pub(super) fn budget(
    key: &ProvingKey,
    card: &Backend,
    batch: usize,
    bytes: impl Fn(Needs) -> usize,
) -> Budget {
    let mut budget = Budget::free_on(card, None).unwrap();
    budget.batch = NonZeroUsize::new(batch);
    budget.bytes = bytes(Needs::of(key, card, budget.batch));
    budget
}

fn smallest(key: &ProvingKey, card: &Backend, batch: usize) -> Result<Prover, Error> {
    let budget = budget(key, card, batch, |needs| needs.least);
    Prover::within(key, card, budget, &|_, _| {})
}

fn on_the_cpu(toy: Toy) -> [u8; 192] {
    let prover = load(SEED, toy, &Backend::Cpu).unwrap();
    prover.prove_with(&toy.witness(), blinding()).unwrap().proof
}

pub fn any_budget_gives_the_same_proof_and_is_not_exceeded(open: &dyn Fn() -> Backend) {
    let (card, (_folder, params)) = (open(), test_key(TOY, &Backend::Cpu));
    let key = key(KeySource::File(&params), TOY);
    let prove_within = |bytes: &dyn Fn(Needs) -> usize| {
        let budget = budget(&key, &card, 1, bytes);
        let prover = Prover::within(&key, &card, budget, &|_, _| {})?;
        let proved = prover.prove_with(&TOY.witness(), blinding())?;
        assert_eq!(proved.proof, on_the_cpu(TOY));
        assert!(allocated(&card) <= budget.bytes);
        Ok::<_, Error>((proved.timings.link_bytes(), budget.bytes - allocated(&card)))
    };
    let (witness, unused) = prove_within(&|needs| needs.whole).unwrap();
    assert_eq!(unused, 0, "the needs are exact");
    let (all, _) = prove_within(&|needs| needs.least).unwrap();
    assert!((key.bytes() * 99 / 100..=key.bytes()).contains(&(all - witness)));
    let (some, _) = prove_within(&|needs| needs.least + key.bytes() / 2).unwrap();
    assert!(
        (all * 4 / 10..all * 6 / 10).contains(&some),
        "{some} of {all}"
    );

    let error = prove_within(&|needs| needs.least - 1).unwrap_err();
    assert!(matches!(error, Error::TooSmall { needed, available, .. } if needed == available + 1));
    assert_eq!(allocated(&card), 0);
}

pub fn a_batch_shares_one_pass_over_the_key(open: &dyn Fn() -> Backend) {
    let (_folder, params) = test_key(TOY, &Backend::Cpu);
    let key = key(KeySource::File(&params), TOY);
    let prover = &smallest(&key, &open(), 3).unwrap();
    assert_eq!((prover.batch(), prover.concurrency()), (3, 6));
    let toys = [1, 2, 3, 4, 5].map(|secret| Toy { secret, ..TOY });
    let witnesses = toys.map(|toy| toy.witness());
    // Which proofs share a batch depends on the threads' timing, so this is tried several times.
    let some_share_a_batch = |_| {
        let (proved, urgent) = thread::scope(|scope| {
            let prove = |witness| scope.spawn(move || prover.prove_with(witness, blinding()));
            let threads = witnesses.each_ref().map(prove);
            let urgent = prover.prove_urgently(&TOY.witness()).unwrap();
            (
                threads.map(|thread| thread.join().unwrap().unwrap()),
                urgent,
            )
        });
        for (toy, proved) in toys.into_iter().zip(&proved) {
            assert_eq!(proved.proof, on_the_cpu(toy));
        }
        assert!(verifies(prover, TOY, &urgent.proof));
        let alone = urgent.timings.link_bytes();
        assert!(alone > key.bytes() * 99 / 100);
        proved.iter().any(|it| it.timings.link_bytes() < alone)
    };
    assert!((0..20).any(some_share_a_batch));
}

pub fn a_key_that_streams_is_checked_as_well(open: &dyn Fn() -> Backend) {
    let (_folder, params) = test_key(TOY, &Backend::Cpu);
    let good = fs::read(&params).unwrap();
    let refusal = |bytes: &[u8]| {
        fs::write(&params, bytes).unwrap();
        let refused = smallest(&key(KeySource::File(&params), TOY), &open(), 1);
        refused.err().unwrap().to_string()
    };
    let mut flipped = good.clone();
    flipped[868 + 96 * TOY.pce().inputs() + 4 + 300 * 96] ^= 1;
    assert!(refusal(&flipped).contains("point 300 of h is not on the curve"));
    assert!(refusal(&good[..good.len() - 1]).contains("cut short"));
}

pub fn two_devices_share_the_hosts_copy(open: &dyn Fn() -> Backend) {
    let key = key(SEED, TOY);
    let first = smallest(&key, &open(), 1).unwrap();
    // With no batch size given, loading also times a proof to choose one.
    let card = open();
    let budget = budget(&key, &card, 0, |needs| needs.least);
    let second = Prover::within(&key, &card, budget, &|_, _| panic!("the key is made again"));
    drop(first);
    let proved = second.unwrap().prove_with(&TOY.witness(), blinding());
    assert_eq!(proved.unwrap().proof, on_the_cpu(TOY));
}

pub fn the_least_recently_used_key_is_dropped(open: &dyn Fn() -> Backend) {
    let (card, toy) = (open(), Toy { blocks: 1, ..TOY });
    let (_folder, params) = test_key(toy, &Backend::Cpu);
    let keys = [(); 3].map(|()| Arc::new(key(KeySource::File(&params), toy)));
    let for_two = budget(&keys[0], &card, 1, |needs| 3 * needs.whole - 1);
    let cache = KeyCache::new(card.clone(), for_two, &keys).unwrap();
    let uses: [(_, &[_]); 5] = [
        (0, &[0]),
        (1, &[0, 1]),
        (0, &[1, 0]),
        (2, &[0, 2]),
        (1, &[2, 1]),
    ];
    for (index, loaded) in uses {
        cache.with(index, &|_, _| {}, |_| Ok(())).unwrap();
        assert_eq!(cache.loaded(), loaded);
        assert!(allocated(&card) <= for_two.bytes);
    }
    let prove = |prover: &Prover| prover.prove_with(&toy.witness(), blinding());
    assert_eq!(
        cache.with(0, &|_, _| {}, prove).unwrap().proof,
        on_the_cpu(toy)
    );

    let too_small = budget(&keys[0], &card, 1, |needs| needs.least - 1);
    let error = KeyCache::new(card, too_small, &keys)
        .err()
        .unwrap()
        .to_string();
    assert!(error.contains("MiB of memory to spare"), "{error}");
}
