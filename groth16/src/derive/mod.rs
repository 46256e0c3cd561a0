//! Deriving a key from a stock one, with no trapdoor. The manual's page on the derived key has the
//! formulas, with the same names.
//!
//! Nearly all the time goes to six NTTs of vectors of points. Such a vector stays in host memory,
//! as a key file would hold it, and the devices each take a piece of it at a time.

mod array;
mod check;
mod digest;
mod msm;
mod ntt;
mod partial;
mod points;
mod scalars;
mod source;
mod stages;
mod team;
mod transpose;

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use blstrs::Scalar;
use rayon::prelude::*;
use tenfold_kernels::derive::{self, Encoded};
use tenfold_pce::{Pce, Side, Witness};

use self::digest::Digest;
use self::partial::Partial;
use self::source::Source;
pub use self::source::audit_derived_key;
use self::stages::STAGES;
use self::team::{Team, both};
use self::transpose::Transposed;
use crate::Progress;
use crate::backend::Backend;
use crate::error::{Error, InFile, Result};
use crate::key::write_frame;
use crate::memory::{Budget, require_host_memory};
use crate::scheme::Scheme;

/// The points in a piece. It fills the largest GPU ten times over, and leaves a vector of 2²⁷ enough
/// pieces for eight of them.
const PIECE: usize = 1 << 21;

/// A derived key that is being made.
///
/// The work goes to a file beside the target. If it is interrupted, another `Derivation` of the same
/// key goes on from the last of four stages that was finished. The result is the same on any devices.
pub struct Derivation<'a> {
    pce: &'a Pce,
    reference: &'a Witness,
    source: Source<'a>,
    target: &'a Path,
    partial: Partial,
    team: Team<'a>,
    /// A, B and C.
    matrices: Vec<Transposed<'a>>,
}

impl<'a> Derivation<'a> {
    /// Prepares to derive the file `target` from the `.params` file `source`. It fails now if the
    /// source is for another circuit, or if a device, the host or the disk is too small.
    ///
    /// # Panics
    /// If there is no device.
    pub fn new(
        source: &'a Path,
        target: &'a Path,
        pce: &'a Pce,
        reference: &'a Witness,
        devices: &'a [(Backend, Budget)],
    ) -> Result<Derivation<'a>> {
        assert!(!devices.is_empty());
        reference.check_shape(pce)?;
        let (source, size) = (
            Source::open(source, Scheme::stock(pce))?,
            1 << pce.log_domain(),
        );
        // Even a small vector is cut into a piece for each thread.
        let piece = PIECE
            .min(size / (2 * devices.len()).next_power_of_two())
            .max(1);
        let team = Team { devices, piece };

        let matrices = Side::ALL.par_iter().map(|&side| Transposed::new(pce, side));
        let matrices: Vec<_> = matrices.collect();
        let largest = matrices
            .iter()
            .map(Transposed::piece)
            .fold(2 * piece, usize::max);
        let on_gpu = derive::Points::bytes(largest).max(msm::bytes(piece));
        let on_gpu = on_gpu.max(scalars::bytes(pce.log_domain()));
        // The vector of E is being written while that of G is computed. No later stage has more.
        let on_host = (2 * size + team.threads() * largest / 2) * size_of::<Encoded>();
        tracing::debug!(on_gpu, on_host, "the bytes of memory that deriving needs");
        team.require(on_gpu)?;
        require_host_memory(on_host)?;

        let mut inputs = blake3::Hasher::new();
        inputs.update(&source.verifying_key.to_bytes());
        inputs.update(&pce.digest()).update(&reference.to_bytes());
        Ok(Derivation {
            partial: Partial::open(target, Scheme::derived(pce), inputs.finalize())?,
            pce,
            reference,
            source,
            target,
            team,
            matrices,
        })
    }

    /// Computes the key's new points. `progress` counts work, in no particular unit.
    pub fn compute(&self, progress: Progress<'_>) -> Result<()> {
        let done = self.partial.resume(STAGES.len())?;
        if done > 0 {
            tracing::info!("resuming after stage {done} of {}", STAGES.len());
        }
        (self.run_stages(done, progress)).map_err(|error| self.explain(error))
    }

    /// Completes the file after [`compute`](Self::compute), checks it against its source, and only
    /// then gives it its name. Returns its digest in the form of Filecoin's list of keys: the first
    /// 16 bytes of its BLAKE2b-512, in hexadecimal.
    pub fn finish(self, progress: Progress<'_>) -> Result<String> {
        let (partial, key) = (&self.partial, &self.source.verifying_key);
        write_frame(
            &partial.file,
            &partial.scheme,
            self.pce,
            key,
            Some(self.reference),
        )
        .in_file(&partial.path)?;
        // One core takes longer over the digest than the others do over everything else.
        let mut digest = Digest::new(partial, progress);
        let complete = || {
            both(
                || self.copy_unchanged(),
                || digest.read_to(partial.offset("a", 0)),
            )?;
            both(|| partial.sync(), || digest.read_to(partial.len()))
        };
        both(|| self.check(), complete).map_err(|error| self.explain(error))?;
        partial.finish(self.target)?;
        Ok(digest.finish())
    }

    /// Copies the queries that both forms of key have.
    fn copy_unchanged(&self) -> Result<()> {
        let partial = &self.partial;
        ["a", "b_g2"].into_iter().try_for_each(|name| {
            self.source.read(name, |first, bytes| {
                (partial
                    .file
                    .write_all_at(bytes, partial.offset(name, first)))
                .in_file(&partial.path)
            })
        })
    }

    /// A wrong point or a failed check may be the source's fault. If it is not, nothing that has been
    /// computed can be trusted.
    fn explain(&self, error: Error) -> Error {
        if !matches!(error, Error::WrongDerivation) {
            return error;
        }
        let read = |name| self.source.read(name, |_, _| Ok(()));
        let path = &self.partial.path;
        let cause =
            (read("h").and_then(|()| read("l"))).and_then(|()| fs::remove_file(path).in_file(path));
        cause.err().unwrap_or(error)
    }

    /// `a₀` or `b₀`.
    fn reference_rows(&self, side: Side) -> Result<Vec<Scalar>> {
        Ok(self.pce.evaluate(side, self.reference)?)
    }
}
