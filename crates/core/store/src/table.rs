//! The tables of format 1. Every row ends in a checksum of its table's name and its values.

use rusqlite::types::ValueRef;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    /// An integer that is also SQLite's row id.
    Key,
    Int,
    Text,
    TextOrNull,
    Blob,
}
use Type::*;

pub struct Table {
    pub name: &'static str,
    /// What a row is called in reports, before the value of its first column.
    noun: &'static str,
    columns: &'static [(&'static str, Type)],
    index: &'static str,
}

pub static META: Table = Table {
    name: "meta",
    noun: "record",
    columns: &[("name", Text), ("json", Text)],
    index: "CREATE UNIQUE INDEX meta_key ON meta (name);",
};

pub static PROGRAMS: Table = Table {
    name: "programs",
    noun: "program",
    columns: &[
        ("id", Key),
        ("text", Text),
        ("minimised", Int),
        ("succeeded_calls", Int),
        ("claiming_calls", Int),
        ("picks", Int),
        ("wins", Int),
        ("cost_micros", Int),
    ],
    index: "",
};

pub static PREVIOUS_TEXTS: Table = Table {
    name: "previous_texts",
    noun: "a previous text of program",
    columns: &[("program", Int), ("text", Text), ("number", Int)],
    index: "CREATE UNIQUE INDEX previous_texts_key ON previous_texts (program, number);",
};

pub static BUILDS: Table = Table {
    name: "builds",
    noun: "build",
    columns: &[
        ("id", Key),
        ("identity", Text),
        ("release", Text),
        ("path", Text),
        ("location_base", Int),
        ("used", Int),
    ],
    index: "",
};

pub static CLAIMS: Table = Table {
    name: "claims",
    noun: "the evidence of program",
    columns: &[
        ("program", Int),
        ("build", Int),
        ("dormant", TextOrNull),
        ("claims", Blob),
    ],
    index: "CREATE UNIQUE INDEX claims_key ON claims (program, build);
            CREATE INDEX claims_dormant ON claims (build, program) WHERE dormant IS NOT NULL;",
};

pub static STATES: Table = Table {
    name: "states",
    noun: "state",
    columns: &[("name", Text), ("build", Int), ("bytes", Blob)],
    index: "CREATE UNIQUE INDEX states_key ON states (name, build);",
};

pub static FINDINGS: Table = Table {
    name: "findings",
    noun: "finding",
    columns: &[
        ("id", Text),
        ("title", Text),
        ("kind", Text),
        ("count", Int),
        ("first_seen", Int),
        ("last_seen", Int),
        ("hits", Int),
        ("tries", Int),
    ],
    index: "CREATE UNIQUE INDEX findings_key ON findings (id);",
};

pub static SET_ASIDE: Table = Table {
    name: "set_aside",
    noun: "an entry set aside from",
    columns: &[
        ("source", Text),
        ("source_row", Int),
        ("reason", Text),
        ("bytes", Blob),
    ],
    index: "",
};

pub static TABLES: [&Table; 8] = [
    &PROGRAMS,
    &CLAIMS,
    &PREVIOUS_TEXTS,
    &BUILDS,
    &STATES,
    &FINDINGS,
    &META,
    &SET_ASIDE,
];

impl Table {
    /// There are no constraints: [`Table::verify`] judges values, one row at a time.
    pub fn create_sql(&self) -> String {
        let mut sql = format!("CREATE TABLE {} (", self.name);
        for (name, kind) in self.columns {
            let kind = match kind {
                Key => "INTEGER PRIMARY KEY",
                Int => "INTEGER",
                Text | TextOrNull => "TEXT",
                Blob => "BLOB",
            };
            sql += &format!("{name} {kind}, ");
        }
        sql + "checksum BLOB);" + self.index
    }

    /// Selects the row id, the values and the checksum.
    pub fn select_sql(&self, clause: &str) -> String {
        let mut sql = String::from("SELECT rowid, ");
        for (name, _) in self.columns {
            sql.extend([name, ", "]);
        }
        sql + "checksum FROM " + self.name + " " + clause
    }

