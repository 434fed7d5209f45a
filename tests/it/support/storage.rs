//! A stand-in for the Storage APIs that keeps rows in memory. Unlike the emulator it holds every
//! value that BigQuery does, refuses rows, and breaks streams. Tables' schemas stay with the emulator.

mod avro;

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::extract::State;
use axum::response::IntoResponse;
use dbt_fanout::warehouse::storage::api::{self, append_rows_request, append_rows_response};
use futures_util::future::{Ready, ready};
use futures_util::stream::{self, BoxStream, StreamExt};
use gcp_bigquery_client::google::rpc;
use parking_lot::{Mutex, MutexGuard};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use prost_types::{FileDescriptorProto, FileDescriptorSet};
use serde_json::Value as Json;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::DropGuard;
use tonic::{Code, Request, Response, Status, Streaming};

use super::RUNTIME;

pub struct Storage {
    endpoint: String,
    shared: Arc<Shared>,
    _serving: DropGuard,
}

#[derive(Default)]
pub struct Config {
    pub seed: u64,
    /// The chance that a call or a request breaks, before or after it has taken effect.
    pub breaks: f64,
    /// BigQuery's words for a row that it will not take.
    pub refuses: Option<fn(&DynamicMessage) -> Option<&'static str>>,
    /// Every call is refused for want of this permission.
    pub denies: Option<&'static str>,
    /// The fields of any table that is read, as the REST API has them.
    pub schema: Json,
}

#[derive(Default)]
pub struct Seen {
    /// The committed rows of each table, by its last name.
    pub tables: HashMap<String, Vec<DynamicMessage>>,
    /// The number of rows in each request, as it arrived.
    pub requests: Vec<usize>,
    /// Each call's method and headers.
    pub calls: Vec<(String, http::HeaderMap)>,
    pub open_connections: usize,
    pub breaks: usize,
    pending: HashMap<String, Pending>,
}

#[derive(Default)]
struct Pending {
    rows: Vec<DynamicMessage>,
    is_finalized: bool,
    is_committed: bool,
}

struct Shared {
    config: Config,
    seen: Mutex<Seen>,
    draws: Mutex<fastrand::Rng>,
    is_held: watch::Sender<bool>,
}

type Replies<T> = BoxStream<'static, Result<T, Status>>;

impl Storage {
    pub fn start(config: Config) -> Storage {
        let draws = Mutex::new(fastrand::Rng::with_seed(config.seed));
        let is_held = watch::Sender::new(false);
        let shared = Arc::new(Shared { config, seen: Mutex::default(), draws, is_held });
        let app = axum::Router::new().fallback(handle).with_state(shared.clone());
        let (endpoint, serving) = super::stand_in::serve(app);
        Storage { endpoint, shared, _serving: serving }
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.shared.seen.lock()
    }

    /// While it holds, requests to append arrive and are neither applied nor answered.
    pub fn hold(&self, holds: bool) {
        self.shared.is_held.send_replace(holds);
    }

    /// The committed values of an INT64 column.
    pub fn numbers(&self, table: &str, column: &str) -> Vec<i64> {
        let number = |row: &DynamicMessage| row.get_field_by_name(column)?.as_i64();
        self.seen().tables.get(table).into_iter().flatten().filter_map(number).collect()
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    call: axum::extract::Request,
) -> axum::response::Response {
    let method = call.uri().path().rsplit('/').next().unwrap().to_owned();
    shared.seen.lock().calls.push((method.clone(), call.headers().clone()));
    macro_rules! serve {
        ($kind:ident, $handler:expr) => {
            tonic::server::Grpc::new(tonic_prost::ProstCodec::default())
                .max_decoding_message_size(20 << 20)
                .$kind(Handler(shared, $handler), call)
                .await
                .into_response()
        };
    }
    match &*method {
        "AppendRows" => serve!(streaming, Shared::append_rows),
        "CreateWriteStream" => serve!(unary, Shared::create_write_stream),
        "FinalizeWriteStream" => serve!(unary, Shared::finalize),
        "BatchCommitWriteStreams" => serve!(unary, Shared::commit),
        "CreateReadSession" => serve!(unary, Shared::create_read_session),
        "ReadRows" => serve!(server_streaming, Shared::read_rows),
        other => panic!("no stand-in for {other}"),
    }
}

struct Handler<I, O>(Arc<Shared>, fn(&Arc<Shared>, I) -> Result<O, Status>);

impl<I, O> tower_service::Service<Request<I>> for Handler<I, O> {
    type Response = Response<O>;
    type Error = Status;
    type Future = Ready<Result<Response<O>, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<I>) -> Self::Future {
        let Handler(shared, handler) = self;
        if let Some(permission) = shared.config.denies {
            let message = format!("the user does not have '{permission}' permission");
            return ready(Err(Status::permission_denied(message)));
        } else if !request.metadata().contains_key("x-goog-request-params") {
            return ready(Err(Status::invalid_argument("Cannot route on empty project id")));
        }
        ready(shared.unreliably(|| handler(shared, request.into_inner())).map(Response::new))
    }
}

