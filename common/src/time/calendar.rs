//! Days and moments, as people write them. A date with no time is in UTC.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Timestamp, millis, parse_duration};

const DAY_MS: u64 = 86_400_000;

/// The end of the year 9999.
const LATEST: u64 = 253_402_300_799_999;

/// The numbers that are taken for Unix milliseconds. A smaller one is more likely in seconds.
const MILLISECONDS: RangeInclusive<u64> = 100_000_000_000..=LATEST;

fn in_utc(time: Timestamp) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(time.0.min(LATEST) as i64).expect("it is within the calendar")
}

fn from_utc(time: DateTime<Utc>) -> Option<Timestamp> {
    let millis = u64::try_from(time.timestamp_millis()).ok();
    millis.filter(|&it| it <= LATEST).map(Timestamp)
}

/// A day in UTC, such as `2027-01-31`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, format = Date)]
pub struct Day(u64);

impl Day {
    /// The day that `time` falls on.
    pub fn of(time: Timestamp) -> Self {
        Self(time.0 / DAY_MS)
    }

    /// Its first moment.
    pub fn start(self) -> Timestamp {
        Timestamp(self.0 * DAY_MS)
    }

    /// The day that is this many days later, or earlier if that is negative.
    pub fn plus(self, days: i64) -> Self {
        Self(self.0.saturating_add_signed(days))
    }

    /// The days from this one up to `end`, which is left out.
    pub fn until(self, end: Self) -> impl Iterator<Item = Self> {
        (self.0..end.0).map(Self)
    }
}

impl FromStr for Day {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let date = text.trim().parse::<NaiveDate>().ok();
        let start = date.and_then(|date| from_utc(date.and_time(NaiveTime::MIN).and_utc()));
        (start.map(Self::of)).ok_or("expected a date such as 2027-01-31, from 1970 on")
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        in_utc(self.start()).date_naive().fmt(f)
    }
}

/// A point in time: a date such as `2027-01-31`, a time with its zone such as `2027-01-31T12:00:00Z`,
/// Unix milliseconds, or a length of time from now such as `30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Moment {
    /// A fixed time.
    At(Timestamp),
    /// This far from now, by the clock of whoever reads it.
    FromNow(Duration),
}

impl Moment {
    /// The time, where a length counts forward from `now`.
    pub fn after(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::FromNow(length) => now + length,
        }
    }

    /// The time, where a length counts back from `now`.
    pub fn before(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::FromNow(length) => now - length,
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(number) = text.parse::<u64>() {
            let time = MILLISECONDS.contains(&number).then_some(Timestamp(number));
            return (time.map(Self::At)).ok_or(
                "expected a time, and this number is ambiguous: give it a unit, as in 90s, or \
                 write Unix time in milliseconds",
            );
        }
        if !text.trim_start_matches('-').contains(['-', ':', '/']) {
            return parse_duration(text).map(Self::FromNow);
        }
        let zoned = DateTime::parse_from_rfc3339(text).ok();
        let time = zoned.and_then(|time| from_utc(time.to_utc()));
        let time = time.or_else(|| text.parse().ok().map(Day::start));
        time.map(Self::At).ok_or(
            "expected a date such as 2027-01-31, or a time with seconds and a zone such as \
             2027-01-31T12:00:00Z (in a URL, write + as %2B)",
        )
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::At(time) => f.pad(&in_utc(time).to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            Self::FromNow(length) => write!(f, "{}ms", millis(length).max(1)),
        }
    }
}

crate::text::stored_as_text!(Day, Moment);
crate::text::text_schema!(
    Moment,
    "^[0-9][-+:. 0-9A-Za-z]*$",
    "A date, a time such as 2027-01-31T12:00:00Z, Unix milliseconds, or a length of time such as 30m"
);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NEW_YEAR: Timestamp = Timestamp(1_798_761_600_000);

    #[test]
    fn each_way_of_writing_a_moment_gives_the_same_time() {
        let now = NEW_YEAR - Duration::from_secs(5400);
        for text in [
            "2027-01-01",
            " 2027-1-1\r\n",
            "2027-01-01T00:00:00Z",
            "2027-01-01 02:00:00+02:00",
            "1798761600000",
            "1h30m",
        ] {
            assert_eq!(
                text.parse::<Moment>().unwrap().after(now),
                NEW_YEAR,
                "{text}"
            );
        }
        assert_eq!("90m".parse::<Moment>().unwrap().before(NEW_YEAR), now);
        assert_eq!(Day::of(now).to_string(), "2026-12-31");
    }

    #[test]
    fn what_could_mean_two_times_is_refused() {
        for (text, advice) in [
            ("1798761600", "milliseconds"),
            ("30", "a unit"),
            ("30M", "m for minutes"),
            ("2027-01-01T00:00:00", "a zone"),
            ("01/02/2027", "2027-01-31"),
            ("27-01-02", "2027-01-31"),
            ("2027-02-30", "2027-01-31"),
            ("-5m", "30m"),
        ] {
            let error = text.parse::<Moment>().unwrap_err();
            assert!(error.contains(advice), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_is_read_back(millis in 0..=LATEST, length in 1..3650 * DAY_MS) {
            let (time, length) = (Timestamp(millis), Duration::from_millis(length));
            for moment in [Moment::At(time), Moment::FromNow(length)] {
                prop_assert_eq!(moment.to_string().parse(), Ok(moment));
            }
            prop_assert_eq!(Day::of(time).to_string().parse(), Ok(Day::of(time)));
        }

        #[test]
        fn any_text_is_read_or_refused(text in "[-+0-9TZ:. smhdé]{0,30}") {
            if let Ok(moment) = text.parse::<Moment>() {
                prop_assert!(moment.after(NEW_YEAR).0 <= LATEST);
            }
        }
    }
}
