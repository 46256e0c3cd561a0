//! Times and sizes as flags write them.

use std::time::Duration;

/// Parses a positive whole number with one of `units` after it.
fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (digits, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let (_, scale) = units.iter().find(|(name, _)| *name == unit)?;
    digits
        .parse::<u64>()
        .ok()?
        .checked_mul(*scale)
        .filter(|&value| value > 0)
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const HOUR: u64 = 3_600_000;
    let units = [
        ("ms", 1),
        ("s", 1000),
        ("m", 60_000),
        ("h", HOUR),
        ("d", 24 * HOUR),
    ];
    let millis = scaled(text, &units).filter(|&millis| millis <= 3650 * 24 * HOUR);
    millis
        .map(Duration::from_millis)
        .ok_or("expected a time such as 500ms, 12s, 30m, 24h or 7d, of at most 3650d")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    let units = [
        ("", 1),
        ("KiB", 1 << 10),
        ("MiB", 1 << 20),
        ("GiB", 1 << 30),
        ("kB", 1000),
        ("MB", 1_000_000),
        ("GB", 1_000_000_000),
    ];
    scaled(text, &units).ok_or("expected a size such as 768MiB, 2GiB or 700MB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_scale_and_nonsense_is_refused() {
        assert_eq!(duration("90s"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("2d"), Ok(Duration::from_secs(172_800)));
        assert_eq!(size("768MiB"), Ok(805_306_368));
        assert_eq!(size("512"), Ok(512));
        for text in [
            "",
            "12",
            "s",
            "0s",
            "-1s",
            "1.5s",
            "9999d",
            "99999999999999999999s",
        ] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(size("99999999999GiB").is_err());
    }
}