impl Shared {
    fn unreliably<T>(&self, act: impl FnOnce() -> Result<T, Status>) -> Result<T, Status> {
        let draw = self.draws.lock().f64();
        if draw >= self.config.breaks {
            return act();
        } else if draw < self.config.breaks / 2.0 {
            act()?;
        }
        self.seen.lock().breaks += 1;
        Err(Status::unavailable("the connection broke"))
    }

    fn append_rows(
        self: &Arc<Self>,
        mut requests: Streaming<api::AppendRowsRequest>,
    ) -> Result<Replies<api::AppendRowsResponse>, Status> {
        let (shared, (arrived, queue)) = (self.clone(), mpsc::unbounded_channel());
        RUNTIME.spawn(async move {
            shared.seen.lock().open_connections += 1;
            let mut descriptor = None;
            while let Ok(Some(request)) = requests.message().await {
                let Some(append_rows_request::Rows::ProtoRows(data)) = request.rows else {
                    panic!()
                };
                let descriptor =
                    descriptor.get_or_insert_with(|| message_type(data.writer_schema.unwrap()));
                let decode =
                    |row: Vec<u8>| DynamicMessage::decode(descriptor.clone(), &*row).unwrap();
                let rows: Vec<_> =
                    data.rows.unwrap().serialized_rows.into_iter().map(decode).collect();
                shared.seen.lock().requests.push(rows.len());
                _ = arrived.send((request.write_stream, request.offset, rows));
            }
            shared.seen.lock().open_connections -= 1;
        });
        let replies = stream::try_unfold((self.clone(), queue), |(shared, mut queue)| async {
            let Some((stream, offset, rows)) = queue.recv().await else { return Ok(None) };
            _ = shared.is_held.subscribe().wait_for(|is_held| !is_held).await;
            let reply = shared.unreliably(|| Ok(shared.append(&stream, offset, rows)))?;
            Ok(Some((reply, (shared, queue))))
        });
        Ok(replies.boxed())
    }

    fn append(
        &self,
        stream: &str,
        offset: Option<i64>,
        rows: Vec<DynamicMessage>,
    ) -> api::AppendRowsResponse {
        let refusal = |code: Code, row_errors| {
            let status =
                rpc::Status { code: code as i32, message: code.to_string(), details: Vec::new() };
            let response = Some(append_rows_response::Response::Error(status));
            api::AppendRowsResponse { response, row_errors, ..Default::default() }
        };
        let row_error = |(row, index)| {
            let message = self.config.refuses?(row)?.to_owned();
            Some(api::RowError { index, message, ..Default::default() })
        };
        let row_errors: Vec<_> = rows.iter().zip(0..).filter_map(row_error).collect();
        let seen = &mut *self.seen.lock();
        let stored = match seen.pending.get_mut(stream) {
            Some(pending) if pending.is_finalized => {
                return refusal(Code::InvalidArgument, Vec::new());
            }
            Some(pending) => &mut pending.rows,
            None => {
                assert!(stream.ends_with("/streams/_default") && offset.is_none());
                seen.tables.entry(table_of(stream)).or_default()
            }
        };
        match offset.map(|offset| (offset as usize).cmp(&stored.len())) {
            Some(std::cmp::Ordering::Less) => refusal(Code::AlreadyExists, Vec::new()),
            Some(std::cmp::Ordering::Greater) => refusal(Code::OutOfRange, Vec::new()),
            _ if !row_errors.is_empty() => refusal(Code::InvalidArgument, row_errors),
            _ => {
                stored.extend(rows);
                let response =
                    Some(append_rows_response::Response::AppendResult(Default::default()));
                api::AppendRowsResponse { response, ..Default::default() }
            }
        }
    }

