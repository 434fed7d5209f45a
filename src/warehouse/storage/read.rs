//! Reads a table as it was at one instant. A broken stream resumes at its row, so each comes once.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::api::big_query_read_client::BigQueryReadClient;
use super::api::read_session::table_read_options::OutputFormatSerializationOptions;
use super::api::{self, read_rows_response, read_session};
use super::avro::Schema;
use super::{Retries, Storage, path};
use crate::base::{TableName, Value};
use crate::warehouse::{Cause, Failure};

/// Dropping it stops the reading.
pub struct Snapshot {
    /// The names of the cells of each row.
    pub columns: Vec<Arc<str>>,
    blocks: mpsc::Receiver<Block>,
    readers: JoinSet<()>,
}

type Block = Result<Vec<Vec<Value>>, Failure>;

const STREAMS: i32 = 4;
const MAX_RESPONSE_BYTES: usize = 256 << 20;

impl Storage {
    /// `filter` is a condition in SQL, or empty.
    pub async fn snapshot(
        &self,
        table: &TableName,
        at: Timestamp,
        filter: &str,
    ) -> Result<Snapshot, Failure> {
        let time =
            prost_types::Timestamp { seconds: at.as_second(), nanos: at.subsec_nanosecond() };
        let names = api::AvroSerializationOptions { enable_display_name_attribute: true };
        let session = api::ReadSession {
            table: path(table),
            data_format: api::DataFormat::Avro.into(),
            table_modifiers: Some(read_session::TableModifiers { snapshot_time: Some(time) }),
            read_options: Some(read_session::TableReadOptions {
                row_restriction: filter.to_owned(),
                output_format_serialization_options: Some(
                    OutputFormatSerializationOptions::AvroSerializationOptions(names),
                ),
                ..Default::default()
            }),
            ..Default::default()
        };
        let request = api::CreateReadSessionRequest {
            parent: format!("projects/{}", self.client.execution_project().await?),
            read_session: Some(session),
            max_stream_count: STREAMS,
            ..Default::default()
        };
        let session = self
            .call(("read_session.table", &path(table)), request, |channel, request| async {
                BigQueryReadClient::new(channel).create_read_session(request).await
            })
            .await?;
        let Some(read_session::Schema::AvroSchema(schema)) = session.schema else {
            return Err(Failure::new(Cause::Other, "the read session has no Avro schema"));
        };
        let schema = Schema::parse(&schema.schema).map_err(|it| Failure::new(Cause::Other, it))?;
        let (schema, (sender, blocks)) = (Arc::new(schema), mpsc::channel(1));
        let mut readers = JoinSet::new();
        for stream in session.streams {
            let (storage, schema, sender) = (self.clone(), schema.clone(), sender.clone());
            readers.spawn(async move {
                if let Err(failure) = storage.read(&stream.name, &schema, &sender).await {
                    _ = sender.send(Err(failure)).await;
                }
            });
        }
        Ok(Snapshot { columns: schema.names(), blocks, readers })
    }

    async fn read(
        &self,
        stream: &str,
        schema: &Schema,
        blocks: &mpsc::Sender<Block>,
    ) -> Result<(), Failure> {
        let (mut offset, mut retries) = (0, Retries::default());
        loop {
            let request = api::ReadRowsRequest { read_stream: stream.to_owned(), offset };
            let mut replies = self
                .call(("read_stream", stream), request, |channel, request| async {
                    let client = BigQueryReadClient::new(channel);
                    client.max_decoding_message_size(MAX_RESPONSE_BYTES).read_rows(request).await
                })
                .await?;
            let failure = loop {
                let reply = match self.answer(replies.message()).await {
                    Ok(Some(reply)) => reply,
                    Ok(None) => return Ok(()),
                    Err(failure) => break failure,
                };
                let Some(read_rows_response::Rows::AvroRows(block)) = reply.rows else { continue };
                let rows = schema.rows(&block.serialized_binary_rows, reply.row_count);
                let garbled = || Failure::new(Cause::Other, "rows do not match their Avro schema");
                _ = blocks.send(Ok(rows.ok_or_else(garbled)?)).await;
                (offset, retries) = (offset + reply.row_count, Retries::default());
            };
            self.pause(&mut retries, failure).await?;
        }
    }
}

impl Snapshot {
    /// Some more rows, in no order. `None` only when every stream has been read to its end.
    pub async fn next(&mut self) -> Result<Option<Vec<Vec<Value>>>, Failure> {
        if let Some(block) = self.blocks.recv().await {
            return block.map(Some);
        }
        while let Some(reader) = self.readers.join_next().await {
            reader.map_err(|error| Failure::new(Cause::Other, error.to_string()))?;
        }
        Ok(None)
    }
}
