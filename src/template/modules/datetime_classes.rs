//! What makes dates and times: the classes of `modules.datetime`, and the zones of `modules.pytz`.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use minijinja::Value;

use super::datetime::Temporal;
use crate::template::python::{Args, Native, Py};
use crate::template::stop::{Result, error, fail};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Date,
    DateTime,
    Time,
    Delta,
}

impl Class {
    fn make(self, moment: Temporal) -> Value {
        match self {
            Class::Date => Temporal::Date(moment.civil().date()),
            Class::Time => Temporal::Time(moment.civil().time()),
            _ => moment,
        }
        .into_value()
    }
}

impl Native for Class {
    fn describe(&self) -> &'static str {
        "a class of `modules.datetime`"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, args: Args) -> Result {
        let date = |[year, month, day]: [Value; 3]| -> Result<Date> {
            Ok(Date::new(field(&year, 0)?, field(&month, 0)?, field(&day, 0)?)?)
        };
        let time = |[hour, minute, second, micro]: [Value; 4]| -> Result<Time> {
            let nanoseconds = field(&micro, 0_i32)?.saturating_mul(1000);
            Ok(Time::new(field(&hour, 0)?, field(&minute, 0)?, field(&second, 0)?, nanoseconds)?)
        };
        Ok(match self {
            Class::Date => Temporal::Date(date(args.bind("date", ["year", "month", "day"])?)?),
            Class::Time => Temporal::Time(time(
                args.bind("time", ["hour?", "minute?", "second?", "microsecond?"])?,
            )?),
            Class::DateTime => {
                let names = [
                    "year",
                    "month",
                    "day",
                    "hour?",
                    "minute?",
                    "second?",
                    "microsecond?",
                    "tzinfo?",
                ];
                let [year, month, day, clock @ .., zone] = args.bind("datetime", names)?;
                Temporal::DateTime(
                    date([year, month, day])?.to_datetime(time(clock)?),
                    Zone::of(&zone)?,
                )
            }
            Class::Delta => return delta(args),
        }
        .into_value())
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let civil = match name {
            _ if *self == Class::Delta => return None,
            "min" => jiff::civil::date(1, 1, 1).into(),
            "max" => Date::MAX.at(23, 59, 59, 999_999_000),
            _ => return None,
        };
        Some(self.make(Temporal::DateTime(civil, None)))
    }

    fn methods(&self) -> &'static [&'static str] {
        const ALL: &[&str] = &[
            "fromisoformat",
            "today",
            "fromtimestamp",
            "strftime",
            "isoformat",
            "now",
            "utcnow",
            "strptime",
            "combine",
            "utcfromtimestamp",
            "date",
            "timestamp",
        ];
        match self {
            Class::Delta => &[],
            Class::Time => &ALL[..1],
            Class::Date => &ALL[..5],
            Class::DateTime => ALL,
        }
    }

    fn call_method(&self, name: &str, mut args: Args) -> Result {
        let on_clock = |instant, zone: &Value| -> Result<Temporal> {
            Ok(match name.starts_with("utc") {
                true => Temporal::DateTime(Offset::UTC.to_datetime(instant), None),
                false => Temporal::at(instant, Zone::of(zone)?.as_ref()),
            })
        };
        Ok(self.make(match name {
            "now" | "utcnow" | "today" => {
                let now = Timestamp::from_microsecond(Timestamp::now().as_microsecond())?;
                on_clock(now, &args.bind(name, ["tz?"])?[0])?
            }
            "fromtimestamp" | "utcfromtimestamp" => {
                let [seconds, zone] = args.bind(name, ["timestamp", "tz?"])?;
                let seconds = seconds.number().ok_or_else(|| seconds.mismatch("a number"))?;
                on_clock(Timestamp::from_microsecond((seconds * 1e6).round() as i64)?, &zone)?
            }
            "fromisoformat" => {
                let [text] = args.bind(name, ["string"])?;
                if *self == Class::Time {
                    return Ok(Temporal::Time(text.text()?.parse()?).into_value());
                }
                let pieces = Pieces::parse(text.text()?)?;
                let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
                Temporal::DateTime(civil, pieces.to_numeric_offset().map(Zone::fixed))
            }
            "strptime" => {
                let [text, format] = args.bind(name, ["string", "format"])?;
                let (text, format) = (text.text()?, format.text()?);
                strptime(text, format).ok_or_else(|| {
                    error(format!("'{text}' does not match the format '{format}'"))
                })?
            }
            "combine" => {
                let [date, time] = args.bind(name, ["date", "time"])?;
                Temporal::DateTime(
                    temporal(&date)?.civil().date().to_datetime(temporal(&time)?.civil().time()),
                    None,
                )
            }
            // A method of an instance, called through its class.
            _ => {
                let instance = args.shift().unwrap_or_default();
                return crate::template::python::call_method(&instance, name, args);
            }
        }))
    }
}

/// An optional argument that is a part of a date or of a time.
pub(super) fn field<T: TryFrom<i64> + Into<i64>>(value: &Value, default: T) -> Result<T> {
    let number = value.int_or(default.into())?;
    number.try_into().or_else(|_| fail!("{number} is out of range for a date or a time"))
}

fn temporal(value: &Value) -> Result<&Temporal> {
    value.native().ok_or_else(|| value.mismatch("a date or a time"))
}

