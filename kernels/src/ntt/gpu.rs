//! The NTT on a GPU: the launch of the passes in `ntt.cu`.

use blstrs::Scalar;
use ff::Field;

use super::tables::{MAX_LEVELS, Passes, SHARED_LEVELS};
use super::{Direction, Fused, Order, Scaling, Transform, inverse, powers, root_of_unity};
use crate::compile::Module;
use crate::driver::{Argument, Buffer, Grid, Stream, View};
use crate::error::Result;

// These two must match `ntt.cu`.
const THREADS: usize = 256;
const TILE_BITS: u32 = 10;

/// The size of `SmallRoots` in `ntt.cu`, in scalars. A twiddle for the tensor cores takes one
/// scalar for each byte of a scalar.
const SMALL_ROOTS: usize = (1 << MAX_LEVELS) + (size_of::<Scalar>() << SHARED_LEVELS);

/// The twiddle factors for transforms of one size on a GPU.
pub struct GpuNtt {
    passes: Passes,
    between_passes: Buffer<Scalar>,
    forward_within_pass: Buffer<Scalar>,
    inverse_within_pass: Buffer<Scalar>,
}

/// A [`Transform`] with its own tables, made by [`GpuNtt::prepare`].
pub struct GpuTransform {
    passes: Passes,
    transform: Transform,
    deferred: Option<Buffer<Scalar>>,
    scale: Option<Buffer<Scalar>>,
}

/// Divides a transform's scaling between its deferred twiddles, which cost nothing, and a table
/// whose entries each cost a product.
fn split_scaling(passes: Passes, transform: &Transform) -> (Scaling, Option<Scaling>) {
    let scales_last_pass = transform.direction == Direction::Inverse && !transform.is_dit();
    // The kernel's ramp also divides by 2^32.
    let ramp_factor = Scalar::from(if transform.has_ramp { 1 << 32 } else { 1 });
    match transform.times(ramp_factor).scaling(passes.log_size) {
        Some(scaling) if scales_last_pass && passes.deferred_bits > 0 => {
            let (factor, base) = (Scalar::ONE, scaling.base);
            (
                scaling,
                (base != Scalar::ONE).then_some(Scaling { factor, base }),
            )
        }
        scaling => (Scaling::NONE, scaling),
    }
}

impl GpuNtt {
    /// For vectors of `2^log_size` elements, which must be at least two.
    pub fn new(stream: &Stream, log_size: u32) -> Result<GpuNtt> {
        assert!((1..32).contains(&log_size));
        let (passes, root) = (Passes::new(log_size), root_of_unity(MAX_LEVELS));
        Ok(GpuNtt {
            passes,
            between_passes: stream.upload(&passes.roots())?,
            forward_within_pass: small_roots(stream, root)?,
            inverse_within_pass: small_roots(stream, inverse(root))?,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes, and [`prepare`](Self::prepare) for each of
    /// these transforms.
    pub fn bytes<'a>(log_size: u32, transforms: impl IntoIterator<Item = &'a Transform>) -> usize {
        let passes = Passes::new(log_size);
        let own = transforms.into_iter().map(|transform| {
            let (_, scale) = split_scaling(passes, transform);
            passes.deferred_len() + scale.map_or(0, |_| passes.scale_len())
        });
        (passes.roots_len() + 2 * SMALL_ROOTS + own.sum::<usize>()) * size_of::<Scalar>()
    }

    /// Uploads what a transform needs, so that running it allocates nothing.
    pub fn prepare(&self, stream: &Stream, transform: Transform) -> Result<GpuTransform> {
        let passes = self.passes;
        let root = match transform.direction {
            Direction::Forward => root_of_unity(passes.log_size),
            Direction::Inverse => inverse(root_of_unity(passes.log_size)),
        };
        let (free, scale) = split_scaling(passes, &transform);
        let deferred = (passes.deferred_bits > 0).then(|| passes.deferred(root, free));
        let upload = |table: Vec<Scalar>| stream.upload(&table);
        Ok(GpuTransform {
            passes,
            transform,
            deferred: deferred.map(upload).transpose()?,
            scale: scale.map(|it| upload(passes.scale(it))).transpose()?,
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
        let (transform, passes) = (&prepared.transform, self.passes);
        assert_eq!(prepared.passes, passes);
        assert_eq!(values.len(), 1 << passes.log_size);
        fused.check(transform, values.len(), |vector| vector.len());
        let scale = prepared.scale.as_ref().map(Buffer::view);
        let (within_pass, scale_before, scale_after) = match transform.direction {
            Direction::Forward => (&self.forward_within_pass, scale, None),
            Direction::Inverse => (&self.inverse_within_pass, None, scale),
        };
        let is_inverse = u32::from(transform.direction == Direction::Inverse);
        let tiles = Grid::blocks(1 << passes.log_size.saturating_sub(TILE_BITS), THREADS);
        let launch = |kernel, (low_bits, levels): (u32, u32), own: &[&dyn Argument]| {
            let deferred = prepared.deferred.as_ref().filter(|_| low_bits == 0);
            let deferred = deferred.map(Buffer::view);
            let common: [&dyn Argument; _] = [
                &values,
                &passes.log_size,
                &low_bits,
                &levels,
                within_pass,
                &self.between_passes,
                &passes.deferred_bits,
                &is_inverse,
                &deferred,
                &passes.top_levels,
            ];
            stream.launch(Module::Ntt, kernel, tiles, &[&common, own].concat())
        };

        self.scale(stream, values, transform.input, scale_before)?;
        if transform.is_dit() {
            passes.all().try_for_each(|pass| launch("dit", pass, &[]))?;
            return self.scale(stream, values, Order::Natural, scale_after);
        }
        self.reorder(stream, values, transform.input, Order::Natural)?;
        let high_powers = scale_after.map(|table| self.high_powers(table));
        let has_ramp = u32::from(transform.has_ramp);
        for (low_bits, levels) in passes.all().rev() {
            let factors = fused
                .prologue
                .filter(|_| low_bits + levels == passes.log_size);
            launch(
                "dif",
                (low_bits, levels),
                &[&factors, &high_powers, &has_ramp, &fused.epilogue],
            )?;
        }
        self.reorder(stream, values, Order::BitReversed, transform.output)
    }

    fn high_powers<'a>(&self, scale: View<'a, Scalar>) -> View<'a, Scalar> {
        scale.slice(1 << self.passes.top_levels..)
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
            &[
                &values,
                &self.passes.log_size,
                &is_reversed,
                &self.passes.top_levels,
                &table,
                &self.high_powers(table),
            ],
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
        stream.launch(
            Module::Ntt,
            "bit_reverse",
            grid,
            &[&values, &self.passes.log_size],
        )
    }
}

/// The `SmallRoots` of `ntt.cu`, from a root of order `2^MAX_LEVELS`.
fn small_roots(stream: &Stream, root: Scalar) -> Result<Buffer<Scalar>> {
    let mut roots: Vec<_> = powers(Scalar::ONE, root).take(1 << MAX_LEVELS).collect();
    roots.resize(SMALL_ROOTS, Scalar::ZERO);
    let roots = stream.upload(&roots)?;
    let grid = Grid::blocks(1, 1 << SHARED_LEVELS);
    stream.launch(Module::Ntt, "share_roots", grid, &[&roots])?;
    stream.wait()?;
    Ok(roots)
}
