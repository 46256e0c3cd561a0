//! Field and curve operations, one at a time.

use blst::{blst_fp, blst_fp2, blst_fr};
use blstrs::{G1Affine, G2Affine, Scalar};
use ff::{Field, PrimeField};
use group::{Curve as _, Group};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenfold_kernels::probe::probe;
use tenfold_kernels::{Curve, Plain, Stream};

use super::random_scalars;

fn all_pairs<T: Copy>(values: &[T]) -> Vec<(T, T)> {
    values
        .iter()
        .flat_map(|&a| values.iter().map(move |&b| (a, b)))
        .collect()
}

/// Limbs that make long carry chains, below a top limb of the modulus.
fn awkward_limbs<const N: usize>(top: u64) -> Vec<[u64; N]> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let words = [
        0,
        1,
        u64::MAX,
        u64::MAX << 32,
        u64::MAX >> 32,
        1 << 63,
        1 << 31,
    ];
    let mut values = vec![[0; N], [u64::MAX; N]];
    values.extend((0..12).map(|_| [0; N].map(|_| words[rng.gen_range(0..words.len())])));
    values.extend((0..4).map(|_| [0; N].map(|_| rng.r#gen())));
    for value in &mut values {
        value[N - 1] = value[N - 1].min(top - 1);
    }
    values
}

fn check_field<F: Field, Raw: Plain>(
    stream: &Stream,
    name: &str,
    raw: &[Raw],
    from_raw: impl Fn(Raw) -> F,
    to_raw: impl Fn(F) -> Raw,
) {
    let mut values = raw.to_vec();
    values.extend([F::ONE, -F::ONE].map(&to_raw));
    // The negation of a small value lies just below the modulus.
    values.extend(raw[..6].iter().map(|&value| to_raw(-from_raw(value))));
    let pairs = all_pairs(&values);
    let results: Vec<[Raw; 7]> = probe(stream, name, &pairs).unwrap();
    for (&(a, b), results) in pairs.iter().zip(results) {
        let (a, b) = (from_raw(a), from_raw(b));
        let inverse = a.invert().unwrap_or(F::ZERO);
        let expected = [a + b, a - b, -a, a * b, a * a, inverse, a * a + b * b];
        assert_eq!(results.map(&from_raw), expected, "{a:?} and {b:?}");
    }
    if name == "fr" {
        return;
    }

    let pairs: Vec<_> = pairs.into_iter().flat_map(|pair| [pair; 4]).collect();
    let results: Vec<[Raw; 6]> = probe(stream, &format!("warp_{name}"), &pairs).unwrap();
    for ((a, b), results) in pairs.into_iter().zip(results) {
        let (a, b) = (from_raw(a), from_raw(b));
        let expected = [a + b, a - b, -a, a * b, a * a, a * a + b * b];
        assert_eq!(results.map(&from_raw), expected, "warp: {a:?} and {b:?}");
    }
}

pub fn scalar_field(stream: &Stream) {
    let top = u64::from_str_radix(&Scalar::MODULUS[2..18], 16).unwrap();
    let from_raw = |l| Scalar::from(blst_fr { l });
    check_field(stream, "fr", &awkward_limbs(top), from_raw, |value| {
        blst_fr::from(value).l
    });
}

const FP_TOP: u64 = 0x1a01_11ea_397f_e69a;

/// blstrs does not name its coordinate fields, so they are taken from a sample of each.
fn converter<F: From<Raw>, Raw>(_sample: F) -> impl Fn(Raw) -> F {
    F::from
}

pub fn base_field(stream: &Stream) {
    let convert = converter(G1Affine::default().x());
    let from_raw = |l| convert(blst_fp { l });
    check_field(stream, "fp", &awkward_limbs(FP_TOP), from_raw, |value| {
        blst_fp::from(value).l
    });
}

pub fn extension_field(stream: &Stream) {
    let parts = awkward_limbs(FP_TOP);
    let raw: Vec<_> = (0..parts.len())
        .map(|i| [parts[i], parts[i * i % 7]])
        .collect();
    let convert = converter(G2Affine::default().x());
    let from_raw = |parts: [[u64; 6]; 2]| {
        let fp = parts.map(|l| blst_fp { l });
        convert(blst_fp2 { fp })
    };
    check_field(stream, "fp2", &raw, from_raw, |value| {
        blst_fp2::from(value).fp.map(|part| part.l)
    });
}

fn check_additions<G: Curve>(stream: &Stream, name: &str) {
    let mut points = vec![G::identity()];
    for scalar in random_scalars(3, 2) {
        let point = G::generator() * scalar;
        points.extend([point, -point, point.double()].map(|point| point.to_affine()));
    }
    let pairs = all_pairs(&points);
    let results: Vec<[G::Curve; 4]> = probe(stream, name, &pairs).unwrap();
    for (index, ((a, b), results)) in pairs.into_iter().zip(results).enumerate() {
        let (a, b) = (a.to_curve(), b.to_curve());
        assert_eq!(
            results,
            [a + b, a + b, a.double(), a * Scalar::from(index as u64)]
        );
    }
}

pub fn g1_additions(stream: &Stream) {
    check_additions::<G1Affine>(stream, "g1");
}

pub fn g2_additions(stream: &Stream) {
    check_additions::<G2Affine>(stream, "g2");
}
