//! Creates the tables that are missing. One that exists gets no DDL, so a user who may only read and
//! write rows can start.

use indexmap::IndexMap;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::Store;
use crate::gateway::Result;
use crate::gateway::database::lock_key;
use crate::warehouse::backoff;

/// Each table's statements follow a comment with its name.
const TABLES: &str = include_str!("schema.sql");

/// The registry's columns that the adapter's first releases lacked.
const LATER_COLUMNS: [(&str, &str); 3] = [
    ("enabled", "boolean NOT NULL DEFAULT TRUE"),
    ("schedule_group", "varchar(128) NOT NULL DEFAULT 'default'"),
    ("unregistered_at", "timestamp"),
];

/// The adapter takes no lock, so it may create the same table at the same time.
const RACES: [SqlState; 5] = [
    SqlState::UNIQUE_VIOLATION,
    SqlState::DUPLICATE_TABLE,
    SqlState::DUPLICATE_OBJECT,
    SqlState::DUPLICATE_SCHEMA,
    SqlState::T_R_DEADLOCK_DETECTED,
];
const ATTEMPTS: u32 = 5;

type Sql<T> = std::result::Result<T, tokio_postgres::Error>;

impl Store {
    /// Says of each table whether it `exists` or was `created`.
    pub async fn ensure(&self) -> Result<IndexMap<&'static str, &'static str>> {
        let mut connection = self.connections.get().await?;
        let mut attempt = 1;
        let states = loop {
            match self.create(&mut connection).await {
                Err(error)
                    if attempt < ATTEMPTS && error.code().is_some_and(|it| RACES.contains(it)) => {}
                states => break states?,
            }
            tokio::time::sleep(backoff(attempt)).await;
            attempt += 1;
        };
        if self.auto_migrate {
            migrate(&connection).await?;
        }
        _ = self.ensured.set(());
        Ok(states)
    }

    async fn create(&self, client: &mut Client) -> Sql<IndexMap<&'static str, &'static str>> {
        let transaction = client.transaction().await?;
        let key = lock_key("the gateway's tables");
        transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&key]).await?;
        let schema = self.connections.schema();
        let listing = "SELECT c.relname::text FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid \
                       WHERE n.nspname = btrim($1::text, '\"')";
        let existing = transaction.query(listing, &[&schema]).await?;
        if existing.is_empty() {
            transaction.batch_execute(&format!("CREATE SCHEMA {schema}")).await?;
        }
        let mut states = IndexMap::new();
        for (table, statements) in TABLES.split("-- ").filter_map(|part| part.split_once('\n')) {
            let table = table.trim_end();
            let exists = existing.iter().any(|row| row.get::<_, Option<&str>>(0) == Some(table));
            if !exists {
                transaction.batch_execute(statements).await?;
            }
            states.insert(table, if exists { "exists" } else { "created" });
        }
        transaction.commit().await?;
        Ok(states)
    }
}

async fn migrate(client: &Client) -> Sql<()> {
    let listing = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass('change_tracking_registry')";
    let existing: Vec<String> =
        client.query(listing, &[]).await?.iter().map(|row| row.get(0)).collect();
    for (name, definition) in
        LATER_COLUMNS.iter().filter(|(name, _)| !existing.iter().any(|it| it == name))
    {
        let sql = format!(
            "ALTER TABLE change_tracking_registry ADD COLUMN IF NOT EXISTS {name} {definition}"
        );
        match client.batch_execute(&sql).await {
            Err(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {}
            altered => altered?,
        }
    }
    Ok(())
}
