//! One row of a scheme's table: an array of points in the key, and what multiplies it.

use std::sync::Arc;

use blstrs::{G1Projective, G2Projective};
use tenfold_kernels::Curve;
use tenfold_kernels::ntt::Order;
use tenfold_pce::{Density, Side};

use crate::timings::Stage;

/// The group that a query's points are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Group {
    G1,
    G2,
}

/// Evaluates `$body` with the type `$affine` set to a [`Group`]'s affine points.
macro_rules! with_group {
    ($group:expr, $affine:ident => $body:expr) => {
        match $group {
            $crate::scheme::Group::G1 => {
                type $affine = blstrs::G1Affine;
                $body
            }
            $crate::scheme::Group::G2 => {
                type $affine = blstrs::G2Affine;
                $body
            }
        }
    };
}
pub(crate) use with_group;

impl Group {
    /// The size of an affine point, in memory and in a key file.
    pub fn point_bytes(self) -> usize {
        with_group!(self, G => G::BYTES)
    }
}

/// The scalars that a query's points are multiplied by.
#[derive(Clone, Debug)]
pub(crate) enum Scalars {
    /// The first `points` of the domain's `size` scalars, which the steps leave in `order`.
    Domain {
        size: usize,
        points: usize,
        order: Order,
    },
    /// The values of these variables. Queries with the same variables share one `Arc`.
    Witness(Arc<Density>),
}

/// A point's discrete logarithm in terms of the setup's secrets, from which test keys are made.
///
/// `u`, `v` and `w` are a variable's polynomials in the matrices A, B and C, as in Groth's paper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Formula {
    /// `τⁱ · (τⁿ − 1) / δ` for point `i`.
    VanishingPowers,
    /// `(β·u(τ) + α·v(τ) + w(τ)) / δ`.
    Combination,
    /// `u(τ)`, `v(τ)` or `w(τ)`.
    Polynomial(Side),
    /// A derived key's `E`: the inverse transform of the vanishing powers, divided by `n`.
    EvaluationBasis,
    /// A derived key's `L′`: the combination, and the part of the quotient that is linear in the
    /// witness.
    DerivedCombination,
}

/// An array of points in the key. A proof takes one MSM over it.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    /// Its row in the table. Provers keep what they have for each query in lists of that order.
    pub index: usize,
    /// Its name in error messages.
    pub name: &'static str,
    pub group: Group,
    pub scalars: Scalars,
    pub formula: Formula,
}

impl Query {
    /// The number of points in the key file.
    pub fn points(&self) -> usize {
        match &self.scalars {
            Scalars::Domain { points, .. } => *points,
            Scalars::Witness(variables) => variables.points(),
        }
    }

    /// The size of `count` of this query's points.
    pub fn bytes(&self, count: usize) -> usize {
        count * self.group.point_bytes()
    }

    /// Its size once loaded. A GPU pads a domain query with the identity, to fill the domain.
    pub fn loaded_bytes(&self) -> usize {
        self.bytes(match self.scalars {
            Scalars::Domain { size, .. } => size,
            Scalars::Witness(_) => self.points(),
        })
    }

    /// The variables of a witness query, or `None` for a domain query.
    pub fn variables(&self) -> Option<&Arc<Density>> {
        match &self.scalars {
            Scalars::Domain { .. } => None,
            Scalars::Witness(variables) => Some(variables),
        }
    }

    /// Whether its sum is only ever multiplied by `r`, the secret that blinds A. That is B in G1.
    pub fn only_blinds(&self) -> bool {
        (self.group, self.formula) == (Group::G1, Formula::Polynomial(Side::B))
    }

    /// The stage of a witness query's MSM in a dense circuit.
    pub fn dense_stage(&self) -> Stage {
        match self.group {
            Group::G1 => Stage::DenseG1,
            Group::G2 => Stage::DenseG2,
        }
    }

    /// The order of its scalars, relative to the order of its points in the key file.
    pub fn order(&self) -> Order {
        match self.scalars {
            Scalars::Domain { order, .. } => order,
            Scalars::Witness(_) => Order::Natural,
        }
    }
}

/// The result of one query's MSM.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sum {
    G1(G1Projective),
    G2(G2Projective),
}
