//! The points that a GPU gives back for one proof, and adding them up on the host.
//!
//! A query may be summed in several chunks. A domain query gives a total for each window of each
//! chunk's MSM. A witness query gives a total for each window of its one MSM over the full-width
//! values, and then each chunk's sum over the bits. The dense prover has one MSM for each query.

use blstrs::{G1Projective, G2Projective};
use tenfold_kernels::msm::Plan;
use tenfold_kernels::{Buffer, Curve, Gpu, Pinned, Plain, Result, Stream, View};

use super::wide::WideLayout;
use crate::scheme::{Group, Query, Scheme, Sum};

/// Where each query's results are. There is one array for each group.
#[derive(Clone)]
pub(super) struct ResultLayout {
    places: Vec<Place>,
    /// The lengths of the arrays of G1 and of G2.
    lengths: [usize; 2],
}

#[derive(Clone, Copy)]
struct Place {
    group: Group,
    first: usize,
    plan: Plan,
    msms: usize,
    bit_sums: usize,
}

impl Place {
    fn windows(&self) -> usize {
        self.msms * self.plan.windows()
    }

    fn sum<P: group::Group>(&self, array: &[P]) -> P {
        let (windows, rest) = array[self.first..].split_at(self.windows());
        let msms = windows.chunks(self.plan.windows());
        let msms = msms.map(|totals| self.plan.combine(totals));
        msms.chain(rest[..self.bit_sums].iter().copied()).sum()
    }
}

impl ResultLayout {
    /// `domain_plan` is for one chunk of a domain query, and `chunks` counts a query's chunks.
    pub fn new(
        scheme: &Scheme,
        wide: &WideLayout,
        domain_plan: Plan,
        chunks: impl Fn(&Query) -> usize,
    ) -> Self {
        ResultLayout::of(scheme, |query| match query.variables() {
            None => (domain_plan, chunks(query), 0),
            Some(_) => (wide.plan(query), 1, chunks(query)),
        })
    }

    /// Room for one MSM for each query, with whichever plan [`Results::expect`] is given.
    pub fn for_any_plans(scheme: &Scheme) -> Self {
        ResultLayout::of(scheme, |_| (Plan::with_windows(0, Plan::MAX_WINDOWS), 1, 0))
    }

    /// `shape` gives a query's plan, its number of MSMs and its number of sums over bits.
    fn of(scheme: &Scheme, shape: impl Fn(&Query) -> (Plan, usize, usize)) -> Self {
        let mut lengths = [0; 2];
        let place = |query: &Query| {
            let (plan, msms, bit_sums) = shape(query);
            let length = &mut lengths[query.group as usize];
            let place = Place {
                group: query.group,
                first: *length,
                plan,
                msms,
                bit_sums,
            };
            *length += place.windows() + bit_sums;
            place
        };
        let places = scheme.queries.iter().map(place).collect();
        ResultLayout { places, lengths }
    }

    /// The GPU memory that one proof's results take.
    pub fn bytes(&self) -> usize {
        let [g1, g2] = self.lengths;
        g1 * size_of::<G1Projective>() + g2 * size_of::<G2Projective>()
    }
}

/// One proof's results.
pub(super) struct Results {
    places: Vec<Place>,
    g1: Mirrored<G1Projective>,
    g2: Mirrored<G2Projective>,
}

/// An array on the GPU, and the host memory that it is downloaded to.
struct Mirrored<P> {
    on_gpu: Buffer<P>,
    on_host: Pinned<P>,
}

impl<P: Plain> Mirrored<P> {
    fn new(gpu: &Gpu, len: usize) -> Result<Mirrored<P>> {
        Ok(Mirrored {
            on_gpu: Buffer::new(gpu, len)?,
            on_host: Pinned::new(gpu, len)?,
        })
    }

    fn download(&mut self, stream: &Stream) -> Result<()> {
        stream.receive(self.on_gpu.view(), &mut self.on_host)
    }
}

impl Results {
    pub fn new(gpu: &Gpu, layout: &ResultLayout) -> Result<Results> {
        let [g1, g2] = layout.lengths;
        Ok(Results {
            places: layout.places.clone(),
            g1: Mirrored::new(gpu, g1)?,
            g2: Mirrored::new(gpu, g2)?,
        })
    }

    /// Sets the plan of a query's one MSM in the next proof. With `None` it has no MSM, and its sum
    /// is the identity.
    pub fn expect(&mut self, query: &Query, plan: Option<Plan>) {
        let place = &mut self.places[query.index];
        (place.plan, place.msms) = plan.map_or((place.plan, 0), |plan| (plan, 1));
    }

    /// Where one of a query's MSMs writes its windows' totals.
    pub fn windows<G: Curve>(&self, query: &Query, msm: usize) -> View<'_, G::Curve> {
        let place = &self.places[query.index];
        assert!(msm < place.msms);
        self.slice::<G>(place, msm * place.plan.windows(), place.plan.windows())
    }

    /// Where a chunk of a query writes its sum over the bits.
    pub fn bit_sum<G: Curve>(&self, query: &Query, chunk: usize) -> View<'_, G::Curve> {
        let place = &self.places[query.index];
        assert!(chunk < place.bit_sums);
        self.slice::<G>(place, place.windows() + chunk, 1)
    }

    fn slice<G: Curve>(&self, place: &Place, offset: usize, len: usize) -> View<'_, G::Curve> {
        assert_eq!(G::BYTES, place.group.point_bytes());
        let array = match place.group {
            Group::G1 => self.g1.on_gpu.view().cast(),
            Group::G2 => self.g2.on_gpu.view().cast(),
        };
        array.slice(place.first + offset..).slice(..len)
    }

    /// Enqueues the copy to the host.
    pub fn download(&mut self, stream: &Stream) -> Result<()> {
        self.g1.download(stream)?;
        self.g2.download(stream)
    }

    /// Waits for the copy, and gives each query's MSM in the table's order.
    pub fn sums(&mut self) -> Result<Vec<Sum>> {
        let (g1, g2) = (self.g1.on_host.wait()?, self.g2.on_host.wait()?);
        let sum = |place: &Place| match place.group {
            Group::G1 => Sum::G1(place.sum(g1)),
            Group::G2 => Sum::G2(place.sum(g2)),
        };
        Ok(self.places.iter().map(sum).collect())
    }
}
