//! The proof type that a submitter gives for an input, before its kind is known.

use std::str::FromStr;

use crate::any::AnyInput;
use crate::intake::C1Error;
use crate::intake::checks::agree;
use crate::parse_error::ParseError;
use crate::porep::{self, Claims, Miner};
use crate::post;
use crate::unchecked::UncheckedInput;

/// A proof type of any kind. Seals and PoSts each number their types from 0, so a number may be one of
/// each. A SnapDeals type has the number and the name of the `V1` seal type of its size.
#[derive(Clone, Copy, Debug)]
pub struct ClaimedType {
    seal: Option<porep::ProofType>,
    post: Option<post::ProofType>,
}

impl AnyInput {
    /// Like [`AnyInput::read`], where the proof type may be of any kind. A PoSt must be of exactly the
    /// PoSt type that it can mean. It also gives the miner and the sector, as far as they are known.
    pub fn read_as(
        bytes: &[u8],
        miner: Option<Miner>,
        sector: Option<u64>,
        claimed: Option<ClaimedType>,
    ) -> Result<(AnyInput, Claims), C1Error> {
        let claims = Claims {
            miner,
            sector,
            proof_type: claimed.and_then(|claimed| claimed.seal),
        };
        let unchecked = UncheckedInput::parse(bytes, &claims)?;
        let (known, input) = (unchecked.complete(&claims), unchecked.check(&claims)?);
        if let Some(post) = claimed.and_then(|claimed| claimed.post) {
            let holds = match &input {
                AnyInput::Post(input) => input.statement().proof_type() == post,
                AnyInput::PoRep(_) | AnyInput::Snap(_) => claims.proof_type.is_some(),
            };
            agree(holds, || {
                let actual = input.statement().proof_type_name();
                format!("the proof type was given as {post}, but the input is for {actual}")
            })?;
        }
        Ok((input, known))
    }
}

impl FromStr for ClaimedType {
    type Err = ParseError;

    /// Takes the number on the chain, or the stock name.
    fn from_str(text: &str) -> Result<ClaimedType, ParseError> {
        let is_typed = |it: &post::ProofType| {
            text.parse() == Ok(it.id()) || it.to_string().eq_ignore_ascii_case(text)
        };
        let post = (0..).map_while(post::ProofType::from_id).find(is_typed);
        let expected = "a proof type: use 0 to 19, or a name such as StackedDrg32GiBV1_1 or \
                        StackedDrgWindow32GiBV1_2";
        match (text.parse().ok(), post) {
            (None, None) => Err(ParseError::new(text, expected)),
            (seal, post) => Ok(ClaimedType { seal, post }),
        }
    }
}