    fn create_write_stream(
        self: &Arc<Self>,
        request: api::CreateWriteStreamRequest,
    ) -> Result<api::WriteStream, Status> {
        let pending = &mut self.seen.lock().pending;
        let name = format!("{}/streams/s{}", request.parent, pending.len());
        pending.insert(name.clone(), Pending::default());
        Ok(api::WriteStream { name, ..Default::default() })
    }

    fn finalize(
        self: &Arc<Self>,
        request: api::FinalizeWriteStreamRequest,
    ) -> Result<api::FinalizeWriteStreamResponse, Status> {
        let mut seen = self.seen.lock();
        let pending = seen.pending.get_mut(&request.name).unwrap();
        pending.is_finalized = true;
        Ok(api::FinalizeWriteStreamResponse { row_count: pending.rows.len() as i64 })
    }

    fn commit(
        self: &Arc<Self>,
        request: api::BatchCommitWriteStreamsRequest,
    ) -> Result<api::BatchCommitWriteStreamsResponse, Status> {
        let (seen, mut stream_errors) = (&mut *self.seen.lock(), Vec::new());
        for stream in request.write_streams {
            let pending = seen.pending.get_mut(&stream).unwrap();
            assert!(pending.is_finalized);
            if std::mem::replace(&mut pending.is_committed, true) {
                let code = api::storage_error::StorageErrorCode::StreamAlreadyCommitted.into();
                stream_errors.push(api::StorageError { code, ..Default::default() });
            }
            seen.tables.entry(table_of(&stream)).or_default().append(&mut pending.rows);
        }
        let commit_time = stream_errors.is_empty().then(Default::default);
        Ok(api::BatchCommitWriteStreamsResponse { commit_time, stream_errors })
    }

    fn create_read_session(
        self: &Arc<Self>,
        request: api::CreateReadSessionRequest,
    ) -> Result<api::ReadSession, Status> {
        let schema = api::AvroSchema { schema: avro::schema(&self.config.schema).to_string() };
        let name = format!("{}/streams/all", request.read_session.unwrap().table);
        let schema = Some(api::read_session::Schema::AvroSchema(schema));
        Ok(api::ReadSession {
            schema,
            streams: vec![api::ReadStream { name }],
            ..Default::default()
        })
    }

    fn read_rows(
        self: &Arc<Self>,
        request: api::ReadRowsRequest,
    ) -> Result<Replies<api::ReadRowsResponse>, Status> {
        let rows = self.seen.lock().tables[&table_of(&request.read_stream)]
            [request.offset as usize..]
            .to_vec();
        let shared = self.clone();
        let reply = move |row| {
            let mut block = api::AvroRows::default();
            avro::write_record(&shared.config.schema, &row, &mut block.serialized_binary_rows);
            let rows = Some(api::read_rows_response::Rows::AvroRows(block));
            shared.unreliably(|| {
                Ok(api::ReadRowsResponse { rows, row_count: 1, ..Default::default() })
            })
        };
        Ok(stream::iter(rows).map(reply).boxed())
    }
}

fn message_type(schema: api::ProtoSchema) -> MessageDescriptor {
    let message_type = vec![schema.proto_descriptor.unwrap()];
    let name = message_type[0].name().to_owned();
    let file =
        FileDescriptorProto { name: Some("row.proto".into()), message_type, ..Default::default() };
    let pool = DescriptorPool::from_file_descriptor_set(FileDescriptorSet { file: vec![file] });
    pool.unwrap().get_message_by_name(&name).unwrap()
}

fn table_of(stream: &str) -> String {
    stream.split('/').nth(5).unwrap().to_owned()
}
