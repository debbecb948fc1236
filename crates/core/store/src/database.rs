//! A connection that reads only verified rows and writes only checksummed ones.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior, params_from_iter};
use serde::{Serialize, de::DeserializeOwned};

use crate::error::Problem;
use crate::folder::{DATABASE, LOG, LOG_INDEX};
use crate::pages::{LOG_HEADER, PAGE};
use crate::table::{self, META, Row, SET_ASIDE, TABLES, Table, int, text};
use crate::{APPLICATION_ID, Damage, FORMAT};

pub type Result<T> = std::result::Result<T, Problem>;

/// The most bytes of text and blobs in one row.
pub const MAX_ROW: usize = 256 << 20;

/// How long to wait for another process to finish with the log.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Database {
    pub sql: Connection,
    /// Rows that reads have skipped, by table and row id.
    damaged: RefCell<BTreeMap<(&'static str, i64), Damage>>,
}

impl Database {
    fn connect(path: &Path, options: &str, flags: OpenFlags) -> Result<Self> {
        // Always a URI, or a folder named `file:x` or `a?b` would be taken for one.
        let mut uri = String::from("file:");
        for byte in std::path::absolute(path)?.as_os_str().as_bytes() {
            uri += &format!("%{byte:02x}");
        }
        let flags = flags | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let sql = Connection::open_with_flags(format!("{uri}?{options}"), flags).map_err(
            // The message would quote the URI.
            |error| match error {
                rusqlite::Error::SqliteFailure(code, _) => {
                    rusqlite::Error::SqliteFailure(code, None)
                }
                other => other,
            },
        )?;
        // The log and its index then outlive the writer, so readers need not create them.
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        sql.set_prepared_statement_cache_capacity(32);
        sql.busy_timeout(PATIENCE)?;
        Ok(Self {
            sql,
            damaged: RefCell::default(),
        })
    }

    /// Opens the database as it is at this moment, without writing or creating any file.
    pub fn open_snapshot(dir: &Path) -> Result<Self> {
        let start = Instant::now();
        loop {
            let opened = Self::open_read_only(dir).and_then(|database| {
                database.sql.execute_batch("BEGIN")?;
                database.number("PRAGMA schema_version", &[])?;
                Ok(database)
            });
            match opened {
                // A starting writer has yet to rebuild the log's index. If it dies first, only
                // a new connection finds that out.
                Err(Problem::Unsettled) if start.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                opened => return opened,
            }
        }
    }

    /// Opens a damaged database for reading, even if it is shorter than its header says.
    pub fn open_damaged(dir: &Path) -> Result<Self> {
        let database = Self::open_read_only(dir)?;
        database.sql.execute_batch("PRAGMA writable_schema = ON")?;
        Ok(database)
    }

    fn open_read_only(dir: &Path) -> Result<Self> {
        let size = |name| fs::metadata(dir.join(name)).ok().map(|file| file.len());
        // SQLite would take an empty file for a new database, and delete its log.
        if size(DATABASE) < Some(PAGE as u64) {
            return Err(Problem::Damaged("it is cut short".into()));
        }
        let open = |options| {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
            Self::connect(&dir.join(DATABASE), options, flags)
        };
        match (size(LOG), size(LOG_INDEX)) {
            // A kill can leave a log of just a header, on which a read-only index never settles.
            (None | Some(LOG_HEADER), _) | (Some(0), None) => open("immutable=1"),
            (Some(_), Some(_)) => open("readonly_shm=1"),
            // A copy without the index: in exclusive mode SQLite builds one in memory.
            (Some(_), None) => {
                let database = open("vfs=unix-none")?;
                database
                    .sql
                    .execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
                Ok(database)
            }
        }
    }

    pub fn open_for_writing(dir: &Path) -> Result<Self> {
        let database = Self::connect(&dir.join(DATABASE), "", OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        // Freed pages are wiped so that a salvage cannot bring back a replaced row.
        database.sql.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
             PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY;",
        )?;
        Ok(database)
    }

    /// Writes a whole new database, which counts only once the caller has renamed it.
    pub fn create<T>(path: &Path, fill: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let database = Self::connect(path, "", flags)?;
        database.sql.execute_batch(&format!(
            "PRAGMA page_size = {PAGE}; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;
             PRAGMA secure_delete = ON; BEGIN;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
        ))?;
        for table in TABLES {
            database.sql.execute_batch(&table.create_sql())?;
        }
        let filled = fill(&database)?;
        database
            .sql
            .execute_batch("COMMIT; PRAGMA journal_mode = WAL;")?;
        drop(database);
        fs::File::open(path)?.sync_all()?;
        Ok(filled)
    }

    /// The format version, if the database is one of ours.
    pub fn format(&self) -> Result<Option<i32>> {
        let ours = self.number("PRAGMA application_id", &[])? == APPLICATION_ID as u64;
        let version = self.number("PRAGMA user_version", &[])? as i32;
        Ok(ours.then_some(version))
    }

    /// Fails if SQLite's own structures are damaged, whatever the rows hold.
    pub fn check_pages(&self) -> Result<()> {
        for table in TABLES {
            self.sql.prepare(&table.select_sql(""))?;
        }
        if !self.passes("PRAGMA integrity_check(1)")? {
            return Err(Problem::Damaged("its pages are inconsistent".into()));
        }
        Ok(())
    }

