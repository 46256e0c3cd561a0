//! The provers, the key file and the test keys follow the scheme, and assume nothing of the stock
//! one.

use std::num::NonZeroUsize;

use blstrs::Scalar;
use ff::Field;
use tenfold_kernels::emulator;
use tenfold_kernels::ntt::{Direction, Order};
use tenfold_pce::toy::Toy;

use super::*;
use crate::key::write_key;
use crate::{Backend, Budget, KeySource, Needs, Prover, ProvingKey};

const TOY: Toy = Toy {
    blocks: 1,
    rounds: 1,
    secret: 77,
};

/// A scheme with four queries in another order, no B in G1, and its scalars in natural order. For
/// `r = 0` its proof is the stock scheme's.
fn rearranged(pce: &Pce) -> Scheme {
    let stock = Scheme::stock(pce);
    let table = [4, 2, 0, 1].map(|index| {
        let mut query = stock.queries[index].clone();
        if let Scalars::Domain { order, .. } = &mut query.scalars {
            *order = Order::Natural;
        }
        (query.name, query.group, query.scalars, query.formula)
    });
    let there_and_back = [
        Transform::new(Direction::Forward, Order::BitReversed, Order::Natural),
        Transform::new(Direction::Inverse, Order::Natural, Order::Natural),
    ];
    let mut steps = stock.steps;
    steps.extend(there_and_back.map(|it| Step::Ntt(Vector::Output, it, Fused::NONE)));
    Scheme::new(pce, table, steps, |sums, key, Blinding { s, .. }| {
        let &[Sum::G2(b), Sum::G1(a), Sum::G1(h), Sum::G1(l)] = sums else {
            panic!("the sums do not follow the table");
        };
        let (a, b) = (a + key.alpha_g1, b + key.beta_g2 + key.delta_g2 * s);
        let c = h + l + a * s;
        Proof { a, b, c }
    })
}

#[test]
fn every_prover_follows_a_second_scheme() {
    let (pce, folder) = (Arc::new(TOY.pce()), tempfile::tempdir().unwrap());
    let (params, vk) = (folder.path().join("params"), folder.path().join("vk"));
    write_key(
        &params,
        &vk,
        &pce,
        &rearranged(&pce),
        5,
        &Backend::Cpu,
        &|_, _| {},
    )
    .unwrap();

    let prove = |key: &ProvingKey, backend: &Backend, bytes: fn(Needs) -> usize| {
        let batch = NonZeroUsize::new(1);
        let bytes = bytes(Needs::of(key, backend, batch));
        let prover = Prover::within(key, backend, Budget { bytes, batch }, &|_, _| {}).unwrap();
        let (r, s) = (Scalar::ZERO, Scalar::from(13));
        prover
            .prove_with(&TOY.witness(), Blinding { r, s })
            .unwrap()
    };
    let stock = ProvingKey::new(KeySource::TestSeed(5), pce.clone());
    let expected = prove(&stock, &Backend::Cpu, |needs| needs.whole).proof;

    let key = ProvingKey::with_scheme(KeySource::File(&params), pce.clone(), rearranged(&pce));
    let gpu = Backend::Gpu(emulator::open(&crate::test_cache()));
    let on_cpu = prove(&key, &Backend::Cpu, |needs| needs.whole);
    let resident = prove(&key, &gpu, |needs| needs.whole);
    let streamed = prove(&key, &gpu, |needs| needs.least);
    assert!(streamed.timings.link_bytes() > resident.timings.link_bytes());
    assert_eq!(
        [on_cpu, resident, streamed].map(|it| it.proof),
        [expected; 3]
    );
}
