//! Bringing a key's points onto the card.

use blstrs::{G1Affine, G2Affine};
use tenfold_kernels::points::{Target, decode};
use tenfold_kernels::rows::NONE;
use tenfold_kernels::{Buffer, Curve, Pinned, Stream};
use tenfold_pce::Pce;

use super::generators::Generators;
use crate::Progress;
use crate::error::{InFile, KeyFault, Result};
use crate::key::{KeyFile, KeySource, Layout, Query, Trapdoor, VerifyingKey};

pub(super) struct Key {
    /// The H, L, A and B queries. H is in the order of the quotient's coefficients, which is
    /// bit-reversed, and ends with the identity so that it fills the domain.
    pub g1: [Buffer<G1Affine>; 4],
    pub g2: Buffer<G2Affine>,
}

impl Key {
    pub fn load(
        stream: &Stream,
        source: KeySource<'_>,
        pce: &Pce,
        layout: &Layout,
        progress: Progress<'_>,
    ) -> Result<(VerifyingKey, Key)> {
        let gpu = stream.gpu();
        let g1 = |query| Buffer::new(gpu, layout.points(query) + usize::from(query == Query::H));
        let key = Key {
            g1: [g1(Query::H)?, g1(Query::L)?, g1(Query::A)?, g1(Query::B1)?],
            g2: Buffer::new(gpu, layout.points(Query::B2))?,
        };
        stream.fill(key.g1[0].slice(layout.points(Query::H)..), 0)?;

        let verifying_key = match source {
            KeySource::File(path) => {
                let (verifying_key, file) = KeyFile::open(path, layout, progress)?;
                let mut reader = Reader::new(stream, file, layout)?;
                for (query, points) in Query::ALL.into_iter().zip(&key.g1) {
                    reader.read(query, points)?;
                }
                reader.read(Query::B2, &key.g2)?;
                verifying_key
            }
            KeySource::TestSeed(seed) => {
                let generators = Generators::new(gpu, layout)?;
                Trapdoor::new(seed).expand(pce, layout, progress, |run| match run.query {
                    Query::B2 => generators.place_g2(&run, target(&key.g2, run.query, run.first)),
                    query => {
                        generators.place_g1(&run, target(&key.g1[query as usize], query, run.first))
                    }
                })?
            }
        };
        Ok((verifying_key, key))
    }
}

fn target<G: Curve>(points: &Buffer<G>, query: Query, first: usize) -> Target<'_, G> {
    Target {
        points: points.view(),
        first,
        reversed: query == Query::H,
    }
}

/// Sends a file to the card as it is. The card converts and checks the points.
struct Reader<'a> {
    stream: &'a Stream,
    file: KeyFile<'a>,
    /// One is filled while the other is sent.
    staging: [Pinned<u8>; 2],
    bytes: Buffer<u8>,
    first_bad: Buffer<u32>,
}

impl<'a> Reader<'a> {
    fn new(stream: &'a Stream, file: KeyFile<'a>, layout: &Layout) -> Result<Reader<'a>> {
        let (gpu, size) = (
            stream.gpu(),
            KeyFile::PIECE_BYTES.min(layout.file_bytes() as usize),
        );
        Ok(Reader {
            stream,
            file,
            staging: [Pinned::new(gpu, size)?, Pinned::new(gpu, size)?],
            bytes: Buffer::new(gpu, size)?,
            first_bad: stream.upload(&[NONE])?,
        })
    }

    fn read<G: Curve>(&mut self, query: Query, points: &Buffer<G>) -> Result<()> {
        for (number, piece) in self.file.pieces(query).enumerate() {
            let staging = &mut self.staging[number % 2];
            let bytes = self.bytes.slice(..piece.len() * G::BYTES);
            self.file
                .read(query, piece.start, &mut staging.wait()?[..bytes.len()])?;
            self.stream.send(staging, bytes)?;
            decode(
                self.stream,
                bytes,
                target(points, query, piece.start),
                self.first_bad.view(),
            )?;
        }
        match self.stream.read(self.first_bad.view())?[0] {
            NONE => Ok(()),
            index => Err(KeyFault::BadPoint {
                array: query.name(),
                index: index as usize,
            })
            .in_file(self.file.path()),
        }
    }
}
