//! The recipe of a proof, written once for all provers.
//!
//! A Groth16 proof is a few multi-scalar multiplications (MSMs), one for each *query*, which is an
//! array of points in the key. A [`Scheme`] says three things:
//!
//! 1. the table of queries, and whether each is multiplied by the witness or by a vector over the
//!    evaluation domain;
//! 2. the steps that compute that vector from the constraint rows;
//! 3. how the MSMs' results make a proof.
//!
//! The CPU and GPU provers, the key file and the test keys only follow it. There is one for each
//! form of key: [`Scheme::stock`] and [`Scheme::derived`].

mod derived;
mod query;
mod stock;

use std::sync::Arc;

use tenfold_kernels::ntt::{Fused, Transform};
use tenfold_kernels::rows::Store;
use tenfold_pce::{Density, Pce, Side, Witness};

pub(crate) use self::query::{Formula, Group, Query, Scalars, Sum, with_group};
use crate::key::VerifyingKey;
use crate::proof::{Blinding, Proof};
use crate::timings::Stage;

/// One of the two vectors that the steps work in. Each has a scalar for every point of the domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vector {
    /// Its memory may be reused once the steps have ended.
    Scratch,
    /// The steps leave the domain's scalars here.
    Output,
}

/// A step from the constraint rows to the domain's scalars.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// Multiplies one matrix by the witness, less the key's reference witness if it has one, and
    /// stores the result in a vector. The operand, if any, is the other vector.
    Rows(Vector, Side, Store<Vector>),
    /// Transforms a vector in place. The fused operand, if any, is the other vector.
    Ntt(Vector, Transform, Fused<Vector>),
}

impl Step {
    fn stage(&self) -> Stage {
        match self {
            Step::Rows(..) => Stage::Rows,
            Step::Ntt(..) => Stage::Ntt,
        }
    }
}

/// Makes a proof from the MSMs' results, which are in the table's order.
type Assemble = fn(&[Sum], &VerifyingKey, Blinding) -> Proof;

/// The forms of key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Stock,
    /// It holds a reference witness, and the steps evaluate the difference from that.
    Derived,
}

/// How one circuit is proved with one form of key.
pub(crate) struct Scheme {
    pub form: Form,
    /// The size of the key's reference witness in its file, or zero.
    pub reference_bytes: usize,
    /// The number of public inputs, with the constant one.
    pub inputs: usize,
    pub log_domain: u32,
    /// Whether most variables are full-width. The witness queries are then summed like the
    /// domain's. Otherwise the bits are summed apart from the few full-width values. A derived
    /// key pays only for sparse circuits, and the dense prover cannot use one.
    pub is_dense: bool,
    /// In the key file's order.
    pub queries: Vec<Query>,
    steps: Vec<Step>,
    assemble: Assemble,
}

impl Scheme {
    fn new(
        pce: &Pce,
        form: Form,
        table: impl IntoIterator<Item = (&'static str, Group, Scalars, Formula)>,
        steps: Vec<Step>,
        assemble: Assemble,
    ) -> Scheme {
        let query = |(index, (name, group, scalars, formula))| Query {
            index,
            name,
            group,
            scalars,
            formula,
        };
        let wide = pce.total(|tile| tile.wide().len());
        let scheme = Scheme {
            form,
            reference_bytes: match form {
                Form::Stock => 0,
                Form::Derived => Witness::encoded_len(pce),
            },
            inputs: pce.inputs(),
            log_domain: pce.log_domain(),
            is_dense: form == Form::Stock
                && pce.copies() > 0
                && 2 * wide > pce.inputs() + pce.aux(),
            queries: table.into_iter().enumerate().map(query).collect(),
            steps,
            assemble,
        };
        let in_g1 = scheme.domain_queries().all(|it| it.group == Group::G1);
        assert!(in_g1, "the GPU's buckets for the domain are sized for G1");
        scheme
    }

    /// The number of points in the evaluation domain.
    pub fn domain(&self) -> usize {
        1 << self.log_domain
    }

    /// The query of this name.
    pub fn query(&self, name: &str) -> &Query {
        let query = self.queries.iter().find(|query| query.name == name);
        query.expect("the scheme has such a query")
    }

    /// The queries that are multiplied by the domain's scalars.
    pub fn domain_queries(&self) -> impl Iterator<Item = &Query> {
        self.queries.iter().filter(|it| it.variables().is_none())
    }

    /// The queries that are multiplied by the witness, each with its variables.
    pub fn witness_queries(&self) -> impl Iterator<Item = (&Query, &Arc<Density>)> {
        (self.queries.iter()).filter_map(|query| Some((query, query.variables()?)))
    }

    /// The witness queries again, with neighbours that have the same variables together. Those can
    /// share all the work that depends only on the scalars.
    pub fn by_variables(&self) -> impl Iterator<Item = (&[Query], &Arc<Density>)> {
        let variables = |query: &Query| query.variables().map(Arc::as_ptr);
        let groups = self
            .queries
            .chunk_by(move |a, b| variables(a) == variables(b));
        groups.filter_map(|queries| Some((queries, queries[0].variables()?)))
    }

    /// The number of points in the longest query of a group.
    pub fn longest_query(&self, group: Group) -> usize {
        let queries = self.queries.iter().filter(|query| query.group == group);
        queries.map(Query::points).max().unwrap_or(0)
    }

    /// The size of the loaded key.
    pub fn key_bytes(&self) -> usize {
        self.queries.iter().map(Query::loaded_bytes).sum()
    }

    /// The steps in order, with consecutive steps of one stage together.
    pub fn stages(&self) -> impl Iterator<Item = (Stage, &[Step])> {
        let stages = self.steps.chunk_by(|a, b| a.stage() == b.stage());
        stages.map(|steps| (steps[0].stage(), steps))
    }

    /// The transforms among the steps, in order.
    pub fn transforms(&self) -> impl Iterator<Item = &Transform> {
        self.steps.iter().filter_map(|step| match step {
            Step::Rows(..) => None,
            Step::Ntt(_, transform, _) => Some(transform),
        })
    }

    /// Makes the proof from each query's MSM, in the table's order.
    pub fn assemble(&self, sums: &[Sum], key: &VerifyingKey, blinding: Blinding) -> Proof {
        (self.assemble)(sums, key, blinding)
    }
}
