//! The scheme for the key of Groth's paper, which is what bellperson's `.params` files hold.

use std::sync::Arc;

use blstrs::Scalar;
use ff::{Field, PrimeField};
use tenfold_kernels::ntt::{Direction, Fused, Order, Transform};
use tenfold_kernels::rows::Store::Replace;
use tenfold_pce::{Density, Pce, Side};

use super::Formula::{Combination, Polynomial, VanishingPowers};
use super::Vector::{Output, Scratch};
use super::{Form, Group, Scalars, Scheme, Step, Sum};
use crate::key::VerifyingKey;
use crate::proof::{Blinding, Proof};

impl Scheme {
    /// The scheme whose proofs are bellperson's, byte for byte.
    pub fn stock(pce: &Pce) -> Scheme {
        let witness = |variables| Scalars::Witness(Arc::new(variables));
        let auxiliary = witness(Density::aux_only(pce));
        let in_a = witness(Density::of(pce, Side::A));
        let in_b = witness(Density::of(pce, Side::B));
        let quotient = Scalars::Domain {
            size: 1 << pce.log_domain(),
            // The quotient's degree is two less than the domain's size.
            points: (1 << pce.log_domain()) - 1,
            order: Order::BitReversed,
        };
        let table = [
            ("h", Group::G1, quotient, VanishingPowers),
            ("l", Group::G1, auxiliary, Combination),
            ("a", Group::G1, in_a, Polynomial(Side::A)),
            ("b_g1", Group::G1, in_b.clone(), Polynomial(Side::B)),
            ("b_g2", Group::G2, in_b, Polynomial(Side::B)),
        ];
        Scheme::new(
            pce,
            Form::Stock,
            table,
            quotient_steps(pce.log_domain()),
            assemble,
        )
    }
}

/// Computes the coefficients of the quotient `h = (A·B − C) / (xⁿ − 1)` in six transforms.
///
/// The divisor is zero on the domain, but on the coset `g·ωⁱ` it is the constant `gⁿ − 1`. So `A`
/// and `B` are moved to the coset and multiplied there. Interpolation is linear and `C` has a
/// degree below `n`, so its coefficients can be subtracted afterwards, which saves the usual
/// seventh transform.
fn quotient_steps(log_domain: u32) -> Vec<Step> {
    let invert = |value: Scalar| {
        value
            .invert()
            .expect("g is not zero, and its order exceeds n")
    };
    let g = Scalar::MULTIPLICATIVE_GENERATOR;
    let interpolate = Transform::new(Direction::Inverse, Order::Natural, Order::BitReversed);
    let evaluate = Transform::new(Direction::Forward, Order::BitReversed, Order::Natural);
    // The values of P(x) on the domain are those of P(g·x) on the coset of 1 / g. Shifting in this
    // transform, not in the next, lets a GPU do it within a pass.
    let interpolate_shifted = interpolate.on_coset(invert(g));
    let divide = interpolate.times(invert(g.pow_vartime([1 << log_domain]) - Scalar::ONE));
    vec![
        Step::Rows(Scratch, Side::A, Replace),
        Step::Rows(Output, Side::B, Replace),
        Step::Ntt(Scratch, interpolate_shifted, Fused::NONE),
        Step::Ntt(Scratch, evaluate, Fused::NONE),
        Step::Ntt(Output, interpolate_shifted, Fused::NONE),
        Step::Ntt(Output, evaluate, Fused::NONE),
        Step::Ntt(Scratch, divide.on_coset(g), Fused::multiply_by(Output)),
        Step::Rows(Output, Side::C, Replace),
        Step::Ntt(Output, divide, Fused::subtract_from(Scratch)),
    ]
}

fn assemble(sums: &[Sum], key: &VerifyingKey, Blinding { r, s }: Blinding) -> Proof {
    use Sum::{G1, G2};
    let &[G1(h), G1(l), G1(a), G1(b_g1), G2(b_g2)] = sums else {
        unreachable!("the sums follow the table");
    };
    let a = a + key.alpha_g1 + key.delta_g1 * r;
    let b = b_g2 + key.beta_g2 + key.delta_g2 * s;
    // The paper adds s·A + r·B − r·s·δ. The last term cancels B's blinding, so both are left out.
    let c = h + l + a * s + (b_g1 + key.beta_g1) * r;
    Proof { a, b, c }
}
