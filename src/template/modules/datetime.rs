//! Python's dates, times and durations. As in Python they count microseconds, and arithmetic keeps
//! a value's offset from UTC.

use std::cmp::Ordering;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use minijinja::Value;

use super::datetime_classes::{Class, Zone, field};
use crate::base::Kind;
use crate::template::python::{Args, Native, Operator, Py, Seq};
use crate::template::stop::{Result, fail};

const DAY: i128 = 86_400_000_000;

#[derive(Clone)]
pub(in crate::template) enum Temporal {
    Date(Date),
    Time(Time),
    DateTime(DateTime, Option<Zone>),
    /// In microseconds.
    Delta(i128),
}

impl Temporal {
    pub(in crate::template) fn utc(civil: DateTime) -> Temporal {
        Temporal::DateTime(civil, Some(Zone::utc()))
    }

    /// `instant` on the clock of `zone`, or naive on this machine's.
    pub(super) fn at(instant: Timestamp, zone: Option<&Zone>) -> Temporal {
        match zone.map(|zone| zone.at(instant)) {
            Some(zone) => Temporal::DateTime(zone.offset.to_datetime(instant), Some(zone)),
            None => Temporal::DateTime(TimeZone::system().to_datetime(instant), None),
        }
    }

    pub(super) fn delta(microseconds: f64) -> Result {
        Temporal::exact_delta(microseconds.round_ties_even() as i128)
    }

    pub(super) fn exact_delta(microseconds: i128) -> Result {
        if (microseconds / DAY).abs() > 999_999_999 {
            fail!("the `timedelta` is too long");
        }
        Ok(Temporal::Delta(microseconds).into_value())
    }

    pub(super) fn civil(&self) -> DateTime {
        match *self {
            Temporal::Date(date) => date.into(),
            Temporal::Time(time) => jiff::civil::date(1900, 1, 1).to_datetime(time),
            Temporal::DateTime(civil, _) => civil,
            Temporal::Delta(_) => DateTime::ZERO,
        }
    }

    /// jiff's instants end before the last day of 9999, which people use for "never". The calendar
    /// repeats every 400 years, so that year is worked on as an earlier one. Gives how much earlier.
    pub(super) fn earlier(civil: DateTime) -> (DateTime, SignedDuration) {
        let by = SignedDuration::from_hours(if civil.year() == 9999 { 146_097 * 24 } else { 0 });
        (civil.saturating_sub(by), by)
    }

    /// The instant, and what to add to it.
    fn instant(&self) -> Result<(Timestamp, SignedDuration)> {
        let (civil, by) = Temporal::earlier(self.civil());
        let rules = self.zone().map_or_else(TimeZone::system, |zone| TimeZone::fixed(zone.offset));
        Ok((rules.to_timestamp(civil)?, by))
    }

    pub(super) fn in_zone(&self, zone: &Zone) -> Result<Temporal> {
        let (instant, by) = self.instant()?;
        let zone = zone.at(instant);
        Ok(Temporal::DateTime(zone.offset.to_datetime(instant).checked_add(by)?, Some(zone)))
    }

    fn zone(&self) -> Option<&Zone> {
        if let Temporal::DateTime(_, zone) = self { zone.as_ref() } else { None }
    }

    /// A value of the same type.
    fn with(&self, civil: DateTime, zone: Option<Zone>) -> Value {
        match self {
            Temporal::Date(_) => Temporal::Date(civil.date()),
            Temporal::Time(_) => Temporal::Time(civil.time()),
            _ => Temporal::DateTime(civil, zone),
        }
        .into_value()
    }

    /// `self - other` in microseconds, if the two are of a kind.
    fn since(&self, other: &Temporal) -> Option<i128> {
        let offset = |it: &Temporal| it.zone().map_or(0, |zone| i128::from(zone.offset.seconds()));
        match (self, other) {
            (Temporal::Delta(left), Temporal::Delta(right)) => Some(left - right),
            _ if std::mem::discriminant(self) != std::mem::discriminant(other) => None,
            _ if self.zone().is_some() != other.zone().is_some() => None,
            _ => Some(
                self.civil().duration_since(other.civil()).as_micros()
                    - (offset(self) - offset(other)) * 1_000_000,
            ),
        }
    }

    fn shifted(&self, microseconds: i128, sign: i128) -> Result {
        let is_date = matches!(self, Temporal::Date(_));
        let by = sign * if is_date { microseconds.div_euclid(DAY) * DAY } else { microseconds };
        let by = SignedDuration::new((by / 1_000_000) as i64, (by % 1_000_000 * 1000) as i32);
        Ok(self.with(self.civil().checked_add(by)?, self.zone().cloned()))
    }

    fn iso(&self, separator: &str, timespec: &str) -> Result<String> {
        let time = match timespec {
            "hours" => "%H",
            "minutes" => "%H:%M",
            "milliseconds" => "%H:%M:%S%.3f",
            "auto" if self.civil().subsec_nanosecond() < 1000 => "%H:%M:%S",
            "seconds" => "%H:%M:%S",
            _ => "%H:%M:%S%.6f",
        };
        Ok(match self {
            Temporal::Date(date) => date.to_string(),
            Temporal::Time(_) => self.strftime(time)?,
            _ => format!(
                "{}{separator}{}{}",
                self.civil().date(),
                self.strftime(time)?,
                self.offset_text(":")
            ),
        })
    }