fn delta(args: Args) -> Result {
    const UNITS: [f64; 7] = [864e8, 1e6, 1.0, 1e3, 6e7, 36e8, 6048e8];
    let names =
        ["days?", "seconds?", "microseconds?", "milliseconds?", "minutes?", "hours?", "weeks?"];
    let mut total = 0_i128;
    for (count, unit) in args.bind("timedelta", names)?.into_iter().zip(UNITS) {
        let count = count.or(0).number().ok_or_else(|| count.mismatch("a number"))?;
        let whole = (count.trunc() as i128).saturating_mul(unit as i128);
        total = total.saturating_add(whole).saturating_add((count.fract() * unit).round() as i128);
    }
    Temporal::exact_delta(total)
}

/// What the text leaves out is taken from the first moment of 1900, as in Python.
fn strptime(text: &str, format: &str) -> Option<Temporal> {
    // Python's `%z` takes `Z` and a colon too.
    let zulu =
        text.strip_suffix('Z').filter(|_| format.ends_with("%z")).map(|it| format!("{it}+0000"));
    let text = zulu.as_deref().unwrap_or(text);
    let with_colon = || BrokenDownTime::parse(format.replace("%z", "%:z"), text);
    let parsed = BrokenDownTime::parse(format, text).or_else(|_| with_colon()).ok()?;
    let by_parts = || {
        Date::new(
            parsed.year().unwrap_or(1900),
            parsed.month().unwrap_or(1),
            parsed.day().unwrap_or(1),
        )
    };
    let date = parsed.to_date().or_else(|_| by_parts()).ok()?;
    let civil = DateTime::from_parts(date, parsed.to_time().ok()?);
    Some(Temporal::DateTime(civil, parsed.offset().map(Zone::fixed)))
}

/// A time zone together with one of its offsets, as pytz has it.
#[derive(Clone)]
pub(in crate::template) struct Zone {
    rules: TimeZone,
    pub(super) offset: Offset,
    pub(super) abbreviation: Arc<str>,
}

impl Zone {
    pub(super) fn utc() -> Zone {
        Zone::new(TimeZone::UTC)
    }

    /// Until it is applied to a moment, a pytz zone has its earliest offset, in whole minutes.
    pub(super) fn new(rules: TimeZone) -> Zone {
        let info = rules.to_offset_info(Timestamp::MIN);
        let offset = info.offset().round(jiff::Unit::Minute).unwrap_or(info.offset());
        Zone { offset, abbreviation: info.abbreviation().into(), rules: rules.clone() }
    }

    /// An optional `tzinfo` argument.
    pub(super) fn of(value: &Value) -> Result<Option<Zone>> {
        let zone =
            |value: &Value| value.native().cloned().ok_or_else(|| value.mismatch("a time zone"));
        value.given().map(zone).transpose()
    }

    pub(super) fn at(&self, instant: Timestamp) -> Zone {
        let info = self.rules.to_offset_info(instant);
        Zone {
            rules: self.rules.clone(),
            offset: info.offset(),
            abbreviation: info.abbreviation().into(),
        }
    }

    fn fixed(offset: Offset) -> Zone {
        Zone::new(TimeZone::fixed(offset))
    }
}

impl Native for Zone {
    fn describe(&self) -> &'static str {
        "a time zone"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        (name == "zone").then(|| self.rules.iana_name().into())
    }

    fn methods(&self) -> &'static [&'static str] {
        &["localize", "normalize"]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let [moment, is_summer] = args.bind(name, ["dt", "is_dst?"])?;
        Ok(match (name, temporal(&moment)?) {
            ("localize", &Temporal::DateTime(civil, None)) => {
                let candidates = self.rules.to_ambiguous_timestamp(Temporal::earlier(civil).0);
                let zones = [self.at(candidates.earlier()?), self.at(candidates.later()?)];
                // Where a time is ambiguous, summer time is the one further east.
                let is_first = (zones[0].offset > zones[1].offset) == is_summer.is_true();
                Temporal::DateTime(civil, Some(zones[usize::from(!is_first)].clone()))
            }
            ("normalize", moment @ Temporal::DateTime(_, Some(_))) => moment.in_zone(self)?,
            _ => {
                fail!("`localize` takes a datetime without a zone, and `normalize` one with a zone")
            }
        }
        .into_value())
    }

    fn equals(&self, other: &Value) -> Option<bool> {
        Some(self.rules == other.native::<Zone>()?.rules)
    }

    fn display(&self) -> Result<String> {
        Ok(self.rules.iana_name().unwrap_or(&self.abbreviation).to_owned())
    }
}

pub(super) struct Pytz;

impl Native for Pytz {
    fn describe(&self) -> &'static str {
        "`modules.pytz`"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        matches!(name, "utc" | "UTC").then(|| Zone::utc().into_value())
    }

    fn methods(&self) -> &'static [&'static str] {
        &["timezone", "FixedOffset"]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let [zone] = args.bind(name, ["zone"])?;
        if name == "FixedOffset" {
            return Ok(Zone::fixed(Offset::from_seconds(field(&zone, 0_i32)?.saturating_mul(60))?)
                .into_value());
        }
        match TimeZone::get(zone.text()?) {
            Ok(rules) => Ok(Zone::new(rules).into_value()),
            Err(_) => fail!("there is no time zone {}", zone.repr()?),
        }
    }
}
