//! The prover on a GPU. The key and the PCE stay on the card, so a proof needs only the packed
//! witness, and gives back only the totals of its MSMs' windows.

mod circuit;
mod generators;
mod key;
mod queries;
mod slot;

use std::sync::{Mutex, MutexGuard, PoisonError};

use blstrs::{G1Affine, G2Affine, Scalar};
use tenfold_kernels::msm::{Buckets, Plan, Subset};
use tenfold_kernels::ntt::Quotient;
use tenfold_kernels::{Buffer, Gpu, Stream, rows};
use tenfold_pce::{Pce, Side, Witness};

use self::circuit::Circuit;
pub(crate) use self::generators::Generators;
use self::key::Key;
use self::queries::{Shape, WitnessQuery};
use self::slot::Slot;
use crate::Progress;
use crate::error::Result;
use crate::key::{KeySource, Layout, VerifyingKey};
use crate::proof::Sums;
use crate::timings::{Stage, Timings};

pub(crate) struct GpuProver {
    circuit: Circuit,
    quotient: Quotient,
    h: Buffer<G1Affine>,
    l: WitnessQuery<G1Affine>,
    a: WitnessQuery<G1Affine>,
    b_g1: WitnessQuery<G1Affine>,
    b_g2: WitnessQuery<G2Affine>,
    shape: Shape,
    /// Proofs share one workspace, so each is put on its stream whole.
    workspace: Mutex<Workspace>,
    slots: Vec<Mutex<Slot>>,
}

/// The plans of the MSMs over the quotient, over all full-width values, and over those in B.
#[derive(Clone, Copy)]
struct Plans {
    h: Plan,
    wide: Plan,
    b: Plan,
}

struct Workspace {
    stream: Stream,
    vectors: [Buffer<Scalar>; 2],
    b_scalars: Buffer<Scalar>,
    h: Buckets,
    wide: Buckets,
    b: Buckets,
    subset: Subset,
}

impl GpuProver {
    /// The proofs that can be under way at once.
    pub const SLOTS: usize = 2;

    pub fn new(
        gpu: &Gpu,
        source: KeySource<'_>,
        pce: &Pce,
        layout: &Layout,
        progress: Progress<'_>,
    ) -> Result<(VerifyingKey, GpuProver)> {
        let stream = Stream::new(gpu)?;
        let circuit = Circuit::new(&stream, pce)?;
        let shape = Shape::new(&stream, pce, layout)?;
        let domain = 1 << layout.log_domain;
        let plans = Plans {
            h: Plan::new(domain),
            wide: Plan::new(circuit.wide_values()),
            b: Plan::new(shape.b_values.view().len()),
        };
        // Working memory comes before the key, so that a small card is refused at once.
        let slot = |_| Slot::new(gpu, &circuit, plans).map(Mutex::new);
        let slots = (0..Self::SLOTS).map(slot).collect::<Result<_>>()?;
        let workspace = Workspace {
            vectors: [Buffer::new(gpu, domain)?, Buffer::new(gpu, domain)?],
            b_scalars: Buffer::new(gpu, shape.b_values.view().len())?,
            h: Buckets::new::<G1Affine>(gpu, plans.h)?,
            wide: Buckets::new::<G1Affine>(gpu, plans.wide)?,
            b: Buckets::new::<G2Affine>(gpu, plans.b)?,
            subset: Subset::new(gpu, circuit.words())?,
            stream,
        };
        let stream = &workspace.stream;
        let (verifying_key, key) = Key::load(stream, source, pce, layout, progress)?;
        let [h, l, a, b_g1] = key.g1;
        let prover = GpuProver {
            circuit,
            quotient: Quotient::new(stream, layout.log_domain)?,
            h,
            l: WitnessQuery::new(stream, l, &shape.l)?,
            a: WitnessQuery::new(stream, a, &shape.a)?,
            b_g1: WitnessQuery::new(stream, b_g1, &shape.b)?,
            b_g2: WitnessQuery::new(stream, key.g2, &shape.b)?,
            shape,
            workspace: Mutex::new(workspace),
            slots,
        };
        Ok((verifying_key, prover))
    }