    pub fn put_sql(&self) -> String {
        let marks = "?, ".repeat(self.columns.len());
        format!("INSERT OR REPLACE INTO {} VALUES ({marks}?)", self.name)
    }

    /// The number of values in a stored row, checksum included.
    pub fn width(&self) -> usize {
        self.columns.len() + 1
    }

    pub fn is_keyed_by_row_id(&self) -> bool {
        self.columns[0].1 == Key
    }

    pub fn checksum(&self, values: &[ValueRef]) -> [u8; 16] {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.name.as_bytes());
        encode(values, |bytes| {
            hasher.update(bytes);
        });
        let mut checksum = [0; 16];
        hasher.finalize_xof().fill(&mut checksum);
        checksum
    }

    /// Checks a stored row, checksum last, and says what is wrong with it.
    pub fn verify<'a>(&self, stored: &'a [ValueRef<'a>]) -> Result<Row<'a>, &'static str> {
        let (checksum, values) = stored
            .split_last()
            .filter(|_| stored.len() == self.width())
            .ok_or("it has the wrong number of columns")?;
        for ((_, kind), value) in self.columns.iter().zip(values) {
            match (kind, value) {
                (Text | TextOrNull, ValueRef::Text(bytes)) => {
                    str::from_utf8(bytes).map_err(|_| "its text is not UTF-8")?;
                }
                (Key | Int, ValueRef::Integer(_))
                | (TextOrNull, ValueRef::Null)
                | (Blob, ValueRef::Blob(_)) => {}
                _ => return Err("a column has the wrong type"),
            }
        }
        if *checksum != ValueRef::Blob(&self.checksum(values)) {
            return Err("its checksum does not match");
        }
        Ok(Row(values))
    }

    /// Names a row, which may be damaged, for a report.
    pub fn describe(&self, stored: &[ValueRef]) -> String {
        match stored.first() {
            Some(ValueRef::Integer(id)) => format!("{} {id}", self.noun),
            Some(ValueRef::Text(name)) => {
                let name = &name[..name.len().min(64)];
                format!("{} {}", self.noun, name.escape_ascii())
            }
            _ => format!("a row of {}", self.name),
        }
    }
}

/// Spells out values without ambiguity: a type letter, a 64-bit length and the bytes of each.
pub fn encode(values: &[ValueRef], mut put: impl FnMut(&[u8])) {
    for value in values {
        let (letter, bytes): (_, &[u8]) = match value {
            ValueRef::Null => (b"n", &[]),
            ValueRef::Integer(number) => (b"i", &number.to_le_bytes()),
            ValueRef::Real(number) => (b"r", &number.to_le_bytes()),
            ValueRef::Text(bytes) => (b"t", bytes),
            ValueRef::Blob(bytes) => (b"b", bytes),
        };
        put(letter);
        put(&(bytes.len() as u64).to_le_bytes());
        put(bytes);
    }
}

/// SQLite's integers are signed, so the bits are kept and the sign is not minded.
pub fn int(number: u64) -> ValueRef<'static> {
    ValueRef::Integer(number as i64)
}

pub fn text(text: &str) -> ValueRef<'_> {
    ValueRef::Text(text.as_bytes())
}

/// The values of a verified row, which therefore have their columns' types.
#[derive(Clone, Copy)]
pub struct Row<'a>(pub &'a [ValueRef<'a>]);

impl<'a> Row<'a> {
    pub fn int(self, column: usize) -> u64 {
        self.0[column].as_i64().unwrap_or_default() as u64
    }

    pub fn text_or_null(self, column: usize) -> Option<String> {
        self.0[column].as_str().ok().map(str::to_owned)
    }

    pub fn text(self, column: usize) -> String {
        self.text_or_null(column).unwrap_or_default()
    }

    pub fn blob(self, column: usize) -> &'a [u8] {
        match self.0[column] {
            ValueRef::Blob(bytes) => bytes,
            _ => &[],
        }
    }
}
