//! The NTT against the definition, and the quotient against its defining identity.

use blstrs::Scalar;
use ff::{BatchInvert, Field};
use tenfold_kernels::Stream;
use tenfold_kernels::ntt::{
    CpuNtt, Direction, Fused, GpuNtt, Order, Transform, powers, root_of_unity,
};

use super::random_scalars;

const ORDERS: [Order; 2] = [Order::Natural, Order::BitReversed];

fn arranged(values: &[Scalar], order: Order) -> Vec<Scalar> {
    let reversed = |i: usize| i.reverse_bits() >> (usize::BITS - values.len().ilog2());
    match order {
        Order::Natural => values.to_vec(),
        Order::BitReversed => (0..values.len()).map(|i| values[reversed(i)]).collect(),
    }
}

/// A polynomial's values on a coset. Horner's rule gives all of them for a small size. For a large
/// one the CPU's transform gives them, and Horner's rule checks a sample.
fn evaluations(coefficients: &[Scalar], shift: Scalar) -> Vec<Scalar> {
    let (size, log_size) = (coefficients.len(), coefficients.len().ilog2());
    let naive = |i: usize| {
        let x = shift * root_of_unity(log_size).pow([i as u64]);
        coefficients
            .iter()
            .rfold(Scalar::ZERO, |sum, c| sum * x + c)
    };
    if log_size <= 10 {
        return (0..size).map(naive).collect();
    }
    let mut values = coefficients.to_vec();
    let forward = Transform::new(Direction::Forward, Order::Natural, Order::Natural);
    CpuNtt::new(log_size).run(&forward.on_coset(shift), &mut values);
    for i in (0..size).step_by(size / 16 + 1) {
        assert_eq!(values[i], naive(i));
    }
    values
}

/// Checks both implementations, in each direction and pair of orders, with and without a coset.
pub fn check_transforms(stream: &Stream, log_size: u32) {
    let (cpu, gpu) = (
        CpuNtt::new(log_size),
        GpuNtt::new(stream, log_size).unwrap(),
    );
    let check = |transform, input: &[Scalar], fused: Fused<&[Scalar]>, expected: &[Scalar]| {
        let mut values = input.to_vec();
        cpu.run_fused(&transform, &mut values, fused);
        assert!(values == expected, "CPU, 2^{log_size}: {transform:?}");

        let (prepared, values) = (
            gpu.prepare(stream, transform).unwrap(),
            stream.upload(input).unwrap(),
        );
        let operand = std::cell::OnceCell::new();
        let fused = fused.map(|items| operand.get_or_init(|| stream.upload(items).unwrap()).view());
        gpu.run_fused(stream, &prepared, values.view(), fused)
            .unwrap();
        let values = stream.read(values.view()).unwrap();
        assert!(values == expected, "GPU, 2^{log_size}: {transform:?}");
    };

    let (coefficients, other) = (
        random_scalars(1 << log_size, 4),
        random_scalars(1 << log_size, 5),
    );
    let mut inverses = other.clone();
    inverses.iter_mut().batch_invert();
    for (shift, factor) in [(Scalar::ONE, Scalar::ONE), (other[0], other[1])] {
        let values = evaluations(&coefficients, shift);
        for (direction, from, to) in [
            (Direction::Forward, &coefficients, &values),
            (Direction::Inverse, &values, &coefficients),
        ] {
            let to: Vec<_> = to.iter().map(|value| value * factor).collect();
            let transform = |input, output| {
                Transform::new(direction, input, output)
                    .on_coset(shift)
                    .times(factor)
            };
            for (input, output) in ORDERS
                .into_iter()
                .flat_map(|it| ORDERS.map(|other| (it, other)))
            {
                let (from, to) = (arranged(from, input), arranged(&to, output));
                check(transform(input, output), &from, Fused::NONE, &to);
            }

            if direction == Direction::Inverse {
                let ramped = (0..).zip(&to).map(|(k, value)| Scalar::from(k) * value);
                let ramped = arranged(&ramped.collect::<Vec<_>>(), Order::BitReversed);
                let transform = transform(Order::Natural, Order::BitReversed).ramped();
                check(transform, from, Fused::NONE, &ramped);
            }

            let dif = transform(Order::Natural, Order::BitReversed);
            let to = arranged(&to, Order::BitReversed);
            let difference: Vec<_> = other.iter().zip(&to).map(|(a, b)| a - b).collect();
            check(dif, from, Fused::subtract_from(&other), &difference);
            let divided: Vec<_> = from.iter().zip(&inverses).map(|(a, b)| a * b).collect();
            check(dif, &divided, Fused::multiply_by(&other), &to);
        }
    }
}

pub fn transforms(stream: &Stream) {
    // One pass and two, of an odd and an even number of levels, and more than one CPU thread's
    // share. The last two defer four bits' twiddles, and five.
    for log_size in [1, 2, 5, 9, 10, 12, 14] {
        check_transforms(stream, log_size);
    }
}

/// Checks `A(x)·B(x) − C(x) = h(x)·(xⁿ − 1)`, where the left side comes from Lagrange's formula.
#[allow(deprecated, reason = "released programs rely on `Quotient`")]
pub fn check_quotient(stream: &Stream, log_size: u32) {
    let size = 1 << log_size;
    let (a, b) = (random_scalars(size, 1), random_scalars(size, 2));
    let c: Vec<_> = a.iter().zip(&b).map(|(a, b)| a * b).collect();

    let quotient = tenfold_kernels::ntt::Quotient::new(stream, log_size).unwrap();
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
