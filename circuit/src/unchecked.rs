//! An input of any kind, from its bytes until it is checked: recognising it, and parsing it.

use crate::any::AnyInput;
use crate::intake::checks::agree;
use crate::intake::recognise::Recognised;
use crate::intake::{C1Error, Fault, Place, Request};
use crate::porep::{self, Claims, forms};
use crate::spec::Kind;
use crate::{post, snap};

/// An input that has been parsed. Nothing is known of its lengths or values.
pub struct UncheckedInput(Box<Content>);

enum Content {
    C1(forms::Parsed),
    Request(Request),
}

impl UncheckedInput {
    /// Parses an input of any kind in any form, on the current rayon pool.
    pub fn parse(bytes: &[u8], claims: &Claims) -> Result<UncheckedInput, C1Error> {
        let content = match forms::json_text(bytes)? {
            None => Content::C1(forms::parse(bytes, claims.proof_type)?),
            Some(text) => match Recognised::of(&text) {
                Recognised::C1 => Content::C1(forms::parse_json(&text)?),
                Recognised::Request(_) => Content::Request(Request::parse(&text)?),
                Recognised::CurioSnap => Content::Request(snap::forms::curio_market(&text)?),
                Recognised::DamoclesSnap => Content::Request(snap::forms::damocles_task(&text)?),
                Recognised::DamoclesSnapLine => {
                    Content::Request(snap::forms::damocles_line(&text)?)
                }
            },
        };
        Ok(UncheckedInput(Box::new(content)))
    }

    /// Parses a line that Damocles sent to a `snap_prove` processor. Since nothing is guessed, a faulty
    /// line is not taken for a faulty C1.
    pub fn parse_snap_prove(line: &[u8]) -> Result<UncheckedInput, C1Error> {
        if Recognised::is_surely_c1(line) {
            let advice = "this processor serves snap_prove, and the task is a PoRep";
            return Err(Fault::Form(advice.to_owned()).into());
        }
        let request = snap::forms::damocles_line(line)?;
        Ok(UncheckedInput(Box::new(Content::Request(request))))
    }

    /// `claims`, completed by the miner and the sector's number that the input itself names.
    pub fn complete(&self, claims: &Claims) -> Claims {
        claims.or(&match &*self.0 {
            Content::C1(parsed) => parsed.stated,
            Content::Request(request) => Claims {
                miner: request.miner,
                sector: request.sector_number,
                proof_type: None,
            },
        })
    }

    /// Checks it completely, on the current rayon pool.
    pub fn check(self, claims: &Claims) -> Result<AnyInput, C1Error> {
        match &*self.0 {
            Content::C1(parsed) => porep::C1::check(parsed, claims).map(AnyInput::PoRep),
            Content::Request(request) => check_request(request, claims),
        }
    }
}

/// Only PoRep depends on the miner or the sector's number, so the one claim that a request can
/// contradict is the size of the seal proof type.
fn check_request(request: &Request, claims: &Claims) -> Result<AnyInput, C1Error> {
    let circuit = request.circuit()?;
    if let Some(claimed) = claims.proof_type {
        agree(claimed.sector_size() == circuit.sector_size(), || {
            format!("the proof type was given as {claimed}, but the input is a {circuit}")
        })?;
    }
    match request.kind {
        Kind::PoRep => {
            let advice = "a PoRep's input is its C1, and not a list of vanilla proofs";
            Err(Fault::Form(advice.to_owned())).at("proof_kind")
        }
        Kind::Snap => snap::Input::check(request).map(AnyInput::Snap),
        Kind::WindowPost | Kind::WinningPost => post::Input::check(request).map(AnyInput::Post),
    }
}
