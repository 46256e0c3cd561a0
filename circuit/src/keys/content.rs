//! Checking that a key file is well formed. A test key has no published digest, so this is how
//! damage to it is found. For the ceremony's key, it says what the damage is.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bellperson::groth16::VerifyingKey;
use blstrs::{Bls12, G1Affine, G2Affine};
use rayon::prelude::*;

use super::error::{KeyError, damaged, unreadable};
use crate::spec::CircuitSpec;

const G1_BYTES: u64 = 96;
const G2_BYTES: u64 = 192;
/// Where a `.vk` file has its count of public inputs: after three points of each group.
const COUNT_OFFSET: usize = 864;
/// The arrays that follow the verifying key in a `.params` file, and the size of their points.
const QUERIES: [(&str, u64); 5] = [
    ("h", G1_BYTES),
    ("l", G1_BYTES),
    ("a", G1_BYTES),
    ("b_g1", G1_BYTES),
    ("b_g2", G2_BYTES),
];

/// The length of a `.vk` file: six points and a count, and then a G1 point for each public input.
pub(super) fn vk_bytes(circuit: CircuitSpec) -> u64 {
    COUNT_OFFSET as u64 + 4 + G1_BYTES * circuit.inputs() as u64
}

/// Recognises what a failed download leaves under a key's name, from the file's first bytes.
pub(super) fn refuse_placeholder(start: &[u8], path: &Path) -> Result<(), KeyError> {
    let start = &start[..start.len().min(64)];
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    match start {
        [] => Err(damaged(path, "it is empty")),
        _ if start.iter().all(is_text) => Err(damaged(path, "it is text, such as an error page")),
        _ => Ok(()),
    }
}

/// Parses the bytes of the circuit's `.vk` file, which is at `path`.
pub(super) fn parse_vk(
    bytes: &[u8],
    circuit: CircuitSpec,
    path: &Path,
) -> Result<VerifyingKey<Bls12>, KeyError> {
    refuse_placeholder(bytes, path)?;
    let (length, expected) = (bytes.len() as u64, vk_bytes(circuit));
    let reason = match read_vk(bytes) {
        Ok(key) if key.ic.len() != circuit.inputs() => format!(
            "it has {} inputs, and the {circuit} circuit has {}",
            key.ic.len(),
            circuit.inputs()
        ),
        Ok(key) if length == expected => return Ok(key),
        Ok(_) => format!("it goes on after the key's {expected} bytes"),
        Err(_) if length < expected => {
            format!("it is cut short, at {length} of {expected} bytes")
        }
        Err(error) => format!("it is damaged ({error})"),
    };
    Err(damaged(path, reason))
}

/// Reads a verifying key as bellperson does, except that the inputs' points need only be on the curve.
/// Checking their subgroup would take seconds for WindowPoSt, and no accident leaves a point on the
/// curve but outside it.
fn read_vk(mut bytes: &[u8]) -> io::Result<VerifyingKey<Bls12>> {
    let no_inputs = [0; 4];
    let fixed_part = (&mut bytes).take(COUNT_OFFSET as u64);
    let mut key = VerifyingKey::<Bls12>::read(fixed_part.chain(&no_inputs[..]))?;
    let (mut count, mut encoded) = ([0; 4], [0; G1_BYTES as usize]);
    bytes.read_exact(&mut count)?;
    for index in 0..u32::from_be_bytes(count) {
        bytes.read_exact(&mut encoded)?;
        let point = G1Affine::from_uncompressed_unchecked(&encoded).into_option();
        let off_curve = || io::Error::other(format!("input {index}'s point is not on the curve"));
        let point = point.filter(|point| *point != G1Affine::default());
        key.ic.push(point.ok_or_else(off_curve)?);
    }
    Ok(key)
}

/// A `.params` file that is as long as its own counts say.
pub(super) struct ParamsFile<'a> {
    file: File,
    path: &'a Path,
    arrays: Vec<Array>,
}

struct Array {
    name: &'static str,
    offset: u64,
    points: u64,
    point_bytes: u64,
}

impl<'a> ParamsFile<'a> {
    /// Reads only the counts, so it is quick for a file of any size.
    pub fn open(path: &'a Path, circuit: CircuitSpec) -> Result<Self, KeyError> {
        let file = File::open(path).map_err(unreadable(path))?;
        let length = file.metadata().map_err(unreadable(path))?.len();
        let (mut arrays, mut end) = (Vec::new(), vk_bytes(circuit));
        for (name, point_bytes) in QUERIES {
            let (mut count, offset) = ([0; 4], end + 4);
            if offset <= length {
                (file.read_exact_at(&mut count, end)).map_err(unreadable(path))?;
            }
            let points = u32::from_be_bytes(count).into();
            end = offset + points * point_bytes;
            if end > length {
                return Err(damaged(path, format!("it is cut short, at {length} bytes")));
            }
            if points == 0 {
                return Err(damaged(path, format!("its {name} has no points")));
            }
            arrays.push(Array {
                name,
                offset,
                points,
                point_bytes,
            });
        }
        Ok(Self { file, path, arrays })
    }

    /// Reads the whole file, and checks that every point is on its curve.
    pub fn check_points(&self) -> Result<(), KeyError> {
        const POINTS_AT_ONCE: u64 = 1 << 14;
        for array in &self.arrays {
            let starts = (0..array.points.div_ceil(POINTS_AT_ONCE)).into_par_iter();
            starts.map(|i| i * POINTS_AT_ONCE).try_for_each(|first| {
                let points = POINTS_AT_ONCE.min(array.points - first);
                let found = self.first_bad_point(array, first, points);
                match found.map_err(unreadable(self.path))? {
                    None => Ok(()),
                    Some(index) => Err(damaged(
                        self.path,
                        format!("point {index} of its {} is not on the curve", array.name),
                    )),
                }
            })?;
        }
        Ok(())
    }

    fn first_bad_point(&self, array: &Array, first: u64, points: u64) -> io::Result<Option<u64>> {
        let mut bytes = vec![0; (points * array.point_bytes) as usize];
        let offset = array.offset + first * array.point_bytes;
        self.file.read_exact_at(&mut bytes, offset)?;
        // These decoders check the curve's equation. They skip only the slow subgroup check.
        let g1 = |point| {
            G1Affine::from_uncompressed_unchecked(point)
                .is_none()
                .into()
        };
        let g2 = |point| {
            G2Affine::from_uncompressed_unchecked(point)
                .is_none()
                .into()
        };
        let found = match array.point_bytes {
            G1_BYTES => bytes.as_chunks().0.iter().position(g1),
            _ => bytes.as_chunks().0.iter().position(g2),
        };
        Ok(found.map(|index| first + index as u64))
    }
}
