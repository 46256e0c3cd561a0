//! Precomputed multiples of an MSM's points, which trade memory for additions.
//!
//! If a window starts at bit `k`, its digit multiplies `2^k` times the point. With that multiple at
//! hand, the digit can go into the lowest window's buckets. One set of buckets is cheap to reduce, so
//! the windows can be wider and fewer.

use super::Plan;
use crate::curve::Curve;
use crate::driver::{Stream, View};
use crate::error::Result;
use crate::points::double;

/// Completes a plan's array of points, which starts with one point for each scalar. Only a
/// [precomputed](Plan::precomputed) plan has any others.
pub fn precompute<G: Curve>(stream: &Stream, plan: Plan, points: View<'_, G>) -> Result<()> {
    assert_eq!(points.len(), plan.points);
    let row = |digit: usize| {
        points
            .slice(digit * plan.scalars()..)
            .slice(..plan.scalars())
    };
    (1..plan.multiples)
        .try_for_each(|digit| double(stream, row(digit - 1), plan.width(digit - 1), row(digit)))
}
