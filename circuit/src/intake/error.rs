//! Why an input is refused, and where in it the fault lies.

use std::fmt;

/// A C1, or an input of another kind, that cannot be proved.
///
/// It is always the submitter's fault, and a retry will not help.
#[derive(Debug, thiserror::Error)]
pub struct C1Error {
    partition: Option<usize>,
    challenge: Option<usize>,
    /// The names that lead to the fault, outermost first.
    place: Vec<String>,
    fault: Fault,
}

/// What is wrong with an input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The bytes are not an input in any form that we read.
    #[error("{0}")]
    Form(String),
    /// The C1 is in the one form that does not say its proof type, and none was given.
    #[error(
        "this is supraseal's bincode, which holds no proof type: give one as proof_type \
         (--proof-type to a command), such as 8 or StackedDrg32GiBV1_1"
    )]
    NoProofType,
    /// A list is too short or too long.
    #[error("there are {actual} {what}, and there should be {expected}")]
    Count {
        /// What the list holds.
        what: &'static str,
        /// The length that the proof type needs.
        expected: usize,
        /// The length that was given.
        actual: usize,
    },
    /// An index is not the one that the seed and the graph give.
    #[error("the {what} is {actual}, and should be {expected}")]
    Index {
        /// What the index numbers.
        what: &'static str,
        /// The index as derived.
        expected: u64,
        /// The index that was given.
        actual: u64,
    },
    /// A 32-byte value is not below the field's modulus.
    #[error("the value is not a field element")]
    NotInField,
    /// A commitment or the seed is all zeros, so it was never filled in.
    #[error("the value is all zeros")]
    Zero,
    /// Two parts of the input contradict each other, or the input contradicts a claim about it.
    #[error("{0}")]
    Mismatch(String),
}

impl C1Error {
    /// The partition with the fault, from 0, if it lies in one.
    pub fn partition(&self) -> Option<usize> {
        self.partition
    }

    /// The challenge with the fault, from 0 within its partition, if it lies in one.
    pub fn challenge(&self) -> Option<usize> {
        self.challenge
    }

    /// What is wrong.
    pub fn fault(&self) -> &Fault {
        &self.fault
    }

    pub(crate) fn in_partition(mut self, partition: usize) -> C1Error {
        self.partition = Some(partition);
        self
    }

    pub(crate) fn in_challenge(mut self, challenge: usize) -> C1Error {
        self.challenge = Some(challenge);
        self
    }

    pub(crate) fn inside(mut self, name: impl fmt::Display) -> C1Error {
        self.place.insert(0, name.to_string());
        self
    }
}

impl From<Fault> for C1Error {
    fn from(fault: Fault) -> C1Error {
        C1Error {
            partition: None,
            challenge: None,
            place: Vec::new(),
            fault,
        }
    }
}

impl fmt::Display for C1Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let partition = self.partition.map(|index| format!("partition {index}"));
        let challenge = self.challenge.map(|index| format!("challenge {index}"));
        let place: Vec<_> = (partition.into_iter().chain(challenge))
            .chain(self.place.iter().cloned())
            .collect();
        match place.is_empty() {
            true => write!(f, "{}", self.fault),
            false => write!(f, "{}: {}", place.join(", "), self.fault),
        }
    }
}

/// Adds to an error the name of the part of the input that was being checked.
pub(crate) trait Place<T> {
    fn at(self, name: impl fmt::Display) -> Result<T, C1Error>;
}

impl<T, E: Into<C1Error>> Place<T> for Result<T, E> {
    fn at(self, name: impl fmt::Display) -> Result<T, C1Error> {
        self.map_err(|error| error.into().inside(name))
    }
}