    pub fn sums(&self, witness: &Witness) -> Result<(Sums, Timings)> {
        let idle = self.slots.iter().find_map(|slot| slot.try_lock().ok());
        let mut slot = idle.unwrap_or_else(|| lock(&self.slots[0]));
        slot.upload(witness)?;
        {
            let workspace = lock(&self.workspace);
            slot.begin(&workspace.stream)?;
            self.enqueue_quotient(&workspace, &mut slot)?;
            self.enqueue_bits(&workspace, &mut slot)?;
            self.enqueue_wide(&workspace, &mut slot)?;
            slot.download(&workspace.stream)?;
        }
        slot.finish()
    }

    fn enqueue_quotient(&self, workspace: &Workspace, slot: &mut Slot) -> Result<()> {
        let stream = &workspace.stream;
        let [first, second] = workspace.vectors.each_ref().map(Buffer::view);
        self.circuit
            .evaluate(stream, Side::A, &slot.witness, first)?;
        self.circuit
            .evaluate(stream, Side::B, &slot.witness, second)?;
        slot.end_stage(stream, Stage::Rows)?;
        self.quotient.to_coset(stream, first)?;
        self.quotient.to_coset(stream, second)?;
        self.quotient.product(stream, first, second)?;
        slot.end_stage(stream, Stage::Ntt)?;
        self.circuit
            .evaluate(stream, Side::C, &slot.witness, second)?;
        slot.end_stage(stream, Stage::Rows)?;
        self.quotient.finish(stream, first, second)?;
        slot.end_stage(stream, Stage::Ntt)?;

        workspace.h.sort(stream, second)?;
        slot.end_stage(stream, Stage::HSort)?;
        workspace.h.accumulate(stream, self.h.view())?;
        slot.end_stage(stream, Stage::HAccumulate)?;
        workspace.h.weigh::<G1Affine>(stream, slot.h.windows())?;
        slot.end_stage(stream, Stage::HWeigh)
    }

    fn enqueue_bits(&self, workspace: &Workspace, slot: &mut Slot) -> Result<()> {
        let Workspace { stream, subset, .. } = workspace;
        let bits = slot.witness.bits.view();
        subset.select(stream, bits, &self.shape.l.bits)?;
        subset.sum(stream, self.l.all.view(), slot.l.bits())?;
        subset.select(stream, bits, &self.shape.a.bits)?;
        subset.sum(stream, self.a.all.view(), slot.a.bits())?;
        subset.select(stream, bits, &self.shape.b.bits)?;
        subset.sum(stream, self.b_g1.all.view(), slot.b_g1.bits())?;
        subset.sum(stream, self.b_g2.all.view(), slot.b_g2.bits())?;
        slot.end_stage(stream, Stage::BitSums)
    }

    fn enqueue_wide(&self, workspace: &Workspace, slot: &mut Slot) -> Result<()> {
        let Workspace {
            stream, wide, b, ..
        } = workspace;
        let (values, b_values) = (slot.witness.wide.view(), workspace.b_scalars.view());
        wide.sort(stream, values)?;
        self.l.sum_wide(stream, wide, slot.l.windows())?;
        self.a.sum_wide(stream, wide, slot.a.windows())?;
        rows::gather(stream, values, self.shape.b_values.view(), b_values)?;
        b.sort(stream, b_values)?;
        self.b_g1.sum_wide(stream, b, slot.b_g1.windows())?;
        self.b_g2.sum_wide(stream, b, slot.b_g2.windows())?;
        slot.end_stage(stream, Stage::WideSums)
    }
}

/// Every proof overwrites all that it reads, so what a panicking one left behind does no harm.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
