//! Both kinds of MSM. Each base is a known multiple of the generator, so the right sum is one
//! multiplication away.

use blstrs::{G1Affine, G2Affine, Scalar};
use ff::Field;
use group::{Curve as _, Group};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenfold_kernels::msm::{Buckets, Plan, Selection, Subset};
use tenfold_kernels::points::{Generator, Target};
use tenfold_kernels::{Buffer, Curve, Stream};

use super::random_scalars;

/// Bases with their discrete logarithms. One in `rarity` is drawn from a few points that are equal,
/// opposite or the identity.
///
/// Such a base can send its whole warp down the slow path, so the fast one needs them to be rare.
fn bases<G: Curve>(stream: &Stream, count: usize, rarity: u32) -> (Vec<Scalar>, Buffer<G>) {
    let [x, y, z, step] = random_scalars(4, 3).try_into().unwrap();
    let point = |log| (log, G::generator() * log);
    let few = [x, x, -x, y, Scalar::ZERO, -y, x.double(), z].map(point);
    let mut ordinary = point(step);
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let next = |_| {
        ordinary = (ordinary.0.double(), ordinary.1.double());
        let (log, base) = match rng.gen_ratio(1, rarity) {
            true => few[rng.gen_range(0..8)],
            false => ordinary,
        };
        (log, base.to_affine())
    };
    let (logs, bases): (_, Vec<_>) = (0..count).map(next).unzip();
    (logs, stream.upload(&bases).unwrap())
}

fn check<G: Curve>(
    stream: &Stream,
    buckets: &Buckets,
    (logs, bases): &(Vec<Scalar>, Buffer<G>),
    scalars: &[Scalar],
) {
    let plan = buckets.plan();
    let totals = Buffer::new(stream.gpu(), plan.windows()).unwrap();
    let uploaded = stream.upload(scalars).unwrap();
    buckets.sort(stream, uploaded.view()).unwrap();
    buckets.accumulate(stream, bases.view()).unwrap();
    buckets.reduce::<G>(stream, totals.view()).unwrap();
    let expected: Scalar = logs
        .iter()
        .zip(scalars)
        .map(|(log, scalar)| log * scalar)
        .sum();
    let sum = plan.combine(&stream.read(totals.view()).unwrap());
    assert_eq!(sum, G::generator() * expected, "{plan:?}");
}

/// Scalars whose digits are on the edge of carrying, in a window of any width.
fn edges(count: usize) -> Vec<Scalar> {
    let edge = |i: usize| {
        let power = Scalar::from(2).pow([i as u64 / 4 % 255]);
        [power, power - Scalar::ONE, power + Scalar::ONE, -power][i % 4]
    };
    (0..count).map(edge).collect()
}

fn check_buckets<G: Curve>(stream: &Stream, count: usize, rarity: u32) {
    let bases = bases::<G>(stream, count, rarity);
    // All cases share one `Buckets`, so reading an earlier case's leftovers gives a wrong sum.
    let buckets = Buckets::new::<G2Affine>(stream.gpu(), Plan::new(count)).unwrap();
    check(stream, &buckets, &bases, &random_scalars(count, 5));
    check(stream, &buckets, &bases, &edges(count));
    check(stream, &buckets, &bases, &vec![Scalar::ZERO; count]);
    // A huge bucket in each window, and all others empty.
    check(stream, &buckets, &bases, &vec![-Scalar::from(3); count]);
}

pub fn g1_buckets(stream: &Stream) {
    for (count, rarity) in [(0, 1), (1, 1), (137, 1), (2500, 1), (500, 50)] {
        check_buckets::<G1Affine>(stream, count, rarity);
    }
}

pub fn g2_buckets(stream: &Stream) {
    check_buckets::<G2Affine>(stream, 200, 1);
    check_buckets::<G2Affine>(stream, 100, 50);
}

#[allow(dead_code, reason = "only a card has races")]
pub fn check_tiny<G: Curve>(stream: &Stream, count: usize) {
    let buckets = Buckets::new::<G>(stream.gpu(), Plan::new(count)).unwrap();
    let bases = bases::<G>(stream, count, 10);
    check(stream, &buckets, &bases, &random_scalars(count, 5));
}

#[allow(dead_code, reason = "too slow for the emulator")]
pub fn check_large(stream: &Stream) {
    fn check_group<G: Curve>(stream: &Stream, count: usize, windows: usize) {
        let logs = random_scalars(count, 6);
        let bases = Buffer::<G>::new(stream.gpu(), count).unwrap();
        let uploaded = stream.upload(&logs).unwrap();
        let generator = Generator::new(stream, count).unwrap();
        generator
            .multiply(stream, uploaded.view(), Target::start_of(bases.view()))
            .unwrap();
        let buckets = Buckets::new::<G>(stream.gpu(), Plan::with_windows(count, windows)).unwrap();
        let bases = (logs, bases);
        check(stream, &buckets, &bases, &random_scalars(count, 7));
        check(stream, &buckets, &bases, &vec![-Scalar::from(3); count]);
    }
    check_group::<G1Affine>(stream, 3_000_001, 12);
    check_group::<G2Affine>(stream, 1_100_003, 15);
}

pub fn check_subsets<G: Curve>(stream: &Stream, words: usize, rarity: u32) {
    let mut rng = ChaCha8Rng::seed_from_u64(8);
    let mut word = |_| [0, u64::MAX, rng.r#gen(), rng.r#gen()][rng.gen_range(0..4)];
    let masks: Vec<u64> = (0..words).map(&mut word).collect();
    let mut points = 5;
    let firsts = masks.iter().map(|mask| {
        let first = points;
        points += mask.count_ones() as usize;
        (*mask, first)
    });
    let selection = Selection::new(stream, firsts).unwrap();
    let (logs, bases) = bases::<G>(stream, points, rarity);
    let subset = Subset::new(stream.gpu(), words).unwrap();
    let total = Buffer::new(stream.gpu(), 1).unwrap();

    for bits in [(0..words).map(word).collect(), vec![0; words]] {
        let is_set = |words: &[u64], bit: usize| words[bit / 64] >> (bit % 64) & 1 == 1;
        let with_point = (0..64 * words)
            .filter(|&bit| is_set(&masks, bit))
            .zip(&logs[5..]);
        let expected: Scalar = with_point
            .filter(|(bit, _)| is_set(&bits, *bit))
            .map(|(_, log)| log)
            .sum();
        let uploaded = stream.upload(&bits).unwrap();
        subset.select(stream, uploaded.view(), &selection).unwrap();
        subset.sum(stream, bases.view(), total.view()).unwrap();
        assert_eq!(
            stream.read(total.view()).unwrap(),
            [G::generator() * expected]
        );
    }
}

pub fn subsets(stream: &Stream) {
    check_subsets::<G1Affine>(stream, 1100, 1);
    check_subsets::<G1Affine>(stream, 100, 50);
    check_subsets::<G2Affine>(stream, 30, 1);
    check_subsets::<G2Affine>(stream, 30, 50);
}
