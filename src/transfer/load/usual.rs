//! The spellings that nearly all input has, read with no allocation. `None` and `false` mean only
//! that `scalar` must take a closer look.

/// `YYYY-MM-DD`, as days since 1970.
pub(super) fn date(text: &[u8]) -> Option<i64> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text else { return None };
    let (year, month, day) = (number(&[y0, y1, y2, y3])?, number(&[m0, m1])?, number(&[d0, d1])?);
    jiff::civil::Date::new(year as i16, month as i8, day as i8).ok().filter(|_| year >= 1)?;
    // In years that start in March, the leap day comes last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year / 4 - year / 100 + year / 400;
    Some(year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469)
}

/// `YYYY-MM-DD HH:MM:SS[.ffffff]` in UTC, as microseconds since 1970.
pub(super) fn timestamp(text: &[u8]) -> Option<i64> {
    let text = text.strip_suffix(b"Z").or_else(|| text.strip_suffix(b"+00:00")).unwrap_or(text);
    let (day, time) = text.split_at_checked(10)?;
    let &[b'T' | b' ', h0, h1, b':', m0, m1, b':', s0, s1, ref fraction @ ..] = time else {
        return None;
    };
    let (hour, minute, second) = (number(&[h0, h1])?, number(&[m0, m1])?, number(&[s0, s1])?);
    let microseconds = match fraction {
        [] => 0,
        [b'.', digits @ ..] if (1..=6).contains(&digits.len()) => {
            number(digits)? * 10_i64.pow(6 - digits.len() as u32)
        }
        _ => return None,
    };
    let seconds = ((date(day)? * 24 + hour) * 60 + minute) * 60 + second;
    (hour < 24 && minute < 60 && second < 60).then_some(seconds * 1_000_000 + microseconds)
}

/// Whether this is digits and maybe a point, few enough for any NUMERIC.
pub(super) fn is_decimal(text: &[u8]) -> bool {
    let are_digits =
        |part: &[u8], most| (1..=most).contains(&part.len()) && part.iter().all(u8::is_ascii_digit);
    let text = text.strip_prefix(b"-").unwrap_or(text);
    match text.iter().position(|&byte| byte == b'.') {
        Some(point) => are_digits(&text[..point], 29) && are_digits(&text[point + 1..], 9),
        None => are_digits(text, 29),
    }
}

fn number(digits: &[u8]) -> Option<i64> {
    let add =
        |sum: i64, &byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0'));
    digits.iter().try_fold(0, add)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Moment;
    use crate::warehouse::since_epoch;

    #[test]
    fn timestamps_are_read_as_the_general_reader_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let year = rng.choice([0, 1, 1900, 2000, 9999, rng.clone().u32(..10_000)]).unwrap();
            let [month, day, hour, minute, second] = [14, 33, 25, 61, 61].map(|end| rng.u8(..end));
            let end = rng.choice(["", "Z", ".5", ".000001+00:00", ".1234567", "."]).unwrap();
            let text =
                format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{end}");
            let expected = Moment::parse(&text).map(|moment| since_epoch(moment.datetime()));
            assert_eq!(timestamp(text.as_bytes()), expected, "{text}");
        }
    }
}
