//! What a machine costs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An amount of money, in whichever currency a fleet's operator uses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "f64")]
pub struct Price(f64);

/// A number that is not a price.
#[derive(Debug, thiserror::Error)]
#[error("expected a number from 0 to 1000000000 with no currency and no comma, such as 0.35")]
pub struct InvalidPrice;

impl Price {
    /// The amount, which is finite and not negative.
    pub fn amount(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Price {
    type Error = InvalidPrice;

    fn try_from(amount: f64) -> Result<Self, InvalidPrice> {
        let is_valid = amount.is_sign_positive() && amount <= 1e9;
        is_valid.then_some(Self(amount)).ok_or(InvalidPrice)
    }
}

impl FromStr for Price {
    type Err = InvalidPrice;

    fn from_str(text: &str) -> Result<Self, InvalidPrice> {
        let amount: f64 = text.trim().parse().map_err(|_| InvalidPrice)?;
        amount.try_into()
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_is_a_plain_number_that_is_not_negative() {
        for (typed, shown) in [("0.35", "0.350"), (" .5 ", "0.500"), ("0", "0.000")] {
            assert_eq!(typed.parse::<Price>().unwrap().to_string(), shown);
        }
        for typed in ["0,35", "$0.35", "0.35/h", "-1", "-0", "NaN", "inf", "1e10"] {
            assert!(typed.parse::<Price>().is_err(), "{typed}");
        }
        assert!(serde_json::from_str::<Price>("-1").is_err());
        assert_eq!(serde_json::from_str::<Price>("2").unwrap().amount(), 2.0);
    }
}