    fn offset_text(&self, colon: &str) -> String {
        let Some(minutes) = self.zone().map(|zone| zone.offset.seconds() / 60) else {
            return String::new();
        };
        let sign = if minutes < 0 { '-' } else { '+' };
        format!("{sign}{:02}{colon}{:02}", minutes.abs() / 60, minutes.abs() % 60)
    }

    fn strftime(&self, format: &str) -> Result<String> {
        let own = |piece: &str| {
            let name = self.zone().map_or("", |zone| &zone.abbreviation);
            piece.replace("%f", "%6f").replace("%z", &self.offset_text("")).replace("%Z", name)
        };
        let format = format.split("%%").map(own).collect::<Vec<_>>().join("%%");
        let config = Config::new().custom(PosixCustom::new()).lenient(true);
        Ok(BrokenDownTime::from(self.civil()).to_string_with_config(&config, format)?)
    }

    fn replace(&self, args: Args) -> Result {
        let names =
            ["year?", "month?", "day?", "hour?", "minute?", "second?", "microsecond?", "tzinfo?"];
        let [year, month, day, hour, minute, second, micro, zone] = args.bind("replace", names)?;
        let old = self.civil();
        let civil = DateTime::new(
            field(&year, old.year())?,
            field(&month, old.month())?,
            field(&day, old.day())?,
            field(&hour, old.hour())?,
            field(&minute, old.minute())?,
            field(&second, old.second())?,
            field(&micro, old.subsec_nanosecond() / 1000)?.saturating_mul(1000),
        )?;
        Ok(self
            .with(civil, if zone.is_undefined() { self.zone().cloned() } else { Zone::of(&zone)? }))
    }
}

