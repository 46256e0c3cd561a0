//! The transforms of scalars that deriving and its check need. The first device does them.

use blstrs::Scalar;
use rayon::prelude::*;
use tenfold_kernels::Stream;
use tenfold_kernels::ntt::{CpuNtt, Direction, GpuNtt, Order, Transform};

use super::ntt::inverse;
use super::team::Team;
use crate::backend::Backend;
use crate::error::Result;

fn derivative_steps() -> [Transform; 2] {
    [
        Transform::new(Direction::Inverse, Order::Natural, Order::BitReversed).ramped(),
        Transform::new(Direction::Forward, Order::BitReversed, Order::Natural),
    ]
}

/// The GPU memory that these functions take.
pub(super) fn bytes(log_size: u32) -> usize {
    (size_of::<Scalar>() << log_size) + GpuNtt::bytes(log_size, &derivative_steps())
}

/// `D(v) = NTT(ramp(INTT(v)))`.
pub(super) fn derivative(team: &Team, values: &mut [Scalar]) -> Result<()> {
    run(team, &derivative_steps(), values)
}

/// `INTT(v) / n`.
pub(super) fn interpolate(team: &Team, values: &mut [Scalar]) -> Result<()> {
    let transform = Transform::new(Direction::Inverse, Order::Natural, Order::Natural);
    let factor = inverse(Scalar::from(values.len() as u64));
    run(team, &[transform.times(factor)], values)
}

/// Adds `S(a, b) = a∘D(b) + b∘D(a)` to `sums`.
pub(super) fn add_product_rule(
    team: &Team,
    sums: &mut [Scalar],
    a: Vec<Scalar>,
    mut b: Vec<Scalar>,
) -> Result<()> {
    let mut add = |plain: &[Scalar], other: &mut [Scalar]| {
        derivative(team, other)?;
        let terms = (&mut *sums, plain, &*other).into_par_iter();
        terms.for_each(|(sum, x, y)| *sum += x * y);
        Result::Ok(())
    };
    add(&b, &mut a.par_iter().copied().collect::<Vec<_>>())?;
    add(&a, &mut b)
}

fn run(team: &Team, transforms: &[Transform], values: &mut [Scalar]) -> Result<()> {
    let log_size = values.len().ilog2();
    let Backend::Gpu(gpu) = &team.devices[0].0 else {
        let ntt = CpuNtt::new(log_size);
        transforms.iter().for_each(|it| ntt.run(it, values));
        return Ok(());
    };
    let stream = Stream::new(gpu)?;
    let (ntt, vector) = (GpuNtt::new(&stream, log_size)?, stream.upload(values)?);
    for &transform in transforms {
        let prepared = ntt.prepare(&stream, transform)?;
        ntt.run(&stream, &prepared, vector.view())?;
        stream.wait()?;
    }
    Ok(stream.read_into(vector.view(), values)?)
}
