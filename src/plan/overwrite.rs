//! Replacing whole partitions.

use itertools::Itertools;
use jiff::civil::DateTime;

use super::Set;
use super::merge::{DEST, Destination, Matching, select_staged};
use super::writer::Writer;
use crate::analysis::MappedSql;
use crate::base::{Column, DataType, Granularity, Kind, Scalar, ScalarType};
use crate::config::{Overwrite, OverwriteMode};

pub(super) struct OverwriteScript<'a> {
    pub(super) destination: &'a Destination<'a>,
    pub(super) overwrite: &'a Overwrite,
}

impl OverwriteScript<'_> {
    /// Deletes the rows for which `condition` holds, and inserts the staged ones for which it does.
    pub(super) fn delete_and_insert(
        &self,
        writer: &mut Writer,
        condition: &str,
        on: Vec<MappedSql>,
    ) {
        let is_transaction = self.overwrite.mode == OverwriteMode::Consistency;
        if is_transaction {
            writer.line("BEGIN TRANSACTION;").blank();
        }
        writer
            .line(format_args!("DELETE FROM {}", self.destination.name))
            .line(format_args!("WHERE {condition};"))
            .blank();
        let source = |writer: &mut Writer| {
            select_staged(writer);
            writer.line(format_args!("WHERE {condition}"));
        };
        self.destination.merge(writer, source, on, None, Matching::Equal);
        writer.append(';');
        if is_transaction {
            writer.blank().line("COMMIT TRANSACTION;");
        }
    }

    /// One atomic MERGE that replaces the partitions of `sets` with the rows of `source`.
    pub(super) fn replace(
        &self,
        writer: &mut Writer,
        sets: &[&Set],
        source: impl FnOnce(&mut Writer),
    ) {
        self.destination.merge_head(writer, source, &["FALSE".to_owned().into()]);
        writer.line("WHEN NOT MATCHED BY SOURCE AND ");
        writer
            .bracketed(|writer| _ = writer.line(self.range(&format!("{DEST}."), sets)))
            .append(" THEN DELETE");
        self.destination.insert_clause(writer);
    }

    /// The condition that a row is in the partition of one of `sets`.
    ///
    /// Only a half-open range on the bare column, with constant bounds of its own type, is certain
    /// to prune. The bounds are made from parsed values, never from the user's text.
    pub(super) fn range(&self, qualifier: &str, sets: &[&Set]) -> String {
        let partition = &self.overwrite.partition;
        let (mut column, granularity) =
            (format!("{qualifier}{}", partition.field), partition.granularity);
        let stored = self
            .destination
            .columns
            .as_deref()
            .and_then(|it| Column::find(it, partition.field.name()));
        let data_type = match stored.map(|column| &column.data_type) {
            None | Some(DataType::Unknown) => partition.data_type,
            Some(DataType::Scalar(stored @ (ScalarType::Timestamp | ScalarType::DateTime))) => {
                *stored
            }
            Some(DataType::Scalar(ScalarType::Date)) if granularity != Granularity::Hour => {
                ScalarType::Date
            }
            Some(_) => {
                column = format!("CAST({column} AS {})", partition.data_type);
                partition.data_type
            }
        };
        let Some(starts) = sets.iter().map(|set| set.partition).collect::<Option<Vec<_>>>() else {
            let unit = granularity.as_str();
            return format!(
                "{column} >= /* the start of the set's {unit} */ AND {column} < /* the start of the next */"
            );
        };
        let ranges = starts.into_iter().sorted().map(|start| (start, granularity.step(start, 1)));
        let joined =
            ranges.coalesce(|a, b| if a.1 == Some(b.0) { Ok((a.0, b.1)) } else { Err((a, b)) });
        let mut conditions = joined.map(|(start, end)| {
            // The last partition of the year 9999 has no end.
            let end = end.map(|end| format!(" AND {column} < {}", bound(end, data_type)));
            format!("{column} >= {}{}", bound(start, data_type), end.unwrap_or_default())
        });
        conditions.join(" OR ")
    }
}

fn bound(moment: DateTime, data_type: ScalarType) -> String {
    let value = if data_type == ScalarType::Date {
        Kind::Date(moment.date())
    } else {
        Kind::DateTime(moment)
    };
    Scalar::new(data_type, &value.into()).expect("a partition starts on a valid date").literal()
}
