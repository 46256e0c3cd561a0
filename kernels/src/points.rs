//! Making a key's points on the card: from a key file's bytes, or as multiples of other points.

use blstrs::Scalar;
use ff::Field;
use group::{Curve as _, Group};

use crate::curve::Curve;
use crate::driver::{Buffer, Grid, Stream, View};
use crate::error::Result;
use crate::ntt::powers;

const THREADS: usize = 128;
/// The size of the points that share one inversion, as in `points.cuh`.
const BATCH_BYTES: usize = 8 * 96;

/// Where a range of consecutive points goes in a larger array.
#[derive(Clone, Copy)]
pub struct Target<'a, G> {
    /// The whole array.
    pub points: View<'a, G>,
    /// The index of the range's first point.
    pub first: usize,
    /// Whether the array is in bit-reversed order. Its length must then be a power of two.
    pub reversed: bool,
}

impl<'a, G: Curve> Target<'a, G> {
    /// The start of an array, in order.
    pub fn start_of(points: View<'a, G>) -> Target<'a, G> {
        Target {
            points,
            first: 0,
            reversed: false,
        }
    }

    fn reversed_bits(self, count: usize) -> u32 {
        let len = self.points.len();
        assert!(self.first + count <= len && (!self.reversed || len.is_power_of_two()));
        if self.reversed { len.ilog2() } else { 0 }
    }
}

/// Reads uncompressed points. `first_bad` is lowered to the index of any that is not on the curve.
pub fn decode<G: Curve>(
    stream: &Stream,
    bytes: View<'_, u8>,
    target: Target<'_, G>,
    first_bad: View<'_, u32>,
) -> Result<()> {
    let count = bytes.len() / G::BYTES;
    let reversed_bits = target.reversed_bits(count);
    stream.launch(
        G::MODULE,
        "decode",
        Grid::threads(count, THREADS),
        &[
            &bytes,
            &count,
            &target.first,
            &reversed_bits,
            &target.points,
            &first_bad,
        ],
    )
}

/// Writes points in the uncompressed form.
pub fn encode<G: Curve>(stream: &Stream, points: View<'_, G>, bytes: View<'_, u8>) -> Result<()> {
    assert_eq!(bytes.len(), points.len() * G::BYTES);
    let grid = Grid::threads(points.len(), THREADS);
    stream.launch(G::MODULE, "encode", grid, &[&points, &points.len(), &bytes])
}

/// Doubles each point this many times.
pub(crate) fn double<G: Curve>(
    stream: &Stream,
    points: View<'_, G>,
    times: usize,
    target: View<'_, G>,
) -> Result<()> {
    let count = points.len();
    assert_eq!(target.len(), count);
    let grid = in_batches::<G>(count);
    stream.launch(
        G::MODULE,
        "double",
        grid,
        &[&points, &count, &times, &target],
    )
}

/// A thread for each batch of points that share an inversion.
fn in_batches<G: Curve>(count: usize) -> Grid {
    Grid::threads(count.div_ceil(BATCH_BYTES / G::BYTES), THREADS)
}

/// A table of the generator's multiples, with a row for each window of a scalar.
pub struct Generator<G> {
    width: u32,
    table: Buffer<G>,
}

impl<G: Curve> Generator<G> {
    /// A table that suits about `count` multiplications.
    pub fn new(stream: &Stream, count: usize) -> Result<Generator<G>> {
        // The host makes a small table with one-bit windows, and the GPU uses it to make the real
        // one.
        let doublings = std::iter::successors(Some(G::Curve::generator()), |p| Some(p.double()));
        let bits = doublings
            .take(256)
            .flat_map(|point| [G::identity(), point.to_affine()]);
        let seed = Generator {
            width: 1,
            table: stream.upload(&bits.collect::<Vec<_>>())?,
        };

        let width = if count < 1 << 20 { 4 } else { 16 };
        let rows = powers(Scalar::ONE, Scalar::from(1 << width)).take(256 / width);
        let multiples = |unit| (0..1 << width).map(move |digit| unit * Scalar::from(digit));
        let scalars = stream.upload(&rows.flat_map(multiples).collect::<Vec<_>>())?;
        let table = Buffer::new(stream.gpu(), scalars.view().len())?;
        seed.multiply(stream, scalars.view(), Target::start_of(table.view()))?;
        stream.wait()?;
        Ok(Generator {
            width: width as u32,
            table,
        })
    }

    /// Multiplies the generator by each scalar.
    pub fn multiply(
        &self,
        stream: &Stream,
        scalars: View<'_, Scalar>,
        target: Target<'_, G>,
    ) -> Result<()> {
        let count = scalars.len();
        stream.launch(
            G::MODULE,
            "multiply",
            in_batches::<G>(count),
            &[
                &self.table,
                &self.width,
                &scalars,
                &count,
                &target.first,
                &target.reversed_bits(count),
                &target.points,
            ],
        )
    }
}
