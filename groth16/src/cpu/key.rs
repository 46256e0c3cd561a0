//! Loading a key into host memory for the CPU prover: from a file, or from a test key's seed.

use blst::{blst_p1_affine, blst_p2_affine};
use blstrs::{G1Affine, G2Affine};
use rayon::prelude::*;

use super::Generators;
use super::points::Point;
use crate::Progress;
use crate::error::{InFile, Result};
use crate::key::{KeyFile, Origin, ProvingKey, Trapdoor, VerifyingKey, read_point};
use crate::scheme::{Group, Query};

/// One query's points.
pub(super) enum Points {
    G1(Vec<blst_p1_affine>),
    G2(Vec<blst_p2_affine>),
}

/// The points of each query, in the table's order.
pub(super) fn load(
    key: &ProvingKey,
    progress: Progress<'_>,
) -> Result<(VerifyingKey, Vec<Points>)> {
    let scheme = key.scheme();
    let allocate = |query: &Query| match query.group {
        Group::G1 => Points::G1(blank(query.points())),
        Group::G2 => Points::G2(blank(query.points())),
    };
    let mut all: Vec<_> = scheme.queries.iter().map(allocate).collect();
    let verifying_key = match key.origin() {
        Origin::File(path) => {
            let (verifying_key, file) = key.open(path, progress)?;
            for (query, points) in scheme.queries.iter().zip(&mut all) {
                match points {
                    Points::G1(points) => read::<G1Affine>(&file, query, points)?,
                    Points::G2(points) => read::<G2Affine>(&file, query, points)?,
                }
            }
            verifying_key
        }
        &Origin::TestSeed(seed) => {
            let Generators { g1, g2 } = Generators::new(scheme);
            Trapdoor::new(seed).expand(key.pce(), scheme, None, progress, |logs| {
                let range = logs.first..logs.first + logs.scalars.len();
                match &mut all[logs.query.index] {
                    Points::G1(points) => {
                        points[range].copy_from_slice(&g1.multiply(&logs.scalars))
                    }
                    Points::G2(points) => {
                        points[range].copy_from_slice(&g2.multiply(&logs.scalars))
                    }
                }
                Ok(())
            })?
        }
    };
    Ok((verifying_key, all))
}

/// Page faults are a large part of loading a key, so all threads write the new array.
fn blank<T: Copy + Default + Send>(len: usize) -> Vec<T> {
    rayon::iter::repeat_n(T::default(), len).collect()
}

fn read<G: Point>(file: &KeyFile<'_>, query: &Query, points: &mut [G::Raw]) -> Result<()> {
    let mut bytes = Vec::new();
    for range in KeyFile::ranges(query) {
        bytes.resize(query.bytes(range.len()), 0);
        file.read(query, range.start, &mut bytes)?;
        let items = (
            range.clone(),
            &mut points[range],
            bytes.par_chunks(G::BYTES),
        );
        let decode = |(index, point, bytes): (_, &mut G::Raw, _)| {
            read_point::<G>(bytes, query.name, index).map(|read| *point = read.raw())
        };
        items
            .into_par_iter()
            .try_for_each(decode)
            .in_file(file.path())?;
    }
    Ok(())
}
