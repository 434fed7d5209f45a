//! Reads dates and times as BigQuery spells them.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

/// A date, with as much of a time and a zone as its text gave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Date(Date),
    Civil(DateTime),
    /// The text had an offset or a zone; this is the same instant in UTC.
    Utc(DateTime),
}

impl Moment {
    /// Reads `YYYY-[M]M-[D]D[( |T)[H]H:[M]M[:[S]S[.F]][zone]]`.
    pub fn parse(text: &str) -> Option<Moment> {
        let text = text.trim();
        let Some((date, rest)) = text.split_once([' ', 'T', 't']) else {
            return parse_date(text).map(Moment::Date);
        };
        let time_len = rest.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(rest.len());
        let (time, zone) = rest.split_at(time_len);
        let civil = parse_date(date)?.to_datetime(parse_time(time)?);
        if zone.is_empty() {
            return Some(Moment::Civil(civil));
        }
        let offset = SignedDuration::from_secs(offset(zone.trim_start(), civil)?.seconds().into());
        civil.checked_sub(offset).ok().filter(|utc| utc.year() >= 1).map(Moment::Utc)
    }

    /// The moment on UTC's clock, which BigQuery assumes where no zone is given.
    pub fn datetime(self) -> DateTime {
        match self {
            Moment::Date(date) => date.into(),
            Moment::Civil(datetime) | Moment::Utc(datetime) => datetime,
        }
    }
}

fn parse_date(text: &str) -> Option<Date> {
    let [year, month, day] = text.split('-').collect::<Vec<_>>()[..] else { return None };
    let year = digits(year, 4).filter(|&number| number >= 1 && year.len() == 4)?;
    Date::new(year, digits(month, 2)?, digits(day, 2)?).ok()
}

pub(super) fn parse_time(text: &str) -> Option<Time> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let (hour, minute, second) = match clock.split(':').collect::<Vec<_>>()[..] {
        [hour, minute] if clock == text => (hour, minute, "0"),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let nanoseconds = digits::<i32>(fraction, 6)? * 10_i32.pow(9 - fraction.len() as u32);
    Time::new(digits(hour, 2)?, digits(minute, 2)?, digits(second, 2)?, nanoseconds).ok()
}

fn offset(zone: &str, civil: DateTime) -> Option<Offset> {
    if zone.eq_ignore_ascii_case("z") || zone.eq_ignore_ascii_case("utc") {
        return Some(Offset::UTC);
    }
    let Some(clock) = zone.strip_prefix(['+', '-']) else {
        return civil.in_tz(zone).ok().map(|zoned| zoned.offset());
    };
    let (hours, minutes) = match clock.split_once(':') {
        Some(parts) => parts,
        None if clock.len() == 4 => clock.split_at_checked(2)?,
        None => (clock, "0"),
    };
    let hours = digits::<i32>(hours, 2).filter(|&hours| hours <= 14)?;
    let minutes = digits::<i32>(minutes, 2).filter(|&minutes| minutes < 60)?;
    let sign = if zone.starts_with('-') { -1 } else { 1 };
    Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok()
}

fn digits<T: std::str::FromStr>(text: &str, at_most: usize) -> Option<T> {
    let fits = text.len() <= at_most && text.bytes().all(|byte| byte.is_ascii_digit());
    fits.then(|| text.parse().ok())?
}
