//! One HTML file that needs no other. `assets/coverage.js` shows it.
//!
//! An index lists the files and functions. Each file's text and lines, and each group of programs,
//! is a compressed part that the browser unpacks only when it is asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{Blocks, Coverage, File, FileKind, tally};

const SCRIPT: &str = include_str!("../../assets/coverage.js");
const PROGRAMS_IN_A_PART: usize = 256;

#[derive(Template)]
#[template(path = "coverage.html")]
struct Report<'a> {
    title: &'a str,
    summary: String,
    notes: &'a [String],
    /// The dashboard's, if the report is shown there.
    header: Option<&'a str>,
    policy: &'a str,
    nonce: &'a str,
    style: &'a str,
    script: &'a str,
    index: String,
    parts: Vec<String>,
}

impl Coverage {
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_page(out, None).map(drop)
    }

    /// Returns the content security policy that the page needs.
    pub(crate) fn write_page(
        &self,
        out: &mut impl Write,
        header: Option<&str>,
    ) -> io::Result<String> {
        let mut parts = Vec::new();
        for file in &self.files {
            parts.push(pack(&self.body(file))?);
        }
        let (programs, mut first_ids) = (self.linked_programs(), Vec::new());
        for group in programs.chunks(PROGRAMS_IN_A_PART) {
            first_ids.push(group[0].0);
            parts.push(pack(&json!(group))?);
        }
        let files: Vec<_> = self.files.iter().map(heading).collect();
        let index = json!({"files": files, "programs": first_ids}).to_string();
        let nonce = format!("{:032x}", rand::random::<u128>());
        let connect = header.map_or("none", |_| "self");
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
             connect-src '{connect}'; img-src data:; base-uri 'none'; form-action 'none'"
        );
        let report = Report {
            title: &self.title,
            summary: self.summary(),
            notes: &self.notes,
            header,
            policy: &policy,
            nonce: &nonce,
            style: crate::STYLE,
            script: SCRIPT,
            // Nothing within a script element can then end it.
            index: index.replace('<', "\\u003c"),
            parts,
        };
        report.write_into(out)?;
        Ok(policy)
    }

    fn body(&self, file: &File) -> Value {
        let lines = file.lines.iter().map(|(line, blocks)| row(*line, blocks));
        let mut body = json!({"lines": lines.collect::<Vec<_>>()});
        if file.kind == FileKind::Source {
            match self.sources.read(&file.path) {
                Ok(text) => body["text"] = text.into(),
                Err(cause) => body["problem"] = cause.to_string().into(),
            }
        }
        body
    }

    /// In order of id.
    fn linked_programs(&self) -> Vec<(u64, &str)> {
        let blocks =
            (self.files.iter()).flat_map(|it| it.lines.values().chain(it.function_blocks()));
        let linked: BTreeSet<_> = blocks.filter_map(|it| Some(it.witness?.id)).collect();
        let texts = self.reach.texts().filter(|(id, _)| linked.contains(id));
        BTreeMap::from_iter(texts).into_iter().collect()
    }
}

fn heading(file: &File) -> Value {
    let functions =
        (file.functions.iter()).map(|(name, (line, blocks))| json!([name, row(*line, blocks)]));
    json!({
        "name": file.name,
        "lines": tally(file.lines.values()),
        "functions": functions.collect::<Vec<_>>(),
    })
}

fn row(line: u32, blocks: &Blocks) -> Value {
    let program = blocks.witness.map(|witness| witness.id);
    json!([line, blocks.reached, blocks.all, program])
}

fn pack(value: &Value) -> io::Result<String> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::new(3));
    packer.write_all(value.to_string().as_bytes())?;
    Ok(BASE64_STANDARD.encode(packer.finish()?))
}
