//! BigQuery's rules for the types of operators and of values that must agree. Where the type of an
//! unknown operand could change the answer, the answer is unknown.

use std::sync::Arc;

use super::ast::Operator;
use crate::base::ScalarType::{
    BigNumeric, Bool, Bytes, Date, DateTime, Float64, Geography, Int64, Interval, Json, Numeric,
    Time, Timestamp,
};
use crate::base::{Column, DataType, ScalarType};

/// BigQuery's limit on the columns of a table, nested ones included.
pub(super) const MAX_COLUMNS: usize = 10_000;
/// BigQuery nests 15 records, each of which can be in an array.
const MAX_TYPE_DEPTH: usize = 32;

/// A value's type, and how readily it takes another.
#[derive(Debug, Clone)]
pub(super) struct Typed {
    pub data_type: DataType,
    pub form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    Computed,
    /// A string can stand for a date or a time, and a float for a decimal.
    Literal,
    /// Takes any type, and is otherwise an `INT64`.
    Null,
}

impl Typed {
    pub const UNKNOWN: Typed = Typed { data_type: DataType::Unknown, form: Form::Computed };
    pub const NULL: Typed = Typed { data_type: DataType::Scalar(Int64), form: Form::Null };

    pub fn literal(scalar: ScalarType) -> Typed {
        Typed { data_type: scalar.into(), form: Form::Literal }
    }

    /// A string parameter stands for a date or a time as a string literal does.
    pub fn parameter(scalar: ScalarType) -> Typed {
        if scalar == ScalarType::String { Typed::literal(scalar) } else { scalar.into() }
    }

    pub fn scalar(&self) -> Option<ScalarType> {
        self.data_type.as_scalar()
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.data_type, DataType::Unknown)
    }

    /// The type that both values take as branches of a `CASE` or of a `UNION`.
    pub fn common(&self, other: &Typed) -> Typed {
        let (firm, loose) = if self.form <= other.form { (self, other) } else { (other, self) };
        let data_type = match (firm.scalar(), loose.scalar()) {
            _ if loose.form == Form::Null => firm.data_type.clone(),
            _ if firm.is_unknown() => loose.whatever_it_meets(),
            _ if loose.is_unknown() => firm.whatever_it_meets(),
            (Some(Date | DateTime | Time | Timestamp), Some(ScalarType::String))
            | (Some(Numeric | BigNumeric), Some(Float64))
                if loose.form == Form::Literal =>
            {
                firm.data_type.clone()
            }
            _ => supertype(&self.data_type, &other.data_type),
        };
        Typed { data_type, form: firm.form }
    }

    /// The common type of this value and any other.
    fn whatever_it_meets(&self) -> DataType {
        match (&self.data_type, self.form) {
            (
                DataType::Scalar(Bool | Bytes | Time | Timestamp | Geography | Json | Interval),
                _,
            )
            | (DataType::Scalar(ScalarType::String | Float64 | DateTime), Form::Computed) => {
                self.data_type.clone()
            }
            (DataType::Array(_), _) => array_of(DataType::Unknown),
            _ => DataType::Unknown,
        }
    }
}

impl<T: Into<DataType>> From<T> for Typed {
    fn from(data_type: T) -> Typed {
        Typed { data_type: data_type.into(), form: Form::Computed }
    }
}

/// The common type of all `values`. Literals come last, since they adapt to the others.
pub(super) fn common(values: &[Typed]) -> DataType {
    let with_form = |form| values.iter().filter(move |value| value.form == form);
    let ordered = [Form::Computed, Form::Literal, Form::Null].into_iter().flat_map(with_form);
    ordered
        .cloned()
        .reduce(|all, next| all.common(&next))
        .map_or(DataType::Unknown, |it| it.data_type)
}

