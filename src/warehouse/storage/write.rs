//! Write streams, and the connections that append to them. Whoever appends decides what to resend.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tonic::transport::Channel;
use tonic::{Code, Request, Status, Streaming};

use super::api::append_rows_request::MissingValueInterpretation;
use super::api::append_rows_response::Response;
use super::api::big_query_write_client::BigQueryWriteClient;
use super::api::storage_error::StorageErrorCode;
use super::api::{self, write_stream};
use super::{Retries, Storage, failure, path};
use crate::base::TableName;
use crate::warehouse::{Cause, Failure};

/// The most bytes of rows in a request, which leaves room for the rest under BigQuery's 20 MB.
pub const MAX_REQUEST_BYTES: usize = 19_000_000;

/// One AppendRows call. Dropping it ends the call.
pub struct Connection {
    stream: String,
    /// Until the first request has carried it.
    descriptor: Option<Bytes>,
    requests: mpsc::UnboundedSender<AppendRowsRequest>,
    replies: BoxStream<'static, Result<api::AppendRowsResponse, Failure>>,
}

pub struct Append<'a> {
    /// An encoded `ProtoRows`.
    pub rows: Bytes,
    /// How many rows the stream must hold before these.
    pub offset: Option<i64>,
    /// The columns that get their default, and not NULL, where a row has no value.
    pub defaults: &'a [Arc<str>],
}

/// The answer to the oldest request that has none yet.
#[derive(Debug)]
pub enum Reply {
    /// By this request, or by an earlier one at the same offset.
    Written,
    /// Nothing was written, because of these rows: each index, with BigQuery's words.
    BadRows(Vec<(usize, String)>),
    Refused(Failure),
}

/// The generated request drops the `column_name` option from a descriptor, and takes a vector for
/// each row. This is the same message, with those two parts already encoded.
#[derive(prost::Message)]
struct AppendRowsRequest {
    #[prost(string, tag = "1")]
    write_stream: String,
    #[prost(message, optional, tag = "2")]
    offset: Option<i64>,
    #[prost(message, optional, tag = "4")]
    proto_rows: Option<ProtoData>,
    #[prost(map = "string, int32", tag = "7")]
    missing_value_interpretations: HashMap<String, i32>,
}

#[derive(prost::Message)]
struct ProtoData {
    #[prost(message, optional, tag = "1")]
    writer_schema: Option<ProtoSchema>,
    #[prost(bytes = "bytes", tag = "2")]
    rows: Bytes,
}

#[derive(prost::Message)]
struct ProtoSchema {
    #[prost(bytes = "bytes", tag = "1")]
    proto_descriptor: Bytes,
}

impl Storage {
    pub fn default_stream(table: &TableName) -> String {
        format!("{}/streams/_default", path(table))
    }

