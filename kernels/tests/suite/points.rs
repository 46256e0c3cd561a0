//! Reading, writing, making and gathering points.

use blstrs::{G1Affine, G2Affine, Scalar};
use ff::Field;
use group::{Curve as _, UncompressedEncoding};
use tenfold_kernels::points::{Generator, Target, decode, encode};
use tenfold_kernels::rows::{NONE, gather};
use tenfold_kernels::{Buffer, Curve, Stream};

use super::random_scalars;

fn times_generator<G: Curve>(scalars: &[Scalar]) -> Vec<G> {
    scalars
        .iter()
        .map(|scalar| (G::generator() * scalar).to_affine())
        .collect()
}

fn bytes_of<G: UncompressedEncoding>(points: &[G]) -> Vec<u8> {
    points
        .iter()
        .flat_map(|point| point.to_uncompressed().as_ref().to_vec())
        .collect()
}

fn check_decoding<G: Curve + UncompressedEncoding>(stream: &Stream) {
    let points = times_generator::<G>(&random_scalars(6, 1));
    let read = |bytes: &[u8]| {
        let array = stream.upload(&[G::identity(); 8]).unwrap();
        let (bytes, first_bad) = (
            stream.upload(bytes).unwrap(),
            stream.upload(&[NONE]).unwrap(),
        );
        let target = Target {
            points: array.view(),
            first: 1,
            reversed: true,
        };
        decode(stream, bytes.view(), target, first_bad.view()).unwrap();
        (
            stream.read(array.view()).unwrap(),
            stream.read(first_bad.view()).unwrap()[0],
        )
    };
    let good = bytes_of(&points);
    let (array, first_bad) = read(&good);
    assert_eq!(first_bad, NONE);
    assert_eq!([4, 2, 6, 1, 5, 3].map(|place| array[place]), points[..]);

    // A wrong low bit in either coordinate, and each of the three flags.
    for (byte, bit) in [
        (G::BYTES / 2 - 1, 1),
        (G::BYTES - 1, 1),
        (0, 0x80),
        (0, 0x40),
        (0, 0x20),
    ] {
        let mut bytes = good.clone();
        bytes[2 * G::BYTES + byte] ^= bit;
        bytes[4 * G::BYTES + byte] ^= bit;
        assert_eq!(read(&bytes).1, 3);
    }
    assert_eq!(read(&vec![0; G::BYTES]).1, 1);
}

pub fn decoding(stream: &Stream) {
    check_decoding::<G1Affine>(stream);
    check_decoding::<G2Affine>(stream);
}

fn check_multiples<G: Curve + UncompressedEncoding>(stream: &Stream) {
    let mut scalars = random_scalars(19, 2);
    scalars[3..7].copy_from_slice(&[Scalar::ZERO, Scalar::ONE, -Scalar::ONE, Scalar::ZERO]);
    let points = Buffer::<G>::new(stream.gpu(), scalars.len()).unwrap();
    let bytes = Buffer::new(stream.gpu(), scalars.len() * G::BYTES).unwrap();
    let uploaded = stream.upload(&scalars).unwrap();
    let generator = Generator::new(stream, scalars.len()).unwrap();
    generator
        .multiply(stream, uploaded.view(), Target::start_of(points.view()))
        .unwrap();
    encode(stream, points.view(), bytes.view()).unwrap();
    let expected = times_generator::<G>(&scalars);
    assert_eq!(stream.read(points.view()).unwrap(), expected);
    assert_eq!(stream.read(bytes.view()).unwrap(), bytes_of(&expected));
}

pub fn multiples(stream: &Stream) {
    check_multiples::<G1Affine>(stream);
    check_multiples::<G2Affine>(stream);
}

pub fn gathering(stream: &Stream) {
    let points = times_generator::<G1Affine>(&random_scalars(3, 3));
    let (source, listed) = (
        stream.upload(&points).unwrap(),
        stream.upload(&[2, NONE, 0, 2]).unwrap(),
    );
    let target = Buffer::new(stream.gpu(), 4).unwrap();
    gather(stream, source.view(), listed.view(), target.view()).unwrap();
    let expected = [points[2], G1Affine::default(), points[0], points[2]];
    assert_eq!(stream.read(target.view()).unwrap(), expected);
}
