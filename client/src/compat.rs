//! Released names that tenfold itself no longer uses.

use crate::ClientError;
use crate::transport::NO_REASON_GIVEN;

impl ClientError {
    /// Whether the response was not a coordinator's, but perhaps that of a proxy in front of it.
    #[deprecated(note = "it guesses from the error's text, since `Answer` has no field for this")]
    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Answer { detail, .. } if detail.ends_with(NO_REASON_GIVEN))
    }
}
