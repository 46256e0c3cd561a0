//! Making a key's points with the card: from a file, which it converts and checks, or from a seed.

use blstrs::{G1Affine, G2Affine};
use tenfold_kernels::points::{Target, decode};
use tenfold_kernels::rows::NONE;
use tenfold_kernels::{Buffer, Curve, Pinned, Stream, View};

use super::generators::Generators;
use crate::Progress;
use crate::error::{InFile, KeyFault, Result};
use crate::key::{KeyFile, KeySource, Layout, ProvingKey, Query, Trapdoor, VerifyingKey};

/// Where the points go, a run at a time.
pub(super) trait Destination {
    /// The place on the card for the run that starts at point `first`.
    fn target<G: Curve>(&self, query: Query, first: usize) -> Target<'_, G>;

    /// Told that the stream's work so far makes `count` points there.
    fn made(&mut self, stream: &Stream, query: Query, first: usize, count: usize) -> Result<()>;
}

pub(super) fn make_points(
    stream: &Stream,
    key: &ProvingKey,
    to: &mut impl Destination,
    progress: Progress<'_>,
) -> Result<VerifyingKey> {
    let layout = key.layout();
    match key.source() {
        KeySource::File(path) => {
            let (verifying_key, file) = KeyFile::open(path, layout, progress)?;
            let mut reader = Reader::new(stream, file, layout)?;
            for query in Query::ALL {
                match query {
                    Query::B2 => reader.read::<G2Affine>(query, to)?,
                    _ => reader.read::<G1Affine>(query, to)?,
                }
            }
            Ok(verifying_key)
        }
        KeySource::TestSeed(seed) => {
            let generators = Generators::new(stream.gpu(), layout)?;
            Trapdoor::new(seed).expand(key.pce(), layout, progress, |run| {
                match run.query {
                    Query::B2 => generators.place_g2(&run, to.target(run.query, run.first))?,
                    _ => generators.place_g1(&run, to.target(run.query, run.first))?,
                }
                to.made(stream, run.query, run.first, run.scalars.len())
            })
        }
    }
}

/// A whole key on the card. H is in the order of the quotient's coefficients, which is bit-reversed,
/// and ends with the identity so that it fills the domain.
pub(super) struct CardKey(Vec<Buffer<u8>>);

impl CardKey {
    pub fn load(
        stream: &Stream,
        key: &ProvingKey,
        progress: Progress<'_>,
    ) -> Result<(VerifyingKey, CardKey)> {
        let layout = key.layout();
        let buffers = Query::ALL.map(|query| Buffer::new(stream.gpu(), layout.query_bytes(query)));
        let mut points = CardKey(
            buffers
                .into_iter()
                .collect::<tenfold_kernels::Result<_>>()?,
        );
        let h = points.points::<G1Affine>(Query::H);
        stream.fill(h.slice(layout.points(Query::H)..), 0)?;
        let verifying_key = make_points(stream, key, &mut points, progress)?;
        stream.wait()?;
        Ok((verifying_key, points))
    }

    pub fn points<G: Curve>(&self, query: Query) -> View<'_, G> {
        assert_eq!(G::BYTES, query.point_bytes());
        self.0[query as usize].view().cast()
    }
}

impl Destination for CardKey {
    fn target<G: Curve>(&self, query: Query, first: usize) -> Target<'_, G> {
        Target {
            points: self.points(query),
            first,
            reversed: query == Query::H,
        }
    }

    fn made(&mut self, _: &Stream, _: Query, _: usize, _: usize) -> Result<()> {
        Ok(())
    }
}

/// Sends a file to the card as it is.
struct Reader<'a> {
    stream: &'a Stream,
    file: KeyFile<'a>,
    /// One is filled while the other is sent.
    staging: [Pinned<u8>; 2],
    bytes: Buffer<u8>,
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
        })
    }

    fn read<G: Curve>(&mut self, query: Query, to: &mut impl Destination) -> Result<()> {
        let pieces: Vec<_> = self.file.pieces(query).collect();
        let first_bad = self.stream.upload(&vec![NONE; pieces.len()])?;
        // The card counts from the start of the target, which may hold only one piece.
        let mut skipped = Vec::new();
        for (number, piece) in pieces.into_iter().enumerate() {
            let staging = &mut self.staging[number % 2];
            let bytes = self.bytes.slice(..piece.len() * G::BYTES);
            self.file
                .read(query, piece.start, &mut staging.wait()?[..bytes.len()])?;
            self.stream.send(staging, bytes)?;
            let target = to.target::<G>(query, piece.start);
            skipped.push(piece.start - target.first);
            decode(self.stream, bytes, target, first_bad.slice(number..))?;
            to.made(self.stream, query, piece.start, piece.len())?;
        }
        let mut faults = self.stream.read(first_bad.view())?.into_iter().zip(skipped);
        match faults.find(|&(index, _)| index != NONE) {
            None => Ok(()),
            Some((index, skipped)) => Err(KeyFault::BadPoint {
                array: query.name(),
                index: skipped + index as usize,
            })
            .in_file(self.file.path()),
        }
    }
}
