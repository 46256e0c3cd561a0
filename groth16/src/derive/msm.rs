//! An MSM over an array in a file, a piece at a time. It uses the prover's kernels, and none of
//! those whose results it checks.

use std::sync::Mutex;

use blstrs::{G1Affine, G1Projective, Scalar};
use group::Group;
use rayon::prelude::*;
use tenfold_kernels::derive::Encoded;
use tenfold_kernels::msm::{Buckets, Plan};
use tenfold_kernels::points::{Target, decode};
use tenfold_kernels::rows::NONE;
use tenfold_kernels::{Buffer, Gpu, Stream};

use super::array::Array;
use super::team::Team;
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::key::read_point;

/// The GPU memory for a piece of this many points.
pub(super) fn bytes(points: usize) -> usize {
    Buckets::bytes::<G1Affine>(Plan::new(points))
        + points * (size_of::<Encoded>() + size_of::<G1Affine>() + size_of::<Scalar>())
}

/// The sum of an array's points, each times its scalar. As in a key that is loaded, none that is
/// stored may be the identity.
pub(super) fn msm(team: &Team, array: &Array, scalars: &[Scalar]) -> Result<G1Projective> {
    let (total, pieces) = (
        Mutex::new(G1Projective::identity()),
        team.pieces(array.stored.clone()),
    );
    let start = |backend: &Backend| Ok(backend.clone());
    team.share(
        pieces,
        bytes(team.piece),
        start,
        |backend, scratch, range| {
            let (points, scalars) = (scratch.take(range.len()), &scalars[range.clone()]);
            array.read(range.start, points)?;
            let sum = match backend {
                Backend::Cpu => on_cpu(points, scalars),
                Backend::Gpu(gpu) => on_gpu(gpu, points, scalars)?,
            };
            *total.lock().expect("no holder panics") += sum.ok_or(Error::WrongDerivation)?;
            Ok(())
        },
    )?;
    Ok(total.into_inner().expect("no holder panics"))
}

fn on_cpu(points: &[Encoded], scalars: &[Scalar]) -> Option<G1Projective> {
    let read = |bytes: &Encoded| Some(read_point::<G1Affine>(bytes, "", 0).ok()?.into());
    let points: Vec<_> = points.par_iter().map(read).collect::<Option<_>>()?;
    Some(G1Projective::multi_exp(&points, scalars))
}

fn on_gpu(gpu: &Gpu, points: &[Encoded], scalars: &[Scalar]) -> Result<Option<G1Projective>> {
    let (stream, plan) = (Stream::new(gpu)?, Plan::new(points.len()));
    let (bytes, scalars) = (stream.upload(points)?, stream.upload(scalars)?);
    let (bases, first_bad) = (Buffer::new(gpu, points.len())?, stream.upload(&[NONE])?);
    let target = Target::<G1Affine>::start_of(bases.view());
    decode(&stream, bytes.view().cast(), target, first_bad.view())?;

    let buckets = Buckets::new::<G1Affine>(gpu, plan)?;
    let totals = Buffer::new(gpu, plan.windows())?;
    buckets.sort(&stream, scalars.view())?;
    buckets.accumulate(&stream, bases.view())?;
    buckets.reduce::<G1Affine>(&stream, totals.view())?;
    let sum = plan.combine(&stream.read(totals.view())?);
    Ok((stream.read(first_bad.view())? == [NONE]).then_some(sum))
}
