//! Query parameters. A `Scalar` exists only if its value fits its type.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::moment::parse_time;
use super::{Kind, Moment, ScalarType, Value, quote};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Scalar {
    data_type: ScalarType,
    text: Box<str>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Parameter {
    pub name: Arc<str>,
    pub value: Scalar,
}

/// The parameters of one script of a fan-out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct VariableSet(pub Vec<Parameter>);

impl Scalar {
    /// The type that the Python adapter gives a value when none is declared.
    pub fn infer_type(value: &Value) -> Option<ScalarType> {
        Some(match &value.kind {
            Kind::Bool(_) => ScalarType::Bool,
            Kind::Int(_) => ScalarType::Int64,
            Kind::Float(_) => ScalarType::Float64,
            Kind::Decimal(_) => ScalarType::Numeric,
            Kind::Str(_) => ScalarType::String,
            Kind::Bytes(_) => ScalarType::Bytes,
            Kind::Date(_) => ScalarType::Date,
            Kind::Time(_) => ScalarType::Time,
            Kind::DateTime(_) | Kind::Timestamp(_) => ScalarType::Timestamp,
            Kind::Null | Kind::List(_) | Kind::Map(_) | Kind::Relation(_) | Kind::Unknown => {
                return None;
            }
        })
    }

    /// `value` as a `data_type`, unless it is none or would lose something on the way.
    pub fn new(data_type: ScalarType, value: &Value) -> Option<Scalar> {
        let text = match (data_type, &value.kind) {
            (_, Kind::Null | Kind::Unknown | Kind::Relation(_)) => return None,
            (ScalarType::Json, Kind::List(_) | Kind::Map(_)) => value.to_string(),
            (_, Kind::List(_) | Kind::Map(_)) => return None,
            (ScalarType::Int64, Kind::Float(float)) if float.abs() < 9e15 => {
                canonical(data_type, &float.to_string())?
            }
            _ => canonical(data_type, &value.to_string())?,
        };
        Some(Scalar { data_type, text: text.into() })
    }

    pub fn data_type(&self) -> ScalarType {
        self.data_type
    }

    /// The value as the REST API takes it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The value as a SQL expression of its type.
    pub fn literal(&self) -> String {
        let quoted = quote::string(&self.text);
        match self.data_type {
            ScalarType::String => quoted,
            ScalarType::Int64 => self.text.to_string(),
            ScalarType::Bool => self.text.to_uppercase(),
            ScalarType::Bytes => format!("FROM_BASE64({quoted})"),
            ScalarType::Geography => format!("ST_GEOGFROMTEXT({quoted})"),
            ScalarType::Float64 | ScalarType::Interval => {
                format!("CAST({quoted} AS {})", self.data_type)
            }
            _ => format!("{} {quoted}", self.data_type),
        }
    }
}

fn canonical(data_type: ScalarType, text: &str) -> Option<String> {
    let trimmed = text.trim();
    let kind = match data_type {
        ScalarType::String | ScalarType::Geography | ScalarType::Interval => {
            return Some(text.to_owned());
        }
        ScalarType::Json => {
            return serde_json::from_str::<serde::de::IgnoredAny>(text).ok().map(|_| text.into());
        }
        ScalarType::Numeric => return fits_decimal(trimmed, 29).then(|| trimmed.to_owned()),
        ScalarType::BigNumeric => return fits_decimal(trimmed, 39).then(|| trimmed.to_owned()),
        ScalarType::Bytes => Kind::Bytes(BASE64_STANDARD.decode(trimmed).ok()?.into()),
        ScalarType::Int64 => Kind::Int(trimmed.parse().ok()?),
        ScalarType::Float64 => Kind::Float(trimmed.parse().ok()?),
        ScalarType::Bool => Kind::Bool(trimmed.to_ascii_lowercase().parse().ok()?),
        ScalarType::Time => Kind::Time(parse_time(trimmed)?),
        ScalarType::Timestamp => Kind::Timestamp(Moment::parse(trimmed)?.datetime()),
        ScalarType::Date => match Moment::parse(trimmed)? {
            Moment::Date(date) => Kind::Date(date),
            Moment::Civil(_) | Moment::Utc(_) => return None,
        },
        ScalarType::DateTime => match Moment::parse(trimmed)? {
            Moment::Utc(_) => return None,
            moment => Kind::DateTime(moment.datetime()),
        },
    };
    Some(Value::from(kind).to_string())
}

/// Whether `text` is a decimal with at most `whole_digits` before its point.
fn fits_decimal(text: &str, whole_digits: i64) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let Ok(exponent) = exponent.parse::<i32>() else { return false };
    let significant = digits.trim_start_matches('0').len() as i64;
    !digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && (significant == 0
            || significant - fraction.len() as i64 + i64::from(exponent) <= whole_digits)
}

