//! Strings and numbers that a program may be looking for.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use symbols::Binary;

use crate::quoted::{self, Problem, excerpt};
use crate::{Error, Result};

/// AFL's own limit.
const MAX_TOKEN: usize = 128;
pub const MAX_DICTIONARY: usize = 4 << 20;
/// A literal belongs to the blocks that start up to this many bytes of code before it.
const CODE_REACH: u64 = 96;
/// The most words, and the most numbers, for one follow-up.
const MOST_LOCAL: usize = 64;

/// How often a file's compared strings, listed strings, other words and phrases are picked.
const WORD_WEIGHTS: [f64; 4] = [3.0, 3.0, 2.0, 1.0];

/// Each file's tokens stay in pools of their own, and a pool is picked before a token. So a small
/// program's few are not lost among a library's thousands.
#[derive(Clone, Debug, Default)]
pub struct Tokens {
    words: Vec<Pool<Vec<u8>>>,
    numbers: Vec<Pool<u64>>,
    files: Vec<File>,
    /// What each comparison uses, in order of location.
    compared_words: Vec<(u64, Arc<[u8]>)>,
    compared_numbers: Vec<(u64, u64)>,
}

#[derive(Clone, Debug)]
struct Pool<T> {
    tokens: Vec<T>,
    /// A dictionary's has none.
    file: Option<usize>,
    weight: f64,
}

#[derive(Clone, Debug)]
struct File {
    /// From its first comparison to its last.
    locations: RangeInclusive<u64>,
    /// How many mutants have reached new code there. Most libraries never see the input.
    wins: u32,
}

/// A word's place in its pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Word {
    pub pool: usize,
    pub index: usize,
}

/// What some code compares with.
pub(crate) struct Local {
    pub words: Vec<Arc<[u8]>>,
    pub numbers: Vec<u64>,
}

/// Keeps a pool if it holds anything, and counts what it holds.
fn add<T>(pools: &mut Vec<Pool<T>>, file: Option<usize>, tokens: Vec<T>, weight: f64) -> usize {
    let count = tokens.len();
    pools.extend((count > 0).then_some(Pool {
        tokens,
        file,
        weight,
    }));
    count
}

/// Of a format for `scanf` or `printf`, only the start is literal.
fn literal(string: &[u8]) -> &[u8] {
    let format = string.iter().position(|byte| *byte == b'%');
    &string[..format.filter(|at| *at > 0).unwrap_or(string.len())]
}

/// The first of each, in order.
fn distinct<'a>(strings: impl Iterator<Item = &'a Vec<u8>>) -> impl Iterator<Item = Vec<u8>> {
    let mut seen = HashSet::new();
    let new = strings
        .map(|it| literal(it))
        .filter(move |it| seen.insert(*it));
    new.map(<[u8]>::to_vec)
}

fn near<T: Clone + PartialEq>(uses: &[(u64, T)], locations: &[u64]) -> Vec<T> {
    let mut found = Vec::new();
    for &location in locations {
        let later = &uses[uses.partition_point(|(at, _)| *at < location)..];
        for (_, used) in later.iter().take_while(|it| it.0 - location < CODE_REACH) {
            if found.len() < MOST_LOCAL && !found.contains(used) {
                found.push(used.clone());
            }
        }
    }
    found
}

impl Tokens {
    /// Takes the tokens of a program or a library, and counts them. Adding `shift` to an address of
    /// its code, with wrapping, gives the location by which coverage knows that code.
    pub fn add_binary(&mut self, elf: &[u8], shift: u64) -> Result<usize> {
        let literals = Binary::parse(elf)?.literals();
        let compared = distinct(literals.compared.iter().map(|it| &it.1)).collect();
        // Single words are likelier to be looked for than the many messages to people.
        let is_word = |string: &Vec<u8>| !string.trim_ascii().contains(&b' ');
        let listed = distinct(literals.listed.iter()).filter(is_word).collect();
        let (words, phrases) = distinct(literals.strings.iter()).partition(is_word);
        let is_small = |number: &u64| (-128..256).contains(&number.cast_signed());
        let numbers = BTreeSet::from_iter(literals.numbers.iter().map(|it| it.1));
        let (small, large) = numbers.into_iter().partition(is_small);

        let placed = |(at, word): &(u64, Vec<u8>)| (at.wrapping_add(shift), literal(word).into());
        (self.compared_words).extend(literals.compared.iter().map(placed));
        self.compared_words.sort_by_key(|it| it.0);
        let placed = |&(at, number): &(u64, u64)| (at.wrapping_add(shift), number);
        (self.compared_numbers).extend(literals.numbers.iter().map(placed));
        self.compared_numbers.sort_by_key(|it| it.0);

        let file = Some(self.files.len());
        let locations = literals.numbers.iter().map(|it| it.0.wrapping_add(shift));
        self.files.push(File {
            locations: locations.clone().min().unwrap_or(1)..=locations.max().unwrap_or(0),
            wins: 0,
        });
        let mut count = 0;
        for (words, weight) in [compared, listed, words, phrases]
            .into_iter()
            .zip(WORD_WEIGHTS)
        {
            count += add(&mut self.words, file, words, weight);
        }
        for numbers in [small, large] {
            count += add(&mut self.numbers, file, numbers, 1.0);
        }
        Ok(count)
    }

