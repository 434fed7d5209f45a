//! A table's columns as a proto2 message, whose fields are numbered from 1 in the table's order.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use prost_types::field_descriptor_proto::{Label, Type};
use rustc_hash::FxHashMap;

use crate::base::{DataType, ScalarType};
use crate::transfer::{CHANGE_TYPE, SEQUENCE_NUMBER};
use crate::warehouse::Field;

pub(super) struct Layout {
    pub slots: Vec<Slot>,
    /// By each name, as it is and in lower case.
    indexes: FxHashMap<String, usize>,
}

pub(super) struct Slot {
    pub name: Arc<str>,
    pub number: u32,
    pub shape: Shape,
    pub is_repeated: bool,
    pub is_required: bool,
    pub has_default: bool,
}

pub(super) enum Shape {
    Scalar(ScalarType),
    Record(Layout),
    Range(Layout),
    /// A type that is newer than we are, which can only be left NULL.
    Unknown,
}

/// Above those of the columns, of which a table has at most 10,000.
pub(super) const CHANGE_TYPE_NUMBER: u32 = 10_001;
pub(super) const SEQUENCE_NUMBER_NUMBER: u32 = 10_002;

impl Layout {
    pub fn of(fields: &[Field]) -> Layout {
        let slots = fields.iter().zip(1..).map(|(field, number)| {
            let column = field.column();
            let (element, is_repeated) = match &column.data_type {
                DataType::Array(element) => (&**element, true),
                other => (other, false),
            };
            let shape = match *element {
                DataType::Scalar(scalar) => Shape::Scalar(scalar),
                DataType::Struct(_) => Shape::Record(Layout::of(field.members())),
                DataType::Range(bound) => Shape::Range(Layout::new(vec![
                    Slot::optional("start", 1, bound),
                    Slot::optional("end", 2, bound),
                ])),
                DataType::Array(_) | DataType::Unknown => Shape::Unknown,
            };
            let (is_required, has_default) = (field.is_required(), field.has_default());
            Slot { name: column.name, number, shape, is_repeated, is_required, has_default }
        });
        Layout::new(slots.collect())
    }

    fn new(slots: Vec<Slot>) -> Layout {
        let names = slots.iter().enumerate().flat_map(|(index, slot)| {
            [(slot.name.to_string(), index), (slot.name.to_lowercase(), index)]
        });
        Layout { indexes: names.collect(), slots }
    }

    /// Column names ignore letter case.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).or_else(|| self.indexes.get(&name.to_lowercase())).copied()
    }

    /// An encoded `DescriptorProto` that needs no other.
    pub fn descriptor(&self, has_change_type: bool, has_sequence_number: bool) -> Bytes {
        let mut descriptor = self.describe("Row".into());
        for (is_there, name, number) in [
            (has_change_type, CHANGE_TYPE, CHANGE_TYPE_NUMBER),
            (has_sequence_number, SEQUENCE_NUMBER, SEQUENCE_NUMBER_NUMBER),
        ] {
            if is_there {
                descriptor.add(&Slot::optional(name, number, ScalarType::String));
            }
        }
        descriptor.encode_to_vec().into()
    }

    fn describe(&self, name: String) -> Descriptor {
        let mut descriptor = Descriptor { name, ..Descriptor::default() };
        self.slots.iter().for_each(|slot| descriptor.add(slot));
        descriptor
    }
}

impl Slot {
    fn optional(name: &str, number: u32, scalar: ScalarType) -> Slot {
        let (name, shape) = (name.into(), Shape::Scalar(scalar));
        Slot { name, number, shape, is_repeated: false, is_required: false, has_default: false }
    }
}

/// The protobuf type that carries a BigQuery type.
pub(super) fn carrier(scalar: ScalarType) -> Type {
    match scalar {
        ScalarType::Int64 | ScalarType::Timestamp => Type::Int64,
        ScalarType::Date => Type::Int32,
        ScalarType::Float64 => Type::Double,
        ScalarType::Bool => Type::Bool,
        ScalarType::Bytes => Type::Bytes,
        _ => Type::String,
    }
}

/// prost-types' own has no room for BigQuery's `column_name` option.
#[derive(Message)]
struct Descriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    fields: Vec<FieldDescriptor>,
    #[prost(message, repeated, tag = "3")]
    nested_types: Vec<Descriptor>,
}

#[derive(Message)]
struct FieldDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "3")]
    number: u32,
    #[prost(enumeration = "Label", tag = "4")]
    label: i32,
    #[prost(enumeration = "Type", tag = "5")]
    kind: i32,
    #[prost(string, tag = "6")]
    type_name: String,
    #[prost(message, optional, tag = "8")]
    options: Option<FieldOptions>,
}

#[derive(Message)]
struct FieldOptions {
    #[prost(string, tag = "454943157")]
    column_name: String,
}

impl Descriptor {
    /// The names that we make up start with `_FILE_`, which BigQuery allows no column to.
    fn add(&mut self, slot: &Slot) {
        let (kind, type_name) = match &slot.shape {
            Shape::Scalar(scalar) => (carrier(*scalar), String::new()),
            Shape::Record(layout) | Shape::Range(layout) => {
                let name = format!("_FILE_Type{}", slot.number);
                self.nested_types.push(layout.describe(name.clone()));
                (Type::Message, name)
            }
            Shape::Unknown => return,
        };
        let is_identifier = !slot.name.starts_with(|c: char| c.is_ascii_digit())
            && slot.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        self.fields.push(FieldDescriptor {
            name: match is_identifier {
                true => slot.name.to_string(),
                false => format!("_FILE_field{}", slot.number),
            },
            number: slot.number,
            label: if slot.is_repeated { Label::Repeated } else { Label::Optional }.into(),
            kind: kind.into(),
            type_name,
            options: (!is_identifier).then(|| FieldOptions { column_name: slot.name.to_string() }),
        });
    }
}
