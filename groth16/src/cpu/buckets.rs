//! The MSM over a domain query or a dense one, which is most of a proof's time on the CPU.
//!
//! It is Pippenger's method with affine buckets, which blst does not offer: a batch of additions to
//! different buckets shares one inversion. Smaller MSMs cannot fill the buckets, and go to blst.

use std::ops::RangeInclusive;

use blstrs::Scalar;
use group::Group;
use rayon::prelude::*;

use super::points::Point;

/// The bits of a window. Up to 16 keep the buckets in the cache, and fewer than 11 give too few
/// buckets for a batch.
const WIDTHS: RangeInclusive<usize> = 11..=16;
/// Enough additions to pay for an inversion. A batch also takes no more than an eighth of the buckets,
/// so that additions seldom share one.
const MOST_IN_BATCH: usize = 512;
/// With fewer points than this, the bucket reduction costs more than affine buckets save.
const MIN_POINTS: usize = 1 << 13;
/// Threads get a window each. Only if there are more is an MSM split, into parts of at least this size.
const MIN_PART: usize = 1 << 20;

pub(super) fn msm<G: Point>(points: &[G::Raw], scalars: &[Scalar]) -> G::Curve {
    if points.len() < MIN_POINTS {
        return G::msm(points, scalars);
    }
    // A bucket then gets at least 32 points, which outweigh its reduction.
    let width = (points.len().ilog2() as usize - 4).clamp(*WIDTHS.start(), *WIDTHS.end());
    let parts = rayon::current_num_threads().div_ceil(windows(width));
    let share = points.len().div_ceil(parts).max(MIN_PART);
    let shares = points.par_chunks(share).zip(scalars.par_chunks(share));
    shares
        .map(|(points, scalars)| by_windows::<G>(points, scalars, width))
        .sum()
}

/// A scalar is well below 2^255, so with 256 bits the top digit never carries.
fn windows(width: usize) -> usize {
    256_usize.div_ceil(width)
}

fn by_windows<G: Point>(points: &[G::Raw], scalars: &[Scalar], width: usize) -> G::Curve {
    let windows = windows(width);
    let mut digits = vec![0; scalars.len() * windows];
    (digits.par_chunks_mut(windows).zip(scalars)).for_each(|(digits, it)| split(it, width, digits));
    let total = |window: usize| {
        let mut buckets = Buckets::new(1 << (width - 1));
        for (&point, digits) in points.iter().zip(digits.chunks_exact(windows)) {
            buckets.add(G::from_raw(point), digits[window]);
        }
        buckets.reduce()
    };
    let totals: Vec<_> = (0..windows)
        .into_par_iter()
        .with_max_len(1)
        .map(total)
        .collect();
    let shifted = |sum: G::Curve| (0..width).fold(sum, |sum, _| sum.double());
    totals
        .iter()
        .rfold(G::Curve::identity(), |above, total| shifted(above) + total)
}

/// Writes a scalar's signed digits of this width, the lowest first.
fn split(scalar: &Scalar, width: usize, digits: &mut [i16]) {
    let (mut bytes, mut carry) = ([0; 36], 0);
    bytes[..32].copy_from_slice(&scalar.to_bytes_le());
    for (digit, bit) in digits.iter_mut().zip((0..).step_by(width)) {
        let word = i32::from_le_bytes(*bytes[bit / 8..].first_chunk().expect("it is padded"));
        let value = (word >> (bit % 8) & ((1 << width) - 1)) + carry;
        carry = i32::from(value >= 1 << (width - 1));
        *digit = (value - (carry << width)) as i16;
    }
}

/// The sums of one window's points, by the magnitude of their digits.
struct Buckets<G: Point> {
    sums: Vec<G>,
    /// The additions that wait for an inversion, and the buckets that they go to.
    batch: Vec<(usize, G)>,
    in_batch: Vec<bool>,
    /// A projective sum for each bucket, for points that arrive while it is in the batch already.
    overflow: Vec<G::Curve>,
}

impl<G: Point> Buckets<G> {
    fn new(count: usize) -> Self {
        Buckets {
            sums: vec![G::identity(); count],
            batch: Vec::with_capacity(MOST_IN_BATCH),
            in_batch: vec![false; count],
            overflow: vec![G::Curve::identity(); count],
        }
    }

    fn add(&mut self, point: G, digit: i16) {
        if digit == 0 || point.is_identity().into() {
            return;
        }
        let bucket = usize::from(digit.unsigned_abs()) - 1;
        let point = if digit < 0 { -point } else { point };
        if self.in_batch[bucket] {
            self.overflow[bucket] += point;
        } else if self.sums[bucket].is_identity().into() {
            self.sums[bucket] = point;
        } else {
            self.in_batch[bucket] = true;
            self.batch.push((bucket, point));
            if self.batch.len() == MOST_IN_BATCH.min(self.sums.len() / 8) {
                self.flush();
            }
        }
    }

    fn flush(&mut self) {
        G::add_each(&mut self.sums, &self.batch);
        for (bucket, _) in self.batch.drain(..) {
            self.in_batch[bucket] = false;
        }
    }

    /// Sums each bucket times its digit. `running` is the sum of the buckets so far, from the top
    /// down, so adding it at every step counts the k-th bucket k times.
    fn reduce(mut self) -> G::Curve {
        self.flush();
        let (mut running, mut weighted) = (G::Curve::identity(), G::Curve::identity());
        for (sum, overflow) in self.sums.iter().zip(&self.overflow).rev() {
            running += sum;
            if !bool::from(overflow.is_identity()) {
                running += overflow;
            }
            weighted += &running;
        }
        weighted
    }
}

#[cfg(test)]
mod tests {
    use blstrs::{G1Affine, G1Projective};
    use ff::Field;
    use group::Curve;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn affine_buckets_agree_with_blst() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let step = G1Projective::random(&mut rng);
        let line = std::iter::successors(Some(step), |point| Some(point.double() + step));
        let mut points = G1Affine::normalize(&line.take(6000).collect::<Vec<_>>());
        let mut scalars: Vec<_> = points.iter().map(|_| Scalar::random(&mut rng)).collect();

        // Add points that are equal, opposite or the identity, with digits on the edge of carrying.
        let few = [step, step, -step, G1Projective::identity()].map(|p| p.to_affine().raw());
        let edges = [
            0,
            1,
            0x3ff,
            0x400,
            0x7ff,
            0x7fff,
            0x8000,
            0xffff,
            0x7fff_8000,
            u64::MAX,
        ]
        .map(Scalar::from);
        for _ in 0..200 {
            points.push(few[rng.gen_range(0..few.len())]);
            let edge = edges[rng.gen_range(0..edges.len())];
            scalars.push(if rng.r#gen() { edge } else { -edge });
        }
        for part in [0..6000, 6000..6200] {
            let (points, scalars) = (&points[part.clone()], &scalars[part]);
            let expected = G1Affine::msm(points, scalars);
            for width in WIDTHS {
                assert_eq!(by_windows::<G1Affine>(points, scalars, width), expected);
            }
        }
    }
}