    /// Takes the tokens of a dictionary in AFL's format, of every level, and counts them.
    pub fn add_dictionary(&mut self, text: &[u8]) -> Result<usize> {
        if text.len() > MAX_DICTIONARY {
            return Err(Error::TooLarge(MAX_DICTIONARY));
        }
        let entries = quoted::lines(text)
            .map(|(line, text)| entry(text).map_err(|problem| Error::Line { line, problem }));
        let mut tokens = entries.collect::<Result<Vec<_>>>()?;
        tokens.retain(|token| !token.is_empty());
        Ok(add(&mut self.words, None, tokens, 1.0))
    }

    /// Favours the files in which a mutant has reached these new locations.
    pub(crate) fn credit(&mut self, reached: &[u64]) {
        for file in &mut self.files {
            let is_reached = reached.iter().any(|it| file.locations.contains(it));
            file.wins = file.wins.saturating_add(is_reached.into());
        }
    }

    /// One of the program's.
    pub(crate) fn word(&self, rng: &mut impl RngExt) -> Option<Word> {
        self.pick(&self.words, false, rng)
    }

    /// One of a dictionary's.
    pub(crate) fn entry(&self, rng: &mut impl RngExt) -> Option<Word> {
        self.pick(&self.words, true, rng)
    }

    pub(crate) fn number(&self, rng: &mut impl RngExt) -> Option<u64> {
        let Word { pool, index } = self.pick(&self.numbers, false, rng)?;
        Some(self.numbers[pool].tokens[index])
    }

    fn pick<T>(
        &self,
        pools: &[Pool<T>],
        of_dictionary: bool,
        rng: &mut impl RngExt,
    ) -> Option<Word> {
        let weights = pools.iter().map(|pool| match pool.file {
            Some(file) if !of_dictionary => pool.weight * (1.0 + f64::from(self.files[file].wins)),
            None if of_dictionary => pool.weight,
            _ => 0.0,
        });
        let pool = rng.sample(WeightedIndex::new(weights).ok()?);
        let index = rng.random_range(0..pools[pool].tokens.len());
        Some(Word { pool, index })
    }

    pub(crate) fn text(&self, word: Word) -> &[u8] {
        &self.words[word.pool].tokens[word.index]
    }

    /// How many words share its pool.
    pub(crate) fn siblings(&self, word: Word) -> usize {
        self.words[word.pool].tokens.len()
    }

    /// What the blocks at these locations compare with.
    pub(crate) fn local(&self, locations: &[u64]) -> Local {
        Local {
            words: near(&self.compared_words, locations),
            numbers: near(&self.compared_numbers, locations),
        }
    }
}

/// `name@level="token"`, of which only the token is needed.
fn entry(line: &[u8]) -> std::result::Result<Vec<u8>, Problem> {
    let malformed = || {
        let found = excerpt(line);
        format!("expected \"token\" or name=\"token\", and found {found}")
    };
    let open = line.iter().position(|byte| *byte == b'"');
    let (name, quoted) = line.split_at(open.ok_or_else(malformed)?);
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.@= \t".contains(byte);
    let token = match quoted {
        [b'"', inside @ .., b'"'] if name.iter().all(is_plain) => quoted::unescape(inside)?,
        _ => return Err(malformed()),
    };
    if token.len() > MAX_TOKEN {
        return Err(format!("a token has more than {MAX_TOKEN} bytes"));
    }
    Ok(token)
}
