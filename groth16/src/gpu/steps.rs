//! Running a scheme's steps on a GPU, from the witness to the domain's scalars.

use std::sync::Arc;

use blstrs::Scalar;
use tenfold_kernels::ntt::{GpuNtt, GpuTransform};
use tenfold_kernels::{Buffer, Result, Stream, View};
use tenfold_pce::Side;

use super::circuit::Target;
use super::stopwatch::Stopwatch;
use crate::scheme::{Scheme, Step, Vector};

/// The tables of the steps' transforms.
pub(super) struct Steps {
    scheme: Arc<Scheme>,
    ntt: GpuNtt,
    /// One for each of [`Scheme::transforms`].
    transforms: Vec<GpuTransform>,
}

impl Steps {
    pub fn new(stream: &Stream, scheme: &Arc<Scheme>) -> Result<Steps> {
        let ntt = GpuNtt::new(stream, scheme.log_domain)?;
        let transforms = scheme.transforms().map(|&it| ntt.prepare(stream, it));
        Ok(Steps {
            scheme: scheme.clone(),
            transforms: transforms.collect::<Result<_>>()?,
            ntt,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(scheme: &Scheme) -> usize {
        GpuNtt::bytes(scheme.log_domain, scheme.transforms())
    }

    /// Enqueues the steps, and gives the vector that will hold the domain's scalars.
    ///
    /// `evaluate` stores the rows of matrices in vectors. It gets consecutive steps together, so
    /// that it can go through the witness once for them all.
    pub fn enqueue<'a>(
        &self,
        stream: &Stream,
        vectors: &'a [Buffer<Scalar>; 2],
        stopwatch: &mut Stopwatch,
        mut evaluate: impl FnMut(&[(Side, Target<'a>)], &mut Stopwatch) -> Result<()>,
    ) -> Result<View<'a, Scalar>> {
        let mut transforms = self.transforms.iter();
        let view = |vector: Vector| vectors[vector as usize].view();
        for (stage, steps) in self.scheme.stages() {
            let mut rows = Vec::new();
            for step in steps {
                match *step {
                    Step::Rows(vector, side, store) => {
                        let (values, store) = (view(vector), store.map(view));
                        rows.push((side, Target { values, store }));
                    }
                    Step::Ntt(vector, _, fused) => {
                        let transform = transforms.next().expect("each one was prepared");
                        (self.ntt).run_fused(stream, transform, view(vector), fused.map(view))?;
                    }
                }
            }
            if !rows.is_empty() {
                evaluate(&rows, stopwatch)?;
            }
            stopwatch.end_stage(stream, stage)?;
        }
        Ok(view(Vector::Output))
    }
}
