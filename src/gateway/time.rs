//! Instants. Text becomes one on entry, so no two spellings of an instant ever differ.

use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize, Serializer};

use super::Error;
use crate::base::Moment;

/// On UTC's clock, in whole microseconds. It prints as `2026-09-20 14:00:00.000000`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Time(pub DateTime);

/// A time that prints no fraction if it has none, as the contract has it for the records of lists.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct ShortTime(pub Time);

impl Time {
    /// Where a table's first window starts.
    pub const DAWN: Time = Time(date(1900, 1, 1).at(0, 0, 0, 0));

    /// By this machine's clock, which never bounds a window.
    pub fn now() -> Time {
        jiff::Timestamp::now().into()
    }

    pub(super) fn plus(self, duration: SignedDuration) -> Time {
        Time(self.0.saturating_add(duration))
    }

    /// An error unless a window can run from this time to `end`.
    pub(super) fn precedes(self, end: Time) -> Result<(), Error> {
        if self <= end {
            Ok(())
        } else {
            Err(Error::Invalid(format!("the window starts at {self}, after its end")))
        }
    }

    /// As a BigQuery expression.
    pub(super) fn literal(self) -> String {
        format!("TIMESTAMP '{self}+00:00'")
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(instant: jiff::Timestamp) -> Time {
        let clock = Offset::UTC.to_datetime(instant);
        Time(clock - SignedDuration::from_nanos(clock.nanosecond().into()))
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Time, Error> {
        let parsed = Moment::parse(text).map(|moment| Time(moment.datetime()));
        // Other programs write nanoseconds.
        parsed.or_else(|| text.parse::<jiff::Timestamp>().ok().map(Time::from)).ok_or_else(|| {
            Error::Invalid(format!("{text:?} is not a timestamp such as 2026-09-20 14:00:00"))
        })
    }
}

impl TryFrom<String> for Time {
    type Error = Error;

    fn try_from(text: String) -> Result<Time, Error> {
        text.parse()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime("%Y-%m-%d %H:%M:%S%.6f").fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for ShortTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.to_string().trim_end_matches(".000000"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_instant_is_the_same() {
        for text in [
            "2026-09-20 14:00:00",
            "2026-09-20T14:00:00.000000Z",
            "2026-09-20 16:00:00+02:00",
            "2026-09-20T14:00:00.000000999Z",
        ] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), "2026-09-20 14:00:00.000000");
        }
        assert!("2026-09-20\\') --".parse::<Time>().is_err());
    }
}
