//! Times and sizes as flags take them, and as `--help` shows their defaults.
//!
//! `humantime` and `bytesize` parse them. Spellings that people use in two senses are refused.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::{ByteSize, GIB, KIB, MIB, PIB};
use tenfold_common::time::parse_duration;

/// A length of time, such as `500ms`, `1.5s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Time, Self::Err> {
        parse_duration(text).map(Time)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
        write_exactly(f, self.0.as_millis() as u64, &units)
    }
}

/// A number of bytes, such as `768MiB`, `1.5GB` or `4096`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);

impl Size {
    pub fn to_usize(self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Size, Self::Err> {
        const EXPECTED: &str = "expected a size such as 768MiB, 1.5GiB or 700MB, up to 1PiB";
        let ByteSize(bytes) = text.parse().map_err(|_| EXPECTED)?;
        let is_valid = match text.trim().to_ascii_lowercase().chars().last() {
            Some('b' | 'i') => true,
            // Without a unit it must be whole: `1.5` is a size that has lost its unit.
            Some('0'..='9' | '.') => text.trim().parse::<u64>().is_ok(),
            // `16G` is a power of 1024 to Docker, and of 1000 to Kubernetes.
            _ => {
                return Err(
                    "expected a size, and this unit is ambiguous: write it in full, as in 16GiB or 16GB",
                );
            }
        };
        // No machine has that much, and the limit leaves room to add and multiply sizes.
        (is_valid && (1..=PIB).contains(&bytes))
            .then_some(Size(bytes))
            .ok_or(EXPECTED)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_exactly(
            f,
            self.0,
            &[("GiB", GIB), ("MiB", MIB), ("KiB", KIB), ("", 1)],
        )
    }
}

/// Writes `value` in the first unit that divides it. clap parses a default back from this text, so
/// it must not be rounded.
fn write_exactly(f: &mut fmt::Formatter<'_>, value: u64, units: &[(&str, u64)]) -> fmt::Result {
    let unit = units.iter().find(|(_, scale)| value.is_multiple_of(*scale));
    let (name, scale) = unit.expect("the last unit is 1");
    write!(f, "{}{name}", value / scale)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const DAY: u64 = 86_400_000;
    /// The released units of time, in milliseconds.
    const TIME_UNITS: [(&str, u64); 5] = [
        ("ms", 1),
        ("s", 1000),
        ("m", 60_000),
        ("h", 3_600_000),
        ("d", DAY),
    ];
    /// The released units of size, in bytes.
    const SIZE_UNITS: [(&str, u64); 7] = [
        ("", 1),
        ("KiB", 1 << 10),
        ("MiB", 1 << 20),
        ("GiB", 1 << 30),
        ("kB", 1000),
        ("MB", 1_000_000),
        ("GB", 1_000_000_000),
    ];

    #[test]
    fn fractions_sums_and_long_names_are_read() {
        for (text, millis) in [
            ("1.5s", 1500),
            ("1h30m", 5_400_000),
            ("1h 30min", 5_400_000),
            ("2 weeks", 14 * DAY),
            ("3650d", 3650 * DAY),
        ] {
            assert_eq!(
                text.parse(),
                Ok(Time(Duration::from_millis(millis))),
                "{text}"
            );
        }
        for (text, bytes) in [
            ("1TiB", 1 << 40),
            ("1.5GiB", 3 << 29),
            ("16Gi", 16 << 30),
            ("16 gb", 16_000_000_000),
            ("1PiB", PIB),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
    }

    #[test]
    fn nonsense_and_ambiguous_units_are_refused() {
        for text in [
            "", "0", "12", "s", "0s", "-1s", "1h30", "10us", "3651d", "1,5s",
        ] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
        for text in [
            "",
            "0",
            "GiB",
            "-1",
            "1.5",
            "1,5GiB",
            "99999999999GiB",
            "18446744073709551616",
            "18446744073709551615",
            "1025TiB",
        ] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        assert!("30M".parse::<Time>().unwrap_err().contains("ambiguous"));
        for text in ["16G", "512m", "512M", "1 T "] {
            assert!(
                text.parse::<Size>().unwrap_err().contains("ambiguous"),
                "{text}"
            );
        }
    }

    #[test]
    fn a_time_that_reaches_the_largest_duration_is_refused() {
        for text in [
            "18446744073709551615s1000ms",
            "18446744073709551615.5s 0.5s",
            "1844674407 3709551615 s 1000 ms",
            "307445734561825860m 15s 1000ms",
            "584542046090y 19767615s 1000ms",
        ] {
            assert!(text.parse::<Time>().unwrap_err().contains("to 3650d"));
        }
        let longest = Time(Duration::from_millis(3650 * DAY));
        assert_eq!("315360000000ms".parse(), Ok(longest));
    }

    /// A number of any magnitude, and its digits, which may start with zeros.
    fn number() -> impl Strategy<Value = (u64, String)> {
        (any::<u64>(), 0..64_u32, 0..3_usize).prop_map(|(bits, shift, zeros)| {
            let number = bits >> shift;
            (number, format!("{}{number}", "0".repeat(zeros)))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: RngSeed::Fixed(12),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_released_time_keeps_its_meaning(
            (number, digits) in number(),
            (unit, scale) in select(&TIME_UNITS),
        ) {
            let millis = number.checked_mul(scale).filter(|ms| (1..=3650 * DAY).contains(ms));
            let expected = millis.map(|millis| Time(Duration::from_millis(millis)));
            prop_assert_eq!(format!("{digits}{unit}").parse().ok(), expected);
            if let Some(time) = expected {
                prop_assert_eq!(time.to_string().parse(), Ok(time));
            }
        }

        #[test]
        fn a_released_size_keeps_its_meaning(
            (number, digits) in number(),
            (unit, scale) in select(&SIZE_UNITS),
        ) {
            let expected = number.checked_mul(scale).filter(|bytes| (1..=PIB).contains(bytes)).map(Size);
            prop_assert_eq!(format!("{digits}{unit}").parse().ok(), expected);
            if let Some(size) = expected {
                prop_assert_eq!(size.to_string().parse(), Ok(size));
            }
        }
    }
}
