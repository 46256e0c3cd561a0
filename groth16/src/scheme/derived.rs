//! The scheme for a derived key, whose domain query is in the evaluation basis. The manual's page
//! on the derived key proves the identities, and has the same names.

use std::sync::Arc;

use tenfold_kernels::ntt::{Direction, Fused, Order, Transform};
use tenfold_kernels::rows::Store::{AddTimes, Multiply, Replace};
use tenfold_pce::{Density, Pce, Side};

use super::Formula::{DerivedCombination, EvaluationBasis, Polynomial};
use super::Vector::{Output, Scratch};
use super::{Form, Group, Scalars, Scheme, Step, Sum};
use crate::key::VerifyingKey;
use crate::proof::{Blinding, Proof};

impl Scheme {
    /// The scheme that takes four transforms, and skips the rows in which the witness agrees with
    /// the key's reference. Its proofs are the stock scheme's for `r = 0`.
    pub fn derived(pce: &Pce) -> Scheme {
        let witness = |variables| Scalars::Witness(Arc::new(variables));
        let in_matrix = |side| witness(Density::of(pce, side));
        let rows = Scalars::Domain {
            size: 1 << pce.log_domain(),
            points: 1 << pce.log_domain(),
            order: Order::Natural,
        };
        let table = [
            ("e", Group::G1, rows, EvaluationBasis),
            (
                "l",
                Group::G1,
                witness(Density::all(pce)),
                DerivedCombination,
            ),
            ("a", Group::G1, in_matrix(Side::A), Polynomial(Side::A)),
            ("b_g2", Group::G2, in_matrix(Side::B), Polynomial(Side::B)),
        ];
        Scheme::new(pce, Form::Derived, table, product_rule_steps(), assemble)
    }
}

/// Computes `a∘D(b) + b∘D(a)`, where `D` takes the values of `P(x)` to those of `x·P′(x)`.
///
/// The rows are evaluated twice, because keeping them would take two more vectors.
fn product_rule_steps() -> Vec<Step> {
    let differentiate =
        Transform::new(Direction::Inverse, Order::Natural, Order::BitReversed).ramped();
    let evaluate = Transform::new(Direction::Forward, Order::BitReversed, Order::Natural);
    vec![
        Step::Rows(Scratch, Side::A, Replace),
        Step::Rows(Output, Side::B, Replace),
        Step::Ntt(Scratch, differentiate, Fused::NONE),
        Step::Ntt(Scratch, evaluate, Fused::NONE),
        Step::Ntt(Output, differentiate, Fused::NONE),
        Step::Ntt(Output, evaluate, Fused::NONE),
        Step::Rows(Output, Side::A, Multiply),
        Step::Rows(Output, Side::B, AddTimes(Scratch)),
    ]
}

/// `r` is zero, because the key has no B in G1.
fn assemble(sums: &[Sum], key: &VerifyingKey, Blinding { s, .. }: Blinding) -> Proof {
    use Sum::{G1, G2};
    let &[G1(e), G1(l), G1(a), G2(b)] = sums else {
        unreachable!("the sums follow the table");
    };
    let (a, b) = (a + key.alpha_g1, b + key.beta_g2 + key.delta_g2 * s);
    let c = e + l + a * s;
    Proof { a, b, c }
}
