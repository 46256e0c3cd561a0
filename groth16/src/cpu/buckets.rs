//! The MSM over a domain query, which is most of a proof's time on the CPU.
//!
//! It is Pippenger's method with affine buckets, which blst does not offer: a batch of additions to
//! different buckets shares one inversion. Smaller MSMs cannot fill the buckets, and go to blst.

use blstrs::Scalar;
use group::Group;
use rayon::prelude::*;

use super::points::Point;

/// Windows of 16 bits keep the buckets in the cache, and divide evenly among threads.
const WINDOWS: usize = 16;
const BUCKETS: usize = 1 << 15;
/// Enough additions to pay for an inversion, and few enough that they seldom share a bucket.
const BATCH: usize = 512;
/// With fewer points than this, the bucket reduction costs more than affine buckets save.
const MIN_POINTS: usize = 1 << 20;

pub(super) fn msm<G: Point>(points: &[G::Raw], scalars: &[Scalar]) -> G::Curve {
    if points.len() < MIN_POINTS {
        return G::msm(points, scalars);
    }
    let parts = rayon::current_num_threads().div_ceil(WINDOWS);
    let share = points.len().div_ceil(parts).max(MIN_POINTS);
    let shares = points.par_chunks(share).zip(scalars.par_chunks(share));
    shares
        .map(|(points, scalars)| by_windows::<G>(points, scalars))
        .sum()
}

fn by_windows<G: Point>(points: &[G::Raw], scalars: &[Scalar]) -> G::Curve {
    let digits: Vec<_> = scalars.par_iter().map(digits).collect();
    let total = |window| {
        let mut buckets = Buckets::new();
        for (&point, digits) in points.iter().zip(&digits) {
            buckets.add(G::from_raw(point), digits[window]);
        }
        buckets.reduce()
    };
    let totals: Vec<_> = (0..WINDOWS)
        .into_par_iter()
        .with_max_len(1)
        .map(total)
        .collect();
    let shifted = |sum: G::Curve| (0..i16::BITS).fold(sum, |sum, _| sum.double());
    totals
        .iter()
        .rfold(G::Curve::identity(), |above, total| shifted(above) + total)
}

/// A scalar's signed digits. It is well below 2^255, so the top digit never carries.
fn digits(scalar: &Scalar) -> [i16; WINDOWS] {
    let (bytes, mut carry) = (scalar.to_bytes_le(), 0);
    std::array::from_fn(|window| {
        let value = u32::from(u16::from_le_bytes(bytes.as_chunks().0[window])) + carry;
        carry = u32::from(value >= 1 << 15);
        value as i16
    })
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
    fn new() -> Self {
        Buckets {
            sums: vec![G::identity(); BUCKETS],
            batch: Vec::with_capacity(BATCH),
            in_batch: vec![false; BUCKETS],
            overflow: vec![G::Curve::identity(); BUCKETS],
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
            if self.batch.len() == BATCH {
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
        let edges = [0, 1, 0x7fff, 0x8000, 0xffff, 0x7fff_8000, u64::MAX].map(Scalar::from);
        for _ in 0..200 {
            points.push(few[rng.gen_range(0..few.len())]);
            let edge = edges[rng.gen_range(0..edges.len())];
            scalars.push(if rng.r#gen() { edge } else { -edge });
        }
        for part in [0..6000, 6000..6200] {
            let (points, scalars) = (&points[part.clone()], &scalars[part]);
            assert_eq!(
                by_windows::<G1Affine>(points, scalars),
                G1Affine::msm(points, scalars)
            );
        }
    }
}
