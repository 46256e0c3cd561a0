//! The operations that a key is derived with.

use blstrs::{G1Projective, Scalar};
use ff::Field;
use group::{Curve, Group};
use tenfold_kernels::Stream;
use tenfold_kernels::derive::{Encoded, Points, Recoding};
use tenfold_kernels::ntt::root_of_unity;

use super::random_scalars;

/// Loads multiples of the generator, runs `work`, and asserts that these multiples result.
fn check(stream: &Stream, before: &[Scalar], work: impl Fn(&Points), after: &[Scalar]) {
    let point = |log: &Scalar| (G1Projective::generator() * log).to_affine();
    let encode = |logs: &[Scalar]| -> Vec<Encoded> {
        logs.iter().map(|it| point(it).to_uncompressed()).collect()
    };
    let (points, mut bytes) = (
        Points::new(stream.gpu(), before.len()).unwrap(),
        encode(before),
    );
    assert!(points.load(0, &bytes).unwrap());
    work(&points);
    points.store(0, &mut bytes).unwrap();
    let mut pairs = bytes.iter().zip(encode(after));
    assert_eq!(pairs.position(|(ours, expected)| *ours != expected), None);
}

pub fn glv_multiples(stream: &Stream) {
    // The cube root of unity, and the scalars around it at which a or b is largest, or changes sign.
    let root = Scalar::from(0xd201_0000_0001_0000).square() - Scalar::ONE;
    let half = Scalar::from(2).invert().unwrap();
    let half_root = (root - Scalar::ONE) * half;
    let small = (0..9).map(Scalar::from);
    let edges = [
        root,
        root + Scalar::ONE,
        half_root,
        half_root + Scalar::ONE,
        half,
        half + half_root,
        root_of_unity(2),
    ];
    let scalars = small.chain(edges).flat_map(|it| [it, -it]);
    let scalars: Vec<_> = scalars.chain(random_scalars(9, 1)).collect();

    // A last point is not listed, and one is the identity.
    let mut logs = random_scalars(scalars.len() + 1, 2);
    logs[scalars.len() - 1] = Scalar::ZERO;
    let factors = scalars.iter().chain([&Scalar::ONE]);
    let products: Vec<_> = logs.iter().zip(factors).map(|(a, b)| a * b).collect();
    let rows: Vec<_> = (0..scalars.len() as u32).collect();
    for recoding in [Recoding::Fixed, Recoding::Sliding, Recoding::Sparse] {
        let multiply = |points: &Points| points.multiply(&rows, &scalars, 1, recoding).unwrap();
        check(stream, &logs, multiply, &products);
    }
}

pub fn point_butterflies(stream: &Stream) {
    let (p, q, zero) = (Scalar::from(5), Scalar::from(7), Scalar::ZERO);
    let pairs = [[p, q], [p, p], [p, -p], [p, zero], [zero, q], [zero, zero]];
    let results = pairs.map(|[a, b]| [a + b, a - b]);
    let butterflies = |points: &Points| points.butterflies(2 * pairs.len(), 1).unwrap();
    check(
        stream,
        pairs.as_flattened(),
        butterflies,
        results.as_flattened(),
    );
}
