//! What a GPU must do when a key does not fit in its budget. Each call of `open` gives a new
//! handle, which counts its own allocations from zero.

use std::fs;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tenfold_groth16::{
    Backend, Budget, Error, KeyCache, KeySource, Needs, Placement, Prover, ProvingKey,
};
use tenfold_pce::toy::Toy;

use super::{TOY, blinding, load, test_key, verifies};

macro_rules! small_cards {
    ($open:expr $(, #[$attribute:meta])?; slow: #[$slow:meta]) => {
        suite!(@each small_cards, $open, [$(#[$attribute])?],
            any_budget_gives_the_same_proof_and_is_not_exceeded,
            a_key_that_streams_is_checked_as_well,
            a_host_is_refused_only_if_it_cannot_hold_the_buffers,
            a_larger_card_leaves_a_smaller_one_the_memory_to_read_the_file
        );
        suite!(@each dense, $open, [$(#[$attribute])?], a_pinned_key_is_never_evicted);
        suite!(@each dense, $open, [#[$slow]], a_dense_key_streams_within_any_budget);
        suite!(@each derived, $open, [#[$slow]], a_derived_key_streams_within_its_budget);
        suite!(@each small_cards, $open, [#[$slow]],
            only_a_card_with_room_keeps_multiples_and_the_proof_is_the_same,
            a_batch_shares_one_pass_over_the_key,
            two_devices_share_the_hosts_chunks,
            a_file_that_fails_names_itself_and_may_recover,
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

/// The same budget on a host that is so small that some of the key stays in its file.
pub(super) fn on_a_small_host(key: &ProvingKey, card: &Backend, mut budget: Budget) -> Budget {
    let unlimited = Placement::of(key, card, budget).unwrap();
    assert_eq!(unlimited.on_disk, 0);
    budget.host_bytes = unlimited.host_bytes - unlimited.on_host / 4;
    let limited = Placement::of(key, card, budget).unwrap();
    assert!(limited.on_host > 0 && limited.on_disk > 0, "{limited:?}");
    assert!(limited.host_bytes <= budget.host_bytes);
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
    let budget = |bytes: &dyn Fn(Needs) -> usize| budget(&key, &card, 1, bytes);
    let prove_within = |budget: Budget| {
        let prover = Prover::within(&key, &card, budget, &|_, _| {})?;
        let proved = prover.prove_with(&TOY.witness(), blinding())?;
        assert_eq!(proved.proof, on_the_cpu(TOY));
        assert!(allocated(&card) <= budget.bytes);
        Ok::<_, Error>((proved.timings.link_bytes(), budget.bytes - allocated(&card)))
    };
    let (witness, unused) = prove_within(budget(&|needs| needs.whole)).unwrap();
    assert_eq!(unused, 0, "the needs are exact");
    let (all, _) = prove_within(budget(&|needs| needs.least)).unwrap();
    assert!((key.bytes() * 99 / 100..=key.bytes()).contains(&(all - witness)));

    // The host takes none of what is on the card.
    let third = budget(&|needs| needs.least + key.bytes() / 3);
    let placed = Placement::of(&key, &card, third).unwrap();
    assert_eq!(placed.on_device + placed.on_host, all - witness);
    assert!((key.bytes() / 4..=key.bytes() / 3).contains(&placed.on_device));
    let (some, _) = prove_within(on_a_small_host(&key, &card, third)).unwrap();
    assert_eq!(some - witness, placed.pcie_per_proof);

    let error = prove_within(budget(&|needs| needs.least - 1)).unwrap_err();
    assert!(matches!(error, Error::TooSmall { needed, available, .. } if needed == available + 1));
    assert_eq!(allocated(&card), 0);
}

pub fn only_a_card_with_room_keeps_multiples_and_the_proof_is_the_same(open: &dyn Fn() -> Backend) {
    // A smaller circuit's multiples take less memory than the buckets that they save.
    let toy = Toy { blocks: 200, ..TOY };
    let (card, (_folder, params)) = (open(), test_key(toy, &Backend::Cpu));
    let key = key(KeySource::File(&params), toy);
    let Needs { fastest, whole, .. } = Needs::of(&key, &card, NonZeroUsize::new(1));
    assert!(whole + 1 < fastest);
    for (bytes, used) in [(fastest, fastest), (fastest - 1, whole)] {
        let budget = budget(&key, &card, 1, |_| bytes);
        let placement = Placement::of(&key, &card, budget).unwrap();
        assert_eq!(placement.keeps_multiples, used == fastest);
        let prover = Prover::within(&key, &card, budget, &|_, _| {}).unwrap();
        assert_eq!(allocated(&card), used);
        let proved = prover.prove_with(&toy.witness(), blinding()).unwrap();
        assert_eq!(proved.proof, on_the_cpu(toy));
    }
}

pub fn a_host_is_refused_only_if_it_cannot_hold_the_buffers(open: &dyn Fn() -> Backend) {
    // Nothing is proved, so the key can be large beside a proof's buffers.
    let toy = Toy { blocks: 500, ..TOY };
    let (card, file) = (open(), key(KeySource::File("absent".as_ref()), toy));
    let place = |key, host_bytes| {
        let mut budget = budget(key, &card, 0, |needs| needs.least + key.bytes() / 10);
        budget.host_bytes = host_bytes;
        Placement::of(key, &card, budget)
    };
    let least = |key| match place(key, 0) {
        Err(Error::TooSmall { device, needed, .. }) if device == "host" => needed,
        other => panic!("{other:?}"),
    };
    assert!(place(&file, least(&file) - 1).is_err());
    let barely = place(&file, least(&file)).unwrap();
    assert_eq!((barely.on_host, barely.batch), (0, 4));
    // With room for more witnesses, larger batches pay for the reads.
    let roomier = place(&file, least(&file) + file.bytes() / 4).unwrap();
    assert_eq!(roomier.batch, 10);
    assert!(roomier.disk_per_proof < barely.disk_per_proof / 2);

    // A key that has no file must fit.
    let seed = key(SEED, toy);
    assert_eq!(place(&seed, least(&seed)).unwrap().on_disk, 0);
}

pub fn a_file_that_fails_names_itself_and_may_recover(open: &dyn Fn() -> Backend) {
    let (card, (_folder, params)) = (open(), test_key(TOY, &Backend::Cpu));
    let (key, good) = (
        key(KeySource::File(&params), TOY),
        fs::read(&params).unwrap(),
    );
    let budget = on_a_small_host(&key, &card, budget(&key, &card, 1, |needs| needs.least));
    let prover = Prover::within(&key, &card, budget, &|_, _| {}).unwrap();
    let prove = || prover.prove_with(&TOY.witness(), blinding());

    fs::write(&params, &good[..good.len() / 2]).unwrap();
    let error = prove().unwrap_err().to_string();
    assert!(
        error.ends_with("toy.params: it has been cut short"),
        "{error}"
    );
    fs::write(&params, &good).unwrap();
    // The prover keeps its file open, so the name may go.
    fs::remove_file(&params).unwrap();
    assert_eq!(prove().unwrap().proof, on_the_cpu(TOY));
}

pub fn a_batch_shares_one_pass_over_the_key(open: &dyn Fn() -> Backend) {
    let (_folder, params) = test_key(TOY, &Backend::Cpu);
    let key = key(KeySource::File(&params), TOY);
    let card = open();
    let budget = on_a_small_host(&key, &card, budget(&key, &card, 3, |needs| needs.least));
    let prover = &Prover::within(&key, &card, budget, &|_, _| {}).unwrap();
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

pub fn two_devices_share_the_hosts_chunks(open: &dyn Fn() -> Backend) {
    let (_folder, params) = test_key(TOY, &Backend::Cpu);
    let key = key(KeySource::File(&params), TOY);
    // With no batch size given, loading also times a proof to choose one.
    let load = |room: usize| {
        let (card, reads) = (open(), AtomicUsize::new(0));
        let budget = budget(&key, &card, 0, |needs| needs.least + room);
        let count = |_, _| _ = reads.fetch_add(1, Ordering::Relaxed);
        let prover = Prover::within(&key, &card, budget, &count).unwrap();
        (prover, reads.into_inner())
    };
    // The second adds the chunks that the first has on its card, and the third takes some of those.
    let (first, all_reads) = load(key.bytes() / 10);
    let (second, some_reads) = load(0);
    let (third, fewest_reads) = load(key.bytes() / 4);
    assert!(all_reads > some_reads && some_reads > fewest_reads);
    drop(first);
    for prover in [second, third] {
        let proved = prover.prove_with(&TOY.witness(), blinding());
        assert_eq!(proved.unwrap().proof, on_the_cpu(TOY));
    }
}

pub fn a_larger_card_leaves_a_smaller_one_the_memory_to_read_the_file(open: &dyn Fn() -> Backend) {
    let (_folder, params) = test_key(TOY, &Backend::Cpu);
    let (key, card) = (key(KeySource::File(&params), TOY), open());
    let mut small = budget(&key, &card, 1, |needs| needs.least);
    small.host_sharers = NonZeroUsize::new(2).unwrap();
    let mut large = small;
    large.bytes += key.bytes() / 2;
    large.host_bytes = Placement::of(&key, &card, large).unwrap().host_bytes;
    small.host_bytes = large.host_bytes;
    let _first = Prover::within(&key, &card, large, &|_, _| {}).unwrap();
    Prover::within(&key, &open(), small, &|_, _| {}).unwrap();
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