fn supertype(left: &DataType, right: &DataType) -> DataType {
    match (left, right) {
        _ if left == right => left.clone(),
        (DataType::Scalar(left), DataType::Scalar(right)) => {
            let rank = |it| [Int64, Numeric, BigNumeric, Float64].iter().position(|n| n == it);
            match (rank(left), rank(right)) {
                (Some(a), Some(b)) => (if a < b { *right } else { *left }).into(),
                _ => DataType::Unknown,
            }
        }
        (DataType::Array(_), DataType::Array(_)) => array_of(DataType::Unknown),
        // The first names the fields. Where types differ, one may be a literal's, which would adapt.
        (DataType::Struct(left), DataType::Struct(right)) if left.len() == right.len() => {
            let agreed = |(left, right): (&Column, &Column)| {
                if left.data_type == right.data_type {
                    left.clone()
                } else {
                    Column::new(left.name.clone(), DataType::Unknown)
                }
            };
            DataType::Struct(left.iter().zip(right.iter()).map(agreed).collect())
        }
        _ => DataType::Unknown,
    }
}

pub(super) fn operation(operator: Operator, left: Typed, right: Typed) -> DataType {
    use Operator::{Add, Bitwise, Concatenate, Divide, Multiply, Subtract, Test};
    let is_number = |it| matches!(it, Int64 | Numeric | BigNumeric | Float64);
    let scalar = match (operator, left.scalar(), right.scalar()) {
        (Test, _, _) => Bool,
        (Bitwise, _, _) => return left.data_type,
        (Concatenate, _, _) => {
            let has_array =
                [&left, &right].iter().any(|it| matches!(it.data_type, DataType::Array(_)));
            return if has_array { left.common(&right).data_type } else { text(&[left, right]) };
        }
        (_, Some(a), Some(b)) if is_number(a) && is_number(b) => {
            let number = left.common(&right).data_type;
            return if operator == Divide { fractional(number) } else { number };
        }
        _ if left.form == Form::Null || right.form == Form::Null => return DataType::Unknown,
        (Add | Subtract, Some(Date), Some(Int64)) | (Add, Some(Int64), Some(Date)) => Date,
        (Add | Subtract, Some(Date | DateTime), Some(Interval))
        | (Add, Some(Interval), Some(Date | DateTime)) => DateTime,
        (Add | Subtract, Some(Timestamp), Some(Interval))
        | (Add, Some(Interval), Some(Timestamp)) => Timestamp,
        (Subtract, Some(a @ (Date | DateTime | Time | Timestamp | Interval)), Some(b))
            if a == b =>
        {
            Interval
        }
        (Add, Some(Interval), Some(Interval))
        | (Multiply | Divide, Some(Interval), Some(Int64))
        | (Multiply, Some(Int64), Some(Interval)) => Interval,
        _ => return DataType::Unknown,
    };
    scalar.into()
}

/// The type of a quotient or a rounding of this kind of number.
pub(super) fn fractional(number: DataType) -> DataType {
    if number == Int64.into() { Float64.into() } else { number }
}

/// The result of a function that takes and gives either strings or bytes.
pub(super) fn text(arguments: &[Typed]) -> DataType {
    let has = |scalar| arguments.iter().any(|argument| argument.scalar() == Some(scalar));
    if has(Bytes) {
        Bytes.into()
    } else if has(ScalarType::String) || !arguments.iter().any(Typed::is_unknown) {
        ScalarType::String.into()
    } else {
        DataType::Unknown
    }
}

pub(super) fn element(array: &DataType) -> DataType {
    match array {
        DataType::Array(element) => DataType::clone(element),
        DataType::Range(element) => (*element).into(),
        DataType::Scalar(Json) => Json.into(),
        _ => DataType::Unknown,
    }
}

pub(super) fn array_of(element: DataType) -> DataType {
    bounded(DataType::Array(Arc::new(element)))
}

pub(super) fn struct_of(fields: impl IntoIterator<Item = Column>) -> DataType {
    bounded(DataType::Struct(fields.into_iter().collect()))
}

/// A chain of CTEs could otherwise build a type of any depth, or double its size at each step.
fn bounded(data_type: DataType) -> DataType {
    fn fits(data_type: &DataType, depth: usize, room: &mut usize) -> bool {
        let Some(left) = room.checked_sub(1).filter(|_| depth <= MAX_TYPE_DEPTH) else {
            return false;
        };
        *room = left;
        match data_type {
            DataType::Array(element) => fits(element, depth + 1, room),
            DataType::Struct(fields) => {
                fields.iter().all(|it| fits(&it.data_type, depth + 1, room))
            }
            _ => true,
        }
    }
    if fits(&data_type, 0, &mut { MAX_COLUMNS }) { data_type } else { DataType::Unknown }
}
