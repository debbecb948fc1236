//! The part of a user's descriptions that some calls need, so that a program can carry it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use base::Result;

use super::files::{self, Inputs};
use crate::parser::parse;
use crate::{Consts, Source, i386, size_constant};

/// Empty if the calls need nothing of the user's.
#[derive(Debug, Default)]
pub struct Excerpt {
    /// Descriptions, in the order in which they are to be loaded.
    pub texts: Vec<String>,
    /// The text of their `.const` file.
    pub consts: String,
}

struct Declaration<'a> {
    file: usize,
    name: &'a str,
    /// Without comments and the lines that only the C compiler needs.
    lines: Vec<&'a str>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"_$".contains(it));
    words.filter(|it| !it.is_empty())
}

fn starts_with_any(line: &str, keywords: &[&str]) -> bool {
    let first = line.split([' ', '\t']).next();
    first.is_some_and(|it| keywords.contains(&it))
}

fn declarations(file: usize, text: &str) -> Vec<Declaration<'_>> {
    let parsed = parse(file, text, &mut Vec::new());
    let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |it| it + 1);
    let mut starts = Vec::from_iter(parsed.decls.iter().map(|it| line_start(it.span.start)));
    starts.push(text.len());
    let is_needed = |line: &&str| {
        !line.trim().is_empty()
            && !line.trim_start().starts_with('#')
            && !starts_with_any(line, &["include", "incdir", "meta"])
    };
    let all = parsed.decls.iter().zip(starts.windows(2));
    Vec::from_iter(all.map(|(decl, bounds)| {
        Declaration {
            file,
            name: decl.name,
            lines: text[bounds[0]..bounds[1]]
                .lines()
                .filter(is_needed)
                .collect(),
        }
    }))
}

/// What decides how the rest of a file is read.
fn preamble(source: &Source) -> impl Iterator<Item = &str> {
    let credit = source
        .text
        .lines()
        .next()
        .filter(|_| source.is_syzkallers());
    let metas = source.text.lines();
    (credit.into_iter()).chain(metas.filter(|it| starts_with_any(it, &["meta"])))
}

/// Whatever `calls` refer to in the descriptions at `own`, by way of the built-in ones too. Those
/// of `derived` that are reached come along, since the user's may build on them.
pub fn excerpt(own: &[PathBuf], derived: &[Source], calls: &[&str]) -> Result<Excerpt> {
    let listed = files::list(own)?;
    let (inputs, built_in) = (
        Inputs::default().with(&listed)?,
        Inputs::read(&[])?.built_in,
    );
    let sources = Vec::from_iter(built_in.iter().chain(derived).chain(&inputs.own));
    let first_own = built_in.len() + derived.len();
    let texts = sources.iter().enumerate();
    let all = Vec::from_iter(texts.flat_map(|(file, it)| declarations(file, &it.text)));
    let mut by_name = BTreeMap::<&str, Vec<&Declaration<'_>>>::new();
    for declaration in &all {
        by_name
            .entry(declaration.name)
            .or_default()
            .push(declaration);
    }

    let (mut reached, mut pending) = (BTreeSet::new(), calls.to_vec());
    while let Some(name) = pending.pop() {
        if reached.insert(name) {
            let lines = by_name
                .get(name)
                .into_iter()
                .flatten()
                .flat_map(|it| &it.lines);
            pending.extend(lines.flat_map(|line| words(line)));
        }
    }
    let mut kept = BTreeMap::<usize, Vec<&str>>::new();
    for declaration in all.iter().filter(|it| reached.contains(it.name)) {
        kept.entry(declaration.file)
            .or_default()
            .extend(&declaration.lines);
    }
    let consts = consts_of(&inputs.consts, &reached);
    if kept.range(first_own..).next().is_none() {
        return Ok(Excerpt::default());
    }
    let text = |(file, lines): (&usize, &Vec<&str>)| {
        let lines = preamble(sources[*file]).chain(lines.iter().copied());
        String::from_iter(lines.flat_map(|line| [line, "\n"]))
    };
    Ok(Excerpt {
        texts: kept.range(built_in.len()..).map(text).collect(),
        consts: consts.to_string(),
    })
}

fn consts_of(all: &Consts, names: &BTreeSet<&str>) -> Consts {
    let mut kept = Consts::default();
    for &name in names {
        let base = name.split('$').next().unwrap_or(name);
        let calls = [
            Some(base.to_owned()),
            i386::substitute(base).map(|it| it.name),
        ];
        let numbers = calls.into_iter().flatten().map(|it| format!("__NR_{it}"));
        for name in numbers.chain([name.into(), size_constant(name)]) {
            if all.has(&name) {
                kept.insert_both(&name, all.get(&name), all.get_32(&name));
            }
        }
    }
    kept
}
