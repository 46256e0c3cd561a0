//! A witness query's MSM for a dense circuit. Every variable counts as full-width, so the key's
//! points are used where they are.

use blstrs::Scalar;
use group::Curve as _;
use rayon::prelude::*;
use tenfold_pce::{Density, Matrix, Pce, Segment, Witness};

use super::buckets;
use super::points::Point;

pub(super) fn msm<G: Point>(
    pce: &Pce,
    witness: &Witness,
    variables: &Density,
    points: &[G::Raw],
) -> G::Curve {
    let (segments, tiles) = (
        witness.segments(),
        [0, 1].map(|it| variables.selections(pce, it)),
    );
    let last = segments.len() - 1;
    let values = |part: usize, segment: usize| {
        unpack(&tiles[segment.min(1)][part], &segments[segment.min(last)])
    };
    let inputs = (0..pce.segments())
        .into_par_iter()
        .flat_map_iter(|it| values(0, it));
    let aux = (0..segments.len())
        .into_par_iter()
        .flat_map_iter(|it| values(1, it));
    let scalars: Vec<_> = inputs.chain(aux).collect();

    let (points, padding) = points.split_at(scalars.len());
    let sum = buckets::msm::<G>(points, &scalars);
    if padding.is_empty() {
        return sum;
    }
    // The padding repeats the last block's values, so each variable's points are added up first.
    let repeated = &scalars[variables.first_aux(last)..];
    sum + G::msm(&column_sums::<G>(padding, repeated.len()), repeated)
}

/// The values that a selection picks from a segment.
fn unpack<'a>(selection: &'a Matrix, segment: &'a Segment) -> impl Iterator<Item = Scalar> + 'a {
    let terms = (0..selection.vars().len()).flat_map(|row| selection.row(row));
    terms.map(|(var, _)| match (var.is_wide(), var.index()) {
        (true, index) => segment.wide()[index],
        (false, index) => Scalar::from(segment.bits()[index / 64] >> (index % 64) & 1),
    })
}

fn column_sums<G: Point>(table: &[G::Raw], width: usize) -> Vec<G::Raw> {
    let sum = |column: usize| {
        let points = table[column..].iter().step_by(width);
        let sum = points.fold(G::identity().to_curve(), |sum, &it| sum + G::from_raw(it));
        sum.to_affine().raw()
    };
    (0..width).into_par_iter().map(sum).collect()
}