impl Native for Temporal {
    fn describe(&self) -> &'static str {
        match self {
            Temporal::Date(_) => "a date",
            Temporal::Time(_) => "a time",
            Temporal::DateTime(..) => "a datetime",
            Temporal::Delta(_) => "a timedelta",
        }
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        use Temporal::{Date, DateTime, Delta, Time};
        let civil = self.civil();
        Some(match (self, name) {
            (Delta(delta), "days") => (delta.div_euclid(DAY) as i64).into(),
            (Delta(delta), "seconds") => (delta.rem_euclid(DAY) as i64 / 1_000_000).into(),
            (Delta(delta), "microseconds") => (delta.rem_euclid(1_000_000) as i64).into(),
            (Date(_) | DateTime(..), "year") => civil.year().into(),
            (Date(_) | DateTime(..), "month") => civil.month().into(),
            (Date(_) | DateTime(..), "day") => civil.day().into(),
            (Time(_) | DateTime(..), "hour") => civil.hour().into(),
            (Time(_) | DateTime(..), "minute") => civil.minute().into(),
            (Time(_) | DateTime(..), "second") => civil.second().into(),
            (Time(_) | DateTime(..), "microsecond") => (civil.subsec_nanosecond() / 1000).into(),
            (Time(_) | DateTime(..), "tzinfo") => {
                self.zone().cloned().map(Native::into_value).into()
            }
            _ => return None,
        })
    }

    fn methods(&self) -> &'static [&'static str] {
        const ALL: &[&str] = &[
            "strftime",
            "isoformat",
            "replace",
            "weekday",
            "isoweekday",
            "isocalendar",
            "toordinal",
            "today",
            "date",
            "time",
            "timestamp",
            "astimezone",
            "utcoffset",
            "tzname",
            "now",
            "utcnow",
            "strptime",
        ];
        match self {
            Temporal::Delta(_) => &["total_seconds"],
            Temporal::Time(_) => &ALL[..3],
            Temporal::Date(_) => &ALL[..8],
            Temporal::DateTime(..) => ALL,
        }
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let civil = self.civil();
        Ok(match (name, self) {
            (_, Temporal::Delta(delta)) => (*delta as f64 / 1e6).into(),
            ("strftime", _) => self.strftime(args.bind(name, ["format"])?[0].text()?)?.into(),
            ("isoformat", Temporal::Time(_)) => {
                self.iso("", args.bind(name, ["timespec?"])?[0].or("auto").text()?)?.into()
            }
            ("isoformat", _) => {
                let [separator, timespec] = args.bind(name, ["sep?", "timespec?"])?;
                self.iso(separator.or("T").text()?, timespec.or("auto").text()?)?.into()
            }
            ("replace", _) => self.replace(args)?,
            ("weekday", _) => civil.weekday().to_monday_zero_offset().into(),
            ("isoweekday", _) => civil.weekday().to_monday_one_offset().into(),
            ("isocalendar", _) => {
                let week = civil.iso_week_date();
                Seq::tuple(vec![
                    week.year().into(),
                    week.week().into(),
                    week.weekday().to_monday_one_offset().into(),
                ])
            }
            ("toordinal", _) => {
                (civil.date().duration_since(jiff::civil::date(1, 1, 1)).as_hours() / 24 + 1).into()
            }
            ("date", _) => Temporal::Date(civil.date()).into_value(),
            ("time", _) => Temporal::Time(civil.time()).into_value(),
            ("timestamp", _) => {
                let (instant, by) = self.instant()?;
                ((instant.as_duration() + by).as_micros() as f64 / 1e6).into()
            }
            ("astimezone", _) => {
                let zone = Zone::of(&args.bind(name, ["tz?"])?[0])?;
                self.in_zone(&zone.unwrap_or_else(|| Zone::new(TimeZone::system())))?.into_value()
            }
            ("utcoffset", _) => self
                .zone()
                .map(|it| Temporal::delta(f64::from(it.offset.seconds()) * 1e6))
                .transpose()?
                .into(),
            ("tzname", _) => self.zone().map(|zone| zone.abbreviation.clone()).into(),
            (_, Temporal::Date(_)) => Class::Date.call_method(name, args)?,
            _ => Class::DateTime.call_method(name, args)?,
        })
    }

    fn is_true(&self) -> bool {
        !matches!(self, Temporal::Delta(0))
    }

    fn display(&self) -> Result<String> {
        let &Temporal::Delta(delta) = self else { return self.iso(" ", "auto") };
        let days = match delta.div_euclid(DAY) {
            0 => String::new(),
            days => format!("{days} day{}, ", if days.abs() == 1 { "" } else { "s" }),
        };
        let clock =
            Time::MIN.wrapping_add(SignedDuration::from_micros(delta.rem_euclid(DAY) as i64));
        let clock = Temporal::Time(clock).display()?;
        Ok(days + clock.strip_prefix('0').unwrap_or(&clock))
    }

    fn repr(&self) -> Result<String> {
        let (class, fields, always): (_, &[&str], _) = match self {
            Temporal::Date(_) => ("date", &["year", "month", "day"], 3),
            Temporal::Time(_) => ("time", &["hour", "minute", "second", "microsecond"], 2),
            Temporal::DateTime(..) => (
                "datetime",
                &["year", "month", "day", "hour", "minute", "second", "microsecond"],
                5,
            ),
            Temporal::Delta(0) => return Ok("datetime.timedelta(0)".to_owned()),
            Temporal::Delta(_) => ("timedelta", &["days", "seconds", "microseconds"], 0),
        };
        let value = |name: &str| self.attribute(name).unwrap_or_default();
        let shown =
            fields.iter().rposition(|it| value(it).is_true()).map_or(0, |it| it + 1).max(always);
        let mut parts: Vec<String> = match self {
            Temporal::Delta(_) => fields
                .iter()
                .filter(|it| value(it).is_true())
                .map(|it| format!("{it}={}", value(it)))
                .collect(),
            _ => fields[..shown].iter().map(|it| value(it).to_string()).collect(),
        };
        if let Some(zone) = self.zone() {
            parts.push(format!("tzinfo=<{}>", zone.display()?));
        }
        Ok(format!("datetime.{class}({})", parts.join(", ")))
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        Some(self.since(other.native()?)?.cmp(&0))
    }

    fn operate(&self, operator: Operator, other: &Value, is_right: bool) -> Result<Option<Value>> {
        use Operator::{Add, Div, FloorDiv, Mul, Sub};
        use Temporal::{Date, DateTime, Delta};
        let result = match (operator, self, other.native::<Temporal>(), other.number()) {
            (Mul, &Delta(delta), _, Some(factor)) => Temporal::delta(delta as f64 * factor),
            _ if is_right => return Ok(None),
            (Div, &Delta(delta), _, Some(by)) if by != 0.0 => Temporal::delta(delta as f64 / by),
            (Div | FloorDiv, &Delta(left), Some(&Delta(right)), _) => {
                operator.apply(&left.into(), &right.into())
            }
            (Add, &Delta(left), Some(&Delta(right)), _) => Temporal::exact_delta(left + right),
            (Add, moment @ (Date(_) | DateTime(..)), Some(&Delta(by)), _)
            | (Add, &Delta(by), Some(moment @ (Date(_) | DateTime(..))), _) => {
                moment.shifted(by, 1)
            }
            (Sub, Date(_) | DateTime(..), Some(&Delta(by)), _) => self.shifted(by, -1),
            (Sub, _, Some(other), _) => {
                return self.since(other).map(Temporal::exact_delta).transpose();
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn to_data(&self) -> Option<Kind> {
        Some(match self {
            Temporal::Date(date) => Kind::Date(*date),
            Temporal::Time(time) => Kind::Time(*time),
            Temporal::DateTime(civil, None) => Kind::DateTime(*civil),
            Temporal::DateTime(civil, Some(zone)) => Kind::Timestamp(
                civil.saturating_sub(SignedDuration::from_secs(zone.offset.seconds().into())),
            ),
            Temporal::Delta(_) => return None,
        })
    }
}
