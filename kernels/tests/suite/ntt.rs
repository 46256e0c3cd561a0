//! The quotient, judged by its defining identity at a random point.

use blstrs::Scalar;
use ff::{BatchInvert, Field};
use tenfold_kernels::Stream;
use tenfold_kernels::ntt::{Quotient, powers, root_of_unity};

use super::random_scalars;

/// Checks `A(x)·B(x) − C(x) = h(x)·(xⁿ − 1)`, where the left side comes from Lagrange's formula.
pub fn check_quotient(stream: &Stream, log_size: u32) {
    let size = 1 << log_size;
    let (a, b) = (random_scalars(size, 1), random_scalars(size, 2));
    let c: Vec<_> = a.iter().zip(&b).map(|(a, b)| a * b).collect();

    let quotient = Quotient::new(stream, log_size).unwrap();
    let [on_a, on_b, on_c] = [&a, &b, &c].map(|values| stream.upload(values).unwrap());
    quotient.to_coset(stream, on_a.view()).unwrap();
    quotient.to_coset(stream, on_b.view()).unwrap();
    quotient.product(stream, on_a.view(), on_b.view()).unwrap();
    quotient.finish(stream, on_a.view(), on_c.view()).unwrap();
    let h = stream.read(on_c.view()).unwrap();

    let x = random_scalars(1, 3)[0];
    let vanishing = x.pow([size as u64]) - Scalar::ONE;
    let domain: Vec<_> = powers(Scalar::ONE, root_of_unity(log_size))
        .take(size)
        .collect();
    let mut weights: Vec<_> = domain.iter().map(|point| x - point).collect();
    weights.iter_mut().batch_invert();
    let scale = vanishing * Scalar::from(size as u64).invert().unwrap();
    let at_x = |values: &[Scalar]| {
        let terms = (0..size).map(|i| values[i] * domain[i] * weights[i]);
        terms.sum::<Scalar>() * scale
    };
    let coefficient = |k: usize| h[k.reverse_bits() >> (usize::BITS - log_size)];
    let h_at_x = (0..size)
        .rev()
        .fold(Scalar::ZERO, |sum, k| sum * x + coefficient(k));
    assert_eq!(
        at_x(&a) * at_x(&b) - at_x(&c),
        h_at_x * vanishing,
        "2^{log_size}"
    );
}

pub fn quotients(stream: &Stream) {
    for log_size in 1..=14 {
        check_quotient(stream, log_size);
    }
}
