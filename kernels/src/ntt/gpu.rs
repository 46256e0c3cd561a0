//! The NTT on a GPU: its tables, and the launch of the passes in `ntt.cu`.

use blstrs::Scalar;
use ff::Field;

use super::{Direction, Fused, Order, Scaling, Transform, inverse, powers, root_of_unity};
use crate::compile::Module;
use crate::driver::{Buffer, Grid, Stream, View};
use crate::error::Result;

// These five must match `ntt.cu`.
const THREADS: usize = 256;
const TILE_BITS: u32 = 10;
const MAX_LEVELS: u32 = 9;
const LOW_POWER_BITS: u32 = 9;
const SHARED_LEVELS: u32 = 5;

/// The size of `SmallRoots` in `ntt.cu`, in scalars. A twiddle for the tensor cores takes one
/// scalar for each byte of a scalar.
const SMALL_ROOTS: usize = (1 << MAX_LEVELS) + (size_of::<Scalar>() << SHARED_LEVELS);

/// The twiddle factors for transforms of one size on a GPU.
pub struct GpuNtt {
    log_size: u32,
    forward: Roots,
    inverse: Roots,
}

/// The twiddles of one direction.
struct Roots {
    within_pass: Buffer<Scalar>,
    between_passes: Buffer<Scalar>,
}

/// A [`Transform`] with the table of its coset's powers, made by [`GpuNtt::prepare`].
pub struct GpuTransform {
    log_size: u32,
    transform: Transform,
    scale: Option<Buffer<Scalar>>,
}

