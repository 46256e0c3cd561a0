//! The stages that are the same wherever the key is: the quotient, and the sums over full-width
//! values.

use blstrs::{G1Affine, G2Affine, Scalar};
use tenfold_kernels::msm::Buckets;
use tenfold_kernels::ntt::Quotient;
use tenfold_kernels::{Buffer, Curve, Event, Result, Spare, Stream, View, rows};
use tenfold_pce::{Pce, Side};

use super::circuit::Circuit;
use super::shape::Shape;
use super::slot::Slot;
use crate::key::Query;
use crate::timings::Stage;

/// Proofs share one workspace, and take turns on its stream.
pub(super) struct Workspace {
    pub stream: Stream,
    circuit: Circuit,
    quotient: Quotient,
    vectors: [Buffer<Scalar>; 2],
    /// The points of the full-width values, for each of [`Query::WITNESS`].
    wide_points: Vec<Buffer<u8>>,
    b_values: Buffer<u32>,
    b_scalars: Buffer<Scalar>,
    wide_buckets: Buckets,
    b_buckets: Buckets,
    /// B's sums over full-width values run here, beside the others. Small MSMs leave much of the
    /// card idle while they sort and weigh.
    beside: Stream,
    handover: Event,
}

impl Workspace {
    pub fn new(
        stream: Stream,
        pce: &Pce,
        shape: &Shape,
        wide_points: impl FnMut(Query) -> Result<Buffer<u8>>,
    ) -> Result<Workspace> {
        let gpu = stream.gpu();
        Ok(Workspace {
            circuit: Circuit::new(&stream, pce)?,
            quotient: Quotient::new(&stream, pce.log_domain())?,
            vectors: [
                Buffer::new(gpu, shape.domain)?,
                Buffer::new(gpu, shape.domain)?,
            ],
            wide_points: Query::WITNESS
                .into_iter()
                .map(wide_points)
                .collect::<Result<_>>()?,
            b_values: stream.upload(&shape.b_values)?,
            b_scalars: Buffer::new(gpu, shape.b_values.len())?,
            wide_buckets: Buckets::new::<G1Affine>(gpu, shape.plan(Query::L))?,
            b_buckets: Buckets::new::<G2Affine>(gpu, shape.plan(Query::B2))?,
            beside: Stream::new(gpu)?,
            handover: Event::new(gpu)?,
            stream,
        })
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(pce: &Pce, shape: &Shape) -> usize {
        let points = Query::WITNESS.map(|query| shape.wide(query).len() * query.point_bytes());
        Circuit::bytes(pce)
            + Quotient::bytes(pce.log_domain())
            + 2 * shape.domain * size_of::<Scalar>()
            + points.iter().sum::<usize>()
            + shape.b_values.len() * (size_of::<u32>() + size_of::<Scalar>())
            + Buckets::bytes::<G1Affine>(shape.plan(Query::L))
            + Buckets::bytes::<G2Affine>(shape.plan(Query::B2))
    }

    /// A vector that only [`enqueue_quotient`](Self::enqueue_quotient) uses.
    pub fn spare(&self) -> Spare {
        self.vectors[0].spare()
    }

    /// Gives the quotient's coefficients, in bit-reversed order.
    pub fn enqueue_quotient(&self, slot: &mut Slot) -> Result<View<'_, Scalar>> {
        let Workspace {
            stream,
            circuit,
            quotient,
            ..
        } = self;
        let [first, second] = self.vectors.each_ref().map(Buffer::view);
        circuit.evaluate(stream, Side::A, &slot.witness, first)?;
        circuit.evaluate(stream, Side::B, &slot.witness, second)?;
        slot.end_stage(stream, Stage::Rows)?;
        quotient.to_coset(stream, first)?;
        quotient.to_coset(stream, second)?;
        quotient.product(stream, first, second)?;
        slot.end_stage(stream, Stage::Ntt)?;
        circuit.evaluate(stream, Side::C, &slot.witness, second)?;
        slot.end_stage(stream, Stage::Rows)?;
        quotient.finish(stream, first, second)?;
        slot.end_stage(stream, Stage::Ntt)?;
        Ok(second)
    }

    /// The MSM of a run of the H query with its coefficients.
    pub fn enqueue_h(
        &self,
        buckets: &Buckets,
        (points, scalars): (View<'_, G1Affine>, View<'_, Scalar>),
        run: usize,
        slot: &mut Slot,
    ) -> Result<()> {
        let stream = &self.stream;
        buckets.sort(stream, scalars)?;
        slot.end_stage(stream, Stage::HSort)?;
        buckets.accumulate(stream, points)?;
        slot.end_stage(stream, Stage::HAccumulate)?;
        buckets.weigh::<G1Affine>(stream, slot.h.windows(run))?;
        slot.end_stage(stream, Stage::HWeigh)
    }

    pub fn enqueue_wide(&self, slot: &mut Slot) -> Result<()> {
        let (stream, beside) = (&self.stream, &self.beside);
        let (values, b_values) = (slot.witness.wide.view(), self.b_scalars.view());
        stream.record(&self.handover)?;
        beside.follow(&self.handover)?;

        let b = (beside, &self.b_buckets);
        rows::gather(beside, values, self.b_values.view(), b_values)?;
        self.b_buckets.sort(beside, b_values)?;
        self.sum_wide::<G2Affine>(Query::B2, b, slot.b_g2.windows(0))?;
        self.sum_wide::<G1Affine>(Query::B1, b, slot.b_g1.windows(0))?;
        beside.record(&self.handover)?;

        let wide = (stream, &self.wide_buckets);
        self.wide_buckets.sort(stream, values)?;
        self.sum_wide::<G1Affine>(Query::L, wide, slot.l.windows(0))?;
        self.sum_wide::<G1Affine>(Query::A, wide, slot.a.windows(0))?;
        stream.follow(&self.handover)?;
        slot.end_stage(stream, Stage::WideSums)
    }

    /// The MSM with the full-width values that `buckets` last sorted.
    fn sum_wide<G: Curve>(
        &self,
        query: Query,
        (stream, buckets): (&Stream, &Buckets),
        totals: View<'_, G::Curve>,
    ) -> Result<()> {
        let points = self.wide_points[query as usize - Query::L as usize].view();
        buckets.accumulate(stream, points.cast::<G>())?;
        buckets.weigh::<G>(stream, totals)
    }
}
