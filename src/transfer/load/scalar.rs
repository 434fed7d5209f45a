//! One value's text becomes one protobuf field. What would not arrive exactly is refused.

use std::borrow::Cow;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;
use prost::encoding::{WireType, encode_varint};

use super::options::{EpochUnit, Spelling};
use super::usual;
use crate::base::{Moment, ScalarType};
use crate::warehouse::{from_epoch, since_epoch};

/// What kind of JSON value a text came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Token {
    String,
    Number,
    Bool,
    /// An object or an array, as written.
    Nested,
}

/// Completes "… is not a DATE: ".
type Reason = Cow<'static, str>;

const MICROSECONDS_A_DAY: i64 = 86_400_000_000;
/// Seconds and milliseconds stay below this for thousands of years. Microseconds passed it in 1973.
const CERTAINLY_MICROSECONDS: u64 = 100_000_000_000_000;
/// 2^255, which is 10^38 times the size of the least BIGNUMERIC.
const BIGNUMERIC_BOUND: &str =
    "57896044618658097711785492504343953926634992332820282019728792003956564819968";

pub(super) fn encode(
    (scalar, number): (ScalarType, u32),
    (text, token): (&str, Token),
    spelling: &Spelling,
    out: &mut Vec<u8>,
) -> Result<(), Reason> {
    let mut varint = |value: i64| {
        put_key(number, WireType::Varint, out);
        encode_varint(value as u64, out);
    };
    let word = text.trim_ascii();
    let usual = match scalar {
        _ if !spelling.date_formats.is_empty() => None,
        ScalarType::Date => usual::date(word.as_bytes()),
        ScalarType::Timestamp => usual::timestamp(word.as_bytes()),
        _ => None,
    };
    if let Some(value) = usual {
        varint(value);
        return Ok(());
    }
    match (scalar, token) {
        (ScalarType::Json, Token::String) => {
            serde_json::from_str::<serde::de::IgnoredAny>(text)
                .map_err(|_| "a string for a JSON column must hold JSON text")?;
            put_bytes(number, text.as_bytes(), out);
        }
        (ScalarType::Json | ScalarType::Geography, Token::Nested) => {
            put_bytes(number, text.as_bytes(), out);
        }
        (_, Token::Nested) => return Err("it is an object or an array".into()),
        (ScalarType::String | ScalarType::Json, _)
        | (ScalarType::Geography | ScalarType::Interval, Token::String) => {
            put_bytes(number, text.as_bytes(), out);
        }
        (ScalarType::Int64, _) => varint(integer(word, token)?),
        (ScalarType::Bool, _) => varint(boolean(word)?.into()),
        (ScalarType::Float64, _) => {
            let value = float(&pointed(word, token, spelling)?)?;
            put_key(number, WireType::SixtyFourBit, out);
            out.extend(value.to_le_bytes());
        }
        (ScalarType::Numeric | ScalarType::BigNumeric, _)
            if !spelling.decimal_comma && usual::is_decimal(word.as_bytes()) =>
        {
            put_bytes(number, word.as_bytes(), out);
        }
        (ScalarType::Numeric | ScalarType::BigNumeric, _) => {
            let digits = decimal(&pointed(word, token, spelling)?, scalar)?;
            put_bytes(number, digits.as_bytes(), out);
        }
        (ScalarType::Timestamp, _) => varint(timestamp(word, spelling)?),
        (ScalarType::Date, Token::Number) => {
            let days = word.parse::<i64>().ok();
            let days = days.filter(|days| is_in_range(days.checked_mul(MICROSECONDS_A_DAY)));
            varint(days.ok_or("a number must be the days since 1970; else write YYYY-MM-DD")?);
        }
        (ScalarType::Date, Token::String) => {
            let moment = moment(word, spelling)?.datetime();
            if moment.time() != Time::MIN {
                return Err("it has a time of day".into());
            }
            varint(since_epoch(moment) / MICROSECONDS_A_DAY);
        }
        (ScalarType::DateTime, Token::String) => match moment(word, spelling)? {
            Moment::Utc(_) => return Err("it has a time zone".into()),
            civil => put_bytes(number, civil.datetime().to_string().as_bytes(), out),
        },
        (ScalarType::Time, Token::String) => {
            match moment(&format!("2000-01-01 {word}"), spelling) {
                Ok(Moment::Civil(civil)) => {
                    put_bytes(number, civil.time().to_string().as_bytes(), out)
                }
                _ => return Err("write HH:MM:SS, with at most 6 digits after the point".into()),
            }
        }
        (ScalarType::Bytes, Token::String) => put_bytes(number, &bytes(word)?, out),
        (_, Token::Number | Token::Bool) => return Err("write it as a string".into()),
    }
    Ok(())
}

#[inline]
pub(super) fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    put_key(number, WireType::LengthDelimited, out);
    put_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