impl GpuNtt {
    /// For vectors of `2^log_size` elements, which must be at least two.
    pub fn new(stream: &Stream, log_size: u32) -> Result<GpuNtt> {
        assert!((1..32).contains(&log_size));
        Ok(GpuNtt {
            log_size,
            forward: Roots::new(stream, log_size, |root| root)?,
            inverse: Roots::new(stream, log_size, inverse)?,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes, and [`prepare`](Self::prepare) for each of
    /// these transforms.
    pub fn bytes<'a>(log_size: u32, transforms: impl IntoIterator<Item = &'a Transform>) -> usize {
        let scalings = transforms.into_iter().filter_map(|it| it.scaling(log_size));
        let table = (1 << LOW_POWER_BITS) + high_powers(log_size);
        ((2 + scalings.count()) * table + 2 * SMALL_ROOTS) * size_of::<Scalar>()
    }

    /// Uploads what a transform needs, so that running it allocates nothing.
    pub fn prepare(&self, stream: &Stream, transform: Transform) -> Result<GpuTransform> {
        let upload = |scaling| power_table(stream, self.log_size, scaling);
        Ok(GpuTransform {
            log_size: self.log_size,
            scale: transform.scaling(self.log_size).map(upload).transpose()?,
            transform,
        })
    }

    /// Enqueues a transform of `values` in place.
    pub fn run(
        &self,
        stream: &Stream,
        prepared: &GpuTransform,
        values: View<'_, Scalar>,
    ) -> Result<()> {
        self.run_fused(stream, prepared, values, Fused::NONE)
    }

    /// Enqueues a transform of `values` in place, with pointwise steps before and after.
    pub fn run_fused(
        &self,
        stream: &Stream,
        prepared: &GpuTransform,
        values: View<'_, Scalar>,
        fused: Fused<View<'_, Scalar>>,
    ) -> Result<()> {
        let transform = &prepared.transform;
        assert_eq!(prepared.log_size, self.log_size);
        assert_eq!(values.len(), 1 << self.log_size);
        fused.check(transform, values.len(), |vector| vector.len());
        let scale = prepared.scale.as_ref().map(Buffer::view);
        let (roots, scale_before, scale_after) = match transform.direction {
            Direction::Forward => (&self.forward, scale, None),
            Direction::Inverse => (&self.inverse, None, scale),
        };

        self.scale(stream, values, transform.input, scale_before)?;
        if transform.is_dit() {
            self.dit(stream, roots, values)?;
            return self.scale(stream, values, Order::Natural, scale_after);
        }
        self.reorder(stream, values, transform.input, Order::Natural)?;
        let has_coset = u32::from(transform.shift != Scalar::ONE);
        for (low_bits, levels) in self.passes().rev() {
            let is_first = low_bits + levels == self.log_size;
            stream.launch(
                Module::Ntt,
                "dif",
                self.tiles(),
                &[
                    &values,
                    &self.log_size,
                    &low_bits,
                    &levels,
                    &roots.within_pass,
                    &roots.between_passes,
                    &fused.prologue.filter(|_| is_first),
                    &scale_after,
                    &has_coset,
                    &fused.epilogue,
                ],
            )?;
        }
        self.reorder(stream, values, Order::BitReversed, transform.output)
    }

    fn dit(&self, stream: &Stream, roots: &Roots, values: View<'_, Scalar>) -> Result<()> {
        self.passes().try_for_each(|(low_bits, levels)| {
            stream.launch(
                Module::Ntt,
                "dit",
                self.tiles(),
                &[
                    &values,
                    &self.log_size,
                    &low_bits,
                    &levels,
                    &roots.within_pass,
                    &roots.between_passes,
                ],
            )
        })
    }

    fn scale(
        &self,
        stream: &Stream,
        values: View<'_, Scalar>,
        order: Order,
        table: Option<View<'_, Scalar>>,
    ) -> Result<()> {
        let Some(table) = table else { return Ok(()) };
        let is_reversed = u32::from(order == Order::BitReversed);
        stream.launch(
            Module::Ntt,
            "scale",
            Grid::threads(values.len(), THREADS),
            &[&values, &self.log_size, &is_reversed, &table],
        )
    }

    fn reorder(
        &self,
        stream: &Stream,
        values: View<'_, Scalar>,
        from: Order,
        to: Order,
    ) -> Result<()> {
        if from == to {
            return Ok(());
        }
        let grid = Grid::threads(values.len(), THREADS);
        stream.launch(Module::Ntt, "bit_reverse", grid, &[&values, &self.log_size])
    }

    /// Each pass's lowest index bit and its number of levels, from the low bits up.
    fn passes(&self) -> impl DoubleEndedIterator<Item = (u32, u32)> {
        let (log_size, count) = (self.log_size, self.log_size.div_ceil(MAX_LEVELS));
        let boundary = move |pass| pass * log_size / count;
        (0..count).map(move |pass| (boundary(pass), boundary(pass + 1) - boundary(pass)))
    }

    fn tiles(&self) -> Grid {
        Grid::blocks(1 << self.log_size.saturating_sub(TILE_BITS), THREADS)
    }
}

impl Roots {
    fn new(stream: &Stream, log_size: u32, orient: fn(Scalar) -> Scalar) -> Result<Roots> {
        let small = powers(Scalar::ONE, orient(root_of_unity(MAX_LEVELS)));
        let mut small: Vec<_> = small.take(1 << MAX_LEVELS).collect();
        small.resize(SMALL_ROOTS, Scalar::ZERO);
        let within_pass = stream.upload(&small)?;
        let grid = Grid::blocks(1, 1 << SHARED_LEVELS);
        stream.launch(Module::Ntt, "share_roots", grid, &[&within_pass])?;
        stream.wait()?;
        let (factor, base) = (Scalar::ONE, orient(root_of_unity(log_size)));
        Ok(Roots {
            within_pass,
            between_passes: power_table(stream, log_size, Scaling { factor, base })?,
        })
    }
}

/// The table that `power` in `ntt.cu` reads: the low powers of `base`, and then `factor` times its
/// high powers. Any `factor · baseᵏ` is the product of one entry of each.
fn power_table(stream: &Stream, log_size: u32, scaling: Scaling) -> Result<Buffer<Scalar>> {
    let Scaling { factor, base } = scaling;
    let low = powers(Scalar::ONE, base).take(1 << LOW_POWER_BITS);
    let high = powers(factor, base.pow_vartime([1 << LOW_POWER_BITS]));
    let table: Vec<_> = low.chain(high.take(high_powers(log_size))).collect();
    stream.upload(&table)
}

fn high_powers(log_size: u32) -> usize {
    1 << log_size.saturating_sub(LOW_POWER_BITS)
}
