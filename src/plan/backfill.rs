//! `--set`, `--range` and `--batch`: running other sets than the model's own, or in other jobs.

use std::str::FromStr;

use itertools::Itertools;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::writer::Writer;
use super::{Model, Repeat, Result, Site, Statement, ddl};
use crate::base::{
    Column, Granularity, Kind, Moment, Parameter, Scalar, ScalarType, Value, VariableSet,
};
use crate::config::{FanOut, MAX_SETS, SetSource};
use crate::sql;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Backfill {
    /// Each is one set, which the ranges multiply.
    pub sets: Vec<SetArgument>,
    pub ranges: Vec<RangeArgument>,
    /// Only the sets with these indexes.
    pub indexes: Option<Vec<usize>>,
    pub batch: Option<usize>,
    /// The engine turns it into `sets`, for each model.
    pub changed: Option<super::Changed>,
    pub drop_row_access_policies: bool,
    /// For a microbatch, in UTC.
    pub event_time_start: Option<DateTime>,
    pub event_time_end: Option<DateTime>,
}

/// `k=v[,k=v]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SetArgument(Vec<(String, String)>);

/// `k=FIRST..LAST`, with both ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RangeArgument {
    name: String,
    first: String,
    last: String,
}

impl Backfill {
    pub fn replaces_sets(&self) -> bool {
        !self.sets.is_empty() || !self.ranges.is_empty()
    }

    /// Whether it leaves out sets that the model's table may hold the rows of.
    pub fn is_partial(&self) -> bool {
        self.replaces_sets() || self.indexes.is_some() || self.changed.is_some()
    }
}

fn assignment(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let name = name.trim().trim_start_matches('@');
    sql::is_identifier(name).then_some((name, value))
}

impl SetArgument {
    pub fn of(name: &str, value: String) -> SetArgument {
        SetArgument(vec![(name.to_owned(), value)])
    }
}

impl FromStr for SetArgument {
    type Err = String;

    /// A comma starts another parameter only before `name=`, so a value may hold one.
    fn from_str(text: &str) -> std::result::Result<SetArgument, String> {
        let mut pairs: Vec<(String, String)> = Vec::new();
        for piece in text.split(',') {
            match (assignment(piece), pairs.last_mut()) {
                (Some((name, value)), _) => pairs.push((name.to_owned(), value.to_owned())),
                (None, Some((_, value))) => value.extend([",", piece]),
                (None, None) => {
                    return Err("expected `name=value`, or several apart by commas".into());
                }
            }
        }
        Ok(SetArgument(pairs))
    }
}

impl FromStr for RangeArgument {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<RangeArgument, String> {
        let range =
            assignment(text).and_then(|(name, range)| Some((name, range.split_once("..")?)));
        let (name, (first, last)) =
            range.ok_or("expected `name=FIRST..LAST`, such as `day=2026-09-01..2026-09-30`")?;
        Ok(RangeArgument {
            name: name.to_owned(),
            first: first.trim().to_owned(),
            last: last.trim().to_owned(),
        })
    }
}