#[inline]
fn put_key(number: u32, wire_type: WireType, out: &mut Vec<u8>) {
    put_varint(u64::from(number) << 3 | wire_type as u64, out);
}

/// Most keys and lengths are one byte, which is not worth a call.
#[inline]
fn put_varint(value: u64, out: &mut Vec<u8>) {
    if value < 0x80 { out.push(value as u8) } else { encode_varint(value, out) }
}

fn integer(text: &str, token: Token) -> Result<i64, Reason> {
    if let Ok(value) = text.parse() {
        return Ok(value);
    }
    // In text, `1.000` may be a thousand, and `1.2E+11` what a spreadsheet left of a long number.
    let whole = match token {
        Token::Number => decimal(text, ScalarType::BigNumeric).ok(),
        _ => text.strip_suffix(".0").or(text.strip_suffix(".00")).map(str::to_owned),
    };
    let reason = "write a whole number from -2^63 to 2^63 - 1, in digits alone";
    whole.and_then(|whole| whole.parse().ok()).ok_or(reason.into())
}

fn boolean(text: &str) -> Result<bool, Reason> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["true", "t", "yes", "y", "1"]) {
        Ok(true)
    } else if is_among(["false", "f", "no", "n", "0"]) {
        Ok(false)
    } else {
        Err("write `true` or `false`".into())
    }
}

/// The number with a decimal point.
fn pointed<'a>(text: &'a str, token: Token, spelling: &Spelling) -> Result<Cow<'a, str>, Reason> {
    match token {
        Token::String if spelling.decimal_comma && text.contains('.') => {
            Err("with `--decimal-comma` it cannot have a point".into())
        }
        Token::String if spelling.decimal_comma => Ok(text.replace(',', ".").into()),
        Token::String if text.contains(',') => {
            Err("remove any separator of thousands; for a decimal comma, pass `--decimal-comma`"
                .into())
        }
        _ => Ok(text.into()),
    }
}

fn float(text: &str) -> Result<f64, Reason> {
    let value: f64 = text.parse().map_err(|_| "write a number, `NaN` or `Infinity`")?;
    if value.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
        return Err("it is too large".into());
    }
    Ok(value)
}

/// The same number with no exponent and no needless zero.
fn decimal(text: &str, scalar: ScalarType) -> Result<String, Reason> {
    let (most_before, most_after) = if scalar == ScalarType::Numeric { (29, 9) } else { (39, 38) };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let is_number = !all.is_empty() && all.bytes().all(|byte| byte.is_ascii_digit());
    let exponent = exponent.parse::<i32>().ok().filter(|_| is_number).ok_or("write a number")?;
    let digits = all.trim_start_matches('0');
    let before = (whole.len() + digits.len()) as i64 - all.len() as i64 + i64::from(exponent);
    let digits = digits.trim_end_matches('0');
    let is_negative = text.starts_with('-');
    let after = digits.len() as i64 - before;
    let bound = BIGNUMERIC_BOUND;
    if digits.is_empty() {
        return Ok("0".into());
    } else if after > most_after {
        return Err(format!("it has more than {most_after} digits after the point").into());
    } else if before > most_before
        || (before == 39 && (digits > bound || (digits == bound && !is_negative)))
    {
        return Err("it is too large".into());
    }
    let mut plain = String::with_capacity(digits.len() + 3);
    plain.extend(is_negative.then_some('-'));
    let zeros = |count: i64| std::iter::repeat_n('0', count.max(0) as usize);
    let (whole, fraction) = digits.split_at(before.clamp(0, digits.len() as i64) as usize);
    plain.push_str(if whole.is_empty() { "0" } else { whole });
    plain.extend(zeros(-after));
    if !fraction.is_empty() {
        plain.push('.');
        plain.extend(zeros(-before));
        plain.push_str(fraction);
    }
    Ok(plain)
}

fn timestamp(text: &str, spelling: &Spelling) -> Result<i64, Reason> {
    let is_number = text.bytes().skip(1).all(|byte| byte.is_ascii_digit() || byte == b'.')
        && text.parse::<f64>().is_ok();
    if !is_number || (!spelling.date_formats.is_empty() && moment(text, spelling).is_ok()) {
        return Ok(since_epoch(moment(text, spelling)?.datetime()));
    }
    let exponent = match spelling.epoch_unit {
        Some(EpochUnit::Seconds) => 6,
        Some(EpochUnit::Milliseconds) => 3,
        Some(EpochUnit::Microseconds) => 0,
        None if text
            .parse::<i64>()
            .is_ok_and(|it| it == 0 || it.unsigned_abs() >= CERTAINLY_MICROSECONDS) =>
        {
            0
        }
        None => return Err("say what it counts with `--epoch-unit s`, `ms` or `us`".into()),
    };
    let microseconds = integer(&format!("{text}e{exponent}"), Token::Number).ok();
    let reason = "it is not a whole microsecond of the years 1 to 9999";
    microseconds.filter(|_| is_in_range(microseconds)).ok_or(reason.into())
}