impl VariableSet {
    /// Parameter names ignore letter case.
    pub fn get(&self, name: &str) -> Option<&Scalar> {
        let parameter = self.0.iter().find(|it| it.name.eq_ignore_ascii_case(name))?;
        Some(&parameter.value)
    }
}

/// `store=1, region='us'`, for people.
impl fmt::Display for VariableSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Parameter { name, value }) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            match value.data_type {
                ScalarType::String | ScalarType::Json | ScalarType::Geography => {
                    write!(f, "{separator}{name}={}", quote::string(&value.text))?;
                }
                _ => write!(f, "{separator}{name}={}", value.text)?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(data_type: ScalarType, value: impl Into<Value>) -> Option<String> {
        Scalar::new(data_type, &value.into()).map(|scalar| scalar.text.into())
    }

    #[test]
    fn values_take_the_spelling_of_the_api() {
        for (data_type, written, sent) in [
            (ScalarType::Int64, " +7", "7"),
            (ScalarType::Float64, "-INF", "-inf"),
            (ScalarType::Float64, "NaN", "nan"),
            (ScalarType::Bool, "True", "true"),
            (ScalarType::Date, "2026-9-1", "2026-09-01"),
            (ScalarType::Time, "9:05", "09:05:00"),
            (ScalarType::DateTime, "2026-09-01 14:00:00.5", "2026-09-01T14:00:00.5"),
            (ScalarType::Timestamp, "2026-09-01T23:00:00-05:00", "2026-09-02 04:00:00+00:00"),
            (ScalarType::Timestamp, "9999-12-31 23:59:59 UTC", "9999-12-31 23:59:59+00:00"),
            (ScalarType::Numeric, "1.5e28", "1.5e28"),
        ] {
            assert_eq!(text(data_type, written).as_deref(), Some(sent));
        }
    }

    #[test]
    fn values_that_do_not_fit_are_refused() {
        for (data_type, written) in [
            (ScalarType::Int64, "9223372036854775808"),
            (ScalarType::Date, "2026-02-30"),
            (ScalarType::Date, "2026-09-01 10:00:00"),
            (ScalarType::DateTime, "2026-09-01 10:00:00+02:00"),
            (ScalarType::Timestamp, "2026-09-01 25:00:00"),
            (ScalarType::Numeric, "1e29"),
            (ScalarType::Numeric, "1,5"),
            (ScalarType::Json, "{a: 1}"),
            (ScalarType::Bytes, "not base64"),
        ] {
            assert_eq!(text(data_type, written), None, "{written} as {data_type}");
        }
        assert_eq!(text(ScalarType::Int64, 1.5), None);
    }

    #[test]
    fn reading_the_sent_text_again_changes_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["2026", "-09", "-1", " ", "T", "10", ":30", ".5", "+02", "Z", "e3", "é"];
        let mut accepted = 0;
        for _ in 0..20_000 {
            let prefix = if rng.bool() { "2026-09-01" } else { "" };
            let rest: String = (0..rng.usize(..6)).filter_map(|_| rng.choice(pieces)).collect();
            let data_type = rng.choice(ScalarType::ALL).unwrap();
            if let Some(sent) = text(data_type, format!("{prefix}{rest}")) {
                assert_eq!(text(data_type, sent.as_str()), Some(sent));
                accepted += 1;
            }
        }
        assert!(accepted > 4_000);
    }
}