    /// The number of a table's rows, if the pages of that table are consistent.
    pub fn count_if_whole(&self, table: &Table) -> Option<u64> {
        let check = format!("PRAGMA integrity_check({})", table.name);
        self.passes(&check).ok()?.then(|| self.count(table).ok())?
    }

    fn passes(&self, check: &str) -> Result<bool> {
        let is_ok = |row: &rusqlite::Row| Ok(row.get_ref(0)? == text("ok"));
        Ok(self.sql.query_row(check, [], is_ok)?)
    }

    /// Runs a query for one number. Anything else counts as 0.
    pub fn number(&self, sql: &str, values: &[ValueRef]) -> Result<u64> {
        let mut statement = self.sql.prepare_cached(sql)?;
        let number = statement.query_row(bind(values), |row| Ok(row.get_ref(0)?.as_i64()))?;
        Ok(number.unwrap_or_default() as u64)
    }

    pub fn count(&self, table: &Table) -> Result<u64> {
        self.number(&format!("SELECT count(*) FROM {}", table.name), &[])
    }

    pub fn execute(&self, sql: &str, values: &[ValueRef]) -> Result<()> {
        self.sql.prepare_cached(sql)?.execute(bind(values))?;
        Ok(())
    }

    /// Visits the sound rows that `clause` selects while `visit` says to go on, and notes the
    /// damaged ones.
    pub fn scan(
        &self,
        table: &'static Table,
        clause: &str,
        values: &[ValueRef],
        mut visit: impl FnMut(Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.sql.prepare_cached(&table.select_sql(clause))?;
        let mut rows = statement.query(bind(values))?;
        while let Some(row) = rows.next()? {
            let stored = stored_values(table, row)?;
            match table.verify(&stored) {
                Ok(row) if visit(row)? => {}
                Ok(_) => break,
                Err(reason) => {
                    let damage = Damage {
                        what: table.describe(&stored),
                        reason: reason.into(),
                    };
                    let key = (table.name, row.get(0)?);
                    self.damaged.borrow_mut().insert(key, damage);
                }
            }
        }
        Ok(())
    }

    /// The first sound row that `clause` selects.
    pub fn first<T>(
        &self,
        table: &'static Table,
        clause: &str,
        values: &[ValueRef],
        decode: impl Fn(Row) -> T,
    ) -> Result<Option<T>> {
        let mut found = None;
        self.scan(table, clause, values, |row| {
            found = Some(decode(row));
            Ok(false)
        })?;
        Ok(found)
    }

    /// Inserts a row, or replaces the one with the same key.
    pub fn put(&self, table: &Table, values: &[ValueRef]) -> Result<()> {
        let bytes = values.iter().filter_map(|value| value.as_bytes().ok());
        if bytes.map(<[u8]>::len).sum::<usize>() > MAX_ROW {
            let what = table.describe(values);
            return Err(Problem::Unstorable(format!("{what}: it is over 256 MiB")));
        }
        let checksum = table.checksum(values);
        self.execute(
            &table.put_sql(),
            &[values, &[ValueRef::Blob(&checksum)]].concat(),
        )
    }

    pub fn meta<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json = self.first(&META, "WHERE name = ?", &[text(name)], |row| row.text(1))?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    pub fn put_meta(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value)
            .map_err(|error| Problem::Unstorable(format!("the {name}: {error}")))?;
        self.put(&META, &[text(name), text(&json)])
    }

    /// Runs `work` as one durable write.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.sql, TransactionBehavior::Deferred)?;
        let done = work()?;
        transaction.commit()?;
        Ok(done)
    }

    /// Forgets and returns the damage that reads have met.
    pub fn take_damage(&self) -> Vec<Damage> {
        self.damaged.take().into_values().collect()
    }

    /// Moves the damaged rows that reads have met to the set-aside table.
    pub fn set_aside_damage(&self) -> Result<()> {
        for (&(name, row_id), damage) in self.damaged.borrow().iter() {
            for table in TABLES.iter().filter(|table| table.name == name) {
                let mut select = self
                    .sql
                    .prepare_cached(&table.select_sql("WHERE rowid = ?"))?;
                let mut rows = select.query([row_id])?;
                let Some(row) = rows.next()? else { continue };
                let stored = stored_values(table, row)?;
                // An earlier call may have moved it, and a sound row taken its place.
                if table.verify(&stored).is_err() {
                    self.put_aside(name, row_id, &damage.reason, &stored)?;
                    let delete = format!("DELETE FROM {name} WHERE rowid = ?");
                    self.execute(&delete, &[ValueRef::Integer(row_id)])?;
                }
            }
        }
        Ok(())
    }

    pub fn put_aside(&self, source: &str, row_id: i64, why: &str, row: &[ValueRef]) -> Result<()> {
        let mut bytes = Vec::new();
        table::encode(row, |part| bytes.extend_from_slice(part));
        bytes.truncate(MAX_ROW - PAGE);
        let values = [
            text(source),
            int(row_id as u64),
            text(why),
            ValueRef::Blob(&bytes),
        ];
        self.put(&SET_ASIDE, &values)
    }
}

fn bind<'a>(values: &'a [ValueRef<'a>]) -> impl rusqlite::Params {
    params_from_iter(values.iter().copied().map(ToSqlOutput::Borrowed))
}

fn stored_values<'a>(table: &Table, row: &'a rusqlite::Row) -> rusqlite::Result<Vec<ValueRef<'a>>> {
    (1..=table.width())
        .map(|column| row.get_ref(column))
        .collect()
}