fn is_in_range(microseconds: Option<i64>) -> bool {
    microseconds.and_then(from_epoch).is_some_and(|moment| moment.year() >= 1)
}

fn moment(text: &str, spelling: &Spelling) -> Result<Moment, Reason> {
    let formatted = |format: &String| {
        let parts = jiff::fmt::strtime::parse(format, text).ok()?;
        let civil: DateTime = parts.to_datetime().ok().filter(|it| it.nanosecond() == 0)?;
        let utc = |offset: Offset| civil.checked_sub(offset.duration_since(Offset::UTC)).ok();
        let moment =
            parts.offset().map_or(Some(Moment::Civil(civil)), |it| utc(it).map(Moment::Utc));
        // `%Y` would take the `26` of `1/9/26` for a year of the first century.
        moment.filter(|_| civil.year() >= 1000)
    };
    let moment = spelling.date_formats.iter().find_map(formatted);
    let moment = moment.or_else(|| Moment::parse(text)).or_else(|| Moment::parse(&tidied(text)));
    let reason =
        "write YYYY-MM-DD[ HH:MM:SS[.ffffff]], or pass a `--date-format` such as '%d/%m/%Y'";
    moment.ok_or(reason.into())
}

/// Without the slashes of `2026/09/01`, or zeros past the microseconds.
fn tidied(text: &str) -> String {
    let (date, rest) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
    let mut text = date.replace('/', "-") + rest;
    if let Some(start) = text.find('.').map(|point| point + 7)
        && let Some(tail) = text.get(start..)
    {
        let zeros = tail.len() - tail.trim_start_matches('0').len();
        let is_fraction = text.as_bytes()[start - 6..start].iter().all(u8::is_ascii_digit);
        text.replace_range(start..start + if is_fraction { zeros } else { 0 }, "");
    }
    text
}

fn bytes(text: &str) -> Result<Vec<u8>, Reason> {
    const ANY_PADDING: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, ANY_PADDING);
    const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, ANY_PADDING);
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).map_err(|_| "write base64".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_keeps_its_value_wherever_its_point_is_written() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let billionths = (rng.i128(..) / 2) >> rng.u32(..127);
            let (sign, size) = (if billionths < 0 { "-" } else { "" }, billionths.unsigned_abs());
            let plain = format!("{sign}{}.{:09}", size / 1_000_000_000, size % 1_000_000_000);
            let digits = format!("00{size}");
            let (whole, fraction) = digits.split_at(rng.usize(..=digits.len()));
            let moved = format!("{sign}{whole}.{fraction}e{}", fraction.len() as i32 - 9);
            let expected = plain.trim_end_matches('0').trim_end_matches('.');
            assert_eq!(decimal(&moved, ScalarType::Numeric).unwrap(), expected, "{moved}");
        }
    }

    #[test]
    fn what_would_change_on_the_way_is_refused() {
        let bound = format!("{BIGNUMERIC_BOUND}e-38");
        assert!(decimal(&format!("-{bound}"), ScalarType::BigNumeric).is_ok());
        assert!(decimal(&bound, ScalarType::BigNumeric).is_err());
        for text in ["1e29", "0.0000000001", "1e2147483647", "", ".", "1 000", "0x1", "--1"] {
            assert!(decimal(text, ScalarType::Numeric).is_err(), "{text}");
        }
        for text in ["1.000", "1.2E+11", "1.5", "9223372036854775808", "1,000"] {
            assert!(integer(text, Token::String).is_err(), "{text}");
        }
        assert_eq!(integer("1.5e3", Token::Number), Ok(1500));
        assert!(float("1e999").is_err());
    }

    #[test]
    fn a_timestamp_is_read_only_where_it_has_one_meaning() {
        let read = |text, spelling: &Spelling| timestamp(text, spelling).ok();
        let (plain, expected) = (Spelling::default(), Some(1_788_271_200_000_000));
        for text in ["1788271200000000", "2026/09/01 14:00", "2026-09-01T16:00:00.000000000+02:00"]
        {
            assert_eq!(read(text, &plain), expected, "{text}");
        }
        for text in ["1788271200", "01/09/2026 14:00", "2026-09-01 14:00:00.0000001", "", "9e18"] {
            assert_eq!(read(text, &plain), None, "{text}");
        }
        let seconds = Spelling { epoch_unit: Some(EpochUnit::Seconds), ..Spelling::default() };
        assert_eq!(read("1788271200.0", &seconds), expected);
        let day_first = Spelling { date_formats: vec!["%d/%m/%Y %H:%M".into()], ..plain };
        assert_eq!(read("01/09/2026 14:00", &day_first), expected);
        assert_eq!(read("01/09/26 14:00", &day_first), None);
    }
}
