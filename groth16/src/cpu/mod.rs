//! The prover on the CPU: rayon, and blst's Pippenger.

mod buckets;
mod generators;
mod ntt;
mod points;

use blstrs::{G1Affine, G2Affine, Scalar};
use group::Group;
use rayon::prelude::*;
use tenfold_pce::{Density, Pce, Side, Witness};

pub(crate) use self::generators::Generators;
use self::ntt::Quotient;
use self::points::Point;
use crate::Progress;
use crate::error::{InFile, Result};
use crate::key::{KeyFile, KeySource, Layout, Query, Trapdoor, VerifyingKey, read_point};
use crate::proof::Sums;
use crate::timings::{Stage, Timings};

pub(crate) struct CpuProver {
    layout: Layout,
    quotient: Quotient,
    /// The H, L, A and B queries.
    g1: [Vec<<G1Affine as Point>::Raw>; 4],
    g2: Vec<<G2Affine as Point>::Raw>,
}

impl CpuProver {
    pub fn new(
        source: KeySource<'_>,
        pce: &Pce,
        layout: Layout,
        progress: Progress<'_>,
    ) -> Result<(VerifyingKey, CpuProver)> {
        let g1_queries = [Query::H, Query::L, Query::A, Query::B1];
        let mut g1 = g1_queries.map(|query| blank(layout.points(query)));
        let mut g2 = blank(layout.points(Query::B2));
        let key = match source {
            KeySource::File(path) => {
                let (key, file) = KeyFile::open(path, &layout, progress)?;
                for (query, points) in g1_queries.into_iter().zip(&mut g1) {
                    read::<G1Affine>(&file, query, points)?;
                }
                read::<G2Affine>(&file, Query::B2, &mut g2)?;
                key
            }
            KeySource::TestSeed(seed) => {
                let generators = Generators::new(&layout);
                Trapdoor::new(seed).expand(pce, &layout, progress, |run| {
                    let place = run.first..run.first + run.scalars.len();
                    match run.query {
                        Query::B2 => {
                            g2[place].copy_from_slice(&generators.g2.multiply(&run.scalars))
                        }
                        query => {
                            let points = generators.g1.multiply(&run.scalars);
                            g1[query as usize][place].copy_from_slice(&points);
                        }
                    }
                    Ok(())
                })?
            }
        };
        let prover = CpuProver {
            quotient: Quotient::new(layout.log_domain),
            layout,
            g1,
            g2,
        };
        Ok((key, prover))
    }

    pub fn sums(&self, pce: &Pce, witness: &Witness) -> Result<(Sums, Timings)> {
        let mut timings = Timings::default();
        let [a, b, c] = timings.measure(Stage::Rows, || {
            Side::ALL.map(|side| pce.evaluate(side, witness))
        });
        let (a, b, c) = (a?, b?, c?);
        let h = timings.measure(Stage::Ntt, || self.quotient.coefficients(a, b, c));

        let [h_query, l_query, a_query, b_query] = &self.g1;
        let Layout { l, a, b, .. } = &self.layout;
        let h = timings.measure(Stage::HAccumulate, || {
            buckets::msm::<G1Affine>(h_query, &h[..h_query.len()])
        });
        let mut assignment = Assignment {
            pce,
            witness,
            timings: &mut timings,
        };
        let sums = Sums {
            h,
            l: assignment.sum::<G1Affine>(l_query, l),
            a: assignment.sum::<G1Affine>(a_query, a),
            b_g1: assignment.sum::<G1Affine>(b_query, b),
            b_g2: assignment.sum::<G2Affine>(&self.g2, b),
        };
        Ok((sums, timings))
    }
}

/// Touching fresh pages is a large part of loading a key, so all threads do it.
fn blank<T: Copy + Default + Send>(len: usize) -> Vec<T> {
    rayon::iter::repeat_n(T::default(), len).collect()
}

fn read<G: Point>(file: &KeyFile<'_>, query: Query, points: &mut [G::Raw]) -> Result<()> {
    let mut bytes = Vec::new();
    for piece in file.pieces(query) {
        bytes.resize(piece.len() * G::BYTES, 0);
        file.read(query, piece.start, &mut bytes)?;
        let items = (
            piece.clone(),
            &mut points[piece],
            bytes.par_chunks(G::BYTES),
        );
        let decode = |(index, point, bytes): (_, &mut G::Raw, _)| {
            read_point::<G>(bytes, query.name(), index).map(|read| *point = read.raw())
        };
        items
            .into_par_iter()
            .try_for_each(decode)
            .in_file(file.path())?;
    }
    Ok(())
}

struct Assignment<'a> {
    pce: &'a Pce,
    witness: &'a Witness,
    timings: &'a mut Timings,
}

impl Assignment<'_> {
    /// The MSM of a query with the witness: a plain sum for the bits, and Pippenger for the rest.
    fn sum<G: Point>(&mut self, query: &[G::Raw], density: &Density) -> G::Curve {
        let segments = || self.witness.segments().iter().enumerate();
        let bits = self.timings.measure(Stage::BitSums, || {
            segments().fold(G::Curve::identity(), |sum, (index, segment)| {
                let mut chosen = Vec::new();
                for (&bits, (mask, first)) in segment.bits().iter().zip(density.words(index)) {
                    let with_point = (0..64).filter(|bit| mask >> bit & 1 == 1);
                    let set = with_point
                        .zip(&query[first..])
                        .filter(|(bit, _)| bits >> bit & 1 == 1);
                    chosen.extend(set.map(|(_, point)| *point));
                }
                sum + G::sum(&chosen)
            })
        });
        let wide = self.timings.measure(Stage::WideSums, || {
            let terms = segments().flat_map(|(index, segment)| {
                let values = self.pce.tile(index).wide().zip(segment.wide());
                values.filter_map(move |(slot, &value)| {
                    Some((query[density.position(index, slot)?], value))
                })
            });
            let (points, scalars): (Vec<_>, Vec<Scalar>) = terms.unzip();
            G::msm(&points, &scalars)
        });
        bits + wide
    }
}
