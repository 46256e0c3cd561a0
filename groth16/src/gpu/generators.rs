//! Multiples of the generators on the card, for test keys.

use blstrs::{G1Affine, G2Affine, Scalar};
use tenfold_kernels::points::{self, Generator, Target};
use tenfold_kernels::{Buffer, Curve, Gpu, Pinned, Stream};

use crate::error::Result;
use crate::key::{Layout, Query, Run};

/// Each buffer has room for the longest run, in either group.
pub(crate) struct Generators {
    stream: Stream,
    g1: Generator<G1Affine>,
    g2: Generator<G2Affine>,
    scalars: Buffer<Scalar>,
    points: Buffer<u8>,
    encoded: Buffer<u8>,
    on_host: Pinned<u8>,
}

impl Generators {
    pub fn new(gpu: &Gpu, layout: &Layout) -> Result<Generators> {
        let stream = Stream::new(gpu)?;
        let longest = Query::ALL
            .map(|query| layout.points(query))
            .into_iter()
            .max();
        let longest = longest.unwrap_or(0).min(Run::MAX_POINTS);
        let bytes = longest * G2Affine::BYTES;
        Ok(Generators {
            g1: Generator::new(&stream, layout.points(Query::H))?,
            g2: Generator::new(&stream, layout.points(Query::B2))?,
            scalars: Buffer::new(gpu, longest)?,
            points: Buffer::new(gpu, bytes)?,
            encoded: Buffer::new(gpu, bytes)?,
            on_host: Pinned::new(gpu, bytes)?,
            stream,
        })
    }

    /// A run's points as a key file holds them.
    pub fn encode(&mut self, run: &Run) -> Result<&[u8]> {
        match run.query {
            Query::B2 => self.encode_with(&self.g2, run)?,
            _ => self.encode_with(&self.g1, run)?,
        }
        let bytes = run.scalars.len() * run.query.point_bytes();
        self.stream
            .receive(self.encoded.slice(..bytes), &mut self.on_host)?;
        Ok(&self.on_host.wait()?[..bytes])
    }

    pub(super) fn place_g1(&self, run: &Run, target: Target<'_, G1Affine>) -> Result<()> {
        self.place(&self.g1, run, target)
    }

    pub(super) fn place_g2(&self, run: &Run, target: Target<'_, G2Affine>) -> Result<()> {
        self.place(&self.g2, run, target)
    }

    fn encode_with<G: Curve>(&self, generator: &Generator<G>, run: &Run) -> Result<()> {
        let bytes = run.scalars.len() * G::BYTES;
        let made = self.points.slice(..bytes).cast::<G>();
        self.place(generator, run, Target::start_of(made))?;
        Ok(points::encode(
            &self.stream,
            made,
            self.encoded.slice(..bytes),
        )?)
    }

    /// Makes a run's points, and waits, so that any stream may use them.
    fn place<G: Curve>(
        &self,
        generator: &Generator<G>,
        run: &Run,
        target: Target<'_, G>,
    ) -> Result<()> {
        let scalars = self.scalars.slice(..run.scalars.len());
        self.stream.write(&run.scalars, scalars)?;
        generator.multiply(&self.stream, scalars, target)?;
        Ok(self.stream.wait()?)
    }
}