/// The sets that take the place of the model's own. They have the types of those.
pub(super) fn sets(
    model: &Model<'_>,
    site: &mut dyn Site,
    fan_out: &FanOut,
) -> Result<Vec<VariableSet>> {
    let declared = declared_parameters(model, site, fan_out)?;
    let refuse = |message: String| model.refuse("execute_ext", message);
    let type_of = |name: &str| match declared
        .as_deref()
        .map(|declared| (declared, Column::find(declared, name)))
    {
        Some((declared, None)) => {
            let names = || declared.iter().map(|it| &*it.name);
            let refusal = refuse(format!("the model's sets have no parameter `{name}`"));
            Err(refusal.suggest(
                name,
                names(),
                format!("its parameters are: {}", names().join(", ")),
            ))
        }
        found => Ok(found.and_then(|(_, column)| column?.data_type.as_scalar())),
    };
    let parameter = |name: &str, data_type: Option<ScalarType>, value: Value| {
        let data_type = data_type.or(Scalar::infer_type(&value)).unwrap_or(ScalarType::String);
        let scalar = Scalar::new(data_type, &value).ok_or_else(|| {
            refuse(format!("`{value}` is not a valid {data_type}, the type of `{name}`"))
        })?;
        Ok(Parameter { name: name.into(), value: scalar })
    };

    let mut sets = Vec::new();
    for SetArgument(pairs) in &model.backfill.sets {
        let parameters =
            pairs.iter().map(|(name, text)| parameter(name, type_of(name)?, text.as_str().into()));
        sets.push(VariableSet(parameters.collect::<Result<_>>()?));
    }
    if sets.is_empty() {
        sets.push(VariableSet::default());
    }
    let partition = model.config.table.time_partition().map(|it| it.granularity);
    for range in &model.backfill.ranges {
        let data_type = type_of(&range.name)?;
        let values = range
            .values(data_type, partition, model.config.overwrite().is_some())
            .map_err(refuse)?;
        let values = values
            .take(MAX_SETS / sets.len() + 1)
            .map(|value| parameter(&range.name, data_type, value));
        let values: Vec<Parameter> = values.collect::<Result<_>>()?;
        if values.len() * sets.len() > MAX_SETS {
            return Err(refuse(format!("the backfill has more than {MAX_SETS} sets"))
                .help("split the range"));
        }
        let extended = |(set, value): (&VariableSet, &Parameter)| {
            VariableSet(set.0.iter().chain([value]).cloned().collect())
        };
        sets = sets.iter().cartesian_product(&values).map(extended).collect();
    }
    let repeated =
        sets.iter().find_map(|set| set.0.iter().duplicates_by(|it| it.name.to_lowercase()).next());
    match repeated {
        Some(parameter) => Err(refuse(format!("a set has `{}` twice", parameter.name))
            .help("give each set a `--set` of its own")),
        None => Ok(sets),
    }
}

/// The parameters of the model's own sets, if they can be known.
fn declared_parameters(
    model: &Model<'_>,
    site: &mut dyn Site,
    fan_out: &FanOut,
) -> Result<Option<Vec<Column>>> {
    if let SetSource::Values(sets) = &fan_out.source {
        let parameters = sets.iter().flat_map(|set| &set.0).unique_by(|it| &it.name);
        let columns =
            parameters.map(|it| Column::new(it.name.clone(), it.value.data_type())).collect_vec();
        return Ok(Some(columns).filter(|columns| !columns.is_empty()));
    }
    let mut writer = Writer::default();
    ddl::no_rows_of(&mut writer, &model.compiled.set_query.clone().unwrap_or_default());
    let rows = site.read(&Statement::new(
        "find the types of the parameters",
        writer.finish(),
        Repeat::Always,
    ))?;
    let inferred = || {
        model.analysis.set_columns(model.id).filter(|it| it.complete).map(|it| it.known.to_vec())
    };
    Ok(rows.map(|rows| rows.columns).or_else(inferred))
}

type Values = Box<dyn Iterator<Item = Value>>;

