//! supraseal-c2's input: the values of every variable and constraint. They come from the whole stock
//! circuit and never from our PCE, so that the two provers check each other.

use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;
use ff::Field;
use supraseal_c2::Assignment;

/// Which variables occur in a matrix.
#[derive(Default)]
struct Density {
    words: Vec<usize>,
}

impl Density {
    fn reserve(&mut self, variables: usize) {
        self.words.resize(variables.div_ceil(64), 0);
    }

    fn mark<'a>(&mut self, terms: impl Iterator<Item = (&'a usize, &'a Scalar)>) {
        for (index, _) in terms.filter(|(_, coefficient)| !coefficient.is_zero_vartime()) {
            self.words[index / 64] |= 1 << (index % 64);
        }
    }

    fn count(&self) -> usize {
        self.words
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum()
    }
}

/// The values of a circuit's variables and rows.
#[derive(Default)]
pub struct Synthesis {
    inputs: Vec<Scalar>,
    aux: Vec<Scalar>,
    rows: [Vec<Scalar>; 3],
    a_aux: Density,
    b_inputs: Density,
    b_aux: Density,
}

impl Synthesis {
    /// Runs the circuit, and adds the row for each input as bellperson does.
    pub fn of(circuit: impl Circuit<Scalar>) -> Result<Synthesis, SynthesisError> {
        let mut system = Synthesis::default();
        system.alloc_input(|| "one", || Ok(Scalar::ONE))?;
        circuit.synthesize(&mut system)?;
        for index in 0..system.inputs.len() {
            let input = Variable(Index::Input(index));
            system.enforce(|| "input", |lc| lc + input, |lc| lc, |lc| lc);
        }
        Ok(system)
    }

    /// Pointers into this synthesis, which must outlive their use.
    pub fn assignment(&self) -> Assignment<Scalar> {
        let [a, b, c] = &self.rows;
        Assignment {
            a_aux_density: self.a_aux.words.as_ptr(),
            a_aux_bit_len: self.aux.len(),
            a_aux_popcount: self.a_aux.count(),
            b_inp_density: self.b_inputs.words.as_ptr(),
            b_inp_bit_len: self.inputs.len(),
            b_inp_popcount: self.b_inputs.count(),
            b_aux_density: self.b_aux.words.as_ptr(),
            b_aux_bit_len: self.aux.len(),
            b_aux_popcount: self.b_aux.count(),
            a: a.as_ptr(),
            b: b.as_ptr(),
            c: c.as_ptr(),
            abc_size: a.len(),
            inp_assignment_data: self.inputs.as_ptr(),
            inp_assignment_size: self.inputs.len(),
            aux_assignment_data: self.aux.as_ptr(),
            aux_assignment_size: self.aux.len(),
        }
    }
}

impl ConstraintSystem<Scalar> for Synthesis {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        self.aux.push(value()?);
        self.a_aux.reserve(self.aux.len());
        self.b_aux.reserve(self.aux.len());
        Ok(Variable(Index::Aux(self.aux.len() - 1)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        self.inputs.push(value()?);
        self.b_inputs.reserve(self.inputs.len());
        Ok(Variable(Index::Input(self.inputs.len() - 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LB: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LC: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
        let zero = LinearCombination::zero;
        let (a, b, c) = (a(zero()), b(zero()), c(zero()));
        self.a_aux.mark(a.iter_aux());
        self.b_inputs.mark(b.iter_inputs());
        self.b_aux.mark(b.iter_aux());
        for (values, row) in self.rows.iter_mut().zip([a, b, c]) {
            values.push(row.eval(&self.inputs, &self.aux));
        }
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
