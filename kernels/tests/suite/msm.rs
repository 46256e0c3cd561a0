//! Both kinds of MSM. Each base is a known multiple of the generator, so the right sum is one
//! multiplication away.

use blstrs::{G1Affine, G2Affine, Scalar};
use ff::Field;
use group::prime::PrimeCurveAffine;
use group::{Curve as _, Group};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenfold_kernels::msm::{
    Buckets, Columns, Incremental, Overlapped, Plan, Selection, Subset, precompute,
};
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

fn inner_product(logs: &[Scalar], scalars: &[Scalar]) -> Scalar {
    logs.iter()
        .zip(scalars)
        .map(|(log, scalar)| log * scalar)
        .sum()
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
    let expected = inner_product(logs, scalars);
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

pub fn check_precomputed<G: Curve>(stream: &Stream, count: usize, rarity: u32) {
    let ((logs, points), plan) = (bases::<G>(stream, count, rarity), Plan::precomputed(count));
    assert_eq!(plan.windows(), 1);
    let multiples = Buffer::new(stream.gpu(), plan.points()).unwrap();
    stream
        .copy(points.view(), multiples.slice(..count))
        .unwrap();
    precompute(stream, plan, multiples.view()).unwrap();
    let (buckets, bases) = (
        Buckets::new::<G>(stream.gpu(), plan).unwrap(),
        (logs, multiples),
    );
    for scalars in [
        random_scalars(count, 5),
        edges(count),
        vec![-Scalar::from(3); count],
    ] {
        check(stream, &buckets, &bases, &scalars);
    }
}

pub fn precomputed(stream: &Stream) {
    for (count, rarity) in [(0, 1), (1, 1), (137, 3)] {
        check_precomputed::<G1Affine>(stream, count, rarity);
    }
    check_precomputed::<G2Affine>(stream, 30, 3);
}

/// Two MSMs in a row, so that the second one's sort has to wait for the first one's additions. The
/// buckets overwrite the scalars.
pub fn check_overlapped(stream: &Stream, count: usize) {
    let ((logs, bases), plan) = (bases::<G1Affine>(stream, count, 50), Plan::new(count));
    let room = Buckets::bytes::<G1Affine>(plan);
    let scratch = Buffer::<Scalar>::new(stream.gpu(), room / size_of::<Scalar>()).unwrap();
    let msm = Overlapped::new::<G1Affine>(stream.gpu(), plan, &scratch.spare()).unwrap();
    let cases = [random_scalars(count, 9), edges(count)].map(|scalars| {
        let totals = Buffer::new(stream.gpu(), plan.windows()).unwrap();
        (stream.upload(&scalars).unwrap(), scalars, totals)
    });
    for (uploaded, _, totals) in &cases {
        stream
            .copy(uploaded.view(), scratch.slice(..count))
            .unwrap();
        msm.start_sort(stream, scratch.slice(..count)).unwrap();
        for part in 0..Overlapped::PARTS {
            msm.await_sort(stream, part).unwrap();
            msm.accumulate(stream, part, bases.view()).unwrap();
        }
        msm.reduce::<G1Affine>(stream).unwrap();
        msm.join::<G1Affine>(stream, totals.view()).unwrap();
    }
    for (_, scalars, totals) in &cases {
        let sum = plan.combine(&stream.read(totals.view()).unwrap());
        assert_eq!(sum, G1Affine::generator() * inner_product(&logs, scalars));
    }
}

pub fn overlapped(stream: &Stream) {
    check_overlapped(stream, 300);
}

/// Several MSMs in the same memory, each in parts of unequal lengths.
pub fn check_incremental<G: Curve>(stream: &Stream, count: usize, rarity: u32) {
    let (logs, bases) = bases::<G>(stream, count, rarity);
    let plan = Incremental::<G>::plan(count, count / 2, usize::MAX);
    let memory = Buffer::new(stream.gpu(), Incremental::<G>::bytes(plan)).unwrap();
    let totals = Buffer::new(stream.gpu(), plan.windows()).unwrap();
    let ends = [0, count / 2, count / 2, count / 2 + 1, count];
    let all_equal = vec![-Scalar::from(3); count];
    for scalars in [random_scalars(count, 5), edges(count), all_equal] {
        let uploaded = stream.upload(&scalars).unwrap();
        let msm = Incremental::<G>::start(stream, plan, &memory).unwrap();
        for part in ends.windows(2).map(|ends| ends[0]..ends[1]) {
            msm.sort(stream, uploaded.slice(part.clone())).unwrap();
            msm.accumulate(stream, bases.slice(part)).unwrap();
        }
        msm.reduce(stream, totals.view()).unwrap();
        let sum = plan.combine(&stream.read(totals.view()).unwrap());
        assert_eq!(sum, G::generator() * inner_product(&logs, &scalars));
    }
}

pub fn incremental(stream: &Stream) {
    check_incremental::<G1Affine>(stream, 200, 1);
    check_incremental::<G1Affine>(stream, 300, 50);
    check_incremental::<G2Affine>(stream, 60, 10);
}

pub fn check_columns<G: Curve>(stream: &Stream, width: usize, rarity: u32) {
    let (logs, table) = bases::<G>(stream, 23 * width, rarity);
    let columns = Columns::new(stream.gpu(), width * G::BYTES).unwrap();
    // First more rows than slices, and then fewer.
    for ends in [[0, 20, 23], [0, 0, 2]] {
        columns.clear(stream).unwrap();
        for ends in ends.windows(2) {
            let rows = table.slice(ends[0] * width..ends[1] * width);
            columns.add(stream, rows, width).unwrap();
        }
        let expected = (0..width).map(|column| {
            let log: Scalar = logs[column..].iter().step_by(width).take(ends[2]).sum();
            (G::generator() * log).to_affine()
        });
        let totals = stream.read(columns.totals::<G>(stream, width).unwrap());
        assert_eq!(totals.unwrap(), expected.collect::<Vec<_>>());
    }
}

pub fn columns(stream: &Stream) {
    check_columns::<G1Affine>(stream, 140, 1);
    check_columns::<G1Affine>(stream, 40, 50);
    check_columns::<G2Affine>(stream, 35, 50);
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
    // More tiles and bins than the sort has blocks.
    check_overlapped(stream, 700_001);
    check_precomputed::<G1Affine>(stream, 100_001, 1000);
    check_precomputed::<G2Affine>(stream, 50_001, 1000);
    check_incremental::<G1Affine>(stream, 100_001, 1000);
    check_incremental::<G2Affine>(stream, 50_001, 1000);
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
    let totals = Buffer::new(stream.gpu(), Subset::MAX_WITNESSES).unwrap();

    let is_set = |words: &[u64], bit: usize| words[bit / 64] >> (bit % 64) & 1 == 1;
    let expected = |bits: &Vec<u64>| {
        let with_point = (0..64 * words).filter(|&bit| is_set(&masks, bit));
        let chosen = with_point
            .zip(&logs[5..])
            .filter(|(bit, _)| is_set(bits, *bit));
        G::generator() * chosen.map(|(_, log)| log).sum::<Scalar>()
    };
    let [a, b, c, d] = [(); 4].map(|()| (0..words).map(&mut word).collect::<Vec<_>>());
    let zeros = vec![0; words];
    for bits in [&a, &zeros] {
        let (uploaded, total) = (stream.upload(bits).unwrap(), totals.slice(..1));
        subset.select(stream, uploaded.view(), &selection).unwrap();
        subset.sum(stream, bases.view(), total).unwrap();
        assert_eq!(stream.read(total).unwrap(), [expected(bits)]);
    }
    // In the second group, all patterns but one are empty.
    for group in [&[&a, &b, &c, &d][..], &[&b, &zeros, &b]] {
        let uploaded: Vec<_> = group.iter().map(|it| stream.upload(it).unwrap()).collect();
        let views: Vec<_> = uploaded.iter().map(Buffer::view).collect();
        let places: Vec<_> = (0..group.len()).map(|i| totals.slice(i..=i)).collect();
        subset.select_shared(stream, &views, &selection).unwrap();
        subset.sum_shared(stream, bases.view(), &places).unwrap();
        let expected: Vec<_> = group.iter().map(|bits| expected(bits)).collect();
        assert_eq!(stream.read(totals.slice(..group.len())).unwrap(), expected);
    }
}

pub fn subsets(stream: &Stream) {
    check_subsets::<G1Affine>(stream, 1100, 1);
    check_subsets::<G1Affine>(stream, 100, 50);
    check_subsets::<G2Affine>(stream, 30, 1);
    check_subsets::<G2Affine>(stream, 30, 50);
}
