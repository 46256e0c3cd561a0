//! The digest that an operator gives for a derived key. No published list has it.

use std::fmt;
use std::str::FromStr;

use super::published::{Published, digest_of};
use crate::parse_error::ParseError;
use crate::spec::CircuitSpec;

/// A circuit, and the digest that its derived key must have. As text it is `porep-32GiB=DIGEST`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    circuit: CircuitSpec,
    digest: String,
}

impl Pin {
    /// `digest` is as in [`Published::digest`].
    pub fn new(circuit: CircuitSpec, digest: String) -> Pin {
        Pin { circuit, digest }
    }

    /// The circuit.
    pub fn circuit(&self) -> CircuitSpec {
        self.circuit
    }

    /// The derived key as an entry of a list of keys. It has no CID.
    pub fn published(&self) -> Published {
        Published {
            name: self.circuit.derived_file_name(),
            cid: String::new(),
            digest: self.digest.clone(),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.circuit.name(), self.digest)
    }
}

impl FromStr for Pin {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Pin, ParseError> {
        let pin = text.split_once('=').and_then(|(name, digest)| {
            let is_named = |it: &CircuitSpec| it.name().eq_ignore_ascii_case(name.trim());
            let mut circuits = CircuitSpec::all().filter(|it| !it.kind().is_post());
            Some(Pin::new(circuits.find(is_named)?, digest_of(digest)?))
        });
        let expected = "a line that `tenfold keys derive` prints: porep-SIZE= or snap-SIZE=, and then \
                        32 hexadecimal digits";
        pin.ok_or_else(|| ParseError::new(text, expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_is_read_as_printed_or_as_typed() {
        let digest = "ba80a53f981c4d0d6a2797b69f12f6e9";
        let printed = format!("snap-32GiB={digest}");
        let whole_hash = format!(" SNAP-32gib = {}\r\n", digest.to_uppercase().repeat(4));
        for text in [&printed, &whole_hash] {
            assert_eq!(text.parse::<Pin>().unwrap().to_string(), printed);
        }
        for text in [
            digest,
            &printed[..printed.len() - 1],
            &printed[..printed.len() - 2],
            &format!("32GiB={digest}"),
            &format!("window-post-32GiB={digest}"),
        ] {
            assert!(text.parse::<Pin>().is_err(), "{text}");
        }
    }
}
