//! Making a test key's points on a GPU, as multiples of the generators.

use blstrs::{G1Affine, G2Affine, Scalar};
use tenfold_kernels::points::{self, Generator, Target};
use tenfold_kernels::{Buffer, Curve, Gpu, Pinned, Stream};

use super::key::Destination;
use crate::error::Result;
use crate::key::Logarithms;
use crate::scheme::{Group, Scheme};

/// Each buffer has room for the longest [`Logarithms`], in either group.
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
    pub fn new(gpu: &Gpu, scheme: &Scheme) -> Result<Generators> {
        let stream = Stream::new(gpu)?;
        let [in_g1, in_g2] = [Group::G1, Group::G2].map(|group| scheme.longest_query(group));
        let longest = in_g1.max(in_g2).min(Logarithms::MAX_POINTS);
        let bytes = longest * G2Affine::BYTES;
        Ok(Generators {
            g1: Generator::new(&stream, in_g1)?,
            g2: Generator::new(&stream, in_g2)?,
            scalars: Buffer::new(gpu, longest)?,
            points: Buffer::new(gpu, bytes)?,
            encoded: Buffer::new(gpu, bytes)?,
            on_host: Pinned::new(gpu, bytes)?,
            stream,
        })
    }

    /// Makes the points, and gives them as a key file holds them.
    pub fn encode(&mut self, logs: &Logarithms) -> Result<&[u8]> {
        match logs.query.group {
            Group::G1 => self.encode_with(&self.g1, logs)?,
            Group::G2 => self.encode_with(&self.g2, logs)?,
        }
        let bytes = logs.query.bytes(logs.scalars.len());
        self.stream
            .receive(self.encoded.slice(..bytes), &mut self.on_host)?;
        Ok(&self.on_host.wait()?[..bytes])
    }

    /// Makes the points where `to` wants them, and waits, so that any stream may use them.
    pub(super) fn place(&self, logs: &Logarithms, to: &impl Destination) -> Result<()> {
        match logs.query.group {
            Group::G1 => self.multiply(&self.g1, logs, to.target(logs.query, logs.first)),
            Group::G2 => self.multiply(&self.g2, logs, to.target(logs.query, logs.first)),
        }
    }

    fn encode_with<G: Curve>(&self, generator: &Generator<G>, logs: &Logarithms) -> Result<()> {
        let bytes = logs.scalars.len() * G::BYTES;
        let (made, encoded) = (
            self.points.slice(..bytes).cast(),
            self.encoded.slice(..bytes),
        );
        self.multiply(generator, logs, Target::start_of(made))?;
        Ok(points::encode(&self.stream, made, encoded)?)
    }

    fn multiply<G: Curve>(
        &self,
        generator: &Generator<G>,
        logs: &Logarithms,
        target: Target<'_, G>,
    ) -> Result<()> {
        let scalars = self.scalars.slice(..logs.scalars.len());
        self.stream.write(&logs.scalars, scalars)?;
        generator.multiply(&self.stream, scalars, target)?;
        Ok(self.stream.wait()?)
    }
}
