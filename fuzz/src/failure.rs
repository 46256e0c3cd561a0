//! Stand-ins for the parts of the bridge that its readers use, for the targets that include those.

use tenfold_circuit::C1Error;

/// The one kind of the bridge's errors that a reader returns.
pub enum Failure {
    Refused(String),
}

impl From<C1Error> for Failure {
    fn from(error: C1Error) -> Self {
        Self::Refused(error.to_string())
    }
}

pub fn field(name: &str, bytes: &[u8]) -> Result<[u8; 32], Failure> {
    (bytes.try_into()).map_err(|_| Failure::Refused(name.to_owned()))
}