    /// A stream whose rows nobody sees until it is committed. One that is abandoned expires.
    pub async fn create_pending_stream(&self, table: &TableName) -> Result<String, Failure> {
        let (parent, r#type) = (path(table), write_stream::Type::Pending.into());
        let write_stream = Some(api::WriteStream { r#type, ..Default::default() });
        let request = api::CreateWriteStreamRequest { parent: parent.clone(), write_stream };
        let created = self.call(("parent", &parent), request, |channel, request| async {
            BigQueryWriteClient::new(channel).create_write_stream(request).await
        });
        Ok(created.await?.name)
    }

    /// `descriptor` is an encoded `DescriptorProto`. The call is made when a reply is first awaited,
    /// by when a request must have been sent: the server answers nothing before that.
    pub fn connect(&self, stream: &str, descriptor: Bytes) -> Connection {
        let (requests, mut queue) = mpsc::unbounded_channel();
        let (storage, name) = (self.clone(), stream.to_owned());
        let call = async move {
            let queue = stream::poll_fn(move |context| queue.poll_recv(context)).boxed();
            let replies = storage.attempt(("write_stream", &name), queue, append_rows).await?;
            Ok(stream::try_unfold((storage, replies), |(storage, mut replies)| async {
                let reply = storage.answer(replies.message()).await?;
                Ok(reply.map(|reply| (reply, (storage, replies))))
            }))
        };
        let replies =
            stream::once::<_>(call).map(|it: Result<_, Failure>| it).try_flatten().boxed();
        Connection { stream: stream.to_owned(), descriptor: Some(descriptor), requests, replies }
    }

    /// Ends a pending stream, and gives the number of its rows.
    pub async fn finalize(&self, stream: &str) -> Result<i64, Failure> {
        let request = api::FinalizeWriteStreamRequest { name: stream.to_owned() };
        let finalized = self.call(("name", stream), request, |channel, request| async {
            BigQueryWriteClient::new(channel).finalize_write_stream(request).await
        });
        Ok(finalized.await?.row_count)
    }

    /// Makes the rows of all `streams` visible at once. After `Unreachable` or `Transient`, it is
    /// not known whether they are.
    pub async fn commit(&self, table: &TableName, streams: Vec<String>) -> Result<(), Failure> {
        let parent = path(table);
        let request =
            api::BatchCommitWriteStreamsRequest { parent: parent.clone(), write_streams: streams };
        let (mut retries, mut is_in_doubt) = (Retries::default(), false);
        let reply = loop {
            let sent =
                self.attempt(("parent", &parent), request.clone(), |channel, request| async {
                    BigQueryWriteClient::new(channel).batch_commit_write_streams(request).await
                });
            let failure = match sent.await {
                Ok(reply) => break reply,
                Err(failure) => failure,
            };
            is_in_doubt |= matches!(failure.cause, Cause::Unreachable | Cause::Transient);
            self.pause(&mut retries, failure).await.map_err(|failure| match is_in_doubt {
                true => Failure { cause: Cause::Unreachable, ..failure },
                false => failure,
            })?;
        };
        // An attempt whose answer was lost has committed them.
        let is_done = |error: &api::StorageError| {
            error.code == i32::from(StorageErrorCode::StreamAlreadyCommitted)
        };
        match reply.stream_errors.iter().find(|error| !is_done(error)) {
            Some(error) if is_in_doubt => Err(Failure::new(Cause::Transient, &error.error_message)),
            Some(error) => Err(Failure::new(Cause::Other, &error.error_message)),
            None if reply.commit_time.is_some() || !reply.stream_errors.is_empty() => Ok(()),
            None => Err(Failure::new(Cause::Transient, "the commit was not confirmed")),
        }
    }
}

impl Connection {
    /// If the call has ended, `reply` says so.
    pub fn send(&mut self, Append { rows, offset, defaults }: Append<'_>) {
        let writer_schema = self.descriptor.take().map(|it| ProtoSchema { proto_descriptor: it });
        let default = i32::from(MissingValueInterpretation::DefaultValue);
        _ = self.requests.send(AppendRowsRequest {
            write_stream: self.stream.clone(),
            offset,
            proto_rows: Some(ProtoData { writer_schema, rows }),
            missing_value_interpretations: defaults
                .iter()
                .map(|it| (it.to_string(), default))
                .collect(),
        });
    }

    /// An error ends the call, with the fate of every unanswered request unknown. Dropping the future
    /// loses nothing.
    pub async fn reply(&mut self) -> Result<Reply, Failure> {
        let closed = || Failure::new(Cause::Transient, "BigQuery closed the connection");
        let reply = self.replies.next().await.ok_or_else(closed)??;
        if !reply.row_errors.is_empty() {
            let rows = reply.row_errors.into_iter().map(|row| (row.index as usize, row.message));
            return Ok(Reply::BadRows(rows.collect()));
        }
        Ok(match reply.response.ok_or_else(closed)? {
            Response::AppendResult(_) => Reply::Written,
            Response::Error(error) => match Code::from(error.code) {
                Code::AlreadyExists => Reply::Written,
                // An earlier request has failed.
                Code::OutOfRange => Reply::Refused(Failure::new(Cause::Pushback, error.message)),
                code => Reply::Refused(failure(code, &error.message)),
            },
        })
    }
}

async fn append_rows(
    channel: Channel,
    request: Request<BoxStream<'static, AppendRowsRequest>>,
) -> Result<tonic::Response<Streaming<api::AppendRowsResponse>>, Status> {
    let mut grpc = tonic::client::Grpc::new(channel);
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let method = "/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows";
    let method = http::uri::PathAndQuery::from_static(method);
    grpc.streaming(request, method, tonic_prost::ProstCodec::default()).await
}