impl RangeArgument {
    fn values(
        &self,
        data_type: Option<ScalarType>,
        partition: Option<Granularity>,
        is_overwrite: bool,
    ) -> std::result::Result<Values, String> {
        let backwards = || format!("the range of `{}` ends before it starts", self.name);
        let is_temporal = matches!(
            data_type,
            Some(ScalarType::Date | ScalarType::DateTime | ScalarType::Timestamp)
        );
        if let (Ok(first), Ok(last), false) =
            (self.first.parse::<i64>(), self.last.parse(), is_temporal || is_overwrite)
        {
            // Text such as `01..12` keeps its zeros.
            let width = if data_type == Some(ScalarType::String) && self.first.starts_with('0') {
                self.first.len()
            } else {
                0
            };
            let value = move |number: i64| {
                if width > 0 { format!("{number:0width$}").into() } else { number.into() }
            };
            return if first <= last {
                Ok(Box::new((first..=last).map(value)))
            } else {
                Err(backwards())
            };
        }
        let [first, last] = [&self.first, &self.last].map(|text| {
            period(text).ok_or(format!("`{text}` is no whole number, month (2026-09), date (2026-09-01) or hour (2026-09-01T14)"))
        });
        let ((first, first_unit), (last, last_unit)) = (first?, last?);
        let written = first_unit.min(last_unit);
        // A merge's parameter need not name a partition: ends that fall inside one step by their
        // own unit.
        let fits = |unit: &Granularity| {
            is_overwrite || [first, last].iter().all(|&end| unit.floor(end) == end)
        };
        let finest =
            if data_type == Some(ScalarType::Date) { Granularity::Day } else { Granularity::Hour };
        let step = partition.filter(fits).unwrap_or(written).max(finest);
        let end = last_unit.step(last, 1);
        if end.is_some_and(|end| end <= first) {
            return Err(backwards());
        }
        let starts =
            std::iter::successors(Some(step.floor(first)), move |&start| step.step(start, 1));
        let value = move |start: DateTime| match step {
            Granularity::Hour => Value::from(format!("{} {}", start.date(), start.time())),
            _ => Kind::Date(start.date()).into(),
        };
        Ok(Box::new(starts.take_while(move |&start| end.is_none_or(|end| start < end)).map(value)))
    }
}

/// The start of the year, month, day or hour that `text` names, and which of those it is.
fn period(text: &str) -> Option<(DateTime, Granularity)> {
    let units = [
        ("", Granularity::Day),
        ("-01", Granularity::Month),
        ("-01-01", Granularity::Year),
        (":00", Granularity::Hour),
    ];
    units.into_iter().find_map(|(rest, unit)| match Moment::parse(&format!("{text}{rest}"))? {
        Moment::Date(date) => Some((date.into(), unit)),
        moment => Some((Granularity::Hour.floor(moment.datetime()), Granularity::Hour)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use Granularity::*;

    #[track_caller]
    fn check(
        range: &str,
        partition: Option<Granularity>,
        is_overwrite: bool,
        count: usize,
        ends: [&str; 2],
    ) {
        let range: RangeArgument = format!("k={range}").parse().unwrap();
        let values = range
            .values(None, partition, is_overwrite)
            .unwrap()
            .map(|it| it.to_string())
            .collect_vec();
        assert_eq!((values.len(), [&*values[0], values.last().unwrap()]), (count, ends));
    }

    #[test]
    fn ranges_step_by_the_partition() {
        check("-1..3", Some(Day), false, 5, ["-1", "3"]);
        check("2024-02-28..2024-03-01", Some(Day), true, 3, ["2024-02-28", "2024-03-01"]);
        check("2026-01..2026-02", Some(Day), true, 59, ["2026-01-01", "2026-02-28"]);
        check("2026-01-31..2026-03-02", Some(Month), true, 3, ["2026-01-01", "2026-03-01"]);
        check(
            "2026-09-01..2026-09-02",
            Some(Hour),
            true,
            48,
            ["2026-09-01 00:00:00", "2026-09-02 23:00:00"],
        );
        check("2024..2026", Some(Year), true, 3, ["2024-01-01", "2026-01-01"]);
        check("9999-12-30..9999-12-31", Some(Day), true, 2, ["9999-12-30", "9999-12-31"]);
    }

    #[test]
    fn a_merge_steps_by_the_ends_where_they_are_finer_than_the_partition() {
        check(
            "2026-09-01T22..2026-09-02T01",
            Some(Day),
            false,
            4,
            ["2026-09-01 22:00:00", "2026-09-02 01:00:00"],
        );
        check("2026-01..2026-03", None, false, 3, ["2026-01-01", "2026-03-01"]);
    }

    #[test]
    fn a_value_may_hold_commas_and_equals_signs() {
        let SetArgument(pairs) = "town=Paris, TX,@n=a=b".parse().unwrap();
        assert_eq!(pairs, [("town".into(), "Paris, TX".into()), ("n".into(), "a=b".into())]);
    }
}
