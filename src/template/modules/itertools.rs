//! `modules.itertools`. Everything is computed at once, so what never ends is not supported.

use itertools::Itertools as _;
use minijinja::Value;

use crate::template::limits;
use crate::template::python::{self, Args, Native, Operator, Py, Seq};
use crate::template::stop::{Result, unsupported};

pub(super) struct Itertools;

impl Native for Itertools {
    fn describe(&self) -> &'static str {
        "`modules.itertools`"
    }

    fn methods(&self) -> &'static [&'static str] {
        &[
            "product",
            "permutations",
            "combinations",
            "combinations_with_replacement",
            "chain",
            "zip_longest",
            "islice",
            "accumulate",
            "compress",
            "starmap",
            "tee",
            "repeat",
            "count",
            "cycle",
        ]
    }

    fn call_method(&self, name: &str, mut args: Args) -> Result {
        let lists = |args: &Args| args.positional.iter().map(Py::items).collect::<Result<Vec<_>>>();
        let items = match name {
            "chain" => lists(&args)?.concat(),
            "product" => {
                let repeat = count(&args.take("repeat").or(1))?;
                let lists = lists(&args)?;
                limits::spend(repeat.saturating_mul(lists.len()))?;
                let factors = std::iter::repeat_n(&lists, repeat).flatten();
                tuples(factors.map(|list| list.iter().cloned()).multi_cartesian_product())?
            }
            "permutations" | "combinations" | "combinations_with_replacement" => {
                let [items, length] = args.bind(name, ["iterable", "r?"])?;
                let items = items.items()?.into_iter();
                let length = length.given().map_or(Ok(items.len()), count)?;
                match name {
                    "permutations" => tuples(items.permutations(length))?,
                    "combinations" => tuples(items.combinations(length))?,
                    _ => tuples(items.combinations_with_replacement(length))?,
                }
            }
            "zip_longest" => {
                let (fill, lists) = (args.take("fillvalue").or(()), lists(&args)?);
                let row = |index| {
                    lists.iter().map(|it| it.get(index).unwrap_or(&fill)).cloned().collect()
                };
                tuples((0..lists.iter().map(Vec::len).max().unwrap_or(0)).map(row))?
            }
            "islice" => {
                let [items, first, stop, step] =
                    args.bind(name, ["iterable", "start", "stop?", "step?"])?;
                let (start, stop) = if stop.is_undefined() { (stop, first) } else { (first, stop) };
                python::slice(&Seq::list(items.items()?), &start, &stop, &step)?.items()?
            }
            "accumulate" => {
                let mut sums: Vec<Value> = Vec::new();
                for item in args.bind(name, ["iterable"])?[0].items()? {
                    let sum = sums
                        .last()
                        .map_or(Ok(item.clone()), |sum| Operator::Add.apply(sum, &item))?;
                    python::keep(&sum)?;
                    sums.push(sum);
                }
                sums
            }
            "compress" => {
                let [items, selectors] = args.bind(name, ["data", "selectors"])?;
                let pairs = items.items()?.into_iter().zip(selectors.items()?);
                pairs.filter_map(|(item, selector)| selector.is_true().then_some(item)).collect()
            }
            "starmap" => {
                let [function, rows] = args.bind(name, ["function", "iterable"])?;
                let call =
                    |row: &Value| limits::nest(|| python::call(&function, Args::of(row.items()?)));
                rows.items()?.iter().map(call).collect::<Result<_>>()?
            }
            "tee" => {
                let [items, copies] = args.bind(name, ["iterable", "n?"])?;
                let (items, copies) = (items.items()?, count(&copies.or(2))?);
                limits::spend(copies.saturating_mul(items.len()))?;
                return Ok(Seq::tuple(
                    (0..copies).map(|_| Seq::generator(items.clone())).collect(),
                ));
            }
            "repeat" if args.positional.len() + args.named.len() == 2 => {
                let [item, times] = args.bind(name, ["object", "times"])?;
                vec![item; count(&times)?]
            }
            _ => return Err(unsupported(format!("an endless `itertools.{name}`"))),
        };
        Ok(Seq::generator(items))
    }
}

fn count(value: &Value) -> Result<usize> {
    let count = value.int()?.max(0) as usize;
    limits::check_items(count).map(|()| count)
}

fn tuples(rows: impl Iterator<Item = Vec<Value>>) -> Result<Vec<Value>> {
    let tuple = |(index, row): (usize, Vec<Value>)| {
        limits::check_items(index)?;
        limits::spend(8 + row.len()).map(|()| Seq::tuple(row))
    };
    rows.enumerate().map(tuple).collect()
}
